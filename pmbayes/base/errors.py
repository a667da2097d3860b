"""The errors that callers may want to catch, and the wording they share."""

import sysconfig
import textwrap
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from types import UnionType

PACKAGE = Path(__file__).parents[1]
# The starts of the file names of all code that is not the user's.
LIBRARIES = (
    f"{PACKAGE}/",
    "<",
    *map(sysconfig.get_path, ("purelib", "platlib", "stdlib")),
)


class InputError(ValueError):
    """Bad input. The message says what is wrong, where, and what to do."""


class SamplerError(RuntimeError):
    """A sampler gave no draws."""


class BudgetError(SamplerError):
    """A rejection sampler used up its proposals. The message gives the acceptance rate."""


@contextmanager
def prefixed(where: object) -> Iterator[None]:
    """Start the message of any `InputError` with where it arose."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def listing(names: Iterable[str], most: int = 8, separator: str = ", ") -> str:
    """The first few of `names`, for a message."""
    every = list(names)
    rest = f"{separator}and {len(every) - most} more" if len(every) > most else ""
    return separator.join(every[:most]) + rest


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one."""
    known = list(choices)
    near = get_close_matches(name.lower(), known, n=1)
    hint = f' Did you mean "{near[0]}"?' if near else ""
    return InputError(f'unknown {kind} "{name}".{hint} Choose from: {listing(known, 24)}')


def raised(who: str, error: BaseException) -> SamplerError:
    """The error for a user's function that we called."""
    return SamplerError(f"{who} raised {located(error)}")


def located(error: BaseException) -> str:
    """An exception on one line, with the last line of the user's own code that it passed."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(LIBRARIES)]
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return describe(error) + where


def describe(error: BaseException) -> str:
    """An exception on one line of bounded length."""
    return textwrap.shorten(f"{type(error).__name__}: {error}"[:2000], 400, placeholder=" ...")


def traceback_of(error: BaseException) -> str:
    """The traceback of what lay behind one of our errors."""
    return "".join(traceback.format_exception(error.__cause__ or error))


def require(value: object, kind: type | UnionType, function: str, what: str) -> None:
    """Refuse a first argument of the wrong kind."""
    if not isinstance(value, kind):
        raise InputError(f"{function} takes {what}, not a {type(value).__name__}")
