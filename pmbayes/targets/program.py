"""A PyMC model, with the functions that are compiled from it. PyMC loads only when one is used."""

import hashlib
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pmbayes.compat import quiet
from pmbayes.errors import InputError, located
from pmbayes.games import Game
from pmbayes.loading import bundled, user_function


class Program:
    """A model, and the `names` of the variables that its draws keep.

    What is compiled lives as long as this object. One is made anew for each run of a user's
    model, which may have changed since the last.
    """

    def __init__(self, model: Any, names: Sequence[str]) -> None:
        self.model, self.names = model, list(names)
        self._compiled: dict[str, Any] = {}

    def once(self, key: str, make: Callable[[], Any]) -> Any:
        """What `make` returns, made the first time only."""
        if key not in self._compiled:
            with quiet():
                self._compiled[key] = make()
        return self._compiled[key]

    def terms(self) -> tuple[list[Any], list[Any], list[Any]]:
        """Inputs for the free variables, untransformed; the prior's log terms; the likelihood's."""
        from pymc.logprob.basic import transformed_conditional_logp
        from pymc.logprob.utils import replace_rvs_by_values

        model = self.model
        inputs = [variable.type() for variable in model.free_RVs]
        values = {**model.rvs_to_values, **dict(zip(model.free_RVs, inputs, strict=True))}
        terms = transformed_conditional_logp(
            [*model.free_RVs, *model.observed_RVs], rvs_to_values=values, rvs_to_transforms={}
        )
        potentials = replace_rvs_by_values(model.potentials, rvs_to_values=values)
        return inputs, [*terms[: len(inputs)], *potentials], terms[len(inputs) :]

    def prior_density(self, *, gradient: bool) -> Callable[..., Any]:
        """The log prior, or its gradient, as a function of the only free variable."""

        def make() -> Any:
            import pytensor

            inputs, prior, _ = self.terms()
            total = sum(term.sum() for term in prior)
            return compiled(
                inputs,
                pytensor.grad(total, inputs[0], disconnected_inputs="ignore")
                if gradient
                else total,
            )

        return self.once(f"prior {gradient}", make)

    def forward(self, names: Sequence[str], count: int, rng: np.random.Generator) -> list[Any]:
        """`count` joint draws of the named variables from the prior."""
        import pymc as pm
        from pymc.distributions.transforms import _default_transform

        model, why = self.model, "the prior cannot be simulated"
        if model.potentials:
            raise InputError(
                f"{why}: forward draws would ignore the Potential {model.potentials[0].name}"
            )
        for one in model.free_RVs:
            transform = model.rvs_to_transforms[one]
            if transform is not None and transform.name not in (
                "simplex",
                getattr(_default_transform(one.owner.op, one), "name", None),
            ):
                raise InputError(f"{why}: forward draws would ignore the transform of {one.name}")
        try:
            with quiet():
                return pm.draw([model[name] for name in names], count, random_seed=rng)
        except Exception as error:
            raise InputError(f"{why}: {located(error)}") from error

    @property
    def fingerprint(self) -> str:
        """A digest of the graph and every number in it. Another version of PyMC may change it."""
        return self._described[0]

    @property
    def transparent(self) -> bool:
        """Whether the graph shows all that is computed, with no Op of a user's own."""
        return self._described[1] <= {"pymc", "pytensor"}

    @cached_property
    def _described(self) -> tuple[str, set[str]]:
        model, digest, makers = self.model, hashlib.sha256(), set[str]()
        with quiet():
            _describe([model.logp(), *model.unobserved_value_vars], digest.update, makers)
            # One value of the density stands in for what such an Op hides.
            digest.update(f"{at_start(model, [model.logp()])[0]:.10g}".encode())
        return digest.hexdigest()[:32], makers


def compiled(inputs: Sequence[Any], outputs: Any, **options: Any) -> Any:
    """A PyTensor function that gives −inf for an impossible parameter, rather than raising."""
    from pymc.pytensorf import compile

    return compile(inputs, outputs, on_unused_input="ignore", allow_input_downcast=True, **options)


