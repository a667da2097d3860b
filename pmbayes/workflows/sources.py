"""What a caller means by `draws_from`: one sampler's draws, or several under their names."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pmbayes.base import variables
from pmbayes.base.errors import InputError
from pmbayes.base.loading import by_name
from pmbayes.base.names import Renames
from pmbayes.base.variables import Variable
from pmbayes.checking import matching
from pmbayes.checking.reading import DrawsTarget
from pmbayes.checking.target import Target
from pmbayes.io import draws as readers
from pmbayes.io.draws import Source
from pmbayes.io.draws.arrays import is_nested
from pmbayes.io.draws.request import AmbiguousDraws, role


def reference_target(
    reference: object, judged: object, selected: Sequence[str], rename: Renames
) -> DrawsTarget:
    """The reference of `judge`. If its layout is ambiguous, the `judged` draws may settle it."""
    try:
        return DrawsTarget(reference, selected, rename)
    except AmbiguousDraws as doubt:
        several = list(judged.values()) if isinstance(judged, Mapping) else judged
        for source in [judged, *(several if isinstance(several, list | tuple) else ())]:
            if other := _variables_of(source, doubt.names, rename):
                return DrawsTarget(reference, selected, rename, other)
        raise


def _variables_of(source: object, names: Sequence[str], rename: Renames) -> tuple[Variable, ...]:
    """The variables of these `names` that `source` holds, if it can be read with no help."""
    try:
        trace = readers.read(source, wanted=names.__contains__, rename=rename, strict=False)
    except InputError:
        return ()
    found = matching.variables_in(trace) if trace.columns else ()
    return tuple(variable for variable in found if variable.name in names)


def named_sources(sources: Source, target: Target, rename: Mapping[str, str]) -> dict[str, Source]:
    """Each sampler's draws. A dict of arrays under the variables' own names is one sampler's."""
    if sources is None:
        return {}
    labelled = is_nested(sources) or any(hasattr(sources, key) for key in ("posterior", "dims"))
    if isinstance(sources, Mapping) and not labelled and _names_samplers(sources, target, rename):
        return by_name(sources, "sampler")
    listed = sources if isinstance(sources, list | tuple) else [sources]
    unnamed = ["draws"] if len(listed) == 1 else [f"draws {k + 1}" for k in range(len(listed))]
    names = [
        readers.stem(source) if isinstance(source, str | os.PathLike) else name
        for source, name in zip(listed, unnamed, strict=True)
    ]
    return dict(zip(by_name(names, "sampler"), listed, strict=True))


def _names_samplers(sources: Mapping[Any, Any], target: Target, rename: Mapping[str, str]) -> bool:
    """Whether the keys are the names of samplers, and not of one sampler's variables."""
    arrays = {str(key): source for key, source in sources.items() if _is_array(source)}
    roots = {key.partition("[")[0].partition(".")[0] for key in arrays} | set(arrays)
    known = {name.partition("[")[0] for name in rename} | {x.name for x in target.variables}
    if roots & known:
        return False
    if target.column_aliases:  # columns may go by other names
        has_bookkeeping = any(map(role, arrays))
        return has_bookkeeping or any(getattr(x, "ndim", 0) != 1 for x in sources.values())
    width = variables.width(target.variables)
    shapes = [array.shape for array in arrays.values() if isinstance(array, np.ndarray)]
    return not any(len(shape) == 1 or shape[-1] > width for shape in shapes)


def _is_array(value: object) -> bool:
    if isinstance(value, list):
        return not any(isinstance(entry, str | os.PathLike) for entry in value)
    return hasattr(value, "ndim") and not hasattr(value, "columns")
