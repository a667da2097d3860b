"""Whether points have the same distribution before and after they were moved.

Any function of a point then has the same mean on both sides, so the sum of its paired differences
is near 0 (Gandy and Scott 2020).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from pmbayes.base.arrays import Floats
from pmbayes.stats.mixing import rank_normalised

_BLOCK = 10  # this many neighbours' differences are summed, as draws of NUTS are not independent
_CLIP = 3.0  # normal scores are clipped here, so that no one point weighs much
_OF_PAIRS = 0.2  # the share of the false alarms that goes to pairs of coordinates
_WITH_SIZES = 500  # with more coordinates, pairs of their absolute values are not tested
_FOLDED_MEAN = 0.8  # of the absolute value of a standard normal
_AT_ONCE = 4_000_000  # the most products that are in memory


class Change(NamedTuple):
    """A mean that moved by `errors` standard errors."""

    what: str
    errors: float

    def __str__(self) -> str:
        way = "rose" if self.errors > 0 else "fell"
        return f"{self.what} {way} by {abs(self.errors):.1f} standard errors"


def beyond_chance(
    before: Floats, after: Floats, names: Sequence[str], level: float
) -> list[Change]:
    """The changes in points (point, column), the largest first. Column 0 is their log density.

    If the distribution is the same, the chance of any is `level`.
    """
    z = rank_normalised(np.stack([before.T, after.T], axis=1)).clip(-_CLIP, _CLIP)
    blocks = max(len(before) // _BLOCK, 1)

    def limit(share: float, tests: int) -> float:
        return -float(stdtrit(blocks, share * level / 2 / max(tests, 1)))

    single = limit(1 - _OF_PAIRS, 2 * len(names))
    each = []
    for name, sides in zip(names, z, strict=True):
        each += [Change(name, _errors(sides)), Change(f"the spread of {name}", _errors(sides**2))]
    found = [change for change in each if abs(change.errors) > single]
    features, words = z[1:], list(names[1:])
    if len(words) <= _WITH_SIZES:
        features = np.concatenate([features, np.abs(features) - _FOLDED_MEAN])
        words += [f"the size of {name}" for name in words]
    first, second = np.triu_indices(len(words), 1)
    errors = _of_products(features)[first, second]
    for k in np.argsort(-np.abs(errors))[:3]:
        if abs(errors[k]) > limit(_OF_PAIRS, len(errors)):
            pair = f"the correlation of {words[first[k]]} and {words[second[k]]}"
            found.append(Change(pair, float(errors[k])))
    return sorted(found, key=lambda change: -abs(change.errors))


def _errors(sides: Floats) -> float:
    """The change in the mean of (before or after, point) values, in standard errors.

    An irreversible kernel may balance many small moves by a rare large one that was not seen. So
    the error includes one move of twice the whole range.
    """
    sums = np.add.reduceat(sides[1] - sides[0], np.arange(0, sides.shape[1], _BLOCK))
    return float(sums.sum() / math.sqrt(sums @ sums + (2 * np.ptp(sides)) ** 2 or 1))


def _of_products(features: Floats) -> Floats:
    """`_errors` for the product of each two features (feature, before or after, point)."""
    count, blocks = len(features), features.shape[-1] // _BLOCK
    cut = features[..., : blocks * _BLOCK].astype(np.float32).reshape(count, 2, blocks, _BLOCK)
    by_block = cut.transpose(2, 0, 1, 3).reshape(blocks, count, 2 * _BLOCK)
    signs = np.repeat(np.array([-1, 1], dtype=np.float32), _BLOCK)
    total, squares = np.zeros((2, count, count))
    for some in np.array_split(by_block, min(1 + blocks * count**2 // _AT_ONCE, max(blocks, 1))):
        sums = (some * signs) @ some.swapaxes(1, 2)
        total += sums.sum(axis=0, dtype=float)
        squares += np.einsum("bij,bij->ij", sums, sums)
    largest = np.abs(features).max(axis=(1, 2))
    return total / np.sqrt(squares + (4 * np.outer(largest, largest)) ** 2 + 1e-300)
