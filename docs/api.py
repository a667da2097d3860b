"""Fits our docstrings to the API reference. MkDocs loads it as an extension of Griffe."""

from typing import Any

import griffe

DESCRIBED = (griffe.DocstringSectionParameters, griffe.DocstringSectionAttributes)


class Docstrings(griffe.Extension):
    """Runs on each object, once the whole package is loaded."""

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        """Move any words out of its attributes' types."""
        _move_words_out_of_types(cls)

    def on_function(self, *, func: griffe.Function, **_: Any) -> None:
        """Griffe gives all the parameters on one line the default of the first."""
        for entry in _entries(func):
            if entry.name in func.parameters:
                entry.value = func.parameters[entry.name].default
        _move_words_out_of_types(func)


def _entries(owner: griffe.Object) -> list[Any]:
    sections = owner.docstring.parsed if owner.docstring else []
    return [entry for part in sections if isinstance(part, DESCRIBED) for entry in part.value]


def _move_words_out_of_types(owner: griffe.Object) -> None:
    """Where a type is given in words, they are the start of the description."""
    for entry in _entries(owner):
        if isinstance(entry.annotation, str) and " " in entry.annotation:
            entry.description = f"{entry.annotation}. {entry.description}"
            entry.annotation = None
