"""NUTS on a `Density`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from threading import get_ident
from typing import Any, cast

import numpy as np

from pmbayes.backends.functions.density import Density
from pmbayes.backends.pymc.engine import Nutpie
from pmbayes.backends.pymc.nutpie_runs import load_nutpie
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError
from pmbayes.checking.density import format_point
from pmbayes.checking.engine import Chain, NutsStoppedError, Settings, Start
from pmbayes.checking.target import HasNuts

_MICROSECONDS = 3e8  # of all runs on one density: some five minutes
_HEAD_START = 0.2  # of a chain's share, that it may use ahead of its draws, as warm-up is slow
_RULED_OUT = 100  # such points that a chain may meet after warm-up: more than tuning could cure
_OR_EXACT = "Or give exact draws as the reference, with Density(..., exact=)"


@dataclass
class _Counts:
    """What a chain has done so far. Its draws include the warm-up's."""

    gradients: int = 0
    draws: int = 0
    ruled_out: int = 0


class DensityEngine(Nutpie):
    """nutpie on the Python functions of a `Density`.

    Those are slow, so all runs share a budget of gradients. A chain is stopped as soon as it uses
    them too fast to finish. That counts work, and reads no clock.
    """

    def _prepare(self, target: HasNuts) -> None:
        from_pyfunc = load_nutpie("nutpie.compiled_pyfunc").from_pyfunc
        self._density = density = cast(Density, target.subject)
        self._refusals: list[InputError] = []
        self._budget = self._left = int(_MICROSECONDS / density.gradient_cost)
        # By thread. A `threading.local` would not last between the calls from nutpie's threads.
        self._chains: dict[int, _Counts] = defaultdict(_Counts)
        self._compiled = from_pyfunc(
            density.dim,
            make_logp_fn=self._start_chain,
            make_expand_fn=lambda *seeds: self._record,
            expanded_dtypes=[np.dtype(float)],
            expanded_shapes=[(density.dim,)],
            expanded_names=["x"],
            make_initial_point_fn=lambda seed: density.initial(np.random.default_rng(seed)),
        )

    def locate(self, rows: Floats, like: Floats) -> list[Floats]:
        return list(np.where(np.isnan(rows), like, rows))

    def _with_gradient(self, position: Floats) -> tuple[float, Floats]:
        value, gradient = self._density.logp_and_grad(position)
        return float(value), gradient

    def _start_chain(self) -> Callable[[Floats], tuple[float, Floats]]:
        self._chains[get_ident()] = _Counts()
        return self._step

    def _step(self, position: Floats) -> tuple[float, Floats]:
        """The log density and its gradient, as nutpie asks for them.

        An exception would make nutpie print a panic. So after a refusal every point is ruled out,
        which ends all chains at one step a draw, and `_sample` raises it.
        """
        if not self._refusals:
            try:
                value, gradient = self._with_gradient(position)
                self._count_gradient(position, ruled_out=bool(value == -np.inf))
            except InputError as error:
                self._refusals.append(error)
            else:
                return value, gradient
        return -np.inf, np.ones_like(position)

    def _count_gradient(self, position: Floats, *, ruled_out: bool) -> None:
        """Count a gradient, and raise `NutsStoppedError` if this thread's chain must stop."""
        chain, settings, name = self._chains[get_ident()], self._settings, self._density.name
        chain.gradients += 1
        self._left -= 1
        if ruled_out and chain.draws > settings.tune:
            chain.ruled_out += 1
        if self._is_reference and chain.ruled_out >= _RULED_OUT:
            raise NutsStoppedError(
                f"{name}: NUTS was stopped, since it keeps diverging where logp is -inf, as "
                f"at {format_point(position)}. Write the density in unconstrained coordinates, "
                f"such as the log of a positive variable, with the Jacobian. {_OR_EXACT}"
            )
        done = chain.draws / (settings.tune + settings.draws)
        if self._left < 0 or chain.gradients > self._share * (_HEAD_START + done):
            pace = chain.gradients / (chain.draws + 1)
            raise NutsStoppedError(
                f"{name}: NUTS was stopped, since at {pace:,.0f} gradients a draw it cannot "
                f"finish within its budget of {self._budget:,}. Rescale or reparametrise the "
                f"density, and give it grad if it has none. {_OR_EXACT}"
            )

    def _record(self, position: Floats) -> dict[str, Floats]:
        self._chains[get_ident()].draws += 1
        return {"x": position.copy()}

    def run(
        self, starts: Sequence[Start], settings: Settings, seed: int, *, quick: bool = False
    ) -> list[Chain]:
        # Pilot chains are given starts, and the `nuts` that is judged runs one chain at a time.
        self._is_reference = len(starts) > 1 and all(start is None for start in starts)
        self._settings, self._share = settings, self._left / settings.chains
        return super().run(starts, settings, seed, quick=quick)

    def _started_at(self, position: Floats) -> Any:
        return replace(self._compiled, _make_initial_points=lambda _: position.copy())

    def _sample(self, *arguments: Any, **options: Any) -> list[Chain]:
        try:
            return super()._sample(*arguments, **options)
        finally:
            if self._refusals:
                raise self._refusals[0] from None
