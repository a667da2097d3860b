"""From a result's dataclasses to its JSON. A field's name is its key."""

from dataclasses import Field, fields, is_dataclass
from typing import Annotated, Any, TypeVar

_T = TypeVar("_T")
Hidden = Annotated[_T, "hidden"]  # the JSON leaves it out
Merged = Annotated[_T, "merged"]  # its own keys stand among its parent's, unless it is None
Omitted = Annotated[_T, "omitted"]  # its key is left out while it is None


class Record:
    """A dataclass whose JSON keys are all attributes, those of its `Merged` fields too."""

    def __getattr__(self, name: str) -> Any:
        for field in fields(self) if not name.startswith("_") else ():  # type: ignore[arg-type]
            part = vars(self).get(field.name)
            if _role(field) == "merged" and hasattr(part, name):
                return getattr(part, name)
            if field.name == f"{name}_":
                return part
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
        role, held = _role(field), getattr(value, field.name)
        if role == "hidden" or (role and held is None):
            continue
        content |= unpack(held) if role == "merged" else {field.name.rstrip("_"): unpack(held)}
    return content


def _role(field: Field[Any]) -> str | None:
    return getattr(field.type, "__metadata__", [None])[0]
