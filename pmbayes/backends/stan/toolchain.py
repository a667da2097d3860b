"""CmdStan's compilers: from a Stan program's text to two executables in the user's cache."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from pmbayes.base.compat import quiet
from pmbayes.base.errors import InputError
from pmbayes.io import files

_INSTALL = (
    "Stan needs CmdStanPy and CmdStan: in your clone of pmbayes run "
    'pip install ".[stan]", then either install_cmdstan, or conda install -c conda-forge cmdstan '
    "and activate that environment"
)
_CONDA = ". A CmdStan from conda needs its own compiler: activate its environment, or set CXX"
_OLDEST = (2, 39)  # earlier ones read a batch of points in another order, and are not tested
_EVALUATOR = Path(__file__).with_name("evaluator.cpp")


class Executables(NamedTuple):
    """A program as CmdStan runs it, and as an `Evaluator` does."""

    cmdstan: Path
    evaluator: Path


def cmdstan() -> tuple[ModuleType, Path]:
    """CmdStanPy, and the folder of the CmdStan that it uses."""
    try:
        with quiet():
            import cmdstanpy

            home, version = Path(cmdstanpy.cmdstan_path()), cmdstanpy.cmdstan_version()
    except (ImportError, ValueError):
        raise InputError(_INSTALL) from None
    if version is None or version < _OLDEST:
        found = "of unknown version" if version is None else "{}.{}".format(*version)
        raise InputError(
            "pmbayes needs CmdStan {}.{} or later, ".format(*_OLDEST)
            + f"and the one in {home} is {found}. Run install_cmdstan, or conda update cmdstan; "
            "if you have a later one, set CMDSTAN to its folder"
        )
    return cmdstanpy, home


def run(command: Sequence[str | Path]) -> subprocess.CompletedProcess[str]:
    """Run a program to its end, and keep what it printed."""
    return subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")


def stanc(path: Path, includes: Sequence[str], *flags: str) -> str:
    """What Stan's compiler prints for a program."""
    folders = ",".join(map(os.path.expanduser, [*includes, str(path.parent)]))
    done = run([cmdstan()[1] / "bin" / "stanc", f"--include-paths={folders}", *flags, path])
    if done.returncode:
        # The message stands around an excerpt of the program, between two rules.
        parts = re.split(r"(?m)^\s*-{20,}\s*$", done.stderr.replace(f"{path.parent}/", ""))
        message = f"{parts[0]} {parts[-1] if len(parts) > 1 else ''}"
        raise InputError(" ".join(message.split())[:500])
    return done.stdout


def executables(source: str, digest: str, name: str) -> Executables:
    """Compile the program `name`, unless this CmdStan has compiled a source of this digest."""
    cmdstanpy, home = cmdstan()
    version = cmdstanpy.cmdstan_version(), run([home / "bin" / "stanc", "--version"]).stdout
    options = [path.read_bytes() for path in (home / "make" / "local", _EVALUATOR) if path.exists()]
    build = hashlib.sha256(repr([home, version, options]).encode()).hexdigest()[:8]
    program = files.cache_folder() / f"stan-{digest}-{build}"
    built = Executables(program, program.with_name(f"{program.name}-evaluator"))
    if all(path.exists() for path in built):
        return built
    # Not in the cache, since make cannot take a path with spaces.
    with tempfile.TemporaryDirectory() as folder, quiet(errors=True):
        (copy := Path(folder, "model.stan")).write_text(source, encoding="utf-8")
        try:
            made = cmdstanpy.compile_stan_file(copy, cpp_options={"KEEP_OBJECT": "true"})
            _store(_linked_evaluator(copy.with_suffix(".o"), home, build), built.evaluator)
        except (ValueError, RuntimeError) as error:
            failure = compile_failure(str(error), home)
            raise InputError(f"CmdStan could not compile {name}: {failure}") from error
        _store(Path(made), built.cmdstan)
    return built


def _linked_evaluator(model: Path, home: Path, build: str) -> Path:
    """Link the object file `model` with our main function, which compiles once for each build."""
    main, stored = model.with_name("main.o"), files.cache_folder() / f"stan-evaluator-{build}.o"
    if stored.exists():
        shutil.copyfile(stored, main)
    else:
        _make(home, main, main, f"CMDSTAN_MAIN={shutil.copy(_EVALUATOR, main.parent)}", "O=1")
        _store(main, stored)
    evaluator = model.rename(model.with_name("linked.o")).with_suffix("")
    _make(home, evaluator, main)
    return evaluator


def _make(home: Path, target: Path, main: Path, *settings: str) -> None:
    make = os.environ.get("MAKE", "make")  # as CmdStanPy chooses it
    done = run([make, "-C", home, f"CMDSTAN_MAIN_O={main}", *settings, target])
    if done.returncode:
        raise RuntimeError(done.stdout + done.stderr)


def _store(made: Path, cached: Path) -> None:
    """Copy a file into the cache in one step, as another process may be looking for it."""
    with tempfile.TemporaryDirectory(dir=cached.parent) as folder:
        Path(shutil.copy(made, folder)).replace(cached)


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
