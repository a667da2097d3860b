"""How often the verdict catches a planted fault, and how often it blames a correct sampler."""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from pmbayes.api import references
from pmbayes.api.assessment import Bench
from pmbayes.api.result import silent, stream
from pmbayes.diagnostics.verdict import Tolerance
from validation import common, faults

CASES = ("exxon-valdez", "pricing-7-early", "pricing-5-boundary", "exxon-valdez-double", "crime")


def run_case(name: str, runs: int, fault_runs: int) -> dict[str, Counter[str]]:
    """The verdicts at default settings, with a fresh NUTS reference in every run."""
    posterior = common.case(name)
    sources = faults.sources(posterior)
    verdicts: dict[str, Counter[str]] = {label: Counter() for label in sources}
    for run in range(runs):
        seed = int(stream(run, name).integers(2**31))
        bench = Bench(
            posterior, references.obtain(posterior, "pymc", seed, silent), Tolerance(), seed
        )
        for label in sources if run < fault_runs else faults.CORRECT:
            p = np.array([sources[label](5_000, rng) for rng in stream(seed, label).spawn(4)])
            verdicts[label][bench.judge(label, p).verdict] += 1
        if (run + 1) % 20 == 0:
            print(
                name, run + 1, [dict(one) for one in verdicts.values()], file=sys.stderr, flush=True
            )
    return verdicts


def main() -> None:
    """Run the study, and write its table."""
    quick = common.is_quick(__doc__)
    runs, fault_runs = (4, 4) if quick else (200, 60)
    with ProcessPoolExecutor(2) as pool:
        found = list(pool.map(run_case, CASES, [runs] * len(CASES), [fault_runs] * len(CASES)))
    rows = []
    for label in found[0]:
        total: Counter[str] = sum((case[label] for case in found), Counter())
        shares = [f"{total[v] / total.total():.1%}" for v in ("differs", "inconclusive", "match")]
        by_case = ", ".join(str(case[label]["differs"]) for case in found)
        rows.append([label, f"{total.total():,}", *shares, by_case])
    header = ["draws", "runs", "`differs`", "`inconclusive`", "`match`", "`differs`, by case"]
    text = f"{common.table(header, rows)}\n\nThe cases, in order: {', '.join(CASES)}."
    common.publish("verdicts.md", "power", text, quick=quick)


if __name__ == "__main__":
    main()
