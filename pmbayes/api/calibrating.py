"""`calibrate`: simulation-based calibration of samplers on a game."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pmbayes import limits
from pmbayes.api import references
from pmbayes.api.result import Progress, Result, about_game, by_name, require, silent, stream
from pmbayes.arrays import Floats
from pmbayes.bandit import policies
from pmbayes.diagnostics import calibration, quantities
from pmbayes.diagnostics.calibration import Calibrated, WrongDraws
from pmbayes.diagnostics.verdict import DIFFERS, INCONCLUSIVE, Tolerance
from pmbayes.errors import InputError, SamplerError
from pmbayes.games import Game
from pmbayes.reference.run import Settings
from pmbayes.samplers import exact, registry
from pmbayes.samplers.protocol import Sampler
from pmbayes.targets import Posterior

_TOO_SLOW_TO_PLAY = (*references.ENGINES, "advi")  # their adaptive data come from exact's play


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Calibration(Result):
    """What `calibrate` returns.

    Attributes
    ----------
    samplers : dict from each name to its `verdict` and `reason`
    """

    verb = "calibrate"
    samplers: dict[str, Calibrated]
    _prior: Posterior
    _settings: dict[str, Any]
    _approximations: frozenset[str]

    @property
    def exit_status(self) -> int:
        """1 if a sampler differs unexpectedly, 3 if one got no answer."""
        verdicts = {name: one.verdict for name, one in self.samplers.items()}
        if any(v == DIFFERS and name not in self._approximations for name, v in verdicts.items()):
            return 1
        return 3 if INCONCLUSIVE in verdicts.values() else 0

    def _content(self) -> dict[str, Any]:
        samplers = {
            name: {"verdict": one.verdict, "reason": one.reason, "designs": list(one.ecdf)}
            for name, one in self.samplers.items()
        }
        about = {**about_game(self._prior.game), "prior": str(self._prior.prior)}
        return {**about, **self._settings, "samplers": samplers}

    def _figures(self) -> dict[str, Any]:
        from pmbayes.report import calibration_figures

        return calibration_figures.draw(self.samplers, len(self._prior.game.outcomes))


def calibrate(
    game: Game,
    samplers: Any = ("exact",),
    *,
    simulations: int = 1_000,
    prior: str | None = None,
    plays: int = 20,
    rounds: int = 50,
    tolerance: float = 0.2,
    seed: int | None = None,
    progress: Progress = silent,
) -> Calibration:
    """Check that a truth drawn from the prior ranks uniformly among each sampler's draws.

    Parameters
    ----------
    samplers : as for `validate`; "pymc" and "stan" calibrate the references
    plays : int
        Of each action in the even design. The uneven one ranges from a quarter to four times that.
    rounds : int
        Of Thompson sampling after any warm-up, for the adaptive data and the draws played.
    tolerance : float
        What `match` rules out: a bias in posterior sd, and a relative error in sd.
    """
    require(game, Game, "calibrate", "a Game")
    seed, empty = limits.seed(seed), Posterior(game, None, prior)
    count = limits.whole("simulations", simulations, 10, limits.SIMULATIONS)
    sizes = (
        limits.whole("plays", plays, 1, 10**9),
        limits.whole("rounds", rounds, 2, limits.HORIZON),
    )
    Tolerance(tolerance, tolerance)
    specs = by_name(samplers, "sampler")
    ready = {name: replace(_resolve(spec, empty), name=name) for name, spec in specs.items()}
    truths = exact.sample(empty, count, stream(seed, "truths")).p
    found = {}
    for name, sampler in ready.items():
        own_play = sampler.kind not in _TOO_SLOW_TO_PLAY
        try:
            strategy = policies.resolve(
                specs[name] if own_play else "exact", game, empty.prior, None
            )
            ranks: list[dict[str, Floats]] = []
            for truth, child in zip(truths, np.random.SeedSequence(seed).spawn(count), strict=True):
                progress(f"Calibrating {name}", len(ranks), count)
                ranks.append(
                    calibration.simulate_ranks(
                        empty, truth, sampler, strategy, own_play, sizes, child
                    )
                )
            progress(f"Calibrating {name}", count, count)
            by_design = {design: np.array([one[design] for one in ranks]) for design in ranks[0]}
            found[name] = calibration.judge_ranks(by_design, quantities.names(game), tolerance)
        except WrongDraws as error:
            found[name] = Calibrated(DIFFERS, str(error))
        except (SamplerError, InputError) as error:  # dropping that simulation would bias the ranks
            found[name] = Calibrated(INCONCLUSIVE, f"No draws: {error}")
    return Calibration(
        seed=seed,
        samplers=found,
        _prior=empty,
        _settings={
            "simulations": count,
            "plays": sizes[0],
            "rounds": sizes[1],
            "tolerance": tolerance,
        },
        _approximations=frozenset(name for name, one in ready.items() if one.approximation),
    )


def _resolve(spec: Any, empty: Posterior) -> Sampler:
    if isinstance(spec, str) and spec.lower() in references.ENGINES:
        references.engine_for(empty, spec.lower())  # compile now, or say that Stan is missing
        return Sampler(spec, partial(_nuts, spec.lower()), spec.lower())
    return registry.resolve(spec, empty.game, also=references.ENGINES)


def _nuts(engine: str, posterior: Posterior, draws: int, rng: np.random.Generator) -> Floats:
    settings = Settings(draws=2 * draws, tune=300, chains=1)
    return references.engine_for(posterior, engine)(settings, int(rng.integers(2**31))).p[0, ::2]
