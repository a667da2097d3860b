"""A simulation's arguments, checked before anything is played."""

from pmbayes.base import limits
from pmbayes.base.errors import InputError, require
from pmbayes.base.loading import by_name, identity
from pmbayes.base.names import digest
from pmbayes.monitoring.bandit.belief import start_of
from pmbayes.monitoring.bandit.policies import Policies, PolicySpec, join_spec, resolve, split_spec
from pmbayes.monitoring.bandit.policies.base import Policy
from pmbayes.monitoring.bandit.trial import Setting
from pmbayes.monitoring.bandit.truths import Truths, TruthSpec
from pmbayes.monitoring.drawing import beyond_exact
from pmbayes.monitoring.games import AnyGame, Game, Geometry
from pmbayes.monitoring.games.lower_bound import lower_bound as bound_at
from pmbayes.monitoring.posteriors import Posterior, Prior

_USUAL_TRIALS = 100


class Plan:
    """The checked arguments of `simulate`. Running it adds each policy's error to `failures`."""

    def __init__(
        self,
        game: AnyGame | Posterior,
        truth: TruthSpec,
        policies: Policies,
        horizon: int,
        trials: int | None,
        warmup: int | None,
        prior: str | Prior | None,
        lower_bound: bool,
        budget: int | None,
        seed: int,
    ) -> None:
        require(game, AnyGame | Posterior, "simulate", "a Game or a Posterior")
        start = start_of(game, prior)
        self.game = start.game.playable
        self.price_log = game if isinstance(game, Posterior) and game.read is not None else None
        horizon = limits.whole("horizon", horizon, 1, limits.HORIZON)
        count = _USUAL_TRIALS if trials is None else trials
        self.trials = limits.whole("trials", count, 1, limits.TRIALS)
        self._specs, self._budget = by_name(policies, "policy"), budget
        self.warnings = [*game.warnings] if isinstance(game, Posterior) else []
        if beyond_exact(start, seed):
            self._specs = dict(_with_mcmc(name, spec) for name, spec in self._specs.items())
            self.warnings.append(
                "exact accepts too few proposals on these overlapping intervals, so truths are "
                "drawn by NUTS, and the policies draw with mcmc. Neither is exact."
            )
        limits.whole("the number of policies", len(self._specs), 1, limits.POLICIES)
        self.truths = Truths.of(truth, start, self.trials, seed)
        rows = self.truths.rows
        self.setting = Setting(start, rows, horizon, seed)
        self.policies = {
            name: resolve(spec, start, warmup, budget) for name, spec in self._specs.items()
        }
        self.warnings += _warnings(self.game, self.policies, horizon)
        if trials is None and len(rows) > 1:
            self.trials = len(rows)
        if self.trials % len(rows):
            self.warnings.append(
                f"{self.trials:,} trials do not divide evenly among the {len(rows):,} truths, so "
                "some truths are used less often than others, or not at all."
            )
        self.failures: dict[str, str] = {}
        self.lower_bound = None
        if lower_bound:
            if len(rows) > 1 or not isinstance(self.game, Game):
                raise InputError("the lower bound needs a single truth and a finite game")
            self.lower_bound = bound_at(self.game, rows[0])

    def key(self, name: str) -> str:
        """A digest of all that a policy's trials depend on, a user's code included."""
        setting, start, rows = self.setting, self.setting.start, self.truths.rows.tolist()
        truth = {"fixed": rows[0], "prior": "prior"}.get(self.truths.kind, rows)
        numbers = [truth, setting.horizon, setting.seed, self.policies[name].warmup, self._budget]
        kind, rest = split_spec(self._specs[name])
        data = [start.fingerprint] if start.observations else []
        code = join_spec(kind, identity(rest))
        return digest([start.game.to_dict(), str(start.prior), code, numbers, *data])


def _with_mcmc(name: str, spec: PolicySpec) -> tuple[str, PolicySpec]:
    """The policy with mcmc in place of exact. It keeps a name that the user chose."""
    kind, rest = split_spec(spec)
    if not isinstance(rest, str) or rest.strip().lower() != "exact":
        return name, spec
    changed = join_spec(kind, "mcmc")
    return changed if name == spec else name, changed


def _warnings(game: AnyGame, policies: dict[str, Policy], horizon: int) -> list[str]:
    warnings = [
        f"The warm-up of {name} takes the whole horizon; set a shorter --warmup."
        for name, policy in policies.items()
        if policy.warmup * len(game.actions) >= horizon
    ]
    if not isinstance(game, Game):
        return warnings
    thompson = any(policy.thompson for policy in policies.values())
    if len(game.actions) > limits.GEOMETRY_ACTIONS:
        unchecked = "The game has too many actions to check that Thompson sampling suits it."
        return [*warnings, unchecked] if thompson else warnings
    geometry = Geometry(game)
    warnings += geometry.warnings()
    if pair := geometry.globally_hidden():
        first, second = (game.actions[i] for i in pair)
        warnings.append(
            f'The game is hopeless: no feedback tells "{first}" from "{second}", so every policy '
            "may have linear regret."
        )
    elif thompson and (pair := geometry.thompson_trap()):
        first, second = (game.actions[i] for i in pair)
        warnings.append(
            f'Thompson sampling may have linear regret here: playing the neighbours "{first}" and '
            f'"{second}" does not show which is better, and it never plays another action only '
            "to learn. The policies ids and horizon-ucb do."
        )
    return warnings
