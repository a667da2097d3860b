"""Equations that the reference's draws obey, or nearly: a fixed sum, θ = μ + τη, a thin ridge."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from pmbayes.arrays import Bools, Floats, Ints

_TRIED, _PARTNERS, _ROWS = 24, 6, 400
_EXACT, _BROKEN = 0.002, 0.03  # misses, in posterior sd
_THIN, _RIDGES = 0.25, 4  # the widest ridge, in posterior sd, and how many are kept
_APART = 10  # the degree at which each partner has a polynomial of its own, and no products
_SHAPES = ((_PARTNERS, 2), (3, 4), (2, 6), (1, 8), (3, _APART))  # of a ridge: partners, degree

# A column that it involves, and a function that says which draws (chain, draw, column) break it.
Relation = tuple[int, Callable[[Floats], Bools]]
# The same, with a function that says how far draws (draw, column) lie from its crest.
Ridge = tuple[int, Callable[[Floats], Floats]]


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
            found.append(np.abs(miss(z)) > _BROKEN * (1 + np.abs(z).max(axis=1) ** 2 / 10))
        return np.array(found)

    z = (some - centre) / scale
    variances, axes = np.linalg.eigh(z.T @ z / len(z))
    if len(z) > 2 * len(columns) and (fixed := axes[:, variances < _EXACT**2]).size:
        linear = partial(broken, np.arange(len(columns)), lambda z: np.abs(z @ fixed).max(axis=1))
        yield columns[np.abs(fixed).max(axis=1).argmax()], linear
    z = z[:: 1 + len(z) // _ROWS]
    for used in _groups(ties):
        fit = _fit(z[:, used])
        if z[:, used[0]].std() > 0.1 and np.abs(fit(z[:, used])).mean() < _EXACT:
            yield columns[used[0]], partial(broken, used, fit)


def ridges(reference: Floats, columns: list[int], ties: Floats, noise: Floats) -> list[Ridge]:
    """The thinnest that are curved: polynomial in the values, or in the logs of positive ones."""
    flat = reference.reshape(-1, reference.shape[-1])
    some, found = flat[:: 1 + len(flat) // _ROWS], []
    least = flat.min(axis=0)
    positive = (least > 1e-8 * some.max(axis=0)) & (least > 0) & (noise < 1e-5)

    def view(used: Ints, logs: bool, p: Floats) -> Floats:
        floor = np.where(positive[used], least[used] / 1e3, 1.0)
        return np.where(logs & positive[used], np.log(p[:, used].clip(floor)), p[:, used])

    def across(used: Ints, logs: bool, degree: int) -> Callable[[Floats], Floats]:
        values = view(used, logs, some)
        centre, scale = values.mean(axis=0), values.std(axis=0) + 1e-300
        fit = _fit((values - centre) / scale, degree)
        return lambda p: fit(((view(used, logs, p) - centre) / scale).clip(-1e3, 1e3))

    for group in _groups(ties) if len(columns) > 1 else ():
        used = np.take(columns, group)
        z = (some[:, used] - some[:, used].mean(axis=0)) / (some[:, used].std(axis=0) + 1e-300)
        straight = (z[:, 1:] @ np.linalg.lstsq(z[:, 1:], z[:, 0], rcond=1e-4)[0] - z[:, 0]).std()
        if straight < 1e-3:
            continue
        misses = [
            across(used[: 1 + partners], logs, degree)
            for partners, degree in _SHAPES
            for logs in {False, bool(positive[used].any())}
        ]
        width, miss = min(((one(some).std(), one) for one in misses), key=lambda pair: pair[0])
        if 1e-4 + 30 * noise[used].max() < width < min(_THIN, straight / 2):
            found.append((width, int(used[0]), miss))
    return [(k, miss) for _, k, miss in sorted(found, key=lambda one: one[0])[:_RIDGES]]


def _groups(ties: Floats) -> Iterator[Ints]:
    """Each of the columns with the strongest ties, and then its partners."""
    ties = ties - 3 * np.eye(len(ties))
    for k in np.argsort(-ties.max(axis=1))[:_TRIED]:
        yield np.append(k, np.argsort(-ties[k])[: min(_PARTNERS, len(ties) - 1)])


def _fit(z: Floats, degree: int = 2) -> Callable[[Floats], Floats]:
    """By how much a polynomial in the other columns misses the first."""
    terms = _terms(z[:, 1:], degree)
    sizes = np.linalg.norm(terms, axis=0) + 1e-300
    weights = (
        np.linalg.lstsq(terms / sizes, z[:, 0], rcond=1e-4 if degree == 2 else 1e-7)[0] / sizes
    )
    return lambda z: _terms(z[:, 1:], degree) @ weights - z[:, 0]


def _terms(z: Floats, degree: int) -> Floats:
    if degree == _APART:
        each = np.polynomial.chebyshev.chebvander(np.tanh(z / 3), degree)[..., 1:]
        return np.column_stack([np.ones(len(z)), each.reshape(len(z), -1)])
    terms: dict[tuple[int, ...], Floats] = {(): np.ones(len(z))}
    columns = z.T.copy()
    for power in range(1, degree + 1):
        for factors in combinations_with_replacement(range(len(columns)), power):
            terms[factors] = terms[factors[:-1]] * columns[factors[-1]]
    return np.array(list(terms.values())).T
