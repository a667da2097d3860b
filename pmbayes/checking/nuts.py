"""NUTS as a sampler to be judged, beside those of the registry."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from pmbayes.checking.engine import Settings
from pmbayes.checking.reference.search import ENGINES
from pmbayes.checking.sampler import Draws, Sampler
from pmbayes.checking.target import Target
from pmbayes.io.draws.trace import Given
from pmbayes.monitoring.samplers import registry
from pmbayes.workflows.resolve import as_target

NUTS = "nuts"


def resolve(
    spec: Any, target: Target, budget: int | None = None, also: Iterable[str] = ()
) -> Sampler:
    """As `registry.resolve`, which lies below the engines and so cannot offer NUTS."""
    if isinstance(spec, str) and spec.strip().lower() == NUTS and target.stored is None:
        return Sampler(spec, partial(_at_defaults, target), NUTS)
    return registry.resolve(spec, target, budget, [*also, NUTS])


def _at_defaults(target: Target, subject: Any, draws: int, rng: np.random.Generator) -> Draws:
    """One chain, at the settings that PyMC and Stan share. Its gradients include the warm-up's."""
    settings = Settings(draws, tune=1_000, target_accept=0.8, chains=1, low_rank=False)
    target = as_target(subject) if target.game else target  # a calibration changes the counts
    engine = ENGINES["stan" if target.kind == "stan" else "pymc"](target)
    (walk,) = engine.walks([None], settings, int(rng.integers(2**31)))
    steps = {"diverging": walk.diverging, "energy": walk.energy}
    recorded = {key: values[None] for key, values in steps.items() if values is not None}
    given: Any = Given(target.variables, walk.p[None], steps=recorded)
    gradients = None if engine.slow else walk.gradients + walk.warmup_gradients
    return Draws(given, method=f"{engine.name}'s NUTS", gradients=gradients)
