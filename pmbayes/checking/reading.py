"""Draws that were made elsewhere: as a sampler's, or as the target itself."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from pmbayes.results.about import About

from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, listing
from pmbayes.base.names import Renames, renames
from pmbayes.base.variables import Variable
from pmbayes.checking import matching
from pmbayes.checking.labels import Order
from pmbayes.checking.target import Target
from pmbayes.io import draws
from pmbayes.io.draws import renaming
from pmbayes.io.draws.request import TRANSFORMED
from pmbayes.io.draws.rows import STATISTICS
from pmbayes.io.draws.trace import Column, Stored
from pmbayes.stats.chains import kish, resampled

# What writers record beside the draws, and is no parameter under another name.
_DENSITY = re.compile(r"deviance|lp|lprior|log_?(l|lik|likelihood|p|prob|z|zerr|vol)", re.I)


@dataclass(frozen=True, eq=False)
class Given:
    """Draws (chain, draw, column) of some of a target's variables, resampled if they had weights.

    Attributes
    ----------
    other : the order of the columns under another reading of their indices, if there is one
    extra : the variables that only the draws have
    steps : those of `STATISTICS` that the sampler recorded, each as (chain, draw)
    independent : whether they are known to be, given the sampler's fit
    by_exact : whether our own `exact` drew them
    by_reference : whether the user's function that drew the reference did
    unread : the variables that the source names, but whose values were not read
    approximation : the method, such as "advi", if each "chain" is one run of an approximate fit
    """

    variables: tuple[Variable, ...]
    p: Floats
    other: list[int] | None = None
    extra: list[str] = field(default_factory=list)
    notes: tuple[str, ...] = ()
    importance_ess: float | None = None
    steps: Mapping[str, np.ndarray] = field(default_factory=dict)
    independent: bool = False
    by_exact: bool = False
    by_reference: bool = False
    unread: tuple[str, ...] = ()
    approximation: str = ""

    @property
    def divergences(self) -> int:
        """How many transitions diverged."""
        return int(np.sum(self.steps.get("diverging", 0)))

    @staticmethod
    def wanted(target: Target, selected: Sequence[str] = ()) -> dict[str, Any]:
        """The options of `draws.read` for the target's variables, or for the `selected` ones."""
        known = [one.name for one in target.variables]
        chosen = selected or known
        roots = {name.partition(mark)[0] for name in chosen for mark in "[."}
        wanted = {*roots, *chosen, ""}
        shapes = {one.name: one.shape for one in target.variables}
        shapes |= dict.fromkeys(target.game.outcomes if target.game else (), ())
        unread = target.stored.skipped if target.stored else ()  # left out by --var
        return {
            "names": target.game.outcomes if target.game else [*known, *unread],
            "shapes": shapes,
            "widths": [
                variables.width(x) for x in (target.variables, variables.free(target.variables))
            ],
            "wanted": lambda name: bool(target.game) or name in wanted,
            "rename": target.rename,
            "strict": False,
        }

    @classmethod
    def read(
        cls, source: Any, target: Target, rng: np.random.Generator, selected: Sequence[str] = ()
    ) -> "Given":
        """The draws in a file or an object. With `selected`, other variables are not read."""
        stored = draws.read(source, **cls.wanted(target, selected))
        matched = target.match(stored)
        p, ess = stored.values[..., matched.places], None
        steps = {key: x for key in STATISTICS if (x := getattr(stored, key)) is not None}
        if stored.log_weights is not None:
            weights = np.exp(stored.log_weights - stored.log_weights.max(axis=1, keepdims=True))
            rows = np.arange(len(p))[:, None], np.array([resampled(w, rng) for w in weights])
            p, ess, steps = p[rows], kish(weights), {key: x[rows] for key, x in steps.items()}
        where = {place: k for k, place in enumerate(matched.places)}
        other = None if matched.other == matched.places else [where[k] for k in matched.other]
        known = {variable.name for variable in target.variables}
        extra = [name for name in matched.extra if name not in known]
        notes = (*stored.notes, *matched.notes)
        unread = tuple(Column.parse(name).variable for name in stored.skipped)
        given = cls(matched.variables, p, other, extra, notes, ess, steps, unread=unread)
        return replace(given, approximation=stored.approximation)

    def advice(self, missing: Sequence[str], otherwise: str) -> str:
        """What to do about `missing` variables: `otherwise`, unless they seem to be here."""
        if unread := [name for name in missing if name in self.unread]:
            return f"They name {listing(unread)}, but hold no number for each draw there."
        for name in (*self.extra, *missing):
            match = TRANSFORMED.fullmatch(name)
            if match and match[1] in (self.extra if name in missing else missing):
                return (
                    f"{name} is {match[1]} after PyMC's {match[2]} transform: transform it back, "
                    f"and save it as {match[1]}."
                )
        logs = {f"log{joint}{name}" for name in missing for joint in ("", "_")}
        if others := [name for name in self.extra if name in logs or not _DENSITY.fullmatch(name)]:
            return f"Left unpaired: {listing(others)}. Pair names with --rename THEIRS=OURS."
        return otherwise

    def in_order(self, order: Order | None) -> "Given":
        """With the components of each draw sorted, if it holds any that `order` names."""
        if order is None or not any(one.name in order.names for one in self.variables):
            return self
        return replace(self, p=order.apply(self.variables, self.p))


def as_reference(stored: Stored) -> Stored:
    """The same draws, unless they are weighted, or known to be an approximation's."""
    if stored.approximation:
        raise InputError(
            f"{stored.name}: draws of {stored.approximation} cannot be used as a reference, as "
            "R-hat and ESS pass an approximation however wrong it is. Give draws of NUTS as the "
            "reference, and these as the draws to check"
        )
    if stored.log_weights is not None:
        raise InputError(
            f"{stored.name}: weighted draws cannot be used as a reference. If the weight is a "
            "variable, name it and the others with --var"
        )
    return stored


class DrawsTarget(Target):
    """A posterior that is known only by draws of it. Its `subject` is a dict of their arrays.

    The variables of the `other` side settle what these draws leave open.
    """

    kind = "draws"

    def __init__(
        self,
        source: Any,
        selected: Sequence[str],
        rename: Renames = None,
        other: Sequence[Variable] = (),
    ) -> None:
        rename = renames(rename)
        names = [*selected, *(Column.parse(theirs).variable for theirs in rename)]
        stored = draws.read(
            source,
            names=[*names, *(one.name for one in other)],
            wanted=lambda name: not selected or name in names,
            rename=renaming.bookkeeping(rename),
            strict=False,
            shapes={one.name: one.shape for one in other} or None,
            widths=[variables.width(other)] if other else [],
        )
        stored = renaming.apply(stored, renaming.for_reference(stored, rename))
        stored, self.source = as_reference(stored), source
        if not any(one.variable for one in stored.columns):
            named = (replace(one, variable="x") if one.index else one for one in stored.columns)
            stored = replace(stored, columns=tuple(named))
        self.variables = matching.variables_in(stored)
        variables.check_known(selected, [*self.variables, *map(Variable, stored.skipped)])
        name = "the given reference" if stored.name == "the draws" else stored.name
        self.about, self.warnings = About(name), list(stored.notes)
        p = stored.values[..., self.match(stored).places]
        self.stored = replace(stored, values=p)
        self.subject = {one.name: values for one, values in variables.split(self.variables, p)}
