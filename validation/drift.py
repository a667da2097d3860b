"""How often `diagnose` with a model finds a bias in right draws, and how true its sizes are.

The moves were tuned on centred eight schools, with other seeds, and on normal hierarchies.
Two rules were mended after trial runs on the funnel and the two modes.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import signal, special, stats
from threadpoolctl import threadpool_limits

import pmbayes as pb
from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.seeds import stream
from pmbayes.checking.engine import Settings
from pmbayes.checking.moves.drift import Drift
from pmbayes.checking.sampling import run_nuts, run_sampler, sampler_for
from pmbayes.workflows.resolve import as_target
from validation import common

Rng = np.random.Generator
SHAPE = (4, 1_000)  # of every fit
TRUE_DRAWS = 200_000


@dataclass(frozen=True)
class Bent:
    """A density whose exact draws are a function of standard normal ones."""

    density: pb.Density
    bend: Callable[[Floats], Floats]


def _normal(covariance: Floats) -> Bent:
    precision, factor = np.linalg.inv(covariance), np.linalg.cholesky(covariance)
    density = pb.Density(
        lambda x: -(x @ precision * x).sum(axis=1) / 2, len(factor), lambda x: -x @ precision
    )
    return Bent(density, lambda z: z @ factor.T)


def _autoregression() -> Bent:
    lags, scales = np.subtract.outer(*[np.arange(12)] * 2), np.geomspace(0.01, 100, 12)
    return _normal(0.9 ** np.abs(lags) * np.outer(scales, scales))


def _log_gammas() -> Bent:
    shapes = np.array([0.3, 1, 4])
    density = pb.Density(lambda x: (shapes * x - np.exp(x)).sum(1), 3, lambda x: shapes - np.exp(x))
    return Bent(density, lambda z: np.log(special.gammaincinv(shapes, special.ndtr(z))))


def _student() -> Bent:
    density = pb.Density(lambda x: -2 * np.log(3 + x[:, 0] ** 2), 1, lambda x: -4 * x / (3 + x**2))
    return Bent(density, lambda z: stats.t.ppf(special.ndtr(z), 3))


def _banana() -> Bent:
    def gap(x: Floats) -> Floats:
        return x[:, 1] - x[:, 0] ** 2

    density = pb.Density(
        lambda x: -(x[:, 0] ** 2 + gap(x) ** 2) / 2,
        2,
        lambda x: np.column_stack([x[:, 0] * (2 * gap(x) - 1), -gap(x)]),
    )
    return Bent(density, lambda z: np.stack([z[..., 0], z[..., 1] + z[..., 0] ** 2], axis=-1))


def _funnel() -> Bent:
    def squares(x: Floats) -> Floats:
        return (x[:, 1:] ** 2).sum(axis=1) * np.exp(-x[:, 0])

    def grad(x: Floats) -> Floats:
        return np.column_stack([squares(x) / 2 - x[:, 0] / 4 - 2.5, -x[:, 1:] * np.exp(-x[:, :1])])

    density = pb.Density(lambda x: -(x[:, 0] ** 2) / 8 - 2.5 * x[:, 0] - squares(x) / 2, 6, grad)
    return Bent(
        density, lambda z: np.concatenate([2 * z[..., :1], z[..., 1:] * np.exp(z[..., :1])], -1)
    )


def _two_modes() -> Bent:
    grid = np.linspace(-12, 12, 20_001)
    scores = special.ndtri((special.ndtr(grid - 4) + special.ndtr(grid + 4)) / 2)
    density = pb.Density(
        lambda x: np.logaddexp(4 * x[:, 0], -4 * x[:, 0]) - x[:, 0] ** 2 / 2,
        1,
        lambda x: 4 * np.tanh(4 * x) - x,
    )
    return Bent(density, lambda z: np.interp(z, scores, grid))


QUANTITIES = {"event": lambda d: d["x"][:, -1] > 0, "skewed": lambda d: d["x"][:, 0] ** 2}
BENT = {
    "a correlated normal": _autoregression,
    "a normal in 100 dimensions": lambda: _normal(np.eye(100) + 0.5),
    "logs of gammas": _log_gammas,
    "Student's t with ν = 3": _student,
    "a banana": _banana,
    "a funnel": _funnel,
    "two modes": _two_modes,
}
GAMES = ("exxon-valdez", "crime")
MODELS = ("ill-conditioned", "heavy-tails", "non-centred schools", *GAMES)
CENTRED = "eight-schools"


@cache
def bent(name: str) -> Bent:
    """One of `BENT`."""
    return BENT[name]()


@cache
def target(name: str) -> Any:
    """A model or a game, which then compiles once in each process."""
    if name != "non-centred schools":
        return as_target(pb.load_problem(name))
    import pymc as pm
    from pmbayes.models.hard import EFFECTS, ERRORS

    with pm.Model() as model:
        mu, tau, z = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), pm.Normal("z", shape=8)
        pm.Normal("y", pm.Deterministic("theta", mu + tau * z), ERRORS, observed=EFFECTS)
    return as_target(model)


def autoregressive(correlation: float, dim: int, rng: Rng) -> Floats:
    """Stationary standard normal chains."""
    noise = rng.standard_normal((*SHAPE, dim))
    noise[:, 1:] *= (1 - correlation**2) ** 0.5
    return signal.lfilter([1], [1, -correlation], noise, axis=1)


def repeating(p: Floats, chance: float, rng: Rng) -> Floats:
    """Independent draws as chains that repeat their last draw with this chance."""
    fresh = np.where(rng.random(SHAPE) < chance, 0, np.arange(SHAPE[1]))
    return np.take_along_axis(p, np.maximum.accumulate(fresh, axis=1)[..., None], axis=1)


def nuts(name: str, rng: Rng) -> dict[str, Floats]:
    """Four chains at PyMC's defaults."""
    settings = Settings(SHAPE[1], tune=1_000, target_accept=0.8, low_rank=False)
    p = np.array([chain.p for chain in run_nuts(target(name), settings, rng)])
    return {x.name: values for x, values in variables.split(target(name).variables, p)}


