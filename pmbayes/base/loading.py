"""Loading code by name: the bundled models, and a user's `file.py:function`."""

import hashlib
import importlib
import importlib.util
import pickle
import sys
import sysconfig
import threading
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib import machinery
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from pmbayes.base.errors import LIBRARIES, PACKAGE, InputError, located
from pmbayes.base.inputs import reading

_INSTALLED = tuple(map(sysconfig.get_path, ("purelib", "platlib")))
_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
)
_PREFIX = "pmbayes_user_"
_PACKING = threading.Lock()  # cloudpickle has one registry for all threads


def bundled(name: str) -> ModuleType:
    """A module of `pmbayes.models`. Loading it late keeps PyMC out of `import pmbayes`."""
    return importlib.import_module(f"pmbayes.models.{name}")


def bundled_path(name: str) -> Path:
    """A data file or folder of `pmbayes.models`."""
    return Path(importlib.import_module("pmbayes.models").__path__[0]) / name


def names_a_file(spec: str) -> bool:
    """Whether `spec` is meant as `file.py:function`."""
    return ".py:" in spec or spec.endswith(".py")


def user_function(spec: str) -> Callable[..., Any]:
    """The function or class that `file.py:function` names."""
    if spec.endswith(".py"):
        raise InputError(f"{spec}: name the function too, as in {spec}:my_function")
    file, _, name = spec.rpartition(":")
    found = getattr(_user_module(file), name, None)
    if found is None:
        raise InputError(f'{file} defines no function "{name}"')
    if not callable(found):
        kind = type(found).__name__
        raise InputError(f'{file}: "{name}" is no function, but of type {kind}. Name a function')
    return found


def name_of(spec: object) -> str:
    """The name under which a sampler, policy, prior or model is reported."""
    if isinstance(spec, str):
        return spec
    if isinstance(spec, tuple):
        return ":".join(map(name_of, spec))
    return getattr(getattr(spec, "func", spec), "__name__", type(spec).__name__)


def _loaded_modules() -> list[ModuleType]:
    return [module for module in list(sys.modules.values()) if isinstance(module, ModuleType)]


def _digest(file: str) -> str:
    with reading(file) as path:
        return hashlib.sha256(bytes(path.resolve()) + path.read_bytes()).hexdigest()[:16]


def portable(spec: Any) -> Any:
    """The function itself in place of `file.py:function`, for a machine that lacks the file."""
    return user_function(spec) if isinstance(spec, str) and names_a_file(spec) else spec


def packed(value: object) -> bytes:
    """A pickle for another process, which may be unable to import the user's scripts.

    So their code goes along, unless it uses something that cannot be pickled.
    """
    with _PACKING:
        known = cloudpickle.list_registry_pickle_by_value()
        scripts = {x for x in _loaded_modules() if _is_a_script(x)}
        scripts = {x for x in scripts if x.__name__ in sys.modules and x.__name__ not in known}
        for module in scripts:
            cloudpickle.register_pickle_by_value(module)
        try:
            with suppress(pickle.PicklingError, TypeError):
                return cloudpickle.dumps(value)
        finally:
            for module in scripts:
                cloudpickle.unregister_pickle_by_value(module)
        return cloudpickle.dumps(value)


def _is_a_script(module: ModuleType) -> bool:
    file = vars(module).get("__file__")
    if not isinstance(file, str) or file.startswith(LIBRARIES) or not file.endswith(".py"):
        return False
    return module.__name__.startswith(_PREFIX) or not Path(file).with_name("__init__.py").exists()


class _Neighbours(machinery.FileFinder):
    """Finds the files beside a user's file, but not for an import statement of a library.

    Numba, for one, tries to import `coverage`, and would run a user's coverage.py.
    """

    def find_spec(self, name: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
        importer = next((file for file in files if not file.startswith("<frozen")), "")
        return None if importer.startswith(_INSTALLED) else super().find_spec(name, target)


def _user_module(file: str) -> ModuleType:
    # A name of our own, so that a user's models.py or random.py shadows nothing.
    name = _PREFIX + _digest(file)
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, Path(file).resolve())
        if spec is None or spec.loader is None:
            raise InputError(f"{file} is not a Python file")
        folder = str(Path(file).resolve().parent)
        if folder not in sys.path:
            sys.path.append(folder)  # last: it may import its neighbours, but hides no library
            sys.path_importer_cache[folder] = _Neighbours(folder, *_LOADERS)
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except (Exception, SystemExit) as error:
            del sys.modules[name]
            raise InputError(f"{file} failed to load: {located(error)}") from error
    return sys.modules[name]


def forget_users_files() -> None:
    """Release all that the user's files hold. Their functions no longer work afterwards."""
    for name in [name for name in sys.modules if name.startswith(_PREFIX)]:
        vars(sys.modules.pop(name)).clear()


def by_name(specs: Any, kind: str) -> dict[str, Any]:
    """One spec, a list of them, or a mapping from names to them, as a mapping."""
    if hasattr(specs, "items"):
        pairs = [(str(name), spec) for name, spec in specs.items()]
    else:
        listed = specs if isinstance(specs, Iterable) and not isinstance(specs, str) else [specs]
        pairs = [(name_of(spec), spec) for spec in listed]
    names = [name for name, _ in pairs]
    for name in names:
        if not name.strip():
            raise InputError(f"a {kind} has an empty name")
        if names.count(name) > 1:
            raise InputError(f'{kind} "{name}" is given twice; each needs a name of its own')
    return dict(pairs)


def identity(spec: object) -> str:
    """Text by which a checkpoint knows a sampler or policy again. It changes with a user's code."""
    if isinstance(spec, str) and names_a_file(spec):  # with the neighbours that the file imported
        folder = Path(spec.rpartition(":")[0]).resolve().parent
        loaded = sorted({vars(module).get("__file__") or "" for module in _loaded_modules()})
        return spec + "".join(_digest(file) for file in loaded if Path(file).parent == folder)
    if isinstance(spec, str):
        return spec
    try:
        return cloudpickle.dumps(spec).hex()
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(f"a checkpoint cannot recognise {name_of(spec)} again: {error}") from None


def own_sources() -> list[Path]:
    """Every file of pmbayes's code, its bundled models included, in the same order everywhere."""
    models = bundled_path("")
    library = [file for file in PACKAGE.rglob("*.py") if models not in file.parents]
    return [*sorted(library), *sorted(models.glob("*.py")), *sorted(models.glob("*.stan"))]


@cache
def own_digest() -> str:
    """A digest of `own_sources`. Cached references and a cluster's workers must have the same."""
    text = "".join(file.read_text(encoding="utf-8") for file in own_sources())
    return hashlib.sha256(text.encode()).hexdigest()[:16]
