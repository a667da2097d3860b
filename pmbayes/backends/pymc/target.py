"""Any PyMC model as a target."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pmbayes.backends.pymc import masses, potentials
from pmbayes.backends.pymc.density import PyMCDensity
from pmbayes.backends.pymc.fits import SAMPLERS, HasPyMCModel
from pmbayes.backends.pymc.flat import Flat
from pmbayes.backends.pymc.program import Program, at_start, compiled, copied, density_at, plain
from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.compat import quiet
from pmbayes.base.errors import InputError, listing, located
from pmbayes.base.names import coordinate
from pmbayes.base.variables import Variable
from pmbayes.checking import predictive
from pmbayes.checking.density import FlatDensity
from pmbayes.checking.predictive import Likelihood
from pmbayes.checking.sampler import EXACT, Sampler
from pmbayes.checking.target import HasIdentity, Model, Observed, OutsideSupport
from pmbayes.stats.statistic import Quantity

if TYPE_CHECKING:
    import pymc as pm

_REPLICATES = 500  # a chain
_FAR = 1e15  # a support that reaches this far is taken to have no end
_HALVINGS = 100  # they narrow `_FAR` to 1e-15


class ModelTarget(Model, HasPyMCModel, HasIdentity):
    """Its free variables and its `Deterministic`s. `selected` ones are held however large."""

    subject: "pm.Model"
    samplers, usual_samplers = SAMPLERS, ("advi", "laplace")

    def __init__(self, model: Any, name: str, selected: Sequence[str]) -> None:
        self._data: dict[str, Any] = {}
        if not model.free_RVs:
            raise InputError(f"model {name} has no free variable")
        every = [*model.free_RVs, *model.deterministics, *model.observed_RVs]
        try:
            with quiet():
                start, *values = at_start(
                    model, [model.logp(), *model.replace_rvs_by_values(every)]
                )
        except Exception as error:
            raise InputError(f"model {name} cannot be evaluated: {located(error)}") from error
        if not np.isfinite(start):
            bad = [key for key, value in model.point_logps().items() if not np.isfinite(value)]
            raise InputError(
                f"model {name}: the log density of {', '.join(bad)} is {start} at the initial "
                "point. If the model allows these data, set an initval"
            )
        described = list(map(partial(_variable, model), every, map(np.shape, values)))
        unobserved = described[: len(every) - len(model.observed_RVs)]
        self._observed = described[len(unobserved) :]
        self._starts, self._seen = values[: len(model.free_RVs)], values[len(unobserved) :]
        super().__init__(name, model, variables.held(unobserved, selected))
        self.has_discrete_variables = bool(model.discrete_value_vars)
        self.has_fast_density = not self.has_discrete_variables
        self.data_size = variables.width(self._observed)
        shared = (*model.data_vars, *model.dim_lengths.values())
        self._shared = {one: one.get_value() for one in shared if hasattr(one, "get_value")}
        self._free = described[: len(model.free_RVs)]
        self._program = Program(model, [one.name for one in self.variables])
        self.fingerprint = self._program.fingerprint
        # A hard problem has exact draws, which hold only if nobody has added to its model.
        exact, right_for = getattr(model, "pmbayes_exact", (None, None))
        if exact and right_for == list(model.named_vars.values()):
            sampler = Sampler(EXACT, lambda _, draws, rng: exact(draws, rng), EXACT, exact=True)
            self.samplers, self.default_reference = SAMPLERS | {EXACT: sampler}, EXACT
        try:
            self._terms = self._program.once("terms", self._program.terms)
            self.quantity_names = ["the log density"]
        except Exception as error:
            self._terms = None
            self.warnings.append(
                f"The model's log density cannot be built, so is not checked: {located(error)}."
            )

    @property
    def signature(self) -> str:
        return self._program.signature

    @property
    def identity(self) -> object:
        starts = [one.tolist() for one in self.subject.initial_point(0).values()]
        return [self.fingerprint, self.signature, starts] if self._program.transparent else None

    def density(self) -> FlatDensity:
        return PyMCDensity(self._program, self.variables)

    def pymc_model(self) -> tuple[Program, dict[str, Any]]:
        return self._program, self._data

    @classmethod
    def simulated(cls, model: Any, name: str) -> "ModelTarget":
        """Of a copy of `model` whose observed values are all `pm.Data`, for `observe` to change."""
        if not model.observed_RVs:
            raise InputError(f"model {name} has no observed variable, so no data can be simulated")
        with quiet(), copied(model) as own:
            for observed in own.observed_RVs:
                _hold_in_data(own, observed)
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
        return self._each(partial(density_at, self._density()), p)

    def _density(self) -> Any:
        def make() -> Any:
            inputs, prior, likelihood = self._program.once("terms", self._program.terms)
            total = sum(term.sum() for term in prior + likelihood)
            return compiled(inputs, total, trust_input=True)

        return self._program.once("density", make)

    def test_quantities(self, p: Floats) -> list[Quantity]:
        density = self.log_density(p)
        if density is None:
            return []
        if (outside := ~np.isfinite(density)).any():
            fault = self._fault(p[outside][0])
            OutsideSupport.check(outside, f"are outside the model's support: {fault}")
        return [Quantity(self.quantity_names[0], density)]

    def _fault(self, draw: Floats) -> str:
        """Why a draw has no density: the first free variable that its own prior rules out."""
        inputs, prior, _ = self._program.terms()
        point = [values[0, ...] for values in self._parts(draw)]
        for index, (variable, values) in enumerate(zip(self._free, point, strict=True)):
            terms = partial(density_at, compiled(inputs, prior[index], mode="FAST_COMPILE"), *point)
            if not (outside := ~np.isfinite(terms())).any():
                continue
            if outside.shape != values.shape:  # its entries are constrained together
                return f"{variable.name} cannot be ({listing(f'{x:g}' for x in values.flat)})"
            k = int(outside.argmax())
            fault = f"{variable.names[k]} is {values.flat[k]:g}"
            return f"{fault}, {_range(terms, values, k, self._starts[index].flat[k])}"
        drawn = listing(map("{} is {:g}".format, variables.names(self._free), draw))
        return f"the data or a Potential rule out that {drawn}"

    @cached_property
    def _free_flat(self) -> Flat:
        """It serves a few hundred points, which take less time than compiling would."""
        return Flat(Program(self.subject, [free.name for free in self._free]), "FAST_COMPILE")

    def density_anywhere(self, rows: Floats) -> Floats:
        def at(*point: Any) -> float:
            try:
                if not flat.reaches(list(point)):
                    return np.nan
                density = density_at(function, *point)
            except (ValueError, ArithmeticError):  # as from a matrix with no Cholesky factor
                return -np.inf
            return density if np.isfinite(density) else -np.inf

        if self._terms is None:
            raise InputError(f"{self.name}: {self.warnings[-1]}")
        function, flat = self._density(), self._free_flat
        return self._each(at, rows)

    def scattered(self, radius: float, count: int, rng: np.random.Generator) -> Floats:
        import pymc as pm

        flat, free = self._free_flat, self.subject.free_RVs
        wholes = np.tile(flat.start, (count, 1))
        if flat.discrete.any():  # those come from their prior, if it can be drawn from
            with quiet(), suppress(NotImplementedError, ValueError):
                drawn = pm.draw(free, count, random_seed=rng, mode="FAST_COMPILE")
                wholes = np.array([flat.unconstrained(list(x)) for x in zip(*drawn, strict=True)])
        box = rng.uniform(-radius, radius, wholes.shape)
        return flat.constrained(np.where(flat.discrete, wholes, box))

    def pointwise(self, p: Floats) -> Floats:
        if not self.data_size or self._terms is None:
            raise InputError(f"model {self.name} has no observed variable to predict")
        return self._each(self._joined("pointwise", self._terms[0], self._terms[2]), p)

    def observed(self, point: Floats) -> Observed:
        free = [values[0, ...] for values in self._parts(point)]
        try:
            is_mass = masses.of_observations(self.subject, free, self._seen)
            flags = set(is_mass.tolist())
        except Exception as error:  # a CustomDist's logp may need the very data that it was given
            is_mass, flags = None, {"float" not in one.dtype for one in self.subject.observed_RVs}
            self.warnings.append(
                f"{self.name} could not be checked for point masses, as of censored data: "
                f"{located(error)}."
            )
        if names := [potential.name for potential in self.subject.potentials]:
            self.warnings.append(
                f"{self.name}: taken as part of the prior, and so not scored: the Potential "
                f"{listing(names)}."
            )
        kinds = {"mass" if flag else "density" for flag in flags}
        return Observed([np.concatenate(self._seen, axis=None).astype(float)], kinds, is_mass)

    def unscored(self) -> str:
        if not (doubt := self._doubtful_potential()):
            return ""
        return (
            f"{doubt}, and leave-one-out cannot score a Potential. Give those observations to an "
            "observed variable: pm.Censored for censored ones, pm.Truncated for truncated ones, or "
            'pm.CustomDist with their logp. If it only shapes the prior, put "prior" in its name'
        )

    def _doubtful_potential(self) -> str:
        """A clause on the first Potential that may hold observations."""
        if self._terms is None:
            return ""
        inputs, prior, likelihood = self._terms
        sizes = {one: free.size for one, free in zip(inputs, self._free, strict=True)}
        for potential, term in zip(self.subject.potentials, prior[len(inputs) :], strict=True):
            try:
                with quiet():
                    sign = potentials.sign_of_observations(potential.name, term, sizes, likelihood)
            except Exception as error:  # a user's graph may hold anything
                sign = f"its graph could not be read: {located(error)}"
            if sign:
                return f'the Potential "{potential.name}" may hold observations ({sign})'
        return ""

    def example(self) -> Floats:
        flat, rng = Flat(self._program), np.random.default_rng(0)
        jitter = rng.uniform(-0.5, 0.5, len(flat.start)) * ~flat.discrete
        return flat.constrained((flat.start + jitter)[None])[0]

    def likelihood(self, p: Floats) -> Likelihood | None:
        if not self.data_size or self._terms is None:
            return None

        def terms(some: Floats) -> Floats:
            with self._judged_data():
                return self.pointwise(some)

        first, *others = self.subject.observed_RVs
        with self._judged_data():
            flaw = self._doubtful_potential()
        return Likelihood(
            "observations" if others else first.name,
            terms,
            np.ones(terms(p[:1, :1]).size, int),
            "pm.compute_log_likelihood(draws, model=model) adds that of the observed variables.",
            flaw,
        )

    def replicates(self, p: Floats, rng: np.random.Generator) -> dict[str, Any]:
        if not self.data_size or self._terms is None:
            return {}
        model, some = self.subject, p[:, :_REPLICATES]
        try:
            with self._judged_data():
                draw = self._joined("replicate", model.free_RVs, model.observed_RVs)
                data = np.concatenate(self._seen, axis=None)
                return predictive.replicates(self._observed, data, some, partial(self._each, draw))
        except (NotImplementedError, TypeError, ValueError):  # the likelihood cannot be drawn from
            return {}

    @contextmanager
    def _judged_data(self) -> Iterator[None]:
        """Meanwhile the model holds the data that were judged, whatever `pm.set_data` did since."""
        now = {one: one.get_value() for one in self._shared}
        try:
            for one, value in self._shared.items():
                one.set_value(value)
            yield
        finally:
            for one, value in now.items():
                one.set_value(value)

    def _joined(self, key: str, inputs: list[Any], outputs: list[Any]) -> Any:
        """One function for all `outputs`, end to end."""
        import pytensor.tensor as pt

        flat = pt.concatenate([plain(output).ravel() for output in outputs])
        make = partial(compiled, inputs, flat, trust_input=True, random_seed=0)
        return self._program.once(key, make)

    def _parts(self, p: Floats) -> list[np.ndarray]:
        """Each free variable's draws, in its own shape and type."""
        parts = variables.split(self._free, p.reshape(-1, p.shape[-1]))
        return [values.astype(self.subject[free.name].dtype) for free, values in parts]

    def _each(self, function: Callable[..., Any], p: Floats) -> Floats:
        """`function` of the free variables, at each draw."""
        parts = self._parts(p)
        with quiet():
            points = ([part[k, ...] for part in parts] for k in range(len(parts[0])))
            found = np.array([function(*point) for point in points])
        return found.reshape(*p.shape[:-1], *found.shape[1:])


