"""An error along a ridge or in an oblique direction, which no marginal shows."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.stats.joint import Whitened, rows
from pmbayes.stats.statistic import QUANTITY, Sample, Statistic

_DRAWS = 10_000  # of each side, for projection pursuit
_OUTER, _MIXTURES = 6, 8  # the most eigenvectors at each end that are mixed, and in how many ways
_LEVELS = (np.arange(50) + 0.5) / 50  # of the quantiles by which candidates are ranked
_NAMED, _VISIBLE = 3, 0.1  # the most terms in a contrast's name, and their least coefficient


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """Yield the contrasts whose mean, spread and shape differ most, and the Mahalanobis radius."""
    if len(reference.columns.smooth) < 2:
        return
    white = draws.once(Whitened, reference)
    ours, true = rows(draws.once(white.of)), rows(reference.once(white.of))
    rounding = white.noise[:, None] * white.matrix
    axes = np.linalg.eigh(np.cov(ours.T) + rounding.T @ rounding)[1]
    total = np.linalg.solve(white.matrix, np.ones(len(white.matrix)))
    misshapen = _projection_pursuit(ours, true, total)
    for axis in (ours.mean(axis=0), axes[:, 0], axes[:, -1], misshapen):
        yield _contrast(white, white.matrix @ axis)
    yield Statistic(
        "the distance from the centre",
        QUANTITY,
        lambda sample: np.linalg.norm(white.varying(sample), axis=-1).astype(float),
        resolution=1e-3,
    )


def _contrast(white: Whitened, direction: Floats) -> Statistic:
    """A combination of standardised columns, named by its largest terms."""
    direction = direction / (np.abs(direction).max() or 1.0)
    largest = [k for k in np.argsort(-np.abs(direction)) if abs(direction[k]) > _VISIBLE]
    terms = [f"{direction[k]:+.1f} {white.names[k]}" for k in largest[:_NAMED]]
    if len(largest) > _NAMED:
        terms.append("...")
    return Statistic(
        f"the contrast ({' '.join(terms)})",
        QUANTITY,
        lambda sample: sample.z[..., white.chosen] @ direction,
        [white.names[k] for k in largest[:_NAMED]],
        resolution=float(np.linalg.norm(direction * white.noise)),
        bounded=True,
    )


def _projection_pursuit(ours: Floats, true: Floats, total: Floats) -> Floats:
    """The direction in whitened draws whose shape differs most, by projection pursuit."""
    ours, true = (rows(side, _DRAWS).clip(-8, 8) for side in (ours, true))

    def gap(moment: Callable[[Floats], Floats]) -> Floats:
        return moment(ours) / len(ours) - moment(true) / len(true)

    def power_step(directions: Floats, power: Callable[[Floats], Floats]) -> Floats:
        """A step of the power method, on the difference of a moment along each direction."""
        return _unit(gap(lambda z: z.T @ power(z @ directions)))

    # The starts are the columns' sum, the reference's extreme axes, and where it is most skewed.
    extremes = np.eye(len(total))[:, [0, -1]]
    starts = _unit(np.column_stack([total, extremes, gap(lambda z: _by_radius(z).sum(axis=0))]))
    outer = min(1 + len(total) // 6, _OUTER)
    tailed = _unit(np.hstack([starts, _mixtures(gap(lambda z: _by_radius(z).T @ z), outer)]))
    skewed = starts
    for _ in range(2 + 2 * outer):
        skewed = power_step(skewed, np.square)
        tailed = power_step(tailed, lambda y: y * (y * y - 3))
    return _most_apart(np.hstack([starts, skewed, tailed]), ours, true)


def _unit(directions: Floats) -> Floats:
    return (directions / (np.linalg.norm(directions, axis=0) + 1e-30)).astype(np.float32)


def _by_radius(z: Floats) -> Floats:
    """Each draw times its centred squared radius. Sums of these give third and fourth moments."""
    return z * ((z**2).sum(axis=1, keepdims=True) - z.shape[1])


def _mixtures(fourth_moments: Floats, outer: int) -> Floats:
    """The extreme eigenvectors, and signed sums of the `outer` ones, which noise mixes up."""
    axes = np.linalg.eigh(fourth_moments)[1]
    low, high = axes[:, :outer], axes[:, ::-1][:, :outer]
    signs = np.array(list(product([1, -1], repeat=outer))[: min(2 ** (outer - 1), _MIXTURES)]).T
    return np.hstack([low[:, :1], high[:, :1], low @ signs, high @ signs])


def _most_apart(candidates: Floats, ours: Floats, true: Floats) -> Floats:
    """The candidate along which the quantiles differ most, of those where the reference varies."""
    first, second = (np.sort(candidates.T @ side.T) for side in (ours, true))
    quantiles = [side[:, (_LEVELS * side.shape[1]).astype(int)] for side in (first, second)]
    apart = ((quantiles[0] - quantiles[1]) ** 2).sum(axis=1)
    return candidates[:, np.where(second.std(axis=1) > 0.5, apart, 0).argmax()].astype(float)
