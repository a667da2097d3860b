"""Digests of a PyTensor graph, which tell whether a saved reference belongs to a model."""

import dataclasses
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from pmbayes.base.errors import InputError

_LIBRARIES = ("pymc", "pytensor")
_PLAIN = (NoneType, EllipsisType, int, float, complex, str, bytes, np.generic, np.dtype, type, Enum)
_BLOCK = 1_000_000  # entries of a sparse constant that are made dense at a time


class Digests:
    """Two digests of the graph that computes `outputs`.

    Attributes
    ----------
    outline : of its nodes as they print, and its constants
        Saved references of every release hold it, so what goes into it must never change.
    settings : of what printing hides: types, each Op's settings, and the graphs inside Ops
    opaque : whether an Op computes something that neither can show
    """

    def __init__(self, outputs: Sequence[Any]) -> None:
        self.outline, self.settings, self.opaque = hashlib.sha256(), hashlib.sha256(), False
        self._graph(outputs, self.outline)

    def _graph(self, outputs: Sequence[Any], digest: Any) -> None:
        """Write out each node once, with its inputs by number."""
        numbers = {id(variable): k for k, variable in enumerate(outputs)}
        queue = list(outputs)
        for variable in queue:  # it grows as new inputs are met
            self.settings.update(str(variable.type).encode())
            if variable.owner is None:
                for part in _leaf(variable):
                    digest.update(part)
                continue
            for source in variable.owner.inputs:
                if numbers.setdefault(id(source), len(queue)) == len(queue):
                    queue.append(source)
            op, inputs = variable.owner.op, [numbers[id(x)] for x in variable.owner.inputs]
            name = re.sub("0x[0-9a-f]+", "", str(op))
            digest.update(f"{name} {variable.index} {inputs};".encode())
            self._op(op, digest)

    def _op(self, op: Any, digest: Any) -> None:
        kind = type(op)
        if kind.__name__.startswith("Minibatch"):
            raise InputError("a model with a Minibatch has no fixed density; give it all the data")
        if kind.__module__.partition(".")[0] not in _LIBRARIES or kind.__name__ == "FromFunctionOp":
            self.opaque = True
        self.settings.update(kind.__qualname__.encode())
        if hasattr(op, "inner_outputs"):
            self._graph([*op.inner_outputs, *op.inner_inputs], digest)
        if hasattr(op, "__props__"):  # PyTensor takes two Ops with equal props for the same
            self._setting([getattr(op, name) for name in op.__props__])
        # A scan keeps its taps in `info`, and a loop over scalars has `is_while`.
        self._setting([getattr(op, name, None) for name in ("info", "is_while")])

    def _setting(self, value: Any) -> None:
        from pytensor.graph.basic import Variable
        from pytensor.graph.op import Op
        from pytensor.graph.type import Type

        if isinstance(value, (*_PLAIN, Type)):
            self.settings.update(f"{value!r};".encode())
        elif isinstance(value, np.ndarray):
            self._setting([value.dtype, value.tolist()])
        elif isinstance(value, slice):
            self._setting(["slice", value.start, value.stop, value.step])
        elif isinstance(value, Mapping | set | frozenset):
            self._setting(sorted(value.items() if isinstance(value, Mapping) else value, key=str))
        elif isinstance(value, list | tuple):
            for entry in (len(value), *value):
                self._setting(entry)
        elif isinstance(value, Op):
            self._op(value, self.settings)
        elif isinstance(value, Variable):
            self._graph([value], self.settings)
        elif dataclasses.is_dataclass(value):
            self._setting([getattr(value, field.name) for field in dataclasses.fields(value)])
        else:
            self.opaque = True


def _leaf(variable: Any) -> Iterator[bytes]:
    """An input's name, or the value of a constant or of shared data."""
    shared = hasattr(variable, "get_value")
    value: Any = variable.get_value() if shared else getattr(variable, "data", None)
    if isinstance(value, np.random.Generator):
        return
    if hasattr(value, "toarray"):
        array, rows = value.tocsr(), max(_BLOCK // max(value.shape[1], 1), 1)
        for first in range(0, array.shape[0], rows):
            yield array[first : first + rows].toarray().tobytes()
    else:
        array = np.asarray(value)
        yield repr(value).encode() if array.dtype == object else array.tobytes()
    name = "" if hasattr(variable, "data") else variable.name  # a gradient may name a constant
    yield f"{name} {array.shape} {array.dtype};".encode()
