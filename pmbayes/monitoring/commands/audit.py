"""`audit`: validate samplers on the posteriors that one bandit run passes through."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pmbayes.base import limits
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import OF_VALIDATE, require, without_flags
from pmbayes.base.loading import by_name
from pmbayes.base.progress import Progress, silent
from pmbayes.checking.sampler import Samplers
from pmbayes.checking.validation import Options, Validator
from pmbayes.monitoring.about import AboutGame
from pmbayes.monitoring.bandit import policies
from pmbayes.monitoring.bandit.belief import start_of
from pmbayes.monitoring.bandit.policies import PolicySpec
from pmbayes.monitoring.bandit.trial import Setting
from pmbayes.monitoring.games import AnyGame
from pmbayes.monitoring.samplers import registry
from pmbayes.monitoring.targets import target_of
from pmbayes.results import Report, Result
from pmbayes.results.calls import recorded
from pmbayes.stats.verdict import DIFFERS, exit_status

_FLAGS_IT_LACKS = (*OF_VALIDATE, "--budget")
_KEPT = (
    *("verdict", "reason", "approximation", "pareto_k", "acceptance"),
    *("wasserstein", "wasserstein_if_correct", "total_variation", "total_variation_if_correct"),
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Result):
    """What `audit` returns.

    Attributes
    ----------
    rounds : the checkpoints
    samplers : dict from each name to a list, one a checkpoint, of its `verdict`, `reason`,
        `wasserstein`, `total_variation`, `pareto_k` and `acceptance`
    """

    truth: Floats
    policy: str
    rounds: list[int]
    samplers: dict[str, list[dict[str, Any]]]

    @property
    def exit_status(self) -> int:
        """1 if a sampler differs unexpectedly anywhere, 3 if an answer is missing anywhere."""
        rows = (row for along in self.samplers.values() for row in along)
        return exit_status(
            (row["verdict"], row["approximation"] and row["verdict"] == DIFFERS) for row in rows
        )

    def _report(self) -> Report:
        from pmbayes.monitoring.reports import audit

        return audit


@recorded
def audit(
    game: AnyGame,
    truth: ArrayLike | None = None,
    samplers: Samplers = ("gaussian", "exact"),
    *,
    policy: PolicySpec = "exact",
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
    setting = Setting(start_of(game, prior), game.check_truth(truth)[None], horizon, seed)
    specs = by_name(samplers, "sampler")
    ready = [replace(registry.for_game(spec, game), name=name) for name, spec in specs.items()]
    trial = setting.trial(policies.resolve(policy, setting.start, None), 0)
    along: dict[str, list[dict[str, Any]]] = {name: [] for name in specs}
    for done, until in enumerate(rounds):
        progress("Auditing", done, len(rounds))
        trial.play(until)
        validator = Validator(target_of(trial.belief.posterior()), Options(seed + until))
        for name, assessed in validator.validate(ready)[1].items():
            row = {key: getattr(assessed, key) for key in _KEPT}
            along[name].append(row | {"reason": without_flags(assessed.reason, _FLAGS_IT_LACKS)})
    progress("Auditing", len(rounds), len(rounds))
    return Audit(
        about=AboutGame.of(game, setting.start.prior),
        seed=seed,
        truth=setting.truths[0],
        policy=trial.policy.name,
        rounds=rounds,
        samplers=along,
    )
