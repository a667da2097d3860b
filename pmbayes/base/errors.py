"""The errors that callers may want to catch, and the wording they share."""

import re
import sysconfig
import textwrap
import traceback
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from types import UnionType

PACKAGE = Path(__file__).parents[1]
# The starts of the file names of all code that is not the user's.
LIBRARIES = (f"{PACKAGE}/", "<", *map(sysconfig.get_path, ("purelib", "platlib", "stdlib")))
# The flags with which `validate` chooses its reference and its variables. Commands that make a
# reference by themselves have none of them.
OF_VALIDATE = ("--reference", "--var", "--sort", "--rename")
_CLAUSE_END = re.compile(r"(?<=[.;]) ")
_ANOTHER_COMMAND = re.compile(r"\b[Rr]un (validate|judge|diagnose|sample) ")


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
    all_names = list(names)
    rest = f"{separator}and {len(all_names) - most} more" if len(all_names) > most else ""
    return separator.join(all_names[:most]) + rest


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one."""
    known = list(choices)
    near = get_close_matches(name.lower(), known, n=1)
    hint = f' Did you mean "{near[0]}"?' if near else ""
    return InputError(f'unknown {kind} "{name}".{hint} Choose from: {listing(known, 24)}')


def raised(who: str, error: BaseException) -> SamplerError:
    """The error for an exception in a user's function."""
    return SamplerError(f"{who} raised {located(error)}")


def located(error: BaseException) -> str:
    """An exception on one line, with the last line of the user's own code that it passed."""
    frames = traceback.extract_tb(error.__traceback__)
    users = [frame for frame in frames if not frame.filename.startswith(LIBRARIES)]
    where = f" ({Path(users[-1].filename).name}, line {users[-1].lineno})" if users else ""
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


def without_flags(message: str, flags: Collection[str]) -> str:
    """`message` without the advice that names any of `flags`, which the running command lacks.

    So such advice must stand in a sentence of its own, or after a semicolon. The first clause
    always stays, and so does advice to use another command, which says "run COMMAND ...".
    """
    if not flags:
        return message
    named = re.compile(rf"(?<![^\s(])({'|'.join(map(re.escape, flags))})(?![\w-])")
    cause, *clauses = _CLAUSE_END.split(message)
    kept = [cause]
    for clause in clauses:
        if _ANOTHER_COMMAND.search(clause) or not named.search(clause):
            kept.append(clause)
        elif kept[-1].endswith(";") and not clause.endswith(";"):  # it ended the sentence
            kept[-1] = kept[-1].removesuffix(";") + ("." if clause.endswith(".") else "")
    return " ".join(kept)
