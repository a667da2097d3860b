"""How often correct draws are called wrong, for real samplers on models and on games."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from pmbayes.base.seeds import stream
from pmbayes.checking.engine import Settings
from pmbayes.checking.judging.judge import Judge
from pmbayes.checking.reading import matched, read_for
from pmbayes.checking.reference.run import Reference
from pmbayes.monitoring.samplers import exact, mcmc
from pmbayes.stats.verdict import Tolerance
from pmbayes.workflows.resolve import as_model, as_target
from validation import chains, common
from validation.chains import Rng

REFERENCES, RUNS = 15, 10  # fresh references for each kind, and runs against each
SHAPE = (4, 2_500)  # of a reference: 10,000 independent draws, the least ESS of one of ours
SKEWED, FUNNEL = chains.skewed(3), chains.funnel(4)
Source = Callable[[Rng], Any]


def weighted(x: Any, weights: Any) -> dict[str, Any]:
    """One run's draws as `judge` takes them."""
    return {"x": x, "weight": weights}


def from_exact(
    sampler: Any, density: chains.Density, count: int, length: int, step: float
) -> Source:
    """Chains that start in the posterior."""
    return lambda rng: sampler(density, density.exact((count,), rng), length, step, rng)


@cache
def nuts_on_a_model() -> Any:
    """The engine for a PyMC model whose variables are Gamma(3), and so are sampled in logs."""
    import pymc as pm

    with pm.Model() as model:
        pm.Gamma("x", 3, 1, shape=3)
    return as_model(model).engine("pymc")


def nuts(engine: Any, rng: Rng) -> Any:
    """nutpie at its usual target acceptance."""
    runs = engine.run(
        [None] * 4, Settings(1_000, 400, 0.8, low_rank=False), int(rng.integers(2**31))
    )
    return np.array([run.p for run in runs])


def on_a_model(exact_draws: Callable[..., Any], source: Source) -> tuple[Any, Source, Source]:
    """A target that is only its reference draws."""
    return None, lambda rng: exact_draws(SHAPE, rng), source


def sparse(
    exact_draws: Callable[..., Any], count: int, length: int, stay: float
) -> tuple[Any, Source, Source]:
    """Chains of discrete variables that are nearly always 0."""
    return on_a_model(
        exact_draws, lambda rng: chains.lazy(exact_draws((count, length), rng), stay, rng)
    )


def on_a_game(name: str, source: Callable[[Any, Rng], Any]) -> tuple[Any, Source, Source]:
    """With the log-likelihood, the losses and the best action among the quantities."""
    posterior = common.case(name)
    return (
        posterior,
        lambda rng: four(exact.sample, posterior, rng),
        lambda rng: source(posterior, rng),
    )


def four(sampler: Any, posterior: Any, rng: Rng) -> Any:
    """Four chains of one of our samplers."""
    return np.array([sampler(posterior, SHAPE[1], own).p for own in rng.spawn(4)])


