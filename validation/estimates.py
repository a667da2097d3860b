"""Do the estimates' errors, the answers on accuracy and the corrections hold on known posteriors?

The truth of each problem comes from 400,000 exact draws. Every run has a fresh reference.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy import signal, stats
from threadpoolctl import threadpool_limits

import pmbayes as pb
from pmbayes.backends.names import HARD
from pmbayes.base.arrays import Bools, Floats
from pmbayes.base.errors import SamplerError
from pmbayes.base.seeds import stream
from pmbayes.checking.estimating import accuracy, table
from pmbayes.checking.estimating.table import Estimator
from pmbayes.checking.estimating.weights import Weights, log_ratios
from pmbayes.checking.judging.judge import Judge
from pmbayes.checking.reference.run import Reference
from pmbayes.checking.sampling import run_sampler, sampler_for
from pmbayes.checking.target import Target
from pmbayes.io.draws import Trace
from pmbayes.stats.estimates import Measured
from pmbayes.stats.verdict import Tolerance
from pmbayes.workflows.resolve import as_target
from validation import common

TUNING, REPORTED = 1, 2
CHAINS, DRAWS, REFERENCE, TRUTH = 4, 2_500, 5_000, 100_000  # draws a chain
GAMES = ("exxon-valdez", "exxon-valdez-double", "crime", "bandit-3", "pricing-5-boundary")
CONJUGATE = {  # posteriors of a mean, a rate, a chance and a variance
    "normal": stats.norm(1.2, 0.4),
    "gamma": stats.gamma(6, scale=0.5),
    "beta": stats.beta(4, 14),
    "inverse gamma": stats.invgamma(12, scale=20),
}
MEMORY = 0.9  # the autocorrelation of the chains
Counts = dict[str, list[bool]]


def conjugate(name: str) -> Target:
    """A `Density` of one variable with exact draws."""
    known = CONJUGATE[name]
    density = pb.Density(
        lambda x: known.logpdf(x[:, 0]), 1, exact=lambda n, rng: known.rvs((n, 1), random_state=rng)
    )
    return as_target(density)


def exact(target: Target, draws: int, rng: np.random.Generator) -> Floats:
    """Independent draws (chain, draw, column)."""
    return run_sampler(sampler_for("exact", target), target, CHAINS, draws, rng).draws


def sticky(p: Floats, rng: np.random.Generator) -> Floats:
    """Chains that repeat their last draw with the chance `MEMORY`, as a Metropolis chain does."""
    rows = np.maximum.accumulate(np.arange(p.shape[1]) * (rng.random(p.shape[:2]) > MEMORY), axis=1)
    return np.take_along_axis(p, rows[..., None], axis=1)


def wandering(pool: Floats, rng: np.random.Generator) -> Floats:
    """Chains whose first column's normal score is autoregressive. `pool` is sorted by it."""
    noise = rng.standard_normal((CHAINS, DRAWS)) * (1 - MEMORY**2) ** 0.5
    noise[:, 0] /= (1 - MEMORY**2) ** 0.5
    scores = signal.lfilter([1], [1, -MEMORY], noise)
    return pool[(stats.norm.cdf(scores) * len(pool)).astype(int).clip(max=len(pool) - 1)]


def approximations(target: Target, name: str) -> Iterator[Callable[[np.random.Generator], Trace]]:
    """The samplers of this target whose own densities are known."""

    def normal(scale: float, _: object, draws: int, rng: np.random.Generator) -> pb.Draws:
        known = CONJUGATE[name]
        wide = stats.Normal(mu=known.median(), sigma=scale * known.std())
        own = stats.truncate(wide, *known.support())
        x = own.sample(draws, rng=rng)
        return pb.Draws(x[:, None], log_density=own.logpdf(x))

    if name in CONJUGATE:
        specs = [partial(normal, scale) for scale in (0.6, 0.85, 1.3)]
    else:
        specs = ["laplace"] if name in HARD else ["gaussian", "laplace"]  # type: ignore[list-item]
    for spec in specs:
        yield partial(run_sampler, sampler_for(spec, target), target, CHAINS, DRAWS)


def _can_miss(true: Measured) -> Bools:
    """A constant or a very rare event is always covered, and a moment may not exist."""
    is_rare = len(true.values) == 1 and not 0.001 < true.values[0] < 0.999
    return (true.variances > 0) & (not is_rare)


