"""A PyMC model, with the functions that are compiled from it. PyMC loads only when one is used."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pmbayes.backends.names import HARD
from pmbayes.backends.pymc.graph import Digests
from pmbayes.base.compat import quiet
from pmbayes.base.errors import InputError, located
from pmbayes.base.loading import bundled, user_function
from pmbayes.base.names import digest
from pmbayes.io.files import cache_folder

if TYPE_CHECKING:
    import pymc as pm

_SPREADS = (0.1, 0.5, 1.0, 3.0)  # of a signature's random points around the initial one
_SHORT = 8  # a constant with no more entries may hold the centres of a mixture

# PyTensor and ArviZ 0.23 cannot be imported unless they can write their caches, by default at home.
if not (os.path.isdir(Path.home()) and os.access(Path.home(), os.W_OK)):
    _flags = os.environ.get("PYTENSOR_FLAGS", "")  # they come last, and so prevail
    os.environ["PYTENSOR_FLAGS"] = f'base_compiledir="{cache_folder() / "pytensor"}",{_flags}'
    if not os.access(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), os.W_OK):
        os.environ["XDG_CACHE_HOME"] = str(cache_folder())


class Program:
    """A model, and the `names` of the variables that its draws keep.

    What is compiled lives as long as this object. One is made anew for each run of a user's
    model, which may have changed since the last.
    """

    def __init__(self, model: "pm.Model", names: Sequence[str]) -> None:
        self.model, self.names = model, list(names)
        self._compiled: dict[str, Any] = {}

    def once(self, key: str, make: Callable[[], Any]) -> Any:
        """What `make` returns, made the first time only."""
        if key not in self._compiled:
            with quiet():
                self._compiled[key] = make()
        return self._compiled[key]

    @cached_property
    def terms(self) -> tuple[list[Any], list[Any], list[Any]]:
        """Inputs for the free variables, untransformed; the prior's log terms; the likelihood's."""
        from pymc.logprob.basic import transformed_conditional_logp
        from pymc.logprob.utils import replace_rvs_by_values

        model = self.model
        inputs = [variable.type() for variable in model.free_RVs]
        values = {**model.rvs_to_values, **dict(zip(model.free_RVs, inputs, strict=True))}
        with quiet():
            terms = transformed_conditional_logp(
                [*model.free_RVs, *model.observed_RVs], rvs_to_values=values, rvs_to_transforms={}
            )
            potentials = replace_rvs_by_values(model.potentials, rvs_to_values=values)
        terms, potentials = list(map(plain, terms)), list(map(plain, potentials))
        return inputs, [*terms[: len(inputs)], *potentials], terms[len(inputs) :]

    def prior_density(self, *, gradient: bool) -> Callable[..., Any]:
        """The log prior, or its gradient, as a function of the only free variable."""

        def make() -> Any:
            import pytensor

            inputs, prior, _ = self.terms
            total = sum(term.sum() for term in prior)
            if gradient:
                total = pytensor.grad(total, inputs[0], disconnected_inputs="ignore")
            return compiled(inputs, total)

        return self.once(f"prior {gradient}", make)

    def forward(self, names: Sequence[str], count: int, rng: np.random.Generator) -> list[Any]:
        """`count` joint draws of the named variables from the prior."""
        import pymc as pm
        from pymc.distributions.transforms import _default_transform

        model, why = self.model, "the prior cannot be simulated"
        ignored = f"{why}: forward draws would ignore"
        if model.potentials:
            raise InputError(f"{ignored} the Potential {model.potentials[0].name}")
        for free in model.free_RVs:
            transform, op = model.rvs_to_transforms[free], free.owner.op
            default = _default_transform(getattr(op, "core_op", op), free)  # pymc.dims wraps its Op
            if transform and transform.name not in ("simplex", getattr(default, "name", None)):
                raise InputError(f"{ignored} the transform of {free.name}")
        try:
            with quiet():
                return pm.draw([model[name] for name in names], count, random_seed=rng)
        except Exception as error:
            raise InputError(f"{why}: {located(error)}") from error

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the graph as it prints. Another version of PyMC may change it."""
        outline = self._digests.outline.copy()
        with quiet():
            outline.update(f"{at_start(self.model, [self.model.logp()])[0]:.10g}".encode())
        return outline.hexdigest()[:32]

    @cached_property
    def signature(self) -> str:
        """A digest of the Ops' settings, and of what the model computes at some random points."""
        model, rng, values = self.model, np.random.default_rng(0), []
        with quiet():
            terms = [term.sum() for term in model.logp(sum=False)]
            outputs = [*terms, *model.replace_rvs_by_values([model[name] for name in self.names])]
            function = compiled(model.value_vars, outputs, mode="FAST_COMPILE")
            initial = model.initial_point(0)
            start = [initial[value.name] for value in model.value_vars]
            for spread in _SPREADS:
                point = [x + spread * rng.normal(size=x.shape) for x in start]
                try:
                    results = function(*(np.asarray(x) for x in point))
                except Exception as error:  # the point may be one that the model cannot take
                    values.append(type(error).__name__)
                else:
                    values += [f"{np.sum(x * rng.random(np.shape(x))):.8g}" for x in results]
        return digest([self._digests.settings.hexdigest(), values])

    @cached_property
    def constants(self) -> list[float]:
        """The numbers in the priors, Potentials and Deterministics, but not long arrays of data."""
        from pytensor.graph.traversal import graph_inputs

        model = self.model
        leaves = graph_inputs([*model.free_RVs, *model.potentials, *model.deterministics])
        arrays = [np.ravel(leaf.data) for leaf in leaves if hasattr(leaf, "data")]
        return [float(x) for a in arrays if a.dtype.kind in "fi" and a.size <= _SHORT for x in a]

    @property
    def transparent(self) -> bool:
        """Whether the graph shows all that is computed, with no Op of a user's own."""
        return not self._digests.opaque

    @cached_property
    def _digests(self) -> Digests:
        with quiet():
            return Digests([self.model.logp(), *self.model.unobserved_value_vars])


