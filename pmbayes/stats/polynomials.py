"""Where one variable is nearly a function of a few others, a polynomial fitted to the reference."""

from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.stats.statistic import Columns

ROWS = 400  # draws to which each is fitted
PARTNERS = 6  # the most variables that it takes in
ADDITIVE = 10  # the degree at which each has a polynomial of its own, and there are no products
_TRIED = 24  # variables that are fitted


def groups(columns: Columns) -> Iterator[Ints]:
    """Each of the columns that depend most on others, and then its closest partners."""
    if (count := len(columns.searched)) < 2:
        return
    dependence = np.where(np.eye(count), -1, columns.dependence)
    for k in np.argsort(-dependence.max(axis=1))[:_TRIED]:
        yield columns.searched[[k, *np.argsort(-dependence[k])[: min(PARTNERS, count - 1)]]]


def standardiser(values: Floats) -> Callable[[Floats], Floats]:
    """A function that gives the columns of `values` mean 0 and sd 1."""
    centre, scale = values.mean(axis=0), values.std(axis=0) + 1e-300
    return lambda others: (others - centre) / scale


def residual(z: Floats, degree: int) -> Callable[[Floats], Floats]:
    """By how much a polynomial in the other columns, fitted to `z`, misses the first."""
    terms = _terms(z[:, 1:], degree)
    sizes = np.linalg.norm(terms, axis=0) + 1e-300
    cutoff = 1e-4 if degree <= 2 else 1e-7  # of singular values; high powers are nearly collinear
    weights = np.linalg.lstsq(terms / sizes, z[:, 0], rcond=cutoff)[0] / sizes
    return lambda z: _terms(z[:, 1:], degree) @ weights - z[:, 0]


def _terms(z: Floats, degree: int) -> Floats:
    if degree == ADDITIVE:
        each = np.polynomial.chebyshev.chebvander(np.tanh(z / 3), degree)[..., 1:]
        return np.column_stack([np.ones(len(z)), each.reshape(len(z), -1)])
    terms: dict[tuple[int, ...], Floats] = {(): np.ones(len(z))}
    columns = z.T.copy()
    for power in range(1, degree + 1):
        for factors in combinations_with_replacement(range(len(columns)), power):
            terms[factors] = terms[factors[:-1]] * columns[factors[-1]]
    return np.array(list(terms.values())).T