def _share(flags: list[bool]) -> str:
    return f"{np.mean(flags):.1%} of {len(flags):,}" if flags else "none"


def one_problem(target: Target, name: str, runs: int, rng: np.random.Generator) -> Counts:
    """Whether each interval covered, and whether each answer was a yes."""

    def estimator(p: Floats) -> Estimator:
        return Estimator(Judge(target, Reference.given(p), Tolerance()))

    def shifted(p: Floats) -> Floats:
        return centre + 0.9 * (p - centre) + 0.1 * (pool[len(pool) // 10] - centre)

    pool = exact(target, TRUTH, rng)
    truth, rows = estimator(pool).truth, pool.reshape(-1, pool.shape[-1])
    chains, pool = pool, rows[np.argsort(rows[:, 0])]
    centre, found = np.median(pool, axis=0), defaultdict[str, list[bool]](list)
    off = {x: y.values - truth[x].values for x, y in estimator(shifted(chains)).truth.items()}
    usable = {name: _can_miss(true) for name, true in truth.items()}
    samplers = list(approximations(target, name))
    for run in range(runs):
        against = estimator(exact(target, REFERENCE, rng))
        independent = exact(target, DRAWS, rng)
        dependent = wandering(pool, rng) if run % 2 else sticky(exact(target, DRAWS, rng), rng)
        for kind, p in (("independent", independent), ("autocorrelated", dependent)):
            measured, _ = against.measure("", Trace.of(target.variables, shifted(p)), None)
            for scalar, ours in measured.items():
                true = against.truth[scalar]
                mcse, error = np.hypot(ours.mcse, true.mcse), ours.values - true.values
                shown = usable[scalar] & np.isfinite(mcse)
                found[kind] += list((np.abs(error - off[scalar]) <= 2 * mcse)[shown])
                if usable[scalar].all() and (largest := np.abs(off[scalar]).max()) > 0:
                    ask = partial(accuracy.answer, {scalar: (ours, true)}, shape=p.shape[:2])
                    found["yes"].append(ask(0.99 * largest).good_enough is True)
                    found["no"].append(ask(1.01 * largest).good_enough is False)
        try:
            trace = samplers[run % len(samplers)](rng)
        except SamplerError:  # Laplace's method finds no mode
            continue
        if (weights := Weights.of(log_ratios(target, trace))) is None:
            continue
        with patch.object(table, "_CONTRADICTED", np.inf):
            unfiltered = against.measure("", trace, weights)[1]
        for row, alone in zip(against.measure("", trace, weights)[1], unfiltered, strict=True):
            k = truth[row.quantity].statistics.index(row.statistic)
            if usable[row.quantity][k]:
                found["shown"].append(row.corrected is not None)
                for key, x in (("corrected", row), ("by k alone", alone)):
                    if x.corrected is not None and x.corrected_mcse is not None:
                        gap = abs(x.corrected - truth[x.quantity].values[k])
                        found[key].append(gap <= 2 * x.corrected_mcse)
    return found


def main() -> None:
    """Run the study, and write its table."""
    quick = common.is_quick(__doc__)
    families = {
        "4 conjugate models": ({x: partial(conjugate, x) for x in CONJUGATE}, 200),
        "5 hard problems": ({x: partial(as_target, x) for x in HARD if x != "ill-conditioned"}, 40),
        "5 bundled games": ({x: partial(as_target, common.case(x)) for x in GAMES}, 24),
    }
    rows = []
    for family, (problems, runs) in families.items():
        total: Counts = defaultdict(list)
        for name, make in problems.items():
            rng = stream(TUNING if quick else REPORTED, name)
            with threadpool_limits(1):
                for key, flags in one_problem(
                    make(), name, runs // (5 if quick else 1), rng
                ).items():
                    total[key] += flags
        keys = ("independent", "autocorrelated", "yes", "no", "shown", "corrected", "by k alone")
        rows.append([family, *(_share(total[key]) for key in keys)])
    header = ["posteriors", "error covered: independent", "autocorrelated", "wrongly yes"]
    header += ["wrongly no", "corrections shown", "that cover the truth", "if k alone chose them"]
    common.publish("accuracy.md", "estimates", common.table(header, rows), quick=quick)


if __name__ == "__main__":
    main()
