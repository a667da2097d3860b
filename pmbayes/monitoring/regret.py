"""What a sampler's error costs when it plays."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial

from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, SamplerError
from pmbayes.base.progress import Progress
from pmbayes.checking.sampler import SamplerSpec
from pmbayes.monitoring.commands.simulate import Simulation, simulate
from pmbayes.monitoring.posteriors import AnyPosterior
from pmbayes.report.layout import number, with_error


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

    def sentence(self) -> str:
        """What a report says of it."""
        return (
            f"Cost in regret over {self.horizon:,} rounds: {number(self.regret)} against "
            f"{number(self.exact_regret)} on exact draws, a difference of "
            f"{with_error(self.excess, self.excess_se, '+,.1f')} ({self.trials:,} paired trials "
            f"from no data, warm-up {self.warmup} for both, the posterior mean as the truth). "
            f"{self.note}"
        ).strip()


@dataclass(frozen=True)
class NoRegret:
    """Why a sampler could not play."""

    error: str

    def sentence(self) -> str:
        """What a report says of it."""
        return f"Its regret is not known: {self.error}"


def costs(
    posterior: AnyPosterior,
    truth: Floats,
    specs: Mapping[str, SamplerSpec],
    *,
    horizon: int,
    trials: int,
    seed: int,
    progress: Progress,
) -> dict[str, Regret | NoRegret]:
    """Play each sampler as a policy in the posterior's game, from no data.

    Exact draws play the same trials after the same warm-up, so only the draws differ.
    """

    run = partial(simulate, horizon=horizon, trials=trials, seed=seed, progress=progress)

    def play(name: str, spec: SamplerSpec, warmup: int | None) -> tuple[Floats, Simulation]:
        result = run(posterior.game, truth, {name: spec}, warmup=warmup, prior=posterior.prior)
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
