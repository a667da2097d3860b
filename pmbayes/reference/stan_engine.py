"""NUTS on a Stan program."""

import time
from functools import partial

from pmbayes.io import draws
from pmbayes.reference.run import Engine, Reference, Settings
from pmbayes.targets.protocol import Target
from pmbayes.targets.stan_program import StanProgram


def engine(target: Target) -> Engine:
    """The target's program with its data."""
    return partial(_sample, target, target.stan())


def _sample(target: Target, program: StanProgram, settings: Settings, seed: int) -> Reference:
    import pandas

    start, held = time.perf_counter(), [one.name for one in target.variables]
    with program.running(
        "sample",
        chains=settings.chains,
        iter_warmup=settings.tune,
        iter_sampling=settings.draws,
        adapt_delta=settings.target_accept,
        metric="dense_e" if settings.low_rank else "diag_e",
        seed=seed,
        show_progress=False,
    ) as paths:
        seconds = time.perf_counter() - start
        stored = draws.read(paths, names=held, wanted=set(held).__contains__)
        steps = sum(
            pandas.read_csv(path, comment="#", usecols=["n_leapfrog__"]).sum().iloc[0]
            for path in paths
        )
    assert stored.diverging is not None
    p = stored.values[..., target.match(stored).places]
    return Reference(p, stored.energy, stored.diverging, "stan", settings, seconds, int(steps))
