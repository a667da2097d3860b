"""NUTS on a `Density`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pmbayes.backends.functions.allowance import Allowance
from pmbayes.backends.functions.density import Density
from pmbayes.backends.pymc.engine import Nutpie
from pmbayes.backends.pymc.program import Program
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError
from pmbayes.checking.engine import Chain, Settings, Start
from pmbayes.checking.target import HasNuts


class DensityEngine(Nutpie):
    """nutpie on the Python functions of a `Density`."""

    def __init__(self, target: HasNuts, program: Program, density: Density) -> None:
        self._density = density
        super().__init__(target, program, {})

    def _prepare(self, name: str) -> None:
        from nutpie.compiled_pyfunc import from_pyfunc

        density = self._density
        self._refusals: list[InputError] = []
        self._allowance = Allowance(name, density.gradient_cost)
        self._compiled = from_pyfunc(
            density.dim,
            make_logp_fn=self._start_chain,
            make_expand_fn=lambda *seeds: self._record,
            expanded_dtypes=[np.dtype(float)],
            expanded_shapes=[(density.dim,)],
            expanded_names=["x"],
            make_initial_point_fn=lambda seed: density.initial(np.random.default_rng(seed)),
        )

    def _with_gradient(self, position: Floats) -> tuple[float, Floats]:
        value, gradient = self._density.logp_and_grad(position)
        return float(value), gradient

    def _start_chain(self) -> Callable[[Floats], tuple[float, Floats]]:
        self._allowance.start_chain()
        return self._step

    def _step(self, position: Floats) -> tuple[float, Floats]:
        """A gradient for a chain.

        An exception would make nutpie print a panic. So after a refusal every point is ruled out,
        which ends all chains at one step a draw, and `_sample` raises it.
        """
        if not self._refusals:
            try:
                value, gradient = self._with_gradient(position)
                self._allowance.count_gradient(position, ruled_out=bool(value == -np.inf))
            except InputError as error:
                self._refusals.append(error)
            else:
                return value, gradient
        return -np.inf, np.ones_like(position)

    def _record(self, position: Floats) -> dict[str, Floats]:
        self._allowance.count_draw()
        return {"x": position.copy()}

    def run(
        self, starts: Sequence[Start], settings: Settings, seed: int, *, quick: bool = False
    ) -> list[Chain]:
        # Scouts have starts of their own, and the `nuts` that is judged runs one chain at a time.
        is_reference = len(starts) > 1 and all(start is None for start in starts)
        self._allowance.plan(settings, must_be_healthy=is_reference)
        return super().run(starts, settings, seed, quick=quick)

    def _started_at(self, position: Floats) -> Any:
        return replace(self._compiled, _make_initial_points=lambda _: position.copy())

    def _sample(self, *arguments: Any, **options: Any) -> list[Chain]:
        try:
            return super()._sample(*arguments, **options)
        finally:
            if self._refusals:
                raise self._refusals[0] from None
