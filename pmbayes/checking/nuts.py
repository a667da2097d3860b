"""Single runs of NUTS, whatever their health: to be judged, or to find where a posterior lies."""

import numpy as np

from pmbayes.checking.engine import Chain, Settings
from pmbayes.checking.sampler import Draws
from pmbayes.checking.target import HasNuts
from pmbayes.io.draws import Trace

LIBRARIES = {"pymc": "PyMC", "stan": "Stan"}  # as --reference names them, and as messages do


def run(
    target: HasNuts, settings: Settings, rng: np.random.Generator, library: str | None = None
) -> list[Chain]:
    """Chains from the library's own starting points."""
    engine = target.engine(library or target.library)
    return engine.run([None] * settings.chains, settings, int(rng.integers(2**31)))


def at_defaults(target: HasNuts, draws: int, rng: np.random.Generator) -> Draws:
    """One chain, at the settings that PyMC and Stan share. Its gradients include the warm-up's."""
    settings = Settings(draws, tune=1_000, target_accept=0.8, chains=1, low_rank=False)
    (chain,) = run(target, settings, rng)
    recorded = {"diverging": chain.diverging, "energy": chain.energy}
    stats = {key: values[None] for key, values in recorded.items() if values is not None}
    trace = Trace("nuts", chain.p[None], variables=target.variables, stats=stats)
    gradients = None if chain.warmup_gradients is None else chain.gradients + chain.warmup_gradients
    return Draws(trace, method=f"{target.library}'s NUTS", gradients=gradients)  # type: ignore[arg-type]
