"""PyMC, Stan and `exact` on every case: against the known answers, and against each other."""

import numpy as np

import pmbayes as pb
from pmbayes.base.arrays import Floats
from validation import common


def distance(name: str, mean: Floats, error: Floats) -> float:
    """The largest gap from the known means, in Monte Carlo standard errors of both."""
    known = common.expected(name)
    return float((np.abs(mean - known["mean"]) / np.hypot(error, known["mean_se"])).max())


def row(name: str) -> list[str]:
    """One case."""
    posterior = common.case(name)
    stan = pb.validate(posterior, ["exact"], reference="stan", seed=1)
    pymc = pb.validate(posterior, ["exact"], draws_from={"stan": stan.reference.p}, seed=1)
    cells = []
    for reference in (pymc.reference, stan.reference):
        gap = distance(name, reference.statistics.mean, reference.statistics.mcse)
        cells.append(f"{gap:.1f}" + ("" if reference.healthy else ", unhealthy"))
    own = pymc.samplers["exact"]
    verdicts = [pymc.samplers["exact"], stan.samplers["exact"], pymc.samplers["stan"]]
    return [
        name,
        *cells,
        f"{distance(name, own.mean, own.mcse):.1f}",
        *(one.verdict for one in verdicts),
    ]


def main() -> None:
    """Print the table. It needs the `stan` extra."""
    quick = common.is_quick(__doc__)
    header = [
        "case",
        "PyMC",
        "Stan",
        "`exact`",
        "`exact` to PyMC",
        "`exact` to Stan",
        "Stan to PyMC",
    ]
    text = common.table(header, map(row, ["crime"] if quick else common.CASES))
    print(text)


if __name__ == "__main__":
    main()
