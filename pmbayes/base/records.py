"""From a result's dataclasses to its JSON. A field's name is its key."""

from collections.abc import Iterator
from dataclasses import Field, fields, is_dataclass
from typing import Annotated, Any, TypeVar, get_args

_T = TypeVar("_T")
Hidden = Annotated[_T, "hidden"]  # the JSON leaves it out
Merged = Annotated[_T, "merged"]  # its own keys stand among its parent's, unless it is None
Filled = Annotated[_T, "filled"]  # as `Merged`, but while it is None its keys stand as nulls
Omitted = Annotated[_T, "omitted"]  # its key is left out while it is None
_FLATTENED = ("merged", "filled")


class Record:
    """A dataclass whose JSON keys are all attributes, those of its merged parts too.

    The keys of a part that is missing, such as the distances of a sampler that failed, are None.
    """

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            if f"{name}_" in vars(self):
                return vars(self)[f"{name}_"]
            parts = [field for field in fields(self) if _role(field) in _FLATTENED]  # type: ignore[arg-type]
            for field in parts:
                if hasattr(part := vars(self).get(field.name), name):
                    return getattr(part, name)
            if any(name in _keys(field) for field in parts):
                return None
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")


def unpack(value: Any) -> Any:
    """Dataclasses as dicts, at any depth. A trailing underscore, as in `class_`, is dropped."""
    if hasattr(value, "json_keys"):
        value = value.json_keys()
    if isinstance(value, dict):
        return {key: unpack(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [unpack(entry) for entry in value]
    if not is_dataclass(value):
        return value
    content: dict[str, Any] = {}
    for field in fields(value):
        role, entry = _role(field), getattr(value, field.name)
        if role == "filled" and entry is None:
            content = content | {key: None for key in _keys(field) if key not in content}
        elif role == "hidden" or (role and entry is None):
            continue
        elif role in _FLATTENED:
            content |= unpack(entry)
        else:
            content[field.name.rstrip("_")] = unpack(entry)
    return content


def _role(field: Field[Any]) -> str | None:
    return getattr(field.type, "__metadata__", [None])[0]


def _keys(merged: Field[Any]) -> Iterator[str]:
    """The JSON keys that a merged field's dataclass has, by its annotation."""
    annotation = get_args(merged.type)[0]
    for kind in filter(is_dataclass, get_args(annotation) or [annotation]):
        for field in fields(kind):
            if _role(field) in _FLATTENED:
                yield from _keys(field)
            elif _role(field) != "hidden":
                yield field.name.rstrip("_")