def right_draws(kind: str, name: str, run: int) -> str:
    """What `diagnose` makes of right draws: "bias", "quiet", or "not checked"."""
    rng = stream(run, kind + name)
    if kind == "NUTS":
        draws, model = nuts(name, rng), target(name)
    else:
        correlation = float(kind.rpartition(" ")[2]) if kind != "independent" else 0.0
        is_smooth = name in BENT and run % 2 == 0
        if name in BENT:
            model = bent(name).density
            p = bent(name).bend(autoregressive(correlation * is_smooth, model.dim, rng))
        else:
            model = target(name)
            p = run_sampler(sampler_for("exact", model), model, *SHAPE, rng).draws
        draws = {"x" if name in BENT else "p": p if is_smooth else repeating(p, correlation, rng)}
    result = pb.diagnose(
        draws, model=model, quantities=QUANTITIES if name in BENT else None, seed=run
    )
    if found := [x.text for x in result.problems if x.kind == "bias"]:
        print(kind, name, run, found[0], flush=True)
    return "bias" if found else "quiet" if result.moves else "not checked"


def names_tau(run: int) -> bool:
    """Whether NUTS on centred eight schools is found biased in tau."""
    result = pb.diagnose(nuts(CENTRED, stream(run, CENTRED)), model=target(CENTRED), seed=run)
    return any(x.kind == "bias" and "tau" in x.variables for x in result.problems)


FAULTS: dict[str, Callable[[Floats], Floats]] = {
    "every sd halved": lambda z: z / 2,
    "every sd 10% too small": lambda z: 0.9 * z,
    "every sd 50% too large": lambda z: 1.5 * z,
    "one variable 0.3 sd off": lambda z: z + 0.3 * (np.arange(z.shape[-1]) == 0),
    "the lowest 3% of one variable cut off": lambda z: np.concatenate(
        [special.ndtri(0.03 + 0.97 * special.ndtr(z[..., :1])), z[..., 1:]], axis=-1
    ),
}
SHUFFLED = "right marginals, but independent"


