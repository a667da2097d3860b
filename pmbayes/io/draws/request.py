"""What the caller asked for, and which names are a writer's bookkeeping."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from pmbayes.base import limits
from pmbayes.base.errors import InputError, describe
from pmbayes.base.names import fold

# Matched against a name without its letter case, dots, spaces and underscores.
_ROLES = {
    "chain": r"chain(id|idx|index|no|number)?",
    "draw": r"draw",
    "iteration": r"iter(ation)?",
    "warmup": r"(is|in)?(warmup|tune|tuning|burnin)",
    "log_weight": r"logw(ts?)?|log(importance)?weights?|importancelogweights?",
    "weight": r"(importance)?weights?",
    "diverging": r"diverg(ent|ing)",
    "other": r"unnamed:\d+",
}
# PyMC's name for a variable on the scale that its sampler works on, such as sigma_log__.
TRANSFORMED = re.compile(
    r"(.+?)_(log|logodds|log_exp_m1|interval|simplex|sumto1|zerosum|ordered|circular|chain"
    r"|cholesky[-_][-a-z]+)__"
)
_STAN_ROLES = {
    "energy__": "energy",
    "treedepth__": "depth",
    "lp__": "log_density",
    "log_p__": "log_p",  # the log density in Stan's ADVI, whose lp__ is 0, and in its Laplace
    "log_g__": "log_approx",  # ADVI
    "log_q__": "log_approx",  # Laplace
    "lp_approx__": "log_approx",  # Pathfinder, and all three in CmdStanR
}
_ROLE = re.compile("|".join(f"(?P<{role}>{names})" for role, names in _ROLES.items()))

# Spellings that nobody gives a variable, matched as `_ROLES` are.
_RESERVED = re.compile(r"chain.+|(is|in).+|.*importance.*|logwts?|unnamed:\d+")


class AmbiguousDraws(InputError):
    """Draws can be read in two ways. Another side that holds these `names` may settle which."""

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = names


def role(header: str) -> str | None:
    """What a scalar of this name may record about a draw, or None if it is a variable."""
    key = fold(header)
    if match := _ROLE.fullmatch(re.sub(r"[._ -]", "", key)):
        return match.lastgroup
    is_stans = key.endswith("__") and not TRANSFORMED.fullmatch(key)
    return _STAN_ROLES.get(key, "other") if is_stans else None


def is_reserved(header: str) -> bool:
    """Whether a header can only be bookkeeping, as are `.draw` or `importance_weight`.

    Any other name that has a `role`, such as `draw` or `weight`, may be a variable's.
    """
    key = fold(header)
    reserved = key[:1] == "." or key[-2:] == "__" or _RESERVED.fullmatch(re.sub(r"[._ -]", "", key))
    return bool(reserved and role(header))


@dataclass(frozen=True)
class SizeLimit:
    """The most columns, and the most values in all, that a command can work on."""

    columns: int
    values: int

    def check(self, name: str, draws: int, columns: int) -> None:
        """Refuse draws that are larger."""
        if columns > self.columns:
            raise InputError(
                f"{name}: {columns:,} columns, over the limit of {self.columns:,}; "
                "choose fewer variables with --var"
            )
        if draws > (most := min(limits.DRAWS, self.values // max(columns, 1))):
            raise InputError(
                f"{name}: {draws:,} draws, over the limit of {most:,} for {columns:,} columns; "
                "thin the draws; or choose fewer variables with --var"
            )


TO_JUDGE = SizeLimit(limits.VARIABLES, limits.JUDGED_VALUES)
TO_DIAGNOSE = SizeLimit(limits.MODEL_VARIABLES, limits.DIAGNOSED_VALUES)


@dataclass(frozen=True)
class Request:
    """The name of a source, the headers expected in it (folded), and the variables wanted.

    Attributes
    ----------
    shapes : of the variables of the model or the other side; None if there is neither
    widths : the numbers of columns that an array without names may have for that side
    has_chains : whether the writer is known to put an axis of chains first
    """

    name: str
    expected: frozenset[str]
    wanted: Callable[[str], bool]
    shapes: Mapping[str, tuple[int, ...]] | None = None
    widths: frozenset[int] = frozenset()
    has_chains: bool = False
    limit: SizeLimit = TO_JUDGE

    def role(self, header: str) -> str | None:
        """The `role` of a header, or None if the caller expects a variable of that name."""
        return None if fold(header) in self.expected else role(header)

    def is_candidate(self, header: str) -> bool:
        """Whether only a column's values can tell if it is bookkeeping."""
        return self.role(header) is not None and not is_reserved(header)

    def wants(self, variable: str) -> bool:
        """Whether to read a variable. One without a name is always read."""
        return not variable or self.wanted(variable)

    def error(self, problem: str, row: int | None = None) -> InputError:
        """The error for a problem in this source."""
        return InputError(f"{self.name}{'' if row is None else f', row {row}'}: {problem}")

    @contextmanager
    def reading(self, kind: str, needs: str) -> Iterator[ModuleType]:
        """Yield the library that this `kind` of file `needs`, and reword its errors."""
        try:
            yield import_module(needs)
        except InputError:
            raise
        except ImportError:
            raise self.error(f"this {kind} needs {needs}: run pip install {needs}") from None
        except Exception as error:
            raise self.error(
                f"not a whole {kind} ({describe(error)}); save the draws again, or as netCDF, "
                ".npy or CSV"
            ) from None


def unique(names: Iterable[str]) -> tuple[str, ...]:
    """`names` without repeats, in order."""
    return tuple(dict.fromkeys(names))
