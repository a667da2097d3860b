"""Any PyMC model as a target. This module imports PyMC, so import it only for a model."""

import hashlib
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import find_rng_nodes, reseed_rngs

from pmbayes.backends.pymc import masses, potentials
from pmbayes.backends.pymc.fits import SAMPLERS, HasPyMCModel
from pmbayes.backends.pymc.flat import Flat, PyMCDensity, PyMCUnconstrained
from pmbayes.backends.pymc.program import Program, at_start, compiled, density_at, plain
from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.compat import quiet
from pmbayes.base.errors import InputError, listing, located
from pmbayes.base.names import coordinate
from pmbayes.base.variables import Variable
from pmbayes.checking import predictive
from pmbayes.checking.density import FlatDensity, Unconstrained
from pmbayes.checking.predictive import Likelihood
from pmbayes.checking.sampler import EXACT, Sampler
from pmbayes.checking.target import HasIdentity, Model, Observed, OutsideSupport
from pmbayes.stats.statistic import Quantity

_REPLICATES = 500  # a chain
# Sets of draws whose densities are kept. The search for modes, the judge and the importance weights
# each ask for those of every sampler.
_REMEMBERED = 8
_FAR = 1e15  # a support that reaches this far is taken to have no end
_HALVINGS = 100  # they narrow `_FAR` to 1e-15


