"""Whether a PyMC `Potential` may hold observations, which leave-one-out could not score.

No graph can prove that a term is a prior: −132 · rate is an exponential prior, and also 66 people
who outlived time 2. So a Potential passes only if it shows none of the signs of observations, or
if its author calls it a prior in its name.
"""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors, toposort

from pmbayes.backends.pymc.graph import Digests

_DECLARED = re.compile(r"(?<![a-z])(hyper|log)?priors?(?![a-z])", re.IGNORECASE)
# Jacobians and the usual vague priors weigh a term by less, as in −2.5 · log(a + b).
_LARGEST_WEIGHT = 3
_LINEAR = {"Neg", "Sum", "Add", "Sub", "DimShuffle", "Cast", "CheckParameterValue", "Identity"}
_PENALTIES = {"Sqr", "Abs", "Maximum", "ScalarMaximum", "LT", "GT", "LE", "GE"}
_TAILS = {"Erf", "Erfc", "Erfcx", "GammaInc", "GammaIncC", "BetaInc", "Log1mexp"}
_SHAPING = {"Reshape", "SpecifyShape"}


def sign_of_observations(
    name: str, term: Variable, sizes: dict[Variable, int], likelihood: Sequence[Variable]
) -> str:
    """Why the Potential `term` may hold observations; empty if it only shapes the prior.

    `sizes` has the size of each free variable, and `likelihood` the observed variables' terms.
    """
    if _DECLARED.search(name.rpartition("::")[2]):
        return ""
    if Digests([term]).opaque:
        return "it calls an Op of your own, which may hold data"
    random = _downstream(term, sizes)
    size = sum(sizes[x] for x in random if x in sizes)
    terms = list(_terms(term, 1.0, random))
    penalised = set(ancestors([part for part, _ in terms if _is_penalty(part, random)]))
    for node in random - set(sizes):
        for k, source in enumerate(node.owner.inputs):
            is_fixed = source not in random and hasattr(source.type, "dtype")
            if is_fixed and _is_data(node, k, size, node in penalised):
                return "it holds an array of data"
    if likelihood and not random.intersection(sizes, ancestors(likelihood)):
        return ""  # it is about hyperparameters, on which no observation depends directly
    if any(_op(node) in _TAILS for node in random):
        return "it holds a tail probability, as censored or truncated data do"
    for part, weight in terms:
        if _op(part) == "Alloc" or (weight > _LARGEST_WEIGHT and part not in penalised):
            return "it counts one term many times"
    return ""


def _op(node: Variable) -> str:
    """The name of the Op that computes `node`. An elementwise Op goes by its scalar function."""
    if node.owner is None:
        return ""
    op = node.owner.op
    return type(op.scalar_op if type(op).__name__ == "Elemwise" else op).__name__


def _downstream(term: Variable, free: Collection[Variable]) -> set[Variable]:
    """The nodes of the graph of `term` that depend on a free variable."""
    found = set(free)
    for node in toposort([term]):
        if found.intersection(node.inputs):
            found.update(node.outputs)
    return found.intersection(ancestors([term]))


def _value(node: Variable) -> np.ndarray:
    value = node.data if hasattr(node, "data") else node.eval(mode="FAST_COMPILE")
    return np.asarray(value.toarray() if hasattr(value, "toarray") else value)


def _terms(
    node: Variable, weight: float, random: set[Variable]
) -> Iterator[tuple[Variable, float]]:
    """The terms of which `node` is a weighted sum, each with the size of its weight."""
    if node not in random:
        return
    op, inputs = _op(node), node.owner.inputs if node.owner else []
    varying = [x for x in inputs if x in random]
    if op in _LINEAR or op == "Switch":
        for x in {"Switch": inputs[1:], "CheckParameterValue": inputs[:1]}.get(op, inputs):
            yield from _terms(x, weight, random)
    elif len(varying) == 1 and (op == "Mul" or (op == "TrueDiv" and inputs[0] in random)):
        factor = np.prod([np.abs(_value(x)).max(initial=0.0) for x in inputs if x not in random])
        scaled = weight * factor if op == "Mul" else weight / max(factor, 1e-300)
        yield from _terms(varying[0], float(scaled), random)
    else:
        yield node, weight


def _is_penalty(term: Variable, random: set[Variable]) -> bool:
    """Whether `term` is a square, a quadratic form, a norm or a bound, over any scale."""
    op, inputs = _op(term), term.owner.inputs if term.owner else []
    if op == "Pow":
        return inputs[1] not in random and bool((_value(inputs[1]) == 2).all())
    if op == "Dot" or (op == "Blockwise" and type(term.owner.op.core_op).__name__ == "Dot"):
        return all(x in random for x in inputs)
    if op in ("Mul", "TrueDiv", "Sqrt", "Log1p"):  # the last is how a t softens a square
        parts = [part for x in inputs for part, _ in _terms(x, 1.0, random)]
        return len(set(parts)) < len(parts) or any(_is_penalty(part, random) for part in parts)
    return op in _PENALTIES


def _is_data(node: Variable, index: int, size: int, penalised: bool) -> bool:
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
