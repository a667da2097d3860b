"""Whether a PyMC `Potential` may hold observations, which leave-one-out could not score.

No graph can prove that a term is a prior: −132 · rate is an exponential prior, and also 66 people
who outlived time 2. So a Potential passes only if it shows none of the signs of observations, or
if its author calls it a prior in its name.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pmbayes.backends.pymc.graph import Digests

if TYPE_CHECKING:
    from pytensor.graph.basic import Variable

_DECLARED = re.compile(r"(?<![a-z])(hyper|log)?priors?(?![a-z])", re.IGNORECASE)
# Jacobians and the usual vague priors weigh a term by less, as in −2.5 · log(a + b).
_COUNT = 3
_PASSING = {"Neg", "Sum", "Add", "Sub", "DimShuffle", "Cast", "CheckParameterValue", "Identity"}
_PENALTIES = {"Sqr", "Abs", "Maximum", "ScalarMaximum", "LT", "GT", "LE", "GE"}
_TAILS = {"Erf", "Erfc", "Erfcx", "GammaInc", "GammaIncC", "BetaInc", "Log1mexp"}
_SHAPING = {"Reshape", "SpecifyShape"}


def sign_of_observations(
    name: str, term: "Variable", sizes: dict["Variable", int], likelihood: Sequence["Variable"]
) -> str:
    """Why the Potential `term` may hold observations; empty if it only shapes the prior.

    `sizes` has the size of each free variable, and `likelihood` the observed variables' terms.
    """
    if _DECLARED.search(name.rpartition("::")[2]):
        return ""
    if Digests([term]).opaque:
        return "it calls an Op of your own, which may hold data"
    random = _downstream([term], sizes)
    size = sum(sizes[one] for one in random if one in sizes)
    terms = list(_terms(term, 1.0, random))
    penalised = set(_ancestors([one for one, _ in terms if _is_penalty(one, random)]))
    for node in random - set(sizes):
        if any(_is_data(node, k, random, size, node in penalised) for k in _fixed(node, random)):
            return "it holds an array of data"
    if likelihood and not random & set(sizes) & set(_ancestors(likelihood)):
        return ""  # it is about hyperparameters, on which no observation depends directly
    if any(_op(node) in _TAILS for node in random):
        return "it holds a tail probability, as censored or truncated data do"
    for one, weight in terms:
        if _op(one) == "Alloc" or (weight > _COUNT and one not in penalised):
            return "it counts one term many times"
    return ""


def _op(node: "Variable") -> str:
    """The name of what computes it. An elementwise Op goes by its scalar function."""
    if node.owner is None:
        return ""
    op = node.owner.op
    return type(op.scalar_op if type(op).__name__ == "Elemwise" else op).__name__


def _ancestors(outputs: Sequence["Variable"]) -> list["Variable"]:
    found, seen = list(outputs), set(outputs)
    for node in found:  # it grows as new inputs are met
        fresh = [one for one in (node.owner.inputs if node.owner else ()) if one not in seen]
        seen.update(fresh)
        found += fresh
    return found


def _downstream(outputs: Sequence["Variable"], free: Collection["Variable"]) -> set["Variable"]:
    """The nodes of the graph that depend on a free variable."""
    nodes = _ancestors(outputs)
    users: dict[Variable, list[Variable]] = {}
    for node in nodes:
        for source in node.owner.inputs if node.owner else ():
            users.setdefault(source, []).append(node)
    found, queue = set(), [node for node in nodes if node in free]
    while queue:
        if (node := queue.pop()) not in found:
            found.add(node)
            queue += users.get(node, [])
    return found


def _fixed(node: "Variable", random: set["Variable"]) -> list[int]:
    """The indices of its inputs that are numbers, and depend on no free variable."""
    inputs = enumerate(node.owner.inputs)
    return [k for k, one in inputs if one not in random and hasattr(one.type, "dtype")]


def _value(node: "Variable") -> np.ndarray:
    value = node.data if hasattr(node, "data") else node.eval(mode="FAST_COMPILE")
    return np.asarray(value.toarray() if hasattr(value, "toarray") else value)


def _terms(
    node: "Variable", weight: float, random: set["Variable"]
) -> Iterator[tuple["Variable", float]]:
    """The terms of which `node` is a weighted sum, each with the size of its weight."""
    if node not in random:
        return
    op, inputs = _op(node), node.owner.inputs if node.owner else []
    varying = [one for one in inputs if one in random]
    if op in _PASSING or op == "Switch":
        for one in {"Switch": inputs[1:], "CheckParameterValue": inputs[:1]}.get(op, inputs):
            yield from _terms(one, weight, random)
    elif len(varying) == 1 and (op == "Mul" or (op == "TrueDiv" and inputs[0] in random)):
        factor = np.prod([np.abs(_value(x)).max(initial=0.0) for x in inputs if x not in random])
        scaled = weight * factor if op == "Mul" else weight / max(factor, 1e-300)
        yield from _terms(varying[0], float(scaled), random)
    else:
        yield node, weight


def _is_penalty(term: "Variable", random: set["Variable"]) -> bool:
    """Whether it is a square, a quadratic form, a norm or a bound, over any scale."""
    op, inputs = _op(term), term.owner.inputs if term.owner else []
    if op == "Pow":
        return inputs[1] not in random and bool((_value(inputs[1]) == 2).all())
    if op == "Dot" or (op == "Blockwise" and type(term.owner.op.core_op).__name__ == "Dot"):
        return all(one in random for one in inputs)
    if op in ("Mul", "TrueDiv", "Sqrt", "Log1p"):  # the last is how a t softens a square
        parts = [part for one in inputs for part, _ in _terms(one, 1.0, random)]
        return len(set(parts)) < len(parts) or any(_is_penalty(part, random) for part in parts)
    return op in _PENALTIES


def _is_data(
    node: "Variable", index: int, random: set["Variable"], size: int, penalised: bool
) -> bool:
    """Whether a fixed input of `node` is an array that a prior on `size` scalars would not need.

    A penalty may pick neighbours by index, or apply a matrix of differences.
    """
    array, op = _value(node.owner.inputs[index]), _op(node)
    if array.size <= 1 or (index and op in _SHAPING):
        return False
    if penalised and index and "Subtensor" in op:
        return False
    fits = max(array.shape) <= size
    is_matrix, is_flat = array.squeeze().ndim > 1, (array == array.flat[0]).all()
    return not (fits and (is_flat or (penalised and is_matrix)))
