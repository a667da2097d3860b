"""A thin curved ridge of the wrong width, as when only a product is identified."""

from collections.abc import Callable, Iterator

import numpy as np

from pmbayes.base.arrays import Bools, Floats, Ints, evenly
from pmbayes.stats import polynomials
from pmbayes.stats.statistic import QUANTITY, Sample, Statistic

_RIDGES = 4  # that are kept
_THIN, _FLAT = 0.25, 1e-3  # in posterior sd: the widest ridge, and one that is a plane
_CLEAR = 30  # times the rounding, that a ridge must be wide
# The numbers of partners, and the degrees, that are tried.
_SHAPES = ((polynomials.PARTNERS, 2), (3, 4), (2, 6), (1, 8), (3, polynomials.ADDITIVE))

Miss = Callable[[Floats], Floats]  # how far draws (draw, column) lie from a ridge's crest


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """A quantity for each of the thinnest: what a polynomial in the values or their logs misses."""
    columns, some = reference.columns, evenly(reference.rows, polynomials.ROWS)
    least, ridges = reference.rows.min(axis=0), []
    positive = (least > 1e-8 * some.max(axis=0)) & (least > 0) & (columns.noise < 1e-5)
    for used in polynomials.groups(columns):
        straight = _fitted(some, used, 1, np.zeros_like(positive), least)(some).std()
        if straight < _FLAT:
            continue
        views = [np.zeros_like(positive), positive][: 2 if positive[used].any() else 1]
        fits = [
            _fitted(some, used[: 1 + partners], degree, logged, least)
            for partners, degree in _SHAPES
            for logged in views
        ]
        miss = min(fits, key=lambda fit: fit(some).std())
        width = miss(some).std()
        if 1e-4 + _CLEAR * columns.noise[used].max() < width < min(_THIN, straight / 2):
            ridges.append((width, _probe(columns.names[used[0]], miss)))
    yield from (probe for _, probe in sorted(ridges, key=lambda ridge: ridge[0])[:_RIDGES])


def _fitted(some: Floats, used: Ints, degree: int, logged: Bools, least: Floats) -> Miss:
    floor = np.where(logged, least / 1e3, 1.0)[used]  # wrong draws may not be positive

    def view(p: Floats) -> Floats:
        return np.where(logged[used], np.log(p[:, used].clip(floor)), p[:, used])

    standard = polynomials.standardiser(view(some))
    miss = polynomials.residual(standard(view(some)), degree)
    return lambda p: miss(standard(view(p)).clip(-1e3, 1e3))


def _probe(name: str, miss: Miss) -> Statistic:
    what = f"{name}, given the variables that nearly fix it,"
    return Statistic(what, QUANTITY, lambda sample: np.array(list(map(miss, sample.p))), [name])
