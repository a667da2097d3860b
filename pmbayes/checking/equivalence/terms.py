"""What can be paired across two models: a variable, a part of one, or a usual function of one."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.variables import Variable
from pmbayes.checking.equivalence.side import Side

# Each is one to one on its domain. They have Stan's names.
FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "exp": np.exp,
    "inv_logit": expit,
    "sqrt": np.sqrt,
    "inv": np.reciprocal,
    "inv_sqrt": lambda x: x**-0.5,
    "tcrossprod": lambda x: x @ x.swapaxes(-1, -2),
}
_CALL, _INDEXED = re.compile(r"(\w+)\((.+)\)"), re.compile(r"(.+?)\[(.+)\]")
_SHORT_AXIS = 12  # a port may split a variable along its shortest axis, if it is so short


@dataclass(frozen=True, eq=False)
class Term:
    """Some entries of a variable, or of a `function` of it.

    Attributes
    ----------
    label : as --rename takes it: "beta", "beta[2]", "ab[:,0]" or "inv_sqrt(tau)"
    entries : their positions in the flattened variable, in the term's own shape
    """

    label: str
    variable: Variable
    entries: Ints
    function: str = ""

    @classmethod
    def whole(cls, variable: Variable, function: str = "") -> "Term":
        """All entries of a variable, without the axes of length 1."""
        label = f"{function}({variable.name})" if function else variable.name
        entries = np.arange(variable.size).reshape(variable.shape).squeeze()
        return cls(label, variable, entries, function)

    @property
    def is_whole(self) -> bool:
        return self.entries.size == self.variable.size

    @property
    def is_free(self) -> bool:
        """Whether its entries are themselves among the model's free scalars."""
        return self.variable.free and not self.function

    @property
    def names(self) -> list[str]:
        """The name of each scalar."""
        whole = Term.whole(self.variable, self.function).label
        every = replace(self.variable, name=whole).names
        return [every[k] for k in self.entries.flat]

    def is_among(self, side: Side) -> bool:
        """Whether it is of a variable that the side holds, and that is not random."""
        return self.variable.name in side.examples

    def of(self, values: Mapping[str, Floats]) -> Floats:
        """The term's columns, from variables as `Side.values` gives them."""
        flat = values[self.variable.name]
        if self.function:
            shaped = flat.reshape(len(flat), *self.variable.shape)
            with np.errstate(all="ignore"):
                flat = FUNCTIONS[self.function](shaped).reshape(flat.shape)
        return flat[:, self.entries.ravel()]


@dataclass(frozen=True, eq=False)
class Pair:
    """A term of each model, with their entries in the same order.

    Attributes
    ----------
    guessed : whether it was found from the posteriors, and not by name
    by_position : the pair in the stored order, if labels that could be positions gave another
    """

    terms: tuple[Term, Term]
    guessed: bool = False
    by_position: "Pair | None" = None

    @classmethod
    def aligned(cls, sides: tuple[Side, Side], ours: Term, theirs: Term) -> "Pair | None":
        """The pair, if the shapes agree as they are, transposed, or as a packed triangle."""
        if ours.entries.shape == theirs.entries.shape:
            labelled = _in_order_of_labels(theirs, ours)
            is_numbered = all(x.isdecimal() for axis in ours.variable.labels for x in axis)
            is_ambiguous = is_numbered and not np.array_equal(labelled.entries, theirs.entries)
            return cls((ours, labelled), by_position=cls((ours, theirs)) if is_ambiguous else None)
        if ours.entries.shape == theirs.entries.shape[::-1]:
            return cls((ours, replace(theirs, entries=theirs.entries.T)))
        ours, theirs = _packed(sides[0], ours), _packed(sides[1], theirs)
        return cls((ours, theirs)) if ours.entries.shape == theirs.entries.shape else None

    @property
    def name(self) -> str:
        """The name of the first model's variable."""
        return self.terms[0].variable.name


def find(side: Side, label: str) -> Term | None:
    """The term that a user's `label` means, if there is one."""
    named = {variable.name: variable for variable in side.model.all_variables}
    if label in named:
        return Term.whole(named[label])
    if (call := _CALL.fullmatch(label)) and call[1] in FUNCTIONS and call[2] in named:
        variable = named[call[2]]
        fits = call[1] != "tcrossprod" or _is_square(variable.shape[-2:])
        return Term.whole(variable, call[1]) if fits else None
    if (indexed := _INDEXED.fullmatch(label)) and indexed[1] in named:
        variable = named[indexed[1]]
        index = [x.strip() for x in indexed[2].split(",", len(variable.shape) - 1)]
        axes = list(zip(index, variable.labels, strict=False))
        if len(index) == len(variable.shape) and all(x in (":", *axis) for x, axis in axes):
            return _part(variable, index)
    return None


def offered(side: Side) -> Iterator[Term]:
    """Every term of this model that might be one of the other model's variables."""
    for variable in side.held:
        if variable.name not in side.examples:
            continue
        yield (whole := Term.whole(variable))
        for axis, labels in enumerate(variable.labels):
            if 1 < len(labels) <= min([_SHORT_AXIS, *whole.entries.shape]):
                every = [":"] * len(variable.shape)
                yield from (_part(variable, [*every[:axis], x, *every[axis + 1 :]]) for x in labels)
        if not variable.free:
            continue
        if _is_triangular(side, whole):
            yield Term.whole(variable, "tcrossprod")
        elif (side.examples[variable.name] > 0).all():
            yield from (Term.whole(variable, name) for name in ("sqrt", "inv", "inv_sqrt"))
        else:
            yield from (Term.whole(variable, name) for name in ("exp", "inv_logit"))


def _part(variable: Variable, index: list[str]) -> Term:
    """The entries at `index`, which has a label or a colon for each axis."""
    axes = zip(index, variable.labels, strict=True)
    at = tuple(slice(None) if x == ":" else labels.index(x) for x, labels in axes)
    entries = np.arange(variable.size).reshape(variable.shape)[at]
    return Term(f"{variable.name}[{','.join(index)}]", variable, np.squeeze(entries))


def _in_order_of_labels(term: Term, like: Term) -> Term:
    """`term` in the order of the other's labels, if it has the same ones."""
    if not (term.is_whole and like.is_whole) or term.variable.labels == like.variable.labels:
        return term
    positions = {name: k for k, name in enumerate(replace(term.variable, name="").names)}
    wanted = replace(like.variable, name="").names
    if positions.keys() != set(wanted):
        return term
    return replace(term, entries=np.reshape([positions[x] for x in wanted], term.entries.shape))


def _packed(side: Side, term: Term) -> Term:
    """The Cholesky factor of a covariance as PyMC packs it, by rows. Other terms stay."""
    if not _is_triangular(side, term) or np.ptp(term.of(side.examples)[:, 0]) == 0:
        return term  # a correlation's factor begins with 1, and is another thing
    return replace(term, entries=term.entries[np.tril_indices(len(term.entries))])


def _is_triangular(side: Side, term: Term) -> bool:
    if not _is_square(term.entries.shape) or term.variable.name not in side.examples:
        return False
    return not np.triu(term.of(side.examples).reshape(-1, *term.entries.shape), 1).any()


def _is_square(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and shape[0] == shape[1]