def at_start(model: Any, outputs: Sequence[Any]) -> list[Any]:
    """Functions of the value variables at the model's initial point, with no compiler."""
    point = model.initial_point(0)
    function = compiled(model.value_vars, outputs, mode="FAST_COMPILE")
    return function(*(point[variable.name] for variable in model.value_vars))


def copied(model: Any) -> Any:
    """A copy of `model`. PyMC's own refuses one that has initial values."""
    starts = dict(model.rvs_to_initial_values)
    model.rvs_to_initial_values.update(dict.fromkeys(starts))
    try:
        own = model.copy()
    finally:
        model.rvs_to_initial_values.update(starts)
    own.rvs_to_initial_values.update({own[one.name]: value for one, value in starts.items()})
    return own


def built(spec: Any, name: str, *arguments: object) -> Any:
    """The `pm.Model` that a user's function, or the one that `spec` names, returns."""
    with quiet():
        function = spec if callable(spec) else user_function(spec)
        try:
            model = function(*arguments)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"model {name} failed to build: {located(error)}") from error
    if not hasattr(model, "named_vars"):
        raise InputError(f"model {name}: it must return a pm.Model, not a {type(model).__name__}")
    return model


def with_likelihood(model: Any, game: Game, name: str) -> Program:
    """A user's model of p, with the game's likelihood added."""
    size = len(game.outcomes)
    try:
        if "p" not in model.named_vars:
            raise InputError("it must return a pm.Model with a variable named p")
        with quiet():
            (p,) = at_start(model, model.replace_rvs_by_values([model["p"]]))
            if p.shape != (size,):
                raise InputError(f"p has shape {p.shape}, but the game has {size} outcomes")
            if not (abs(p.sum() - 1) < 1e-6 and (p >= 0).all()):
                raise InputError("p must be one probability an outcome, and sum to 1")
            return Program(bundled("multinomial").add_likelihood(copied(model), game), ["p"])
    except Exception as error:
        reason = error if isinstance(error, InputError) else located(error)
        raise InputError(f"model {name}: {reason}") from error


def _describe(outputs: Sequence[Any], write: Callable[[bytes], None], makers: set[str]) -> None:
    """Write out each node of a graph once, with its inputs by number, and note who made its Op."""
    numbers = {id(one): k for k, one in enumerate(outputs)}
    queue = list(outputs)
    for variable in queue:  # it grows as new inputs are met
        if variable.owner is None:
            value: Any = (
                variable.get_value()
                if hasattr(variable, "get_value")
                else getattr(variable, "data", None)
            )
            if not isinstance(value, np.random.Generator):
                array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
                write(repr(value).encode() if array.dtype == object else array.tobytes())
                # Taking a gradient may give a constant a name.
                name = "" if hasattr(variable, "data") else variable.name
                write(f"{name} {array.shape} {array.dtype};".encode())
            continue
        for one in variable.owner.inputs:
            if numbers.setdefault(id(one), len(queue)) == len(queue):
                queue.append(one)
        op = variable.owner.op
        if type(op).__name__.startswith("Minibatch"):
            raise InputError("a model with a Minibatch has no fixed density; give it all the data")
        for kind in (
            type(op),
            type(getattr(op, "scalar_op", op)),
            type(getattr(op, "core_op", op)),
        ):
            wrapped = kind.__name__ == "FromFunctionOp"
            makers.add("" if wrapped else kind.__module__.partition(".")[0])
        name, hidden = re.subn("0x[0-9a-f]+", "", str(op))  # an object that it shows by address
        makers.update([""] * hidden)
        inputs = [numbers[id(one)] for one in variable.owner.inputs]
        write(f"{name} {variable.index} {inputs};".encode())
        if hasattr(op, "inner_outputs"):
            _describe([*op.inner_outputs, *op.inner_inputs], write, makers)
