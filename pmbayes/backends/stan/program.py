"""A Stan program with its data, compiled into the user's cache and run through CmdStanPy."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.compat import quiet
from pmbayes.base.errors import InputError, SamplerError
from pmbayes.base.inputs import PathLike, reading
from pmbayes.base.limits import cores
from pmbayes.io import draws, files
from pmbayes.io.draws.trace import Trace

if TYPE_CHECKING:
    from cmdstanpy import CmdStanModel

StanData = Mapping[str, object] | PathLike | None  # a dict, or a JSON or R dump file
CheckedData = dict[str, Any] | str | None  # as CmdStanPy takes it

_INSTALL = (
    "Stan needs CmdStanPy and CmdStan: in your clone of pmbayes run "
    'pip install ".[stan]", then either install_cmdstan, or conda install -c conda-forge cmdstan '
    "and activate that environment"
)
_CONDA = ". A CmdStan from conda needs its own compiler: activate its environment, or set CXX"
_BLOCKS = ("parameters", "transformed parameters", "generated quantities")
_ERROR_LINE = "Exception|[Ee]rror|failed"
_BATCH = 2_500  # points in one call
_MOST_CALLS = 2_000  # in the search for the rejected points of one batch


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
        cmdstanpy, home = _cmdstan()
        stanc = partial(_stanc, home, path.resolve(), includes)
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
        compiler = f"{home} {cmdstanpy.cmdstan_version()} {stanc('--version')}"
        build = hashlib.sha256(compiler.encode()).hexdigest()[:8]
        program = files.cache_folder() / f"stan-{digest}-{build}"
        if not program.exists():
            with tempfile.TemporaryDirectory(dir=program.parent) as folder, quiet(errors=True):
                copy = Path(folder, "model.stan")
                copy.write_text(source, encoding="utf-8")
                try:
                    Path(cmdstanpy.compile_stan_file(copy)).replace(program)
                except (ValueError, RuntimeError) as error:
                    failure = compile_failure(str(error), home)
                    raise InputError(f"CmdStan could not compile {path.name}: {failure}") from error
        blocks = {block: list(info[block]) for block in _BLOCKS}
        with quiet():
            return cls(cmdstanpy.CmdStanModel(exe_file=program), data, blocks, digest, source)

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

    def call(self, args: list[str], output: Path, *more_output: str) -> None:
        """Run the program itself, with CmdStan's own arguments."""
        command = [self.model.exe_file, *args, "data", f"file={self._data_file}", "output"]
        command += [f"file={output}", "sig_figs=17", "refresh=0", *more_output]
        done = _run(command)
        if done.returncode:
            raise SamplerError(f"Stan could not run: {cause(done.stdout + done.stderr)}")

    def rewritten(self, parameter: str, model: str) -> "StanProgram":
        """With one more `parameter` at the end, and another `model` block as its last."""
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "model.stan")).write_text(self.source, encoding="utf-8")
            flags = "--auto-format", "--canonicalize=strip-comments"
            source = _stanc(_cmdstan()[1], path, (), *flags)
            source = re.split(r"(?m)^(?:model|generated quantities) \{", source)[0]
            source = re.sub(r"(?ms)^(parameters \{.*?)^\}", rf"\1{parameter}\n}}", source, count=1)
            path.write_text(f"{source}model {{\n{model}\n}}\n", encoding="utf-8")
            return self.compile(path, self.data)

    def log_prob(self, space: str, points: str) -> Floats:
        """The log density and its gradient, a row for each point. CmdStanPy takes only one point.

        If the `space` is "constrained", `points` is CSV text and the Jacobian is left out.
        If it is "unconstrained", `points` is JSON and the Jacobian is included.
        """
        suffix, jacobian = ("csv", 0) if space == "constrained" else ("json", 1)
        with tempfile.TemporaryDirectory() as folder:
            source, output = Path(folder, f"points.{suffix}"), Path(folder, "out.csv")
            source.write_text(points, encoding="utf-8")
            self.call(["log_prob", f"{space}_params={source}", f"jacobian={jacobian}"], output)
            return np.column_stack(list(read_output(output).values()))

    def log_prob_anywhere(
        self,
        space: str,
        points: Floats,
        as_text: Callable[[Floats], str],
        *,
        thorough: bool = True,
        gradient: bool = False,
    ) -> Floats:
        """`log_prob`, but NaN outside the declared constraints and −inf at other rejected points.

        One such point stops CmdStan, so they are found by halving; unless `thorough`, none is.
        With `gradient`, that of an unconstrained point follows in its row.
        """

        def evaluate(rows: Ints) -> list[Ints]:
            try:
                density[rows] = self.log_prob(space, as_text(points[rows]))[:, :width]
                density[rows[~np.isfinite(density[rows, 0])], 0] = -np.inf
            except SamplerError as error:
                if len(rows) > 1:
                    return np.array_split(rows, 2) if thorough else []
                if "_free: " in str(error):  # Stan's name for a transform to its free space
                    density[rows] = np.nan
            return []

        width = 1 + points.shape[1] if gradient else 1
        density, calls = np.full((len(points), width), -np.inf), 0
        parts = np.array_split(np.arange(len(points)), 1 + len(points) // _BATCH)
        with ThreadPoolExecutor(cores()) as pool:
            while parts:
                if (calls := calls + len(parts)) > _MOST_CALLS:
                    raise SamplerError("the program rejects too many points around its draws")
                parts = [half for halves in pool.map(evaluate, parts) for half in halves]
        return density

    @cached_property
    def _data_file(self) -> Path:
        """The data as a file, which lasts as long as this object."""
        if isinstance(self.data, str):
            return Path(self.data)
        folder = tempfile.mkdtemp()
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        _cmdstan()[0].write_stan_json(str(path := Path(folder, "data.json")), self.data or {})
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


def compile_failure(output: str, home: Path) -> str:
    """The first line of make's output that gives a cause, with advice if that is the compiler."""
    lines = [line.strip() for line in output.splitlines() if line.strip()] or [""]
    causes = "error:|undefined reference|No such file|not found|No space|too large|Killed|denied"
    line = next((x for x in lines if re.search(causes, x) and " -o " not in x), lines[-1])
    # The wrong compiler is absent, or does not fit the libraries that conda built.
    compiler = os.environ.get("CXX", "g++")
    absent = not shutil.which((compiler.split() or [""])[0])
    misfit = re.search(r"GLIBC|CXXABI|undefined reference to .(std::|__|tbb::)|precompiled", output)
    conda = any(Path(up, "conda-meta").exists() for up in home.parents)
    is_cause = conda and (absent or (misfit and "conda" not in compiler))
    return line[-300:] + (_CONDA if is_cause else "")


def _cmdstan() -> tuple[ModuleType, Path]:
    try:
        with quiet():
            import cmdstanpy

            return cmdstanpy, Path(cmdstanpy.cmdstan_path())
    except (ImportError, ValueError):
        raise InputError(_INSTALL) from None


def _run(args: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(args, capture_output=True, encoding="utf-8", errors="replace")


def _stanc(home: Path, path: Path, includes: Sequence[str], *flags: str) -> str:
    folders = ",".join(map(os.path.expanduser, [*includes, str(path.parent)]))
    done = _run([str(home / "bin" / "stanc"), f"--include-paths={folders}", *flags, str(path)])
    if done.returncode:
        # The message stands around an excerpt of the program, between two rules.
        parts = re.split(r"(?m)^\s*-{20,}\s*$", done.stderr.replace(f"{path.parent}/", ""))
        message = f"{parts[0]} {parts[-1] if len(parts) > 1 else ''}"
        raise InputError(" ".join(message.split())[:500])
    return done.stdout
