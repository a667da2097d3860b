"""What a sampler's error costs when it plays."""

from functools import cache
from typing import Any

from pmbayes.arrays import Floats
from pmbayes.errors import InputError, SamplerError
from pmbayes.jobs.assessment import NoRegret, Regret
from pmbayes.jobs.bench import Bench
from pmbayes.jobs.common import Progress
from pmbayes.jobs.simulate import simulate


def costs(
    bench: Bench, specs: dict[str, Any], horizon: int, trials: int, seed: int, progress: Progress
) -> dict[str, Regret | NoRegret]:
    """Each sampler as a policy from no data, with the posterior mean as the truth.

    Exact draws play the same trials after the same warm-up, so only the draws differ.
    """
    posterior, truth = bench.target.subject, bench.reference.statistics.mean

    def play(name: str, spec: Any, warmup: int | None) -> tuple[Floats, int, str]:
        result = simulate(
            posterior.game,
            truth,
            {name: spec},
            horizon=horizon,
            trials=trials,
            warmup=warmup,
            prior=posterior.prior,
            seed=seed,
            progress=progress,
        )
        return (
            result.data["regret"].values[0, :, -1],
            result.policies[name]["warmup"],
            result.policies[name]["note"],
        )

    baseline = cache(lambda warmup: play("exact", "exact", warmup))
    found: dict[str, Regret | NoRegret] = {}
    for name, spec in specs.items():
        try:
            regrets, warmup, note = baseline(0) if spec == "exact" else play(name, spec, None)
            excess = regrets - (exact := baseline(warmup)[0])
        except (SamplerError, InputError) as error:
            found[name] = NoRegret(str(error))
            continue
        spread = excess.std(ddof=1) / trials**0.5
        found[name] = Regret(
            horizon, trials, warmup, regrets.mean(), exact.mean(), excess.mean(), spread, note
        )
    return found
