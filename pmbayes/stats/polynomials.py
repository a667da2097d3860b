"""Where one variable is nearly a function of a few others, a polynomial fitted to the reference."""

from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.stats.statistic import Columns

ROWS = 400  # each polynomial is fitted to this many draws
PREDICTORS = 6  # the most variables that one takes in
ADDITIVE = 10  # at this degree each predictor has a polynomial of its own, without interactions
_TRIED = 24  # the most variables that are fitted


def groups(columns: Columns) -> Iterator[Ints]:
    """Column indices: one of the most dependent columns, and then its best predictors."""
    if (count := len(columns.searched)) < 2:
        return
    dependence = np.where(np.eye(count), -1, columns.dependence)
    for k in np.argsort(-dependence.max(axis=1))[:_TRIED]:
        yield columns.searched[[k, *np.argsort(-dependence[k])[: min(PREDICTORS, count - 1)]]]


def standardiser(values: Floats) -> Callable[[Floats], Floats]:
    """A function that gives the columns of `values` mean 0 and sd 1."""
    centre, scale = values.mean(axis=0), values.std(axis=0) + 1e-300
    return lambda others: (others - centre) / scale


def residual(z: Floats, degree: int) -> Callable[[Floats], Floats]:
    """Regress the first column of `z` on a polynomial in the others, and give the residual."""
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