KINDS: dict[str, Callable[[], tuple[Any, Source, Source]]] = {
    "Metropolis, 4 × 5,000": lambda: on_a_model(
        SKEWED.exact, from_exact(chains.metropolis, SKEWED, 4, 5_000, 0.8)
    ),
    "slow Metropolis, 4 × 1,000": lambda: on_a_model(
        SKEWED.exact, from_exact(chains.metropolis, SKEWED, 4, 1_000, 0.1)
    ),
    "Metropolis, 1 × 5,000": lambda: on_a_model(
        SKEWED.exact, from_exact(chains.metropolis, SKEWED, 1, 5_000, 0.8)
    ),
    "Metropolis, 1,024 × 10": lambda: on_a_model(
        SKEWED.exact, from_exact(chains.metropolis, SKEWED, 1_024, 10, 0.8)
    ),
    "Gibbs, 4 × 2,000": lambda: on_a_model(
        chains.normal_gamma, lambda rng: chains.gibbs(4, 2_000, rng)
    ),
    "HMC, 4 × 1,000": lambda: on_a_model(
        SKEWED.exact, from_exact(chains.hmc, SKEWED, 4, 1_000, 0.3)
    ),
    "HMC, 128 × 50": lambda: on_a_model(SKEWED.exact, from_exact(chains.hmc, SKEWED, 128, 50, 0.3)),
    "HMC on a funnel, 256 × 100": lambda: on_a_model(
        FUNNEL.exact, from_exact(chains.hmc, FUNNEL, 256, 100, 0.2)
    ),
    "NUTS on a PyMC model, 4 × 1,000": lambda: on_a_model(
        lambda shape, rng: rng.gamma(3, size=(*shape, 3)), lambda rng: nuts(nuts_on_a_model(), rng)
    ),
    "importance samples, 10,000": lambda: on_a_model(
        SKEWED.exact, lambda rng: weighted(*chains.importance(SKEWED, 10_000, rng))
    ),
    "nested samples, 500 live points": lambda: on_a_model(
        lambda shape, rng: rng.normal(size=(*shape, 3)),
        lambda rng: weighted(*chains.nested(3, 500, rng)),
    ),
    "float32, 4 × 2,500": lambda: on_a_model(
        SKEWED.exact, lambda rng: SKEWED.exact(SHAPE, rng).astype(np.float32)
    ),
    "independent, 1 × 8,000": lambda: on_a_model(
        SKEWED.exact, lambda rng: SKEWED.exact((1, 8_000), rng)
    ),
    "HMC, 1 × 8,000": lambda: on_a_model(
        SKEWED.exact, from_exact(chains.hmc, SKEWED, 1, 8_000, 0.3)
    ),
    "Gibbs, 1 × 8,000": lambda: on_a_model(
        chains.normal_gamma, lambda rng: chains.gibbs(1, 8_000, rng)
    ),
    "rare indicators, independent, 4 × 1,000": lambda: sparse(chains.rare_indicators, 4, 1_000, 0),
    "rare indicators, Gibbs, 4 × 5,000": lambda: sparse(chains.rare_indicators, 4, 5_000, 0.6),
    "rare indicators, Gibbs, 1 × 10,000": lambda: sparse(chains.rare_indicators, 1, 10_000, 0.3),
    "rare counts, independent, 4 × 1,000": lambda: sparse(chains.rare_counts, 4, 1_000, 0),
    "rare counts, Gibbs, 4 × 5,000": lambda: sparse(chains.rare_counts, 4, 5_000, 0.6),
    "`mcmc` on the game crime, 4 × 2,500": lambda: on_a_game(
        "crime", lambda posterior, rng: four(mcmc.sample, posterior, rng)
    ),
    "float32 on the game exxon-valdez, 4 × 2,500": lambda: on_a_game(
        "exxon-valdez", lambda posterior, rng: four(exact.sample, posterior, rng).astype(np.float32)
    ),
}


def verdicts(kind: str, number: int, runs: int = RUNS) -> list[str]:
    """Against one fresh reference."""
    (posterior, reference, source), rng = KINDS[kind](), stream(number, kind)
    p = reference(rng)
    target = as_target(posterior or {"x": p})
    judge = Judge(target, Reference.given(p), Tolerance())
    decided = [
        judge.verdict(matched(target, read_for(target, source(rng)), rng), rng) for _ in range(runs)
    ]
    for verdict in decided:
        if verdict.verdict == "differs":
            print(f"{kind}: {verdict.reason}", flush=True)
    return [verdict.verdict for verdict in decided]


def main() -> None:
    """Run the study, and write its table."""
    quick = common.is_quick(__doc__)
    plan = list(product(KINDS, range(1 if quick else REFERENCES), [2 if quick else RUNS]))
    counts: dict[str, Counter[str]] = {kind: Counter() for kind in KINDS}
    with ProcessPoolExecutor(2, initializer=threadpool_limits, initargs=(1,)) as pool:
        for (kind, *_), decided in zip(
            plan, pool.map(verdicts, *zip(*plan, strict=True)), strict=True
        ):
            counts[kind].update(decided)
    counts["all"] = sum(counts.values(), Counter())
    words = ("differs", "inconclusive", "match")
    rows = [
        [kind, f"{n.total():,}", *(f"{n[word]:,}" for word in words)] for kind, n in counts.items()
    ]
    header = ["correct draws, chains × length", "runs", *(f"`{word}`" for word in words)]
    common.publish("accuracy.md", "false alarms", common.table(header, rows), quick=quick)


if __name__ == "__main__":
    main()
