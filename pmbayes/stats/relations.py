"""Equations that all the reference's draws obey: a fixed sum, or θ = μ + τη."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pmbayes.arrays import Bools, Floats, Ints

_TRIED, _PARTNERS, _ROWS = 24, 6, 400
_EXACT, _BROKEN = 0.002, 0.03  # misses, in posterior sd

# A column that it involves, and a function that says which draws (chain, draw, column) break it.
Relation = tuple[int, Callable[[Floats], Bools]]


def among(reference: Floats, columns: list[int], ties: Floats) -> Iterator[Relation]:
    """Linear ones among all `columns`, and quadratics for those with the strongest `ties`."""
    if len(columns) < 3:
        return
    flat = reference.reshape(-1, reference.shape[-1])
    some = flat[:: 1 + len(flat) // 20_000][:, columns]
    centre, scale = some.mean(axis=0), some.std(axis=0) + 1e-300

    def broken(used: Ints, miss: Callable[[Floats], Floats], p: Floats) -> Bools:
        found = []
        for chain in p:
            z = (chain[:, np.take(columns, used)] - centre[used]) / scale[used]
            found.append(miss(z) > _BROKEN * (1 + np.abs(z).max(axis=1) ** 2 / 10))
        return np.array(found)

    z = (some - centre) / scale
    variances, axes = np.linalg.eigh(z.T @ z / len(z))
    if len(z) > 2 * len(columns) and (fixed := axes[:, variances < _EXACT**2]).size:
        linear = partial(broken, np.arange(len(columns)), lambda z: np.abs(z @ fixed).max(axis=1))
        yield columns[np.abs(fixed).max(axis=1).argmax()], linear
    z, ties = z[:: 1 + len(z) // _ROWS], ties - 3 * np.eye(len(ties))
    for k in np.argsort(-ties.max(axis=1))[:_TRIED]:
        used = np.append(k, np.argsort(-ties[k])[: min(_PARTNERS, len(columns) - 1)])
        weights = np.linalg.lstsq(_terms(z[:, used[1:]]), z[:, k], rcond=1e-4)[0]
        if z[:, k].std() > 0.1 and _miss(weights, z[:, used]).mean() < _EXACT:
            yield columns[k], partial(broken, used, partial(_miss, weights))


def _miss(weights: Floats, z: Floats) -> Floats:
    return np.abs(_terms(z[:, 1:]) @ weights - z[:, 0])


def _terms(z: Floats) -> Floats:
    z = np.column_stack([np.ones(len(z)), z])
    first, second = np.triu_indices(z.shape[1])
    return z[:, first] * z[:, second]