def _range(terms: Callable[[], Floats], values: np.ndarray, k: int, start: float) -> str:
    """By bisection, how far from `start` entry `k` can go while that of `terms()` stays finite."""
    values.flat[k], edges = start, []
    if not np.isfinite(terms().flat[k]):  # its bounds have moved with other variables
        return "which the other variables rule out"
    for sign in (-1, 1):
        inside, outside = start, sign * 2 * _FAR
        for _ in range(_HALVINGS):
            values.flat[k] = middle = (inside + outside) / 2
            if np.isfinite(terms().flat[k]):
                inside = values.flat[k]
            else:
                outside = middle
        edges.append(round(float(inside), 12) + 0 if abs(inside) < _FAR else sign * np.inf)
    return f"but its range is {edges[0]:g} to {edges[1]:g}"


def _container(value: Any) -> Any:
    """What is behind an observed value that was only cast, or had its axes named or ordered."""
    while value.owner and str(value.owner.op).startswith(("Cast", "XTensorFrom", "Transpose")):
        value = value.owner.inputs[0]
    return value


def _hold_in_data(model: Any, observed: Any) -> None:
    """Give an observed variable a `pm.Data` of its own type: the user's may hold only integers."""
    import pymc as pm
    from pymc.pytensorf import extract_obs_data

    value, name = model.rvs_to_values[observed], f"{observed.name}_observed"
    if (given := _container(value)) in model.data_vars:  # it gives up its name to the new one
        name, given.name = given.name, None
        model.data_vars.remove(given)
        del model.named_vars[name]
    create = pm.dims.Data if hasattr(value.type, "dims") else pm.Data
    seen = np.asarray(extract_obs_data(value), observed.dtype)
    data = create(name, seen, dims=getattr(value.type, "dims", None))
    model.rvs_to_values[observed] = data.astype(observed.dtype)
    observed.get_value = data.get_value  # if y has NaNs, PyMC itself calls this one y_observed


def _variable(model: Any, node: Any, shape: tuple[int, ...]) -> Variable:
    """Labelled by the model's coordinates where it has them, and otherwise counted from 0."""
    given = model.named_vars_to_dims.get(node.name) or ()
    given = given if len(given) == len(shape) else (None,) * len(shape)
    dims, labels = [], []
    for axis, (dim, size) in enumerate(zip(given, shape, strict=True)):
        named = tuple(map(coordinate, model.coords.get(dim) or ()))
        labels.append(named if len(set(named)) == size else variables.numbered(size))
        dims.append(dim if dim and dim not in dims else f"{node.name}_dim_{axis}")
    return Variable(node.name, tuple(labels), tuple(dims), node in model.free_RVs)
