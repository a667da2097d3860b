"""Columns that the reference shows to be sums and products of others, as θ = μ + τη is."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pmbayes.arrays import Bools, Floats, Ints

_TRIED, _PARTNERS, _ROWS = 24, 6, 400


@dataclass(frozen=True, eq=False)
class Relation:
    """`column` as a quadratic in its `partners`. Both are counted from `centre`, in `scale`."""

    column: int
    partners: Ints
    centre: Floats
    scale: Floats
    weights: Floats

    def broken(self, p: Floats) -> Bools:
        """Which draws (chain, draw, column) miss it by more than rounding would."""
        used = [self.column, *self.partners]
        z = (p[..., used] - self.centre[used]) / self.scale[used]
        misses = np.array([_terms(chain[:, 1:]) @ self.weights - chain[:, 0] for chain in z])
        return np.abs(misses) > 0.03 * (1 + np.abs(z).max(axis=-1) ** 2 / 10)


def among(reference: Floats, columns: list[int], ties: Floats) -> Iterator[Relation]:
    """Those of the `columns` that are most tied to others, given how strong their `ties` are."""
    flat = reference.reshape(-1, reference.shape[-1])
    some = flat[:: 1 + len(flat) // _ROWS]
    centre, scale = some.mean(axis=0), some.std(axis=0) + 1e-300
    z, ties = (some - centre) / scale, ties - 3 * np.eye(len(ties))
    for k in np.argsort(-ties.max(axis=1))[:_TRIED] if len(columns) > 2 else ():
        partners = np.take(columns, np.argsort(-ties[k])[: min(_PARTNERS, len(columns) - 1)])
        terms, y = _terms(z[:, partners]), z[:, columns[k]]
        weights = np.linalg.lstsq(terms, y, rcond=1e-4)[0]
        if y.any() and (terms @ weights - y).std() < 0.002:
            yield Relation(columns[k], partners, centre, scale, weights)


def _terms(z: Floats) -> Floats:
    z = np.column_stack([np.ones(len(z)), z])
    first, second = np.triu_indices(z.shape[1])
    return z[:, first] * z[:, second]