def compiled(inputs: Sequence[Any], outputs: Any, **options: Any) -> Any:
    """A PyTensor function that gives −inf for an impossible parameter, rather than raising."""
    from pymc.pytensorf import compile

    return compile(inputs, outputs, on_unused_input="ignore", allow_input_downcast=True, **options)


def density_at(function: Callable[..., Any], *point: Any) -> Any:
    """A compiled log density, which is −inf where a discrete variable indexes beyond an array."""
    try:
        return function(*point)
    except IndexError:
        return -np.inf


def plain(variable: Any) -> Any:
    """A tensor, also for a variable of `pymc.dims`, whose axes go by name."""
    return variable.values if hasattr(variable.type, "dims") else variable


def at_start(model: "pm.Model", outputs: Sequence[Any]) -> list[Any]:
    """Evaluate functions of the value variables at the model's initial point, uncompiled."""
    point = model.initial_point(0)
    function = compiled(model.value_vars, outputs, mode="FAST_COMPILE")
    return function(*(point[variable.name] for variable in model.value_vars))


def copied(model: "pm.Model") -> "pm.Model":
    """A copy of `model`. PyMC's own refuses one that has initial values."""
    starts = dict(model.rvs_to_initial_values)
    model.rvs_to_initial_values.update(dict.fromkeys(starts))
    try:
        copy = model.copy()
    finally:
        model.rvs_to_initial_values.update(starts)
    copy.rvs_to_initial_values.update({copy[rv.name]: value for rv, value in starts.items()})
    return copy


def built(spec: Any, name: str, *arguments: object, also: type | tuple[()] = ()) -> Any:
    """The `pm.Model` that a user's function, or the one that `spec` names, returns.

    It may `also` be of another type.
    """
    with quiet():
        if isinstance(spec, str) and spec.strip().lower() in HARD:
            return bundled("hard").build(spec.strip().lower())
        function = spec if callable(spec) else user_function(spec)
        try:
            model = function(*arguments)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"model {name} failed to build: {located(error)}") from error
    if not (hasattr(model, "named_vars") or isinstance(model, also)):
        raise InputError(f"model {name}: it must return a pm.Model, not a {type(model).__name__}")
    return model
