"""`audit`: validate samplers on the posteriors that one bandit run passes through."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pmbayes import limits
from pmbayes.api import references
from pmbayes.api.assessment import Bench
from pmbayes.api.result import Progress, Result, about_game, by_name, require, silent
from pmbayes.bandit import experiment, policies
from pmbayes.diagnostics.verdict import DIFFERS, INCONCLUSIVE, Tolerance
from pmbayes.games import AnyGame
from pmbayes.samplers import registry
from pmbayes.targets import Prior

_KEPT = ("approximation", "wasserstein", "total_variation", "pareto_k", "acceptance")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Result):
    """What `audit` returns.

    Attributes
    ----------
    rounds : the checkpoints
    samplers : dict from each name to a list, one a checkpoint, of its `verdict`, `reason`,
        `wasserstein`, `total_variation`, `pareto_k` and `acceptance`
    """

    verb = "audit"
    rounds: list[int]
    samplers: dict[str, list[dict[str, Any]]]
    _about: dict[str, Any]

    @property
    def exit_status(self) -> int:
        """1 if a sampler differs unexpectedly anywhere, 3 if an answer is missing anywhere."""
        every = [one for along in self.samplers.values() for one in along]
        if any(one["verdict"] == DIFFERS and not one["approximation"] for one in every):
            return 1
        return 3 if any(one["verdict"] == INCONCLUSIVE for one in every) else 0

    def _content(self) -> dict[str, Any]:
        return {**self._about, "rounds": self.rounds, "samplers": self.samplers}

    def _figures(self) -> dict[str, Any]:
        from pmbayes.report import bandit_figures

        return bandit_figures.draw_audit(self.to_dict())


def audit(
    game: AnyGame,
    truth: ArrayLike | None = None,
    samplers: Any = ("gaussian", "exact"),
    *,
    policy: Any = "exact",
    horizon: int = 10_000,
    checkpoints: int = 5,
    prior: str | None = None,
    seed: int | None = None,
    progress: Progress = silent,
) -> Audit:
    """Play one run of `policy`, and validate `samplers` at rounds spread evenly in logs."""
    require(game, AnyGame, "audit", "a Game")
    seed, horizon = limits.seed(seed), limits.whole("horizon", horizon, 1, limits.HORIZON)
    count = limits.whole("checkpoints", checkpoints, 1, 100)
    rounds = sorted(
        {round(t) for t in np.geomspace(horizon, min(100, max(horizon / 10, 1)), count)}
    )
    belief = Prior.parse(prior, len(game.outcomes))
    setting = experiment.Setting(game, belief, game.check_truth(truth), horizon, seed)
    specs = by_name(samplers, "sampler")
    ready = [replace(registry.resolve(spec, game), name=name) for name, spec in specs.items()]
    strategy, trial = policies.resolve(policy, game, belief, None), setting.trial(0)
    run = policies.Run(strategy, trial)
    found: dict[str, list[dict[str, Any]]] = {name: [] for name in specs}
    for done, until in enumerate(rounds):
        progress("Auditing", done, len(rounds))
        run.to(until)
        posterior = trial.posterior()
        reference = references.obtain(posterior, "pymc", seed + until, silent)
        bench = Bench(posterior, reference, Tolerance(), seed + until)
        for sampler in ready:
            one = bench.assess_sampler(sampler, 4, 5_000)
            kept = {key: one.details.get(key) for key in _KEPT}
            found[sampler.name].append({"verdict": one.verdict, "reason": one.reason, **kept})
    progress("Auditing", len(rounds), len(rounds))
    about = {
        **about_game(game),
        "prior": str(belief),
        "truth": setting.truth,
        "policy": strategy.name,
    }
    return Audit(seed=seed, rounds=rounds, samplers=found, _about=about)
