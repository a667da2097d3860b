"""Any Stan program as a target."""

import hashlib
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from pmbayes.backends.stan.density import StanDensity
from pmbayes.backends.stan.engine import StanEngine
from pmbayes.backends.stan.fits import SAMPLERS
from pmbayes.backends.stan.likelihood import LOG_LIK, Source
from pmbayes.backends.stan.program import StanData, StanProgram, checked_data, read_output
from pmbayes.base import limits, variables
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, SamplerError
from pmbayes.base.variables import Variable
from pmbayes.checking import matching
from pmbayes.checking.density import FlatDensity
from pmbayes.checking.engine import Engine
from pmbayes.checking.predictive import Likelihood
from pmbayes.checking.target import HasIdentity, Model, Observed, OutsideSupport
from pmbayes.io.draws.trace import Column, Trace
from pmbayes.stats.statistic import Quantity

_GENERATED = 2_000_000  # values of log_lik in one call, as CmdStan writes them as text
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
        super().__init__(path.name, self._original, ())  # only a run shows the variables' shapes
        self.fingerprint = hashlib.sha256(self.subject.digest.encode() + identity).hexdigest()[:32]
        self.data_size = 1 + len(identity) // 30  # some 10 bytes a number, and most are covariates
        header = self._first_draw = self._header()
        found = [replace(x, free=self._in("parameters", x)) for x in matching.variables_in(header)]
        self.variables = variables.for_reference(found, selected)
        self._log_lik = next((x for x in found if x.name == LOG_LIK), None)
        generated = [x for x in found if self._in("generated quantities", x)]
        dropped = sum(x.size for x in generated if x not in self.variables)
        if dropped > limits.DERIVED and not any(x.name in selected for x in generated):
            # CmdStan would write them all at every draw.
            self.subject = self._compile(generated="")
            self.variables = tuple(x for x in self.variables if x not in generated)
        indices = matching.match(header, variables.free(found)).columns
        self._order = np.argsort(indices)  # Stan writes matrices by column
        self._parameters = ",".join(column.header for column in header.columns[: len(indices)])

    @property
    def identity(self) -> object:
        return [self.fingerprint, Path(self.subject.model.exe_file).name]

    def engine(self, library: str) -> Engine:
        if library != "stan":
            raise InputError(f"{self.name} has no PyMC model")
        return StanEngine(self, self.subject)

    def density_omits(self) -> str:
        if not re.search(r"\bjacobian\s*\+=", self.subject.source):
            return ""
        return f"Stan leaves the jacobian statements of {self.name} out of its density"

    def observe(self, data: dict[str, Any]) -> None:
        """Replace the data, with the same executable."""
        self.subject = replace(self.subject, data=checked_data(data)[0])

    def test_quantities(self, p: Floats) -> list[Quantity]:
        try:
            density = self.subject.log_prob("constrained", self._as_csv(p))[:, 0]
        except SamplerError as error:
            why = str(error).partition(": ")[2]
            # Stan gives a line and column, but names no variable.
            if at := re.search(r"\(in line (\d+), column (\d+).*", why):
                rest = "\n".join(self.subject.source.split("\n")[int(at[1]) - 1 :])[int(at[2]) :]
                why = why.replace(at[0], f'in "{" ".join(rest.partition(";")[0].split())}"')
            raise OutsideSupport(f"Some draws are outside the model's support: {why}") from error
        OutsideSupport.check(~np.isfinite(density), "are outside the model's support")
        return [Quantity(self.quantity_names[0], density.reshape(p.shape[:2]))]

    def density_anywhere(self, rows: Floats) -> Floats:
        return self.subject.log_prob_anywhere("constrained", rows, self._as_csv)[:, 0]

    def density(self) -> FlatDensity:
        kept = [x for x in self.variables if not self._in("generated quantities", x)]
        example = self.example()[variables.free_columns(self.variables)]
        return StanDensity(self.subject, kept, example)

    def scattered(self, radius: float, count: int, rng: np.random.Generator) -> Floats:
        """CmdStan cannot constrain a point, but it writes those at which it starts its chains."""
        args = ["sample", "algorithm=fixed_param", "num_warmup=0", "num_samples=1"]
        args += [f"num_chains={count}", "adapt", "engaged=0", f"init={radius}"]
        names = self._parameters.split(",")
        with TemporaryDirectory() as folder, suppress(SamplerError):  # it may reject the whole box
            self.subject.call(
                [*args, "random", f"seed={rng.integers(2**31)}"], Path(folder, "x.csv")
            )
            tables = map(read_output, sorted(Path(folder).glob("x_*.csv")))
            rows = np.array([[table[name][0] for name in names] for table in tables])
            return rows[:, np.argsort(self._order)]
        return np.empty((0, len(names)))

    def pointwise(self, p: Floats) -> Floats:
        return np.concatenate(list(self._log_liks(p))).reshape(*p.shape[:2], -1)

    def observed(self, point: Floats) -> Observed:
        """The data whose density goes into log_lik, if the source shows them; else each array."""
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
                    values = next(self._generated(x.name, point))[0] if known is None else known
                    parts.append(_SCALES.get(x.scale, np.asarray)(values))
                bounds = [k for k, part in enumerate(parts) if len(part) == 1]
                short = (self._log_lik.size if self._log_lik else 0) - sum(map(len, parts))
                if short > 0 and len(bounds) == 1:  # all that are censored share that bound
                    parts[bounds[0]] = np.repeat(parts[bounds[0]], short + 1)
                return Observed([np.concatenate(parts).astype(float)], kinds, scale=scale)
        self.warnings.append(
            f"The source of {self.name} does not show which data log_lik is for. Check that "
            "they are the other models' observations, on the same scale, and that all models give "
            "them a mass or all a density."
        )
        return Observed([values.astype(float) for values in data.values()], kinds, scale=scale)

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

    def _log_liks(self, p: Floats) -> Iterator[Floats]:
        """Batches of log_lik, with a row for each draw."""
        if self._log_lik is None:
            raise InputError(
                f"{self.name} has no log_lik: add each observation's log density to its "
                "generated quantities under that name"
            )
        return self._generated(LOG_LIK, p, self._log_lik.size)

    def _generated(self, name: str, p: Floats, size: int = 0) -> Iterator[Floats]:
        """Batches of any variable that generated quantities see. Only data need no `size`."""
        program, rows = self._original, p.reshape(-1, p.shape[-1])
        if name not in program.blocks["generated quantities"]:  # CmdStan generates no other
            length = size or f"num_elements({name})"
            copy = f"array[{length}] real {name}_again = to_array_1d({name});"
            program = self._compile(generated=f"\ngenerated quantities {{ {copy} }}\n")
            name += "_again"
        with TemporaryDirectory() as folder:
            draws, output = Path(folder, "draws.csv"), Path(folder, "out.csv")
            for some in np.array_split(rows, min(len(rows), 1 + len(rows) * size // _GENERATED)):
                draws.write_text(self._as_csv(some), encoding="utf-8")
                program.call(["generate_quantities", f"fitted_params={draws}"], output)
                table = read_output(output)
                columns = [x for x in map(Column.parse, table) if x.variable == name]
                columns.sort(key=lambda column: [int(k) for k in column.index])  # by row
                yield np.column_stack([table[column.header] for column in columns])

    def _as_csv(self, p: Floats) -> str:
        """Draws of the free variables, as CmdStan reads them."""
        text, rows = io.StringIO(), p.reshape(-1, p.shape[-1])[:, self._order]
        np.savetxt(text, rows, "%.17g", ",", header=f"# \n{self._parameters}\n# ", comments="")
        return text.getvalue()

    def example(self) -> Floats:
        return self._first_draw.draws[0, 0, self.match(self._first_draw).columns]

    def _in(self, block: str, variable: Variable) -> bool:
        return re.split(r"[.:\[]", variable.name)[0] in self.subject.blocks[block]

    def _header(self) -> Trace:
        """One draw, since only a run on the data shows the variables' shapes."""
        single = {"chains": 1, "iter_warmup": 0, "iter_sampling": 1, "max_treedepth": 1}
        options = {"adapt_engaged": False, "seed": 1, "show_progress": False}
        try:
            with self.subject.running("sample", **single, **options) as paths:
                table = read_output(paths[0])
        except SamplerError as error:
            context = "with its data" if self.subject.data else "was given no data"
            raise InputError(f"{self.name} {context}: {error}") from error
        names = [name for name in table if not name.endswith("__")]
        values = np.column_stack([table[name] for name in names])[None]
        return Trace(self.name, values, tuple(map(Column.parse, names)))
