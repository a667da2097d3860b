"""NUTS on a PyMC model, through nutpie."""

import time
from functools import lru_cache, partial
from typing import Any

import numpy as np

from pmbayes.errors import InputError, SamplerError, describe
from pmbayes.games import AnyGame
from pmbayes.loading import bundled
from pmbayes.reference.compat import low_rank_option, quiet
from pmbayes.reference.run import Engine, Reference, Settings
from pmbayes.targets import AnyPosterior, LinearPosterior, Posterior


def engine(posterior: AnyPosterior, model: str = "multinomial") -> Engine:
    """A bundled model with the posterior's data. It compiles once for a game."""
    name = "linear" if isinstance(posterior, LinearPosterior) else model
    with quiet():
        compiled = _compiled(name, posterior.game).with_data(**bundled(name).data(posterior))
    return partial(_sample, compiled)


def user_engine(posterior: Posterior, prior: Any, name: str) -> Engine:
    """The model `prior(game)`, which defines `p`, with the kit's likelihood added."""
    with quiet():
        multinomial, game = bundled("multinomial"), posterior.game
        try:
            model = prior(game)
            if "p" not in getattr(model, "named_vars", ()):
                raise InputError("it must return a pm.Model with a variable named p")
            size = len(game.outcomes)
            if (shape := model["p"].type.shape) not in ((None,), (size,)):
                raise InputError(f"p has shape {shape}, but the game has {size} outcomes")
            whole = multinomial.add_likelihood(model, game)
            whole.point_logps()  # raises here what would crash the compiled sampler
            compiled = _compile(whole)
        except Exception as error:
            reason = error if isinstance(error, InputError) else describe(error)
            raise InputError(f"model {name}: {reason}") from error
        return partial(_sample, compiled.with_data(counts=multinomial.data(posterior)["counts"]))


@lru_cache(maxsize=8)
def _compiled(name: str, game: AnyGame) -> Any:
    return _compile(bundled(name).build(game))


def _compile(model: Any) -> Any:
    import nutpie

    return nutpie.compile_pymc_model(model, var_names=["p"])


def _sample(compiled: Any, settings: Settings, seed: int) -> Reference:
    import nutpie

    with quiet():
        start = time.perf_counter()
        # Not blocking: nutpie would answer Ctrl-C by returning the draws so far.
        running = nutpie.sample(
            compiled,
            draws=settings.draws,
            tune=settings.tune,
            chains=settings.chains,
            target_accept=settings.target_accept,
            seed=seed,
            save_warmup=False,
            progress_bar=False,
            blocking=False,
            **low_rank_option(settings.low_rank),
        )
        try:
            trace = running.wait()
        except RuntimeError as error:
            raise SamplerError(f"NUTS could not run: {describe(error)}") from error
        except KeyboardInterrupt:
            running.cancel()
            raise
    stats = trace.sample_stats
    return Reference(
        np.asarray(trace.posterior["p"]),
        np.asarray(stats["energy"]),
        np.asarray(stats["diverging"], dtype=bool),
        "pymc",
        settings,
        time.perf_counter() - start,
        int(stats["n_steps"].sum()),
    )
