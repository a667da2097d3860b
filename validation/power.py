"""How often the verdict catches a planted fault, and how often it blames a correct sampler."""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product

import numpy as np
from rich.progress import track
from threadpoolctl import threadpool_limits

import pmbayes as pb
from pmbayes.api import references
from pmbayes.api.assessment import Bench
from pmbayes.api.result import silent, stream
from pmbayes.diagnostics.verdict import Tolerance
from validation import common, faults

CASES = ("exxon-valdez", "pricing-7-early", "pricing-5-boundary", "exxon-valdez-double", "crime")
RUNS, FAULT_RUNS = 200, 60  # of each case: with the correct samplers, and with the faulty too


@cache
def prepared(name: str) -> tuple[pb.Posterior, dict[str, faults.Source]]:
    """A case and its samplers, so that each process compiles its model once."""
    posterior = common.case(name)
    return posterior, faults.sources(posterior)


def verdicts(name: str, run: int) -> dict[str, str]:
    """Each sampler's verdict at default settings, against a fresh NUTS reference."""
    posterior, sources = prepared(name)
    seed = int(stream(run, name).integers(2**31))
    bench = Bench(posterior, references.obtain(posterior, "pymc", seed, silent), Tolerance(), seed)
    found = {}
    for label in sources if run < FAULT_RUNS else faults.CORRECT:
        p = np.array([sources[label](5_000, rng) for rng in stream(seed, label).spawn(4)])
        found[label] = bench.judge(label, p).verdict
    return found


def main() -> None:
    """Run the study, and write its table."""
    quick = common.is_quick(__doc__)
    names, runs = zip(*product(CASES, range(2 if quick else RUNS)), strict=True)
    with ProcessPoolExecutor(2, initializer=threadpool_limits, initargs=(1,)) as pool:
        found = list(track(pool.map(verdicts, names, runs), total=len(runs), transient=True))
    rows = []
    for label in found[0]:
        total = Counter(one[label] for one in found if label in one)
        shares = [f"{total[v] / total.total():.1%}" for v in ("differs", "inconclusive", "match")]
        differs = Counter(
            name for name, one in zip(names, found, strict=True) if one.get(label) == "differs"
        )
        by_case = ", ".join(str(differs[name]) for name in CASES)
        rows.append([label, f"{total.total():,}", *shares, by_case])
    header = ["draws", "runs", "`differs`", "`inconclusive`", "`match`", "`differs`, by case"]
    text = f"{common.table(header, rows)}\n\nThe cases, in order: {', '.join(CASES)}."
    common.publish("verdicts.md", "power", text, quick=quick)


if __name__ == "__main__":
    main()
