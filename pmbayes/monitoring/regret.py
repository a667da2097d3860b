"""What a sampler's error costs when it plays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, SamplerError


@dataclass(frozen=True)
class Regret:
    """A sampler's regret as a policy, against exact draws' on the same trials and warm-up."""

    horizon: int
    trials: int
    warmup: int
    regret: float
    exact_regret: float
    excess: float
    excess_se: float
    note: str


@dataclass(frozen=True)
class NoRegret:
    """Why a sampler could not play."""

    error: str


def costs(simulate: Callable[..., Any], specs: dict[str, Any]) -> dict[str, Regret | NoRegret]:
    """Each sampler as a policy, in a `simulate` that lacks only its `policies` and `warmup`.

    Exact draws play the same trials after the same warm-up, so only the draws differ.
    """

    def play(name: str, spec: Any, warmup: int | None) -> tuple[Floats, Any]:
        result = simulate(policies={name: spec}, warmup=warmup)
        return result.data["regret"].values[0, :, -1], result

    baseline = cache(lambda warmup: play("exact", "exact", warmup))
    measured: dict[str, Regret | NoRegret] = {}
    for name, spec in specs.items():
        try:
            regrets, result = baseline(0) if spec == "exact" else play(name, spec, None)
            (policy,) = result.policies.values()
            exact = baseline(policy["warmup"])[0]
        except (SamplerError, InputError) as error:
            measured[name] = NoRegret(str(error))
            continue
        measured[name] = Regret(
            horizon=result.horizon,
            trials=result.trials,
            warmup=policy["warmup"],
            regret=regrets.mean(),
            exact_regret=exact.mean(),
            excess=(regrets - exact).mean(),
            excess_se=(regrets - exact).std(ddof=1) / result.trials**0.5,
            note=policy["note"],
        )
    return measured
