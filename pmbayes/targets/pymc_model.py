"""Any PyMC model as a target."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.compat import quiet
from pmbayes.errors import InputError, located
from pmbayes.names import coordinate
from pmbayes.stats.probes import Quantity
from pmbayes.targets import predictive, variables
from pmbayes.targets.flat import Flat
from pmbayes.targets.program import Program, at_start, compiled, copied
from pmbayes.targets.protocol import About, OutsideSupport, Target
from pmbayes.targets.variables import Variable

_REPLICATES = 500  # a chain


class ModelTarget(Target):
    """Its free variables and its `Deterministic`s. `selected` ones are held however large."""

    kind = "pymc"

    def __init__(self, model: Any, name: str, selected: Sequence[str]) -> None:
        self.subject, self.about, self.warnings = model, About(name), []
        self._data: dict[str, Any] = {}
        if not model.free_RVs:
            raise InputError(f"model {name} has no free variable")
        every = [*model.free_RVs, *model.deterministics]
        try:
            with quiet():
                *values, start = at_start(
                    model, [*model.replace_rvs_by_values(every), model.logp()]
                )
        except Exception as error:
            raise InputError(f"model {name} cannot be evaluated: {located(error)}") from error
        if not np.isfinite(start):
            bad = [key for key, value in model.point_logps().items() if not np.isfinite(value)]
            raise InputError(
                f"model {name}: the log density of {', '.join(bad)} is {start} at the initial "
                "point. Do the data fit the model? If so, give it an initval"
            )
        found = [
            _variable(model, one, np.shape(value)) for one, value in zip(every, values, strict=True)
        ]
        self.variables = variables.held(found, selected)
        self.unheld = tuple(one for one in found if one not in self.variables)
        sizes = [model.rvs_to_values[one].shape for one in model.observed_RVs]
        self._observed = [
            _variable(model, one, tuple(shape))
            for one, shape in zip(model.observed_RVs, at_start(model, sizes), strict=True)
        ]
        self.work = sum(one.size for one in self._observed)
        shared = (*model.data_vars, *model.dim_lengths.values())
        self._shared = {one: one.get_value() for one in shared if hasattr(one, "get_value")}
        self._free = [one for one in found if one.free]
        self._program = Program(model, [one.name for one in self.variables])
        self._fingerprint = self._program.fingerprint
        try:
            self._terms = self._program.once("terms", self._program.terms)
            self.derived_names = ["the log density"]
        except Exception as error:
            self._terms = None
            self.warnings.append(
                f"The model's log density is not among the quantities: {located(error)}."
            )

    @property
    def fingerprint(self) -> str:
        return self._fingerprint

    @property
    def signature(self) -> str:
        return self._program.signature

    @property
    def identity(self) -> object:
        starts = [one.tolist() for one in self.subject.initial_point(0).values()]
        return [self.fingerprint, self.signature, starts] if self._program.transparent else None

    def pymc(self) -> tuple[Program, dict[str, Any]]:
        return self._program, self._data

    @classmethod
    def simulated(cls, model: Any, name: str) -> "ModelTarget":
        """Of a copy of `model` whose observed values are all `pm.Data`, for `observe` to change."""
        import pymc as pm
        from pymc.pytensorf import extract_obs_data

        if not model.observed_RVs:
            raise InputError(
                f"model {name} has no observed variable, so there are no data to simulate"
            )
        with quiet(), copied(model) as own:
            for one in own.observed_RVs:
                if _container(own.rvs_to_values[one]) is None:
                    own.rvs_to_values[one] = pm.Data(
                        f"{one.name}_observed",
                        np.asarray(extract_obs_data(own.rvs_to_values[one]), one.dtype),
                    ).astype(one.dtype)
        return cls(own, name, ())

    def observe(self, values: dict[str, Any]) -> None:
        """Replace what each observed variable holds."""
        for name, value in values.items():
            data = _container(self.subject.rvs_to_values[self.subject[name]])
            data.set_value(value.astype(data.dtype))
            self._data[data.name] = data.get_value()

    def log_density(self, p: Floats) -> Floats | None:
        if self._terms is None:
            return None
        inputs, prior, likelihood = self._terms
        total = sum(term.sum() for term in (*prior, *likelihood))
        return self._each(
            self._program.once("density", lambda: compiled(inputs, total, trust_input=True)), p
        )

    def derived(self, p: Floats) -> list[Quantity]:
        density = self.log_density(p)
        if density is None:
            return []
        OutsideSupport.check(~np.isfinite(density), "are outside the model's support")
        return [Quantity(self.derived_names[0], density)]

    def example(self) -> Floats:
        flat, rng = Flat(self._program), np.random.default_rng(0)
        jitter = rng.uniform(-0.5, 0.5, len(flat.start)) * ~flat.discrete
        return flat.constrained((flat.start + jitter)[None])[0]

    def groups(self, p: Floats, rng: np.random.Generator) -> dict[str, Any]:
        """Of the data that were judged, though `pm.set_data` may have changed them since."""
        now = {one: one.get_value() for one in self._shared}
        try:
            for one, value in self._shared.items():
                one.set_value(value)
            return self._groups(p)
        finally:
            for one, value in now.items():
                one.set_value(value)

    def _groups(self, p: Floats) -> dict[str, Any]:
        import pytensor.tensor as pt
        from pymc.pytensorf import extract_obs_data

        model, once = self.subject, self._program.once
        if not model.observed_RVs or self._terms is None:
            return {}
        inputs, _, likelihood = self._terms
        pointwise = once(
            "pointwise",
            lambda: compiled(
                inputs, pt.concatenate([term.ravel() for term in likelihood]), trust_input=True
            ),
        )
        name = model.observed_RVs[0].name if len(likelihood) == 1 else "observations"
        add_up = predictive.block_sums(self._each(pointwise, p[:1, :1]).size)
        found = predictive.log_likelihood(
            name, p, lambda: self._each(lambda *x: add_up(pointwise(*x)), p)
        )
        try:
            seen = [
                np.asarray(extract_obs_data(model.rvs_to_values[one])) for one in model.observed_RVs
            ]
            replicate = once(
                "replicate",
                lambda: compiled(
                    model.free_RVs,
                    pt.concatenate([one.ravel() for one in model.observed_RVs]),
                    trust_input=True,
                    random_seed=0,
                ),
            )
            data = np.concatenate([one.ravel() for one in seen])
            return found | predictive.replicates(
                self._observed, data, p, lambda some: self._each(replicate, some[:, :_REPLICATES])
            )
        except (
            NotImplementedError,
            TypeError,
            ValueError,
        ):  # a likelihood that cannot be drawn from
            return found

    def _each(self, function: Callable[..., Any], p: Floats) -> Floats:
        """`function` of the free variables, at each draw."""
        parts = [
            values.astype(self.subject[one.name].dtype)
            for one, values in variables.split(self._free, p.reshape(-1, p.shape[-1]))
        ]
        with quiet():
            points = ([part[k, ...] for part in parts] for k in range(len(parts[0])))
            found = np.array([function(*point) for point in points])
        return found.reshape(*p.shape[:-1], *found.shape[1:])


def _container(value: Any) -> Any:
    """The `pm.Data` behind an observed value, if it is one, perhaps cast to another type."""
    if value.owner is not None and str(value.owner.op).startswith("Cast"):
        value = value.owner.inputs[0]
    return value if hasattr(value, "set_value") else None


def _variable(model: Any, node: Any, shape: tuple[int, ...]) -> Variable:
    """Labelled by the model's coordinates where it has them, and otherwise counted from 0."""
    given = model.named_vars_to_dims.get(node.name) or ()
    given = given if len(given) == len(shape) else (None,) * len(shape)
    dims, labels = [], []
    for axis, (dim, size) in enumerate(zip(given, shape, strict=True)):
        named = tuple(map(coordinate, model.coords.get(dim) or ()))
        labels.append(named if len(set(named)) == size else tuple(map(str, range(size))))
        dims.append(dim if dim and dim not in dims else f"{node.name}_dim_{axis}")
    return Variable(node.name, tuple(labels), tuple(dims), node in model.free_RVs)
