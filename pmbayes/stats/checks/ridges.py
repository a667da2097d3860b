"""A thin curved ridge of the wrong width, as when only a product is identified."""

from collections.abc import Callable, Iterator

import numpy as np

from pmbayes.base.arrays import Bools, Floats, Ints, evenly
from pmbayes.stats import polynomials
from pmbayes.stats.statistic import QUANTITY, Sample, Statistic

_RIDGES = 4  # the most that are tested
_THIN, _FLAT = 0.25, 1e-3  # in posterior sd: the widest ridge, and the width of a mere plane
_CLEAR = 30  # a ridge must be this many times as wide as the rounding
# The polynomials that are tried, as (number of predictors, degree).
_SHAPES = ((polynomials.PREDICTORS, 2), (3, 4), (2, 6), (1, 8), (3, polynomials.ADDITIVE))

Residual = Callable[[Floats], Floats]  # how far draws (draw, column) lie from a ridge's crest


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """Yield the residuals of the thinnest ridges, from polynomials in the values or their logs."""
    columns, some = reference.columns, evenly(reference.rows, polynomials.ROWS)
    least, ridges = reference.rows.min(axis=0), []
    positive = (least > 1e-8 * some.max(axis=0)) & (least > 0) & (columns.noise < 1e-5)
    unlogged = np.zeros_like(positive)
    for used in polynomials.groups(columns):
        straight = _fitted(some, used, 1, unlogged, least)(some).std()
        if straight < _FLAT:
            continue
        log_choices = [unlogged, positive] if positive[used].any() else [unlogged]
        fits = [
            _fitted(some, used[: 1 + predictors], degree, logged, least)
            for predictors, degree in _SHAPES
            for logged in log_choices
        ]
        residual = min(fits, key=lambda fit: fit(some).std())
        width = residual(some).std()
        if 1e-4 + _CLEAR * columns.noise[used].max() < width < min(_THIN, straight / 2):
            ridges.append((width, _quantity(columns.names[used[0]], residual)))
    yield from (quantity for _, quantity in sorted(ridges, key=lambda ridge: ridge[0])[:_RIDGES])


def _fitted(some: Floats, used: Ints, degree: int, logged: Bools, least: Floats) -> Residual:
    floor = np.where(logged, least / 1e3, 1.0)[used]  # wrong draws may not be positive

    def transformed(p: Floats) -> Floats:
        return np.where(logged[used], np.log(p[:, used].clip(floor)), p[:, used])

    standard = polynomials.standardiser(transformed(some))
    residual = polynomials.residual(standard(transformed(some)), degree)
    return lambda p: residual(standard(transformed(p)).clip(-1e3, 1e3))


def _quantity(variable: str, residual: Residual) -> Statistic:
    name = f"the residual of {variable} given other variables"
    return Statistic(name, QUANTITY, lambda x: np.array(list(map(residual, x.p))), [variable])
