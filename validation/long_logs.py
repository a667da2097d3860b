"""The processor time of reading 500,000 offers, beside that of another checkout of pmbayes."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas

from validation import common

ROWS, ROUNDS = 500_000, 3
_TIMED = """
import sys, time, pmbayes as pb
read, start = pb.Posterior.from_offers, time.process_time()
read(sys.argv[1])
print(time.process_time() - start)
"""


def logs(size: int) -> dict[str, pandas.DataFrame]:
    """Logs in which demand and the mix of prices both drift, with more and more columns."""
    rng = np.random.default_rng(1)
    time = np.sort(rng.random(size))
    offered = (time[:, None] * [-1, 0, 1] + rng.gumbel(size=(size, 3))).argmax(axis=1)
    sold = rng.random(size) < (0.05 + 0.1 * time) * np.array([1, 0.8, 0.6])[offered]
    bare = pandas.DataFrame({"price": np.array([10, 12, 15])[offered], "bought": sold.astype(int)})
    wide = bare.assign(
        time=pandas.Timestamp("2026-01-01") + pandas.to_timedelta((5e6 * time).round(), unit="s"),
        region=rng.choice(list("ABCDEFG"), size),
        device=rng.choice(["desktop", "phone"], size),
        revenue=bare.price * sold,
    )
    return {
        "none": bare,
        "a row's id": bare.assign(id=range(size)),
        "a time, a region, a device and revenue": wide,
        "those four, and people who come back": wide.assign(user=rng.integers(size, size=size)),
        "those four, weights, a cost and a duration": wide.assign(
            weight=rng.lognormal(0, 0.3, size).round(4),
            cost=4,
            seconds=rng.lognormal(3, 1, size).round(2),
        ),
    }


def seconds(checkout: Path, log: Path) -> float:
    """In a process of its own, without its imports."""
    words, paths = [sys.executable, "-P", "-c", _TIMED, str(log)], {"PYTHONPATH": str(checkout)}
    return float(subprocess.check_output(words, env=os.environ | paths))


def main() -> None:
    """Write the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", nargs="?", type=Path, help="the checkout; by default this one")
    parser.add_argument("--quick", action="store_true", help="a small run, which changes no page")
    given, ours, rows = parser.parse_args(), common.ROOT.parent, []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        for name, log in logs(5_000 if given.quick else ROWS).items():
            log.to_csv(path, index=False)
            rounds = [
                [seconds(checkout, path) for checkout in (ours, given.other or ours)]
                for _ in range(1 if given.quick else ROUNDS)
            ]
            now, then = np.min(rounds, axis=0)
            rows.append([name, f"{now:.2f}", f"{then:.2f}", f"{now / then:.2f}"])
    table = common.table(["other columns", "seconds", "the other checkout", "ratio"], rows)
    text = f"{table}\n\nMeasured on {common.machine()}."
    common.publish("benchmarks.md", "long logs", text, quick=given.quick or not given.other)


if __name__ == "__main__":
    main()
