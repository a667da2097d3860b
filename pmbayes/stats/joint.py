"""What the checks of joint shape share: whitened draws, and the pairs whose correlation is off."""

import numpy as np

from pmbayes.base.arrays import Floats, Ints, evenly
from pmbayes.stats.statistic import Sample

WIDEST = 400  # the most columns that are whitened
FEW = 50  # the most columns among which all triples are searched
_DRAWS_A_COLUMN = 8  # a covariance matrix needs this many draws for each column
_CLEAR = 10  # a direction counts as varying if its sd is this many times its rounding
_FOLDED_MEAN, _FOLDED_SD = 0.8, 0.6  # of the absolute value of a standard normal


def rows(z: np.ndarray, most: int | None = None) -> np.ndarray:
    """Draws (chain, draw, column) as (draw, column), thinned to at `most` so many."""
    flat = z.reshape(-1, z.shape[-1])
    return flat if most is None else evenly(flat, most)


def noise_floor(noise: Floats) -> Floats:
    """How much columns that are rounded by `noise` must vary, in sd, for it to mean anything."""
    return 1e-5 + _CLEAR * noise


def whitening(z: Floats, floor: Floats) -> Floats:
    """A matrix that makes (draw, column) uncorrelated, with its narrowest direction first.

    A direction that varies by less than `floor`, as the sum of a simplex does, stays small.
    """
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(z.T)) + np.diag(floor**2))
    return axes / np.sqrt(np.maximum(variances, 1e-10))


class Whitened:
    """The coordinates in which the reference is uncorrelated. Checks share one, by `Sample.once`.

    Attributes
    ----------
    chosen : the columns of `Sample.z` that are used; if too many, those that correlate most wrongly
    matrix : maps those columns, once centred, to the coordinates
    clear : a mask of the coordinates that vary by more than rounding
    """

    def __init__(self, draws: Sample, reference: Sample) -> None:
        gaps = np.abs(draws.once(correlation_gaps, reference)[1]).reshape(2, -1).max(axis=0)
        count = min(WIDEST, draws.size // _DRAWS_A_COLUMN, reference.size // _DRAWS_A_COLUMN)
        self.chosen = np.sort(np.argsort(-gaps)[: max(count, 2)])
        columns = reference.columns.smooth[self.chosen]
        self.names = reference.columns.named(columns)
        self.noise = noise_floor(reference.columns.noise[columns])
        true = rows(reference.z)[:, self.chosen]
        self._centre, self.matrix = true.mean(axis=0), whitening(true, self.noise)
        self.clear = rows(reference.once(self.of)).var(axis=0) > 0.5

    def of(self, sample: Sample) -> Floats:
        """A sample's draws in these coordinates, as (chain, draw, coordinate)."""
        white = (sample.z[..., self.chosen] - self._centre) @ self.matrix
        return white.clip(-1e6, 1e6).astype(np.float32)

    def varying(self, sample: Sample) -> Floats:
        """Only the `clear` coordinates, since whitening magnifies rounding in the others."""
        return sample.once(self.of)[..., self.clear]


def features(z: np.ndarray, numbers: Ints) -> Floats:
    """Of K columns, feature k is column k and feature K + k its absolute value, standardised."""
    near = z[..., numbers % z.shape[-1]].clip(-4, 4)
    return np.where(numbers >= z.shape[-1], (np.abs(near) - _FOLDED_MEAN) / _FOLDED_SD, near)


def correlation_gaps(draws: Sample, reference: Sample) -> tuple[Ints, Floats]:
    """For each of the `features`, the other whose correlation with it is most off, and by how much.

    All pairs are searched, a block at a time, so memory grows only with the number of columns.
    """
    size = draws.z.shape[-1]
    numbers, sides = np.arange(2 * size), []
    for sample in (draws, reference):
        some = rows(sample.z, 20_000 if size <= 100 else 5_000).astype(np.float32)
        centred = features(some, numbers)
        centred -= centred.mean(axis=0)
        sides.append(centred / (np.linalg.norm(centred, axis=0) + 1e-30))
    partners, largest = np.empty(2 * size, dtype=int), np.empty(2 * size)
    for block in np.array_split(numbers, 1 + size // 128):
        ours, true = (np.arctanh((x[:, block].T @ x).clip(-0.999, 0.999)) for x in sides)
        gaps = np.where(block[:, None] % size == numbers % size, 0, ours - true)
        partners[block] = np.abs(gaps).argmax(axis=1)
        largest[block] = gaps[np.arange(len(block)), partners[block]]
    return partners, largest