def overstates(drift: Drift, fit: Floats, true: Floats) -> bool:
    """Whether a size is beyond the truth, given one column of the fit and of the posterior."""
    assert drift.at_least is not None
    if drift.aspect == "tail":
        beyond = (true < fit.min()) | (true > fit.max())
        return bool(drift.at_least > beyond.mean())
    if drift.aspect == "mean":
        return not (true.mean() - fit.mean()) / fit.std() / drift.at_least >= 1
    return not np.log(true.std() / fit.std()) / np.log(drift.at_least) >= 1


def wrong_draws(fault: str, name: str, run: int) -> tuple[bool, int, int]:
    """Whether a fault is found, how many sizes are given, and how many of those are too large."""
    rng, problem = stream(run, fault + name), bent(name)
    z = rng.standard_normal((*SHAPE, problem.density.dim))
    p = (
        rng.permuted(problem.bend(z), axis=1)
        if fault == SHUFFLED
        else problem.bend(FAULTS[fault](z))
    )
    moves = pb.diagnose({"x": p}, model=problem.density, seed=run).moves
    assert moves is not None
    true = problem.bend(rng.standard_normal((TRUE_DRAWS, problem.density.dim)))
    sized = [(x, moves.variables.index(x.variables[0])) for x in moves.drifts if x.at_least]
    return (
        bool(moves.drifts),
        len(sized),
        sum(overstates(x, p[..., k], true[:, k]) for x, k in sized),
    )


def right_plan(share: float) -> Iterator[tuple[str, str, int]]:
    """1,000 runs, or this share of them."""
    for kind in ("independent", "autocorrelation 0.9", "autocorrelation 0.99"):
        for name in (*BENT, *GAMES):
            yield from (
                (kind, name, run) for run in range(round(share * (34 if name in BENT else 31)))
            )
    for name in MODELS:
        yield from (("NUTS", name, run) for run in range(round(share * 20)))


def main() -> None:
    """Run the study, and write its tables."""
    quick = common.is_quick(__doc__)
    right, schools = list(right_plan(0.04 if quick else 1)), range(2 if quick else 20)
    # Shuffling makes no fault where the variables are independent.
    dependent = ("a correlated normal", "a normal in 100 dimensions", "a banana", "a funnel")
    wrong = [
        (fault, name, run)
        for fault in (*FAULTS, SHUFFLED)
        for name in (dependent if fault == SHUFFLED else BENT)
        for run in range(1 if quick else 4)
    ]
    answers, totals = defaultdict[str, Counter[str]](Counter), defaultdict[str, Any](int)
    with ProcessPoolExecutor(2, initializer=threadpool_limits, initargs=(1,)) as pool:
        for (kind, *_), answer in zip(
            right, pool.map(right_draws, *zip(*right, strict=True)), strict=True
        ):
            answers[kind][answer] += 1
        named = sum(pool.map(names_tau, schools))
        for (fault, *_), found in zip(
            wrong, pool.map(wrong_draws, *zip(*wrong, strict=True)), strict=True
        ):
            totals[fault] += np.array([1, *found])
    answers["all"] = sum(answers.values(), Counter())
    first = common.table(
        ["right draws", "runs", "`bias`", "not checked, for too low an ESS"],
        ([kind, f"{x.total():,}", x["bias"], x["not checked"]] for kind, x in answers.items()),
    )
    totals["all of these"] = sum(totals.values())
    rows = [[fault, f"{x[1]} of {x[0]}", f"{x[3]} of {x[2]:,}"] for fault, x in totals.items()]
    rows.append(
        ["NUTS on centred eight schools, with `tau` named", f"{named} of {len(schools)}", "–"]
    )
    second = common.table(
        ["wrong draws", "`bias`", 'sizes "at least" that are above the truth'], rows
    )
    common.publish("accuracy.md", "drift", f"{first}\n\n{second}", quick=quick)


if __name__ == "__main__":
    main()
