"""A posterior that is known only by draws of it."""

from collections.abc import Sequence
from dataclasses import replace

from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError
from pmbayes.base.names import Renames, renames
from pmbayes.base.variables import Variable
from pmbayes.checking import matching
from pmbayes.checking.target import Target
from pmbayes.io import draws as readers
from pmbayes.io.draws import renaming
from pmbayes.io.draws.trace import Column, Trace


def as_reference(trace: Trace) -> Trace:
    """Return the trace, but refuse draws that are weighted or known to be an approximation's."""
    if trace.approximation:
        raise InputError(
            f"{trace.name}: draws of {trace.approximation} cannot be used as a reference, as "
            "R-hat and ESS pass an approximation however wrong it is. Give draws of NUTS as the "
            "reference, and these as the draws to check"
        )
    if "log_weights" in trace.stats:
        raise InputError(
            f"{trace.name}: weighted draws cannot be used as a reference. If the weight is a "
            "variable, name it and the others with --var"
        )
    return trace


class DrawsTarget(Target):
    """A posterior that is known only by draws of it. Its `subject` is a dict of their arrays.

    The variables of the `other` side settle what these draws leave open.
    """

    subject: dict[str, Floats]

    def __init__(
        self,
        source: object,
        selected: Sequence[str],
        rename: Renames = None,
        other: Sequence[Variable] = (),
    ) -> None:
        rename = renames(rename)
        names = [*selected, *(Column.parse(theirs).variable for theirs in rename)]
        trace = readers.read(
            source,
            names=[*names, *(x.name for x in other)],
            wanted=lambda name: not selected or name in names,
            rename=renaming.bookkeeping(rename),
            strict=False,
            shapes={x.name: x.shape for x in other} or None,
            widths=[variables.width(other)] if other else [],
        )
        trace = renaming.apply(trace, renaming.for_reference(trace, rename))
        trace = as_reference(trace)
        if not any(x.variable for x in trace.columns):
            named = (replace(x, variable="x") if x.index else x for x in trace.columns)
            trace = replace(trace, columns=tuple(named))
        found = matching.variables_in(trace)
        variables.check_known(selected, [*found, *map(Variable, trace.skipped)])
        p = trace.draws[..., matching.match(trace, found).columns]
        arrays = {variable.name: values for variable, values in variables.split(found, p)}
        name = "the given reference" if trace.name == "the draws" else trace.name
        super().__init__(name, arrays, found)
        self.default_reference, self.warnings = replace(trace, draws=p), list(trace.notes)
