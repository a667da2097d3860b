"""Runs nutpie on a compiled model, and reads its Arrow tables.

Making ArviZ data of them would take longer than a pilot chain does.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import Any

from pmbayes.base.arrays import Floats
from pmbayes.base.compat import low_rank_option
from pmbayes.base.errors import SamplerError, describe
from pmbayes.checking.engine import Chain, Settings

_POLL = 0.5  # seconds between reports of progress


@dataclass(frozen=True, eq=False)
class Run:
    """The tables of one chain, which begin with its warm-up."""

    draws: Any
    stats: Any
    settings: Settings

    def column(self, name: str) -> Floats:
        """A variable after the warm-up, with a row for each draw."""
        return self._rows(self.draws, name)

    def statistic(self, name: str) -> Floats:
        """The same for one of the sampler's statistics."""
        return self._rows(self.stats, name)

    def chain(self, p: Floats, position: Floats) -> Chain:
        """The chain with these draws."""
        warm_up = self.stats.column("n_steps").slice(0, self.settings.tune)
        return Chain(
            p=p,
            position=position,
            unconstrained=position,
            log_density=self.statistic("logp")[:, 0],
            energy=self.statistic("energy")[:, 0],
            diverging=self.statistic("diverging")[:, 0] > 0,
            gradients=int(self.statistic("n_steps").sum()),
            warmup_gradients=sum(warm_up.to_pylist()),
        )

    def _rows(self, table: Any, name: str) -> Floats:
        import pyarrow

        values = pyarrow.array(table.column(name)).slice(self.settings.tune)
        values = values.flatten() if hasattr(values, "flatten") else values
        return values.to_numpy(zero_copy_only=False).reshape(self.settings.draws, -1)


def load_nutpie(module: str = "nutpie") -> ModuleType:
    """Import nutpie, and leave its import of ArviZ until it first uses that, which our runs do not.

    That saves about a second. A lazy loader would not do, as `import` sets it off.
    """
    if {"nutpie", "arviz"} & sys.modules.keys() or (spec := find_spec("arviz")) is None:
        return import_module(module)
    stand_in = sys.modules["arviz"] = module_from_spec(spec)

    def step_aside() -> None:
        if sys.modules.get("arviz") is stand_in:
            del sys.modules["arviz"]

    def from_arviz(name: str) -> Any:
        step_aside()
        return getattr(import_module("arviz"), name)

    vars(stand_in)["__getattr__"] = from_arviz
    try:
        return import_module(module)
    finally:
        step_aside()


def sample(
    compiled: Any,
    chains: int,
    settings: Settings,
    seed: int,
    meanwhile: Callable[[], None] | None = None,
    **options: Any,
) -> list[Run]:
    """Run some chains with nutpie's own `options`. `meanwhile` is called while they run."""
    # Not blocking: nutpie would answer Ctrl-C by returning the draws so far.
    running = load_nutpie().sample(
        compiled,
        draws=settings.draws,
        tune=settings.tune,
        chains=chains,
        target_accept=settings.target_accept,
        seed=seed,
        progress_bar=False,
        blocking=False,
        return_raw_trace=True,
        **low_rank_option(settings.low_rank),
        **options,
    )
    try:
        tables = _finished(running, meanwhile).get_arrow_trace()
    except KeyboardInterrupt:
        running.cancel()
        raise
    except BaseException as error:  # a panic in nutpie's Rust is not an Exception
        raise SamplerError(f"NUTS could not run: {describe(error)}") from error
    return [Run(draws, stats, settings) for draws, stats in zip(*tables, strict=True)]


def _finished(running: Any, meanwhile: Callable[[], None] | None) -> Any:
    while meanwhile:
        with suppress(TimeoutError):
            return running.wait(timeout=_POLL)
        meanwhile()
    return running.wait()
