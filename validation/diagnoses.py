"""How often `diagnose` passes sound fits, and finds each kind of fault in one of them."""

from collections.abc import Callable

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtr, softmax, stdtrit

import pmbayes as pb
from pmbayes.base.arrays import Floats
from validation import common

CHAINS, DRAWS, BURN = 4, 1_000, 300
Shape = tuple[int, int]
Fit = dict[str, np.ndarray]
Maker = Callable[[np.random.Generator], Fit]


def chain(correlation: float, rng: np.random.Generator, shape: Shape = (CHAINS, DRAWS)) -> Floats:
    """Stationary standard normal chains, with this autocorrelation at lag 1."""
    noise = rng.standard_normal((shape[0], BURN + shape[1]))
    return lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], noise)[:, BURN:]


def normal(size: int, rng: np.random.Generator, shape: Shape = (CHAINS, DRAWS)) -> Floats:
    """Variables that range from antithetic to a true ESS of 1,000."""
    return np.stack([chain(x, rng, shape) for x in rng.uniform(-0.3, 0.6, size)], axis=-1)


def sound(size: int, rng: np.random.Generator) -> Floats:
    """As `normal`, with every third variable skewed."""
    p = normal(size, rng)
    p[..., ::3] = np.exp(p[..., ::3])
    return p


def with_density(rng: np.random.Generator) -> Fit:
    """Normal variables and their log density."""
    x = normal(10, rng)
    return {"x": x, "lp__": -(x**2).sum(axis=-1) / 2}


def sparse(rng: np.random.Generator) -> Fit:
    """Nothing but indicators and counts, which are not 0 in 0.03% to 3% of the draws."""
    rates = np.geomspace(0.0003, 0.03, 10)
    counts = rng.poisson(rates, (CHAINS, DRAWS, 10)) * rng.integers(1, 20, (CHAINS, DRAWS, 10))
    return {"z": ndtr(normal(10, rng)) < rates, "n": counts}


def heavy(rng: np.random.Generator) -> Fit:
    """Student's t with 1 to 5 degrees of freedom, and a funnel's scale times a normal."""
    t = stdtrit(np.arange(1, 6), ndtr(normal(5, rng)))
    return {"t": t, "funnel": np.exp(1.5 * normal(5, rng)) * normal(5, rng)}


def approximation(
    rng: np.random.Generator, correlation: float = 0, sd: float = 1, *, resampled: bool = False
) -> Fit:
    """A mean-field fit of two correlated normals in Stan's columns, with `sd` times the best sd."""
    z = rng.standard_normal((CHAINS * DRAWS if resampled else DRAWS, 2))
    x = z * sd * (1 - correlation**2) ** 0.5
    squares = (x**2).sum(axis=1) - 2 * correlation * x.prod(axis=1)
    log_p, log_q = -squares / (2 - 2 * correlation**2), -(z**2).sum(axis=1) / 2
    rows = np.arange(DRAWS)
    if resampled:
        rows = np.sort(rng.choice(len(x), DRAWS, p=softmax(log_p - log_q)))
    return {"x": x[rows], "lp__": log_p[rows], "lp_approx__": log_q[rows]}


def _faulty(change: Callable[[Floats, np.random.Generator], Floats]) -> Maker:
    def make(rng: np.random.Generator) -> Fit:
        p = sound(10, rng)
        p[..., 1] = change(p[..., 1], rng)
        return {"x": p}

    return make


def _warm_up(series: Floats, rng: np.random.Generator) -> Floats:
    starts = rng.choice([-50, 50], (CHAINS, 1))
    return series + starts * rng.uniform(0.3, 0.9) ** np.arange(DRAWS)


def _excursion(series: Floats, rng: np.random.Generator) -> Floats:
    start = rng.integers(20, DRAWS - 30)
    series[rng.integers(CHAINS), start : start + 30] += rng.choice([-10, 10])
    return series


def _density_apart(rng: np.random.Generator) -> Fit:
    fit = with_density(rng)
    fit["lp__"][rng.integers(CHAINS)] -= fit["lp__"].std()
    return fit


SOUND: dict[str, Maker] = {
    "10 variables and their log density": with_density,
    "20 rare indicators and counts": sparse,
    "one chain of 4,000, of 10 variables": lambda rng: {"x": normal(10, rng, (1, CHAINS * DRAWS))},
    "10 variables with heavy tails": heavy,
    "an approximation whose sds are 3% too large": lambda rng: approximation(rng, sd=1.03),
}
# Each with the kinds of problem that count as finding it.
FAULTS: dict[str, tuple[Maker, set[str]]] = {
    "chains that start 50 sd away": (_faulty(_warm_up), {"warm_up"}),
    "30 draws of one chain, 10 sd away": (_faulty(_excursion), {"excursion"}),
    "one chain's log density 1 sd lower": (_density_apart, {"log_density"}),
    "a variable that never moves": (
        lambda rng: {"x": sound(10, rng), "tau": np.full((CHAINS, DRAWS), rng.random())},
        {"frozen"},
    ),
    "a mean-field fit at correlation 0.9": (
        lambda rng: approximation(rng, 0.9),
        {"pareto_k", "approximation"},
    ),
    "the same, resampled as by Pathfinder": (
        lambda rng: approximation(rng, 0.9, resampled=True),
        {"pareto_k", "approximation"},
    ),
    "an approximation whose sds are 30% too large": (
        lambda rng: approximation(rng, sd=1.3),
        {"approximation"},
    ),
}


def kinds(fit: Fit) -> set[str]:
    """Those of the problems that `diagnose` finds."""
    return {problem.kind for problem in pb.diagnose(fit).problems}


def row(size: int, runs: int, rng: np.random.Generator) -> list[str]:
    """A fault is found if its variable is the only one named."""
    passed = sum(pb.diagnose({"x": sound(size, rng)}).healthy for _ in range(runs))
    found, tries = {"slow": 0, "shifted": 0}, max(runs // 10, 1)
    for fault in list(found) * tries:
        p = sound(size, rng)
        p[..., 1] = chain(0.95 if fault == "slow" else 0, rng)
        p[0, :, 1] += 0.5 * (fault == "shifted")
        named = {name for x in pb.diagnose({"x": p}).problems for name in x.variables}
        found[fault] += named == {"x[1]"}
    return [f"{size}", f"{passed:,} of {runs:,}", *(f"{x} of {tries}" for x in found.values())]


def other_kinds(runs: int, rng: np.random.Generator) -> list[str]:
    """A table of other sound fits, and one of other faults."""
    passed = [
        [title, f"{sum(not kinds(make(rng)) for _ in range(runs))} of {runs}"]
        for title, make in SOUND.items()
    ]
    tries = max(runs // 5, 1)
    found = [
        [title, f"{sum(bool(kinds(make(rng)) & wanted) for _ in range(tries))} of {tries}"]
        for title, (make, wanted) in FAULTS.items()
    ]
    return [common.table(["sound fit", "passed"], passed), common.table(["fault", "found"], found)]


def main() -> None:
    """Write the tables."""
    quick, rng = common.is_quick(__doc__), np.random.default_rng(2027)
    sizes = {10: 10} if quick else {10: 1_000, 500: 50}
    header = ["variables", "sound fits passed", "one with an ESS of 100, named"]
    header.append("one chain 0.5 sd off in one, named")
    rows = [row(size, runs, rng) for size, runs in sizes.items()]
    tables = [common.table(header, rows), *other_kinds(5 if quick else 200, rng)]
    common.publish("accuracy.md", "diagnoses", "\n\n".join(tables), quick=quick)


if __name__ == "__main__":
    main()
