"""Draws as their writer saved them: labelled columns, not yet matched to any variable."""

import re
from dataclasses import dataclass

from pmbayes.base.arrays import Bools, Floats

_BRACKETS = re.compile(r"([^\[]+)\[(.+)\]")
_MADE_NAME = re.compile(r"(.+?)((?:\.+[0-9]+)+)\.")  # R's make.names turns b[1, 2] into b.1..2.
_DOTS = re.compile(r"(.+?)((?:\.[0-9]+)+)")


@dataclass(frozen=True)
class Column:
    """One scalar.

    Attributes
    ----------
    header : str
        As the writer spelled it: "beta.1", "beta[a, b]", "low". Empty if there was none.
    variable, index : str, tuple of str
        "beta" and ("a", "b"). A header without an index is all `variable`.
    dims : tuple of str
        The name of each axis of `index`, where the format has names.
    dotted : bool
        The index is a place and never a label, as in "beta.1" or in a bare array.
    """

    header: str
    variable: str
    index: tuple[str, ...] = ()
    dims: tuple[str, ...] = ()
    dotted: bool = False

    @classmethod
    def parse(cls, header: str) -> "Column":
        """The column that a header names. "sigma.y" and "0.5" have no index."""
        if match := _BRACKETS.fullmatch(header):
            index = match[2].replace("][", ",").split(",")
            return cls(header, match[1].strip(), tuple(part.strip() for part in index))
        if (match := _MADE_NAME.fullmatch(header)) and any(map(str.isalpha, match[1])):
            return cls(header, match[1], tuple(re.findall("[0-9]+", match[2])))
        if (match := _DOTS.fullmatch(header)) and any(map(str.isalpha, match[1])):
            return cls(header, match[1], tuple(match[2][1:].split(".")), dotted=True)
        return cls(header, header)

    @property
    def spelled(self) -> str:
        """The same for every writer: "beta[1,2]"."""
        return f"{self.variable}[{','.join(self.index)}]" if self.index else self.variable


@dataclass(frozen=True, eq=False)
class Stored:
    """The draws of one sampler, without warm-up or bookkeeping.

    Attributes
    ----------
    name : str
        The file, or "the draws", for messages.
    values : (chain, draw, column) array
    log_weights, diverging, energy : (chain, draw) arrays, where the writer recorded them
    skipped : tuple of str
        Variables that were not read: those not wanted, and those that are not numbers.
    notes : tuple of str
        Warnings for the user, each a sentence that starts with `name`.
    depth, at_max_depth : (chain, draw) arrays, where the writer recorded them
        The depth of NUTS's tree, and whether it was stopped at the greatest depth allowed.
    renamed : tuple of str
        The writer's names that `rename` replaced.
    approximation : str
        The method, such as "advi", if the draws are from an approximate fit. Each "chain" is then
        one run, which is a fit of its own. Empty for Markov chains, and where nothing tells.
    log_density, log_approx : (chain, draw) arrays, where the writer recorded them
        The log density of the model, and that of the approximation, each up to a constant.
    """

    name: str
    columns: tuple[Column, ...]
    values: Floats
    log_weights: Floats | None = None
    diverging: Bools | None = None
    energy: Floats | None = None
    skipped: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    depth: Floats | None = None
    at_max_depth: Bools | None = None
    renamed: tuple[str, ...] = ()
    approximation: str = ""
    log_density: Floats | None = None
    log_approx: Floats | None = None