class ModelTarget(Model, HasPyMCModel, HasIdentity):
    """A model's free variables and `Deterministic`s. The `selected` are kept however large."""

    subject: pm.Model
    samplers, usual_samplers = SAMPLERS, ("advi", "laplace")

    def __init__(self, model: pm.Model, name: str, selected: Sequence[str]) -> None:
        self.data_values: dict[str, Any] = {}  # the `pm.Data` that a simulation has replaced
        if not model.free_RVs:
            raise InputError(f"model {name} has no free variable")
        every = [*model.free_RVs, *model.deterministics, *model.observed_RVs]
        try:
            with quiet():
                outputs = [model.logp(), *model.replace_rvs_by_values(every)]
                start, *values = at_start(model, outputs)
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
        self.all_variables = tuple(x for x in unobserved if x.size)
        self._observed = described[len(unobserved) :]
        self._starts = values[: len(model.free_RVs)]
        self._observed_values = values[len(unobserved) :]
        super().__init__(name, model, variables.for_reference(unobserved, selected))
        self.has_discrete_variables = bool(model.discrete_value_vars)
        self.has_fast_density = not self.has_discrete_variables
        self.data_size = variables.width(self._observed)
        shared = (*model.data_vars, *model.dim_lengths.values())
        self._shared = {x: x.get_value() for x in shared if hasattr(x, "get_value")}
        self._free = described[: len(model.free_RVs)]
        self._program = Program(model, [x.name for x in self.variables])
        self._is_transparent = self._program.transparent  # it refuses a Minibatch
        # A hard problem has exact draws, which hold only if nobody has added to its model.
        exact, right_for = getattr(model, "pmbayes_exact", (None, None))
        if exact and right_for == list(model.named_vars.values()):
            sampler = Sampler(EXACT, lambda _, draws, rng: exact(draws, rng), EXACT, exact=True)
            self.samplers, self.default_reference = SAMPLERS | {EXACT: sampler}, EXACT
        self._densities: dict[bytes, Floats] = {}  # the latest last
        try:
            self._terms: Any = self._program.terms
            self.quantity_names = ["the log density"]
        except Exception as error:
            self._terms = None
            self.warnings.append(
                f"The model's log density cannot be built, so is not checked: {located(error)}."
            )

    @property
    def fingerprint(self) -> str:  # type: ignore[override]
        return self._program.fingerprint

    @property
    def signature(self) -> str:
        return self._program.signature

    @property
    def identity(self) -> object:
        starts = [x.tolist() for x in self.subject.initial_point(0).values()]
        return [self.fingerprint, self.signature, starts] if self._is_transparent else None

    def density(self) -> FlatDensity:
        return PyMCDensity(self._program, self.variables)

    def pymc_model(self) -> tuple[Program, dict[str, Any]]:
        return self._program, self.data_values

    def log_density(self, p: Floats) -> Floats | None:
        if self._terms is None:
            return None
        data = [x.get_value(borrow=True) for x in self._shared]  # a simulation replaces them
        key = hashlib.sha256(pickle.dumps([p.ravel(), data])).digest()
        if (density := self._densities.pop(key, None)) is None:
            density = self._at_each_draw(partial(density_at, self._density), p)
        self._densities = dict([*self._densities.items(), (key, density)][-_REMEMBERED:])
        return density.reshape(p.shape[:-1]).copy()

    @cached_property
    @quiet()
    def _density(self) -> Callable[..., Any]:
        inputs, prior, likelihood = self._program.terms
        return compiled(inputs, sum(term.sum() for term in prior + likelihood), trust_input=True)

    def test_quantities(self, p: Floats) -> list[Quantity]:
        density = self.log_density(p)
        if density is None:
            return []
        if (outside := ~np.isfinite(density)).any():
            fault = self._why_outside(p[outside][0])
            OutsideSupport.check(outside, f"are outside the model's support: {fault}")
        return [Quantity(self.quantity_names[0], density)]

    def _why_outside(self, draw: Floats) -> str:
        """Why a draw has no density: the first free variable that its own prior rules out."""
        inputs, prior, _ = self._program.terms
        point = [values[0, ...] for values in self._parts(draw)]
        for index, (variable, values) in enumerate(zip(self._free, point, strict=True)):
            terms = partial(density_at, compiled(inputs, prior[index], mode="FAST_COMPILE"), *point)
            if not (outside := ~np.isfinite(terms())).any():
                continue
            if outside.shape != values.shape:  # its entries are constrained together
                return f"{variable.name} cannot be ({listing(f'{x:g}' for x in values.flat)})"
            k = int(outside.argmax())
            fault = f"{variable.names[k]} is {values.flat[k]:g}"
            return f"{fault}, {_allowed_range(terms, values, k, self._starts[index].flat[k])}"
        drawn = listing(map("{} is {:g}".format, variables.names(self._free), draw))
        return f"the data or a Potential rule out that {drawn}"

    def density_anywhere(self, rows: Floats) -> Floats:
        def at(*point: Any) -> float:
            try:
                density = density_at(function, *point)
            except (ValueError, ArithmeticError):  # as from a matrix with no Cholesky factor
                return -np.inf
            return density if np.isfinite(density) else -np.inf

        if self._terms is None:
            raise InputError(f"{self.name}: {self.warnings[-1]}")
        function, form = self._density, self.unconstrained(self._free, fast=False)
        inside = np.isfinite(form.unconstrain(rows)).all(axis=1)
        densities = np.full(len(rows), np.nan)
        if inside.any():
            densities[inside] = self._at_each_draw(at, rows[inside])
        return densities

    def unconstrained(self, held: Sequence[Variable], *, fast: bool) -> Unconstrained:
        return PyMCUnconstrained(self._flat(held, fast=fast), self._free)

    def _flat(self, held: Sequence[Variable], *, fast: bool) -> Flat:
        names, mode = [x.name for x in held], None if fast else "FAST_COMPILE"
        return self._program.once(
            f"flat {fast} {names}", lambda: Flat(Program(self.subject, names), mode)
        )

    def from_prior(self, count: int, rng: np.random.Generator) -> list[Floats]:
        def make() -> Any:
            return compiled([], self.subject.free_RVs, mode="FAST_COMPILE")

        try:
            draw = self._program.once("prior", make)
            reseed_rngs(find_rng_nodes(self.subject.free_RVs), int(rng.integers(2**31)))
            with quiet():
                return [np.concatenate(draw(), axis=None).astype(float) for _ in range(count)]
        except Exception:  # an improper prior, or one of the user's that has only a density
            return []

    def constants(self) -> list[float]:
        return self._program.constants

    def pointwise(self, p: Floats) -> Floats:
        if not self.data_size or self._terms is None:
            raise InputError(f"model {self.name} has no observed variable to predict")
        inputs, _, likelihood = self._terms
        return self._at_each_draw(self._concatenated("pointwise", inputs, likelihood), p)

    def observed(self, point: Floats) -> Observed:
        free = [values[0, ...] for values in self._parts(point)]
        try:
            is_mass = masses.of_observations(self.subject, free, self._observed_values)
            flags = set(is_mass.tolist())
        except Exception as error:  # a CustomDist's logp may need the very data that it was given
            is_mass, flags = None, {"float" not in x.dtype for x in self.subject.observed_RVs}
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
        return Observed(
            [np.concatenate(self._observed_values, axis=None).astype(float)], kinds, is_mass
        )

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
        sizes = {x: free.size for x, free in zip(inputs, self._free, strict=True)}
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
                draw = self._concatenated("replicate", model.free_RVs, model.observed_RVs)
                data = np.concatenate(self._observed_values, axis=None)
                return predictive.replicates(
                    self._observed, data, some, partial(self._at_each_draw, draw)
                )
        except (NotImplementedError, TypeError, ValueError):  # the likelihood cannot be drawn from
            return {}

    @contextmanager
    def _judged_data(self) -> Iterator[None]:
        """Meanwhile the model holds the data that were judged, whatever `pm.set_data` did since."""
        now = {x: x.get_value() for x in self._shared}
        try:
            for x, value in self._shared.items():
                x.set_value(value)
            yield
        finally:
            for x, value in now.items():
                x.set_value(value)

    def _concatenated(self, key: str, inputs: list[Any], outputs: list[Any]) -> Any:
        """Compile one function that gives all `outputs`, flattened and concatenated."""
        flat = pt.concatenate([plain(output).ravel() for output in outputs])
        make = partial(compiled, inputs, flat, trust_input=True, random_seed=0)
        return self._program.once(key, make)

    def _parts(self, p: Floats) -> list[np.ndarray]:
        """Each free variable's draws, in its own shape and type."""
        parts = variables.split(self._free, p.reshape(-1, p.shape[-1]))
        return [values.astype(self.subject[free.name].dtype) for free, values in parts]

    def _at_each_draw(self, function: Callable[..., Any], p: Floats) -> Floats:
        """Evaluate a `function` of the free variables at each draw."""
        # A compiled function takes even a scalar as an array.
        parts = [map(np.asarray, part) for part in self._parts(p)]
        with quiet():
            found = np.array(list(map(function, *parts)))
        return found.reshape(*p.shape[:-1], *found.shape[1:])


def _allowed_range(terms: Callable[[], Floats], values: np.ndarray, k: int, start: float) -> str:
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
        edge = round(float(inside), 12) + 0.0  # adding 0 turns −0 into 0
        edges.append(edge if abs(inside) < _FAR else sign * np.inf)
    return f"but its range is {edges[0]:g} to {edges[1]:g}"


def _variable(model: pm.Model, node: Any, shape: tuple[int, ...]) -> Variable:
    """A variable with the model's coordinates as labels, or else with numbers from 0."""
    declared = model.named_vars_to_dims.get(node.name) or ()
    declared = declared if len(declared) == len(shape) else (None,) * len(shape)
    dims, labels = [], []
    for axis, (dim, size) in enumerate(zip(declared, shape, strict=True)):
        named = tuple(map(coordinate, model.coords.get(dim) or ()))
        labels.append(named if len(set(named)) == size else variables.numbered(size))
        dims.append(dim if dim and dim not in dims else f"{node.name}_dim_{axis}")
    return Variable(node.name, tuple(labels), tuple(dims), node in model.free_RVs)
