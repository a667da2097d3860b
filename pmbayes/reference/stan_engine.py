"""NUTS on the Stan program, through CmdStanPy."""

import hashlib
import shutil
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from typing import Any

from pmbayes.errors import InputError, SamplerError, describe
from pmbayes.loading import bundled_path
from pmbayes.reference.compat import quiet
from pmbayes.reference.run import Engine, Reference, Settings
from pmbayes.targets import AnyPosterior, Posterior

_INSTALL = (
    "the Stan reference needs CmdStanPy and CmdStan: in your clone of pmbayes run "
    'pip install ".[stan]", then either install_cmdstan, or conda install -c conda-forge cmdstan '
    "and activate that environment"
)


def engine(posterior: AnyPosterior) -> Engine:
    """The Stan program with the posterior's data."""
    if not isinstance(posterior, Posterior):
        raise InputError("the Stan reference serves finite games only")
    game = posterior.game
    data = {
        "N": len(game.actions),
        "M": len(game.outcomes),
        "A": len(game.symbols),
        "H": game.feedback + 1,
        "counts": posterior.counts.astype(float),
        "alpha": posterior.prior.alpha,
        "lambda": posterior.prior.precision,
    }
    return partial(_sample, _program(), data)


@cache
def _program() -> Any:
    """Compile into the user's cache, since the package's own folder may be read-only."""
    with quiet():
        try:
            import cmdstanpy
            import platformdirs

            home = cmdstanpy.cmdstan_path()
        except (ImportError, ValueError):
            raise InputError(_INSTALL) from None
        source = bundled_path("multinomial.stan")
        key = hashlib.sha256(source.read_bytes() + str(home).encode()).hexdigest()[:16]
        program = platformdirs.user_cache_path("pmbayes", ensure_exists=True) / f"multinomial-{key}"
        if not program.exists():
            with tempfile.TemporaryDirectory(dir=program.parent) as folder:
                try:
                    built = cmdstanpy.compile_stan_file(shutil.copy(source, folder))
                except (ValueError, RuntimeError) as error:
                    lines = str(error).splitlines()
                    said = [line for line in lines if "error" in line or "undefined" in line]
                    raise InputError(
                        f"CmdStan could not compile ({(said or lines)[0][:200]}). A CmdStan from "
                        "conda needs its own compiler: activate its environment, or set CXX"
                    ) from error
                Path(built).replace(program)
        return cmdstanpy.CmdStanModel(exe_file=program)


def _sample(program: Any, data: dict[str, Any], settings: Settings, seed: int) -> Reference:
    with quiet(), tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        try:
            fit = program.sample(
                data,
                chains=settings.chains,
                iter_warmup=settings.tune,
                iter_sampling=settings.draws,
                adapt_delta=settings.target_accept,
                metric="dense_e" if settings.low_rank else "diag_e",
                seed=seed,
                sig_figs=17,
                show_progress=False,
                output_dir=folder,
            )
        except RuntimeError as error:
            raise SamplerError(f"Stan could not run: {describe(error)}") from error
        seconds = time.perf_counter() - start
        p = fit.stan_variable("p").reshape(settings.chains, settings.draws, -1)
        stats = fit.method_variables()
    diverging, gradients = stats["divergent__"].T > 0, int(stats["n_leapfrog__"].sum())
    return Reference(p, stats["energy__"].T, diverging, "stan", settings, seconds, gradients)
