"""What a caller means by `draws_from`: one sampler's draws, or several under their names."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from pmbayes.io import draws as readers
from pmbayes.io.draws.request import role
from pmbayes.running import by_name
from pmbayes.targets import variables
from pmbayes.targets.protocol import Target


def named_sources(sources: Any, target: Target) -> dict[str, Any]:
    """Each sampler's draws. A dict of arrays under the variables' own names is one sampler's."""
    if sources is None:
        return {}
    labelled = any(hasattr(sources, key) for key in ("posterior", "dims"))
    if isinstance(sources, Mapping) and not labelled and _names_samplers(sources, target):
        return by_name(sources, "sampler")
    listed = sources if isinstance(sources, list | tuple) else [sources]
    names = [
        readers.stem(one)
        if isinstance(one, str | os.PathLike)
        else "draws" + f" {k}" * (len(listed) > 1)
        for k, one in enumerate(listed, 1)
    ]
    return dict(zip(by_name(names, "sampler"), listed, strict=True))


def _names_samplers(sources: Mapping[Any, Any], target: Target) -> bool:
    arrays = {str(key): one for key, one in sources.items() if _is_array(one)}
    roots = {key.partition("[")[0].partition(".")[0] for key in arrays} | set(arrays)
    # For a game, a lone key is a sampler's name even if it is "p": released programs rely on that.
    if target.game is not None and (len(sources) == 1 or not any(map(role, arrays))):
        return not all(getattr(one, "ndim", 0) == 1 for one in sources.values())
    if roots & {one.name for one in target.variables}:
        return False
    width = len(variables.names(target.variables))
    return not any(
        isinstance(one, np.ndarray) and (one.ndim == 1 or one.shape[-1] > width) and not target.game
        for one in arrays.values()
    )


def _is_array(value: Any) -> bool:
    plain = isinstance(value, list) and not any(isinstance(one, str | os.PathLike) for one in value)
    return plain or (hasattr(value, "ndim") and not hasattr(value, "columns"))
