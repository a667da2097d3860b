"""NUTS on a large model of any back end, which keeps only a few variables of each draw."""

import threading
from collections.abc import Sequence

import numpy as np

from pmbayes.backends.pymc import nutpie_runs
from pmbayes.base import limits
from pmbayes.base.arrays import Floats
from pmbayes.base.compat import quiet
from pmbayes.base.errors import InputError
from pmbayes.base.progress import Progress
from pmbayes.checking.engine import Chain, Engine, NutsStoppedError, Settings, Start
from pmbayes.checking.marginal import Marginal
from pmbayes.checking.target import Model


class MarginalEngine(Engine):
    """nutpie on the model's gradient. CmdStan and nutpie itself would store every variable.

    All its runs together take at most so many `gradients`, if that is given.
    """

    name = "nutpie"

    def __init__(self, target: Marginal, gradients: int | None, progress: Progress) -> None:
        whole = target.whole
        if isinstance(whole, Model) and whole.has_discrete_variables:
            raise InputError(
                f"{target.name} has discrete variables, so NUTS serves it only up to "
                f"{limits.REFERENCE_VARIABLES:,} scalars. Sum them out, or run diagnose with "
                "--model"
            )
        self._target, self._progress, self._budget = target, progress, gradients
        self._form = whole.unconstrained(whole.variables, fast=True)
        self._density = whole.density()
        self._gradients = self._draws = 0
        self._failure: Exception | None = None
        self._lock = threading.Lock()  # a compiled PyTensor function serves one call at a time

    def run(
        self, starts: Sequence[Start], settings: Settings, seed: int, *, quick: bool = False
    ) -> list[Chain]:
        compiled = nutpie_runs.load_nutpie("nutpie.compiled_pyfunc").from_pyfunc(
            self._form.dim,
            make_logp_fn=lambda: self._with_gradient,
            make_expand_fn=lambda *seeds: self._kept,
            expanded_dtypes=[np.dtype(float)],
            expanded_shapes=[self._target.columns.shape],
            expanded_names=["kept"],
            make_initial_point_fn=self._initial,
        )
        self._draws, total = 0, len(starts) * (settings.tune + settings.draws)
        with quiet():
            self._kept(start := self._initial(seed))  # it compiles here, and not in a thread
            self._form.with_gradient(start[None])
            try:
                runs = nutpie_runs.sample(
                    compiled,
                    len(starts),
                    settings,
                    seed,
                    meanwhile=lambda: self._progress("Sampling with NUTS", self._draws, total),
                )
            finally:
                if self._failure:
                    raise self._failure from None
        return [run.chain(p := run.column("kept"), position=p) for run in runs]

    def log_density(self, points: Floats) -> Floats:
        return self._form.log_density(points)

    def locate(self, rows: Floats, like: Floats) -> list[Floats]:
        raise InputError("a few variables of a large model give no point to start from")

    def _initial(self, seed: int) -> Floats:
        with self._lock:
            return self._density.initial(np.random.default_rng(seed))

    def _with_gradient(self, position: Floats) -> tuple[float, Floats]:
        """An exception would make nutpie panic, so after a failure every point is ruled out."""
        with self._lock:
            self._gradients += 1
            if self._budget and self._gradients > self._budget and not self._failure:
                self._failure = NutsStoppedError(
                    f"NUTS used up its {self._budget:,} gradients. Allow more with --gradients; or "
                    "to look for a bias without a reference, run diagnose with --model"
                )
            if not self._failure:
                try:
                    values, gradients = self._form.with_gradient(position[None])
                except Exception as error:
                    self._failure = error
                else:
                    return float(values[0]), gradients[0]
        return -np.inf, np.ones_like(position)

    def _kept(self, position: Floats) -> dict[str, Floats]:
        with self._lock:
            self._draws += 1
            return {"kept": self._form.constrain(position[None], self._target.columns)[0].copy()}
