"""A suite's problems, each with its name and its data."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from pmbayes.backends.names import HARD
from pmbayes.base import limits
from pmbayes.base.loading import by_name
from pmbayes.io import suffixes
from pmbayes.monitoring.posteriors import PriorSpec
from pmbayes.monitoring.problems import PRICING, PROBLEMS
from pmbayes.workflows import resolve
from pmbayes.workflows.resolve import PosteriorLike

Problems: TypeAlias = "PosteriorLike | Sequence[PosteriorLike] | Mapping[str, PosteriorLike] | None"
_DATA = (".csv", ".tsv", ".txt", ".xlsx", ".json")  # a file with such a suffix follows its problem


def named_problems(problems: Problems, prior: PriorSpec) -> dict[str, tuple[Any, Any]]:
    """The problems by name, each as the first argument of `validate` and its `data`."""
    if isinstance(problems, Mapping):
        named = by_name(problems, "problem")
    else:
        listed = problems if isinstance(problems, list | tuple) else [problems]
        specs = _paired(PROBLEMS if problems is None else listed)
        names = [_name(spec) or f"problem {number}" for number, spec in enumerate(specs, 1)]
        named = dict(zip(by_name(names, "problem"), specs, strict=True))
    limits.whole("the number of problems", len(named), 1, limits.PROBLEMS)
    return {name: resolve.as_problem(spec, prior) for name, spec in named.items()}


def _paired(listed: Sequence[Any]) -> list[Any]:
    """The list with "hard" spelled out, and each file of data in a pair with what it follows."""
    specs: list[Any] = []
    for spec in listed:
        if isinstance(spec, str) and spec.strip().lower() == "hard":
            specs += HARD
        elif specs and _is_path(specs[-1]) and suffixes.has(spec, _DATA):
            specs[-1] = specs[-1], spec
        else:
            specs.append(spec)
    return specs


def _is_path(spec: object) -> bool:
    return isinstance(spec, str | os.PathLike)


def _name(spec: Any) -> str:
    if isinstance(spec, tuple) and len(spec) == 2 and all(map(_is_path, spec)):
        log = Path(spec[1]).stem
        return log if spec[0] == PRICING else f"{os.fspath(spec[0])} {log}"
    return resolve.default_name(spec)
