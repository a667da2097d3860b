"""Any Stan program as a target."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pmbayes.backends.stan.density import StanDensity, StanUnconstrained
from pmbayes.backends.stan.engine import StanEngine
from pmbayes.backends.stan.fits import SAMPLERS
from pmbayes.backends.stan.likelihood import LOG_LIK, Source
from pmbayes.backends.stan.program import StanData, StanProgram, cause, checked_data, read_output
from pmbayes.base import limits, variables
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, SamplerError
from pmbayes.base.variables import Variable
from pmbayes.checking.density import FlatDensity
from pmbayes.checking.engine import Engine
from pmbayes.checking.predictive import Likelihood
from pmbayes.checking.target import HasIdentity, Model, Observed, OutsideSupport
from pmbayes.stats.statistic import Quantity

_JACOBIAN = re.compile(r"\bjacobian\s*\+=|_jacobian\s*\(")
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_SCALES = {"log(y)": np.log, "log10(y)": np.log10, "log1p(y)": np.log1p, "sqrt(y)": np.sqrt}


class StanTarget(Model, HasIdentity):
    """A Stan program's parameters, transformed parameters and generated quantities."""

    subject: StanProgram
    samplers, usual_samplers = SAMPLERS, ("advi", "laplace")
    quantity_names, library = ("the log density",), "stan"

    def __init__(
        self, path: Path, data: StanData, selected: Sequence[str], includes: list[str]
    ) -> None:
        data, identity = checked_data(data)
        self._compile = partial(StanProgram.compile, path, data, includes)
        self._original = self._compile()
        super().__init__(path.name, self._original, ())
        self.fingerprint = hashlib.sha256(self.subject.digest.encode() + identity).hexdigest()[:32]
        self.data_size = 1 + len(identity) // 30  # some 10 bytes a number, and most are covariates
        try:
            self._first_draw = _one_draw(self.subject)
        except SamplerError as error:
            context = "with its data" if data else "was given no data"
            raise InputError(f"{self.name} {context}: {error}") from error
        self.all_variables = found = tuple(self.subject.outputs)
        self.variables = variables.for_reference(found, selected)
        self._log_lik = next((x for x in found if x.name == LOG_LIK), None)
        generated = [x for x in found if self.subject.declares("generated quantities", x.name)]
        dropped = sum(x.size for x in generated if x not in self.variables)
        if dropped > limits.DERIVED and not any(x.name in selected for x in generated):
            # CmdStan would write them all at every draw.
            self.subject = self._compile(generated="")
            self.variables = tuple(x for x in self.variables if x not in generated)
        self.adds_jacobians = bool(_JACOBIAN.search(self.subject.source))

    @property
    def identity(self) -> object:
        return [self.fingerprint, Path(self.subject.model.exe_file).name]

    def engine(self, library: str) -> Engine:
        if library != "stan":
            raise InputError(f"{self.name} has no PyMC model")
        return StanEngine(self, self.subject)

    def observe(self, data: dict[str, Any]) -> None:
        """Replace the data, with the same executable."""
        is_original = self.subject is self._original
        self.subject = replace(self.subject, data=checked_data(data)[0])
        self._original = (
            self.subject if is_original else replace(self._original, data=self.subject.data)
        )

    def test_quantities(self, p: Floats) -> list[Quantity]:
        free = variables.free(self.variables)
        rows = p.reshape(-1, p.shape[-1])[:, : variables.width(free)]
        density, why = self.unconstrained(free).constrained_density(rows)
        if why:
            raise OutsideSupport(f"Some draws are outside the model's support: {self._quoted(why)}")
        OutsideSupport.check(~np.isfinite(density), "are outside the model's support")
        return [Quantity(self.quantity_names[0], density.reshape(p.shape[:2]))]

    def _quoted(self, rejection: str) -> str:
        """Stan's message, with the statement in place of its line and column."""
        why = cause(rejection)
        if at := re.search(r"\(in line (\d+), column (\d+).*", why):
            rest = "\n".join(self.subject.source.split("\n")[int(at[1]) - 1 :])[int(at[2]) :]
            return why.replace(at[0], f'in "{" ".join(rest.partition(";")[0].split())}"')
        return why

    def log_density(self, p: Floats) -> Floats | None:
        if self.adds_jacobians:
            return None
        rows = p.reshape(-1, p.shape[-1])[:, self.free_columns]
        return np.fmax(self.density_anywhere(rows), -np.inf).reshape(p.shape[:-1])

    def density_anywhere(self, rows: Floats) -> Floats:
        return self.unconstrained(variables.free(self.variables)).constrained_density(rows).rows

    def density(self) -> FlatDensity:
        program = self._original
        held = [x for x in self.variables if not program.declares("generated quantities", x.name)]
        return StanDensity(program, held)

    def unconstrained(self, held: Sequence[Variable], *, fast: bool = True) -> StanUnconstrained:
        return StanUnconstrained(self._original, held)

    def constants(self) -> list[float]:
        data = self.subject.data if isinstance(self.subject.data, dict) else {}
        given = [float(x) for x in data.values() if isinstance(x, float | int)]
        return [*map(float, _NUMBER.findall(self.subject.source)), *given]

    def pointwise(self, p: Floats) -> Floats:
        if self._log_lik is None:
            raise InputError(
                f"{self.name} has no log_lik: add each observation's log density to its "
                "generated quantities under that name"
            )
        return self._values(self._log_lik, p).reshape(*p.shape[:2], -1)

    def observed(self, point: Floats) -> Observed:
        """The data whose density goes into log_lik. The source must show them."""
        raw = self.subject.data if isinstance(self.subject.data, dict) else {}
        data = {key: np.ravel(x) for key, x in raw.items() if np.asarray(x).dtype.kind in "iufb"}
        source = Source(self._original.source)
        variates, kinds = source.variates(), source.kinds()
        scale = ", ".join(sorted({x.scale for x in variates} - {"", *_SCALES}))
        if variates:
            with suppress(InputError):  # a name may be a local variable's
                parts = []
                for x in variates:
                    known = data.get(x.name)
                    values = self._transformed_data(x.name) if known is None else known
                    parts.append(_SCALES.get(x.scale, np.asarray)(values))
                bounds = [k for k, part in enumerate(parts) if len(part) == 1]
                short = (self._log_lik.size if self._log_lik else 0) - sum(map(len, parts))
                if short > 0 and len(bounds) == 1:  # all that are censored share that bound
                    parts[bounds[0]] = np.repeat(parts[bounds[0]], short + 1)
                return Observed([np.concatenate(parts).astype(float)], kinds, scale=scale)
        raise InputError(
            f"the source of {self.name} does not show which data log_lik is for, or on what scale. "
            "If it is the whole log density of y, with every constant and Jacobian, end its "
            "assignment with the comment // density of y; for a probability, // mass of y"
        )

    def unscored(self) -> str:
        if self._log_lik is None or not (statement := Source(self._original.source).unscored()):
            return ""
        return (
            f'"{statement}" may hold observations that log_lik leaves out. Give each of them an '
            "entry in log_lik, a censored x by its _lccdf or _lcdf. If it only shapes the prior, "
            "end its line with the comment // prior"
        )

    def likelihood(self, p: Floats) -> Likelihood | None:
        if self._log_lik is None or not self._log_lik.size:
            return None
        otherwise = "CmdStan's generate_quantities gives log_lik for these draws."
        return Likelihood(LOG_LIK, self.pointwise, np.ones(self._log_lik.size, int), otherwise)

    def _values(self, variable: Variable, p: Floats) -> Floats:
        """A variable that is computed from the parameters, with a row for each draw."""
        free = variables.free(self.variables)
        form, width = self.unconstrained([*free, variable]), variables.width(free)
        points = form.unconstrain(p.reshape(-1, p.shape[-1])[:, :width])
        return form.constrain(points, width + np.arange(variable.size))

    def _transformed_data(self, name: str) -> Floats:
        """Any variable that generated quantities can see. Stan writes out only a copy of it."""
        copy = f"array[num_elements({name})] real {name}_again = to_array_1d({name});"
        program = self._compile(generated=f"\ngenerated quantities {{ {copy} }}\n")
        return _one_draw(program)[program.outputs[list(program.outputs)[-1]]]

    def example(self) -> Floats:
        return np.concatenate([self._first_draw[self._original.outputs[x]] for x in self.variables])


def _one_draw(program: StanProgram) -> Floats:
    """A draw in Stan's order of columns, which shows that the program can start."""
    single = {"chains": 1, "iter_warmup": 0, "iter_sampling": 1, "max_treedepth": 1}
    options = {"adapt_engaged": False, "seed": 1, "show_progress": False}
    with program.running("sample", **single, **options) as paths:
        table = read_output(paths[0])
    return np.concatenate([column for name, column in table.items() if not name.endswith("__")])
