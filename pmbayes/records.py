"""From a result's dataclasses to its JSON. A field's name is its key."""

from dataclasses import fields, is_dataclass
from typing import Annotated, Any, TypeVar

_T = TypeVar("_T")
Hidden = Annotated[_T, "hidden"]  # the JSON leaves it out
Merged = Annotated[_T, "merged"]  # its own keys stand among its parent's, unless it is None
Omitted = Annotated[_T, "omitted"]  # its key is left out while it is None


def unpack(value: Any) -> Any:
    """Dataclasses as dicts, at any depth. A trailing underscore, as in `class_`, is dropped."""
    if isinstance(value, dict):
        return {key: unpack(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [unpack(one) for one in value]
    if not is_dataclass(value):
        return value
    found: dict[str, Any] = {}
    for one in fields(value):
        role, held = getattr(one.type, "__metadata__", [None])[0], getattr(value, one.name)
        if role == "hidden" or (role and held is None):
            continue
        found |= unpack(held) if role == "merged" else {one.name.rstrip("_"): unpack(held)}
    return found
