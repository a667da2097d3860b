"""Six real posteriors from posteriordb (Magnusson et al.): its draws against themselves and Stan's.

FOLDER has a folder a posterior, with its model.stan, data.json and draws.json.zip.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import pmbayes as pb
from pmbayes.checking.reading import DrawsTarget
from pmbayes.workflows.resolve import as_target
from validation import common

SPLITS = 20


def row(folder: Path) -> list[object]:
    """Five chains against the other five, split in many ways; and all ten against a Stan run."""
    draws = DrawsTarget(folder / "draws.json.zip", ()).subject
    rng = np.random.default_rng(1)
    found = []
    for order in [np.arange(10), *(rng.permutation(10) for _ in range(SPLITS - 1))]:
        halves = ({key: one[half] for key, one in draws.items()} for half in np.split(order, 2))
        found.append(pb.judge(next(halves), next(halves), seed=1).samplers["draws"].verdict)
    options: dict[str, Any] = {
        "data": folder / "data.json",
        "draws_from": {"published": draws},
        "seed": 1,
    }
    target = as_target(folder / "model.stan", folder / "data.json")
    lacking = any(one.free and one.name not in draws for one in target.variables)
    report = pb.validate(folder / "model.stan", var=list(draws) * lacking, **options)
    counts = [found.count(verdict) for verdict in ("match", "inconclusive", "differs")]
    whole = report.samplers["published"].verdict + ", with `--var`" * lacking
    return [
        folder.name,
        found[0],
        ", ".join(map(str, counts)),
        whole + ", unhealthy" * (not report.reference.healthy),
    ]


def main() -> None:
    """Write the table. It needs the `stan` extra."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folders = sorted(path.parent for path in parser.parse_args().folder.glob("*/model.stan"))
    header = [
        "posterior",
        "chains 6 to 10 against 1 to 5",
        f"{SPLITS} splits: `match`, `inconclusive`, `differs`",
        "all ten against `validate`'s Stan run",
    ]
    common.publish("accuracy.md", "posteriordb", common.table(header, map(row, folders)))


if __name__ == "__main__":
    main()
