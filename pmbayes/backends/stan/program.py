"""A Stan program with its data, compiled into the user's cache and run through CmdStanPy."""

import hashlib
import json
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pmbayes.backends.stan import toolchain
from pmbayes.backends.stan.evaluator import Evaluator
from pmbayes.base import variables
from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.compat import quiet
from pmbayes.base.errors import InputError, SamplerError
from pmbayes.base.inputs import PathLike, reading
from pmbayes.base.variables import Variable
from pmbayes.checking import matching
from pmbayes.io import draws
from pmbayes.io.draws.trace import Column, Trace

if TYPE_CHECKING:
    from cmdstanpy import CmdStanModel

StanData = Mapping[str, object] | PathLike | None  # a dict, or a JSON or R dump file
CheckedData = dict[str, Any] | str | None  # as CmdStanPy takes it

_BLOCKS = ("parameters", "transformed parameters", "generated quantities")
_ERROR_LINE = "Exception|[Ee]rror|failed"


@dataclass(frozen=True, eq=False)
class StanProgram:
    """What a user's sampler is handed for a Stan program.

    Attributes
    ----------
    blocks : for "parameters", "transformed parameters" and "generated quantities", their names
    source : the text that was compiled, and `digest` its hash
    """

    model: "CmdStanModel"
    data: CheckedData
    blocks: dict[str, list[str]]
    digest: str
    source: str
    _evaluator_file: Path

    @classmethod
    def compile(
        cls,
        path: Path,
        data: CheckedData,
        includes: Sequence[str] = (),
        generated: str | None = None,
    ) -> "StanProgram":
        """Compile into the cache. Any `generated` text replaces the generated quantities."""
        with reading(path):
            source = path.read_text(encoding="utf-8-sig")
        stanc = partial(toolchain.stanc, path.resolve(), includes)
        info = json.loads(stanc("--info"))
        if not info["parameters"]:
            raise InputError(f"{path} has no parameters")
        if "_rng" in source or info["included_files"]:
            normalised = stanc("--auto-format", "--canonicalize=includes,strip-comments")
            if re.search(r"^transformed data \{(?:(?!^\}).)*_rng\(", normalised, re.M | re.S):
                raise InputError(
                    f"{path.name} draws random numbers in transformed data, so each run would "
                    "have a different posterior; pass them as data"
                )
        if generated is not None or info["included_files"]:
            source = stanc("--auto-format", "--canonicalize=includes")
        if generated is not None:
            source = source.partition("\ngenerated quantities {")[0] + generated
        digest = hashlib.sha256(source.encode()).hexdigest()[:16]
        built = toolchain.executables(source, digest, path.name)
        blocks = {block: list(info[block]) for block in _BLOCKS}
        with quiet():
            model = toolchain.cmdstan()[0].CmdStanModel(exe_file=built.cmdstan)
        return cls(model, data, blocks, digest, source, built.evaluator)

    @contextmanager
    def running(self, method: str, **options: Any) -> Iterator[list[Path]]:
        """Call a method of `CmdStanModel`, and yield its CSV files, which are then deleted."""
        with tempfile.TemporaryDirectory() as folder:
            try:
                with quiet(errors=True):
                    fit = getattr(self.model, method)(
                        self.data, sig_figs=17, output_dir=folder, **options
                    )
            except (RuntimeError, ValueError) as error:
                console = "".join(
                    path.read_text(errors="replace") for path in sorted(Path(folder).glob("*.txt"))
                )
                output = console if re.search(_ERROR_LINE, console) else f"{console}\n{error}"
                raise SamplerError(f"Stan could not run: {cause(output)}") from error
            yield [Path(name) for name in _csv_files(fit)]

    def call(self, args: list[str], output: Path) -> None:
        """Run the program itself, with CmdStan's own arguments."""
        command = [self.model.exe_file, *args, "data", f"file={self._data_file}", "output"]
        command += [f"file={output}", "sig_figs=17", "refresh=0"]
        done = toolchain.run(command)
        if done.returncode:
            raise SamplerError(f"Stan could not run: {cause(done.stdout + done.stderr)}")

    def declares(self, block: str, name: str) -> bool:
        """Whether `block` declares this variable, or the tuple or complex number that holds it."""
        return re.split(r"[.:\[]", name)[0] in self.blocks[block]

    @cached_property
    def evaluator(self) -> Evaluator:
        """The program's log density and transforms, under its data."""
        return Evaluator(self._evaluator_file, self._data_file)

    @cached_property
    def outputs(self) -> dict[Variable, Ints]:
        """Each variable, with the positions of its scalars in a draw. Stan writes by column."""
        columns = tuple(map(Column.parse, self.evaluator.header))
        header = Trace("", np.empty((0, 0, len(columns))), columns)
        found = matching.variables_in(header)
        positions = np.array(matching.match(header, found).columns)
        return {
            replace(variable, free=self.declares("parameters", variable.name)): at.ravel()
            for variable, at in variables.split(found, positions)
        }

    @property
    def parameters(self) -> list[Variable]:
        """The variables of the parameters block."""
        return variables.free(list(self.outputs))

    def write_init(self, row: Floats, path: Path) -> None:
        """Write a row of the `parameters` as initial values, with tuples and complex numbers."""
        import stanio

        positions = np.concatenate([self.outputs[x] for x in self.parameters])
        declared = stanio.parse_header(",".join(self.evaluator.header[: len(positions)]))
        values = stanio.stan_variables(declared, row[np.argsort(positions)])
        stanio.write_stan_json(str(path), values)

    @cached_property
    def _data_file(self) -> Path:
        """The data as a file, which lasts as long as this object."""
        if isinstance(self.data, str):
            return Path(self.data)
        folder = tempfile.mkdtemp()
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        toolchain.cmdstan()[0].write_stan_json(
            str(path := Path(folder, "data.json")), self.data or {}
        )
        return path

    def draws(self, method: str, wanted: Callable[[str], bool], **options: Any) -> Trace:
        """The draws of one run."""
        with self.running(method, **options) as paths:
            return draws.read(paths, wanted=wanted)


def read_output(path: Path) -> dict[str, Floats]:
    """The columns of a CSV file that we had CmdStan write."""
    with path.open(encoding="utf-8") as file:
        header = next(line for line in file if not line.startswith("#")).strip().split(",")
        return dict(zip(header, np.loadtxt(file, delimiter=",", ndmin=2).T, strict=True))


def _csv_files(fit: Any) -> list[str]:
    """Each version of CmdStanPy, and each kind of fit, keeps its files elsewhere."""
    runs = getattr(fit, "runset", None) or getattr(fit, "_runset", None)
    return getattr(fit, "csv_files", None) or (runs.csv_files if runs else [fit.csv_file])


def checked_data(data: StanData) -> tuple[Any, bytes]:
    """Data as CmdStanPy takes it, and the bytes that identify it."""
    if data is None:
        return None, b""
    if not isinstance(data, str | os.PathLike):
        try:
            return dict(data), json.dumps(dict(data), sort_keys=True, default=_as_list).encode()
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"Stan's data must be numbers and arrays ({error})") from None
    with reading(data) as path:
        content = path.read_bytes()
        if path.suffix.lower() != ".json":
            return str(path.resolve()), content
        try:
            return checked_data(dict(json.loads(content)))
        except (ValueError, TypeError) as error:
            raise InputError(f"{path}: not a JSON object of data ({error})") from None


def as_arrays(data: StanData) -> Mapping[str, object]:
    """Stan's data for a function in Python. The lists of a JSON file become arrays."""
    if not isinstance(data, str | os.PathLike):
        return data or {}
    if not isinstance(read := checked_data(data)[0], dict):
        raise InputError(f"{data}: a function takes its data as JSON")
    try:
        return {key: np.array(x) if isinstance(x, list) else x for key, x in read.items()}
    except ValueError:
        raise InputError(f"{data}: the rows of an array must be of one length") from None


def _as_list(value: Any) -> Any:
    """An array, a table or a complex number, as JSON can hold it."""
    if isinstance(value, complex):
        return [value.real, value.imag]
    return (value if hasattr(value, "tolist") else value.to_numpy()).tolist()


def cause(console: str) -> str:
    """The line of CmdStan's output that says what went wrong."""
    lines = [line.strip() for line in console.splitlines() if line.strip()] or [""]
    errors = [line for line in lines if re.search(_ERROR_LINE, line)] or lines
    exceptions = [line for line in errors if "Exception" in line] or errors
    return exceptions[-1].replace("'model.stan', ", "")[:400]
