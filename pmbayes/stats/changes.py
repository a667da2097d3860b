"""Whether points have the same distribution before and after they were moved.

Any function of a point then has the same mean on both sides, so the sum of its paired differences
is near 0 (Gandy and Scott 2020).
"""

from collections.abc import Sequence
from dataclasses import dataclass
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
_PAIRS_NAMED = 3


class Change(NamedTuple):
    """A mean that moved by `errors` standard errors. A correlation's names its two `columns`."""

    what: str
    errors: float
    columns: tuple[int, ...] = ()

    def __str__(self) -> str:
        way = "rose" if self.errors > 0 else "fell"
        return f"{self.what} {way} by {abs(self.errors):.1f} standard errors"


def normal_scores(before: Floats, after: Floats) -> Floats:
    """The scores (column, before or after, point) of points (point, column), ranked together."""
    return rank_normalised(np.stack([before.T, after.T], axis=1)).clip(-_CLIP, _CLIP)


@dataclass(frozen=True)
class PairedTest:
    """How the standard error of a paired difference is estimated.

    Attributes
    ----------
    freedom : its degrees of freedom
    block : the number of neighbouring points whose differences are summed first
    design_effect : the factor by which any other dependence between points widens its variance
    is_reversible : whether the kernel is known to be
        An irreversible one may balance many small moves by a rare large one that was not seen. So
        the error then includes one move of twice the whole range.
    """

    freedom: float
    block: int = 1
    design_effect: float = 1.0
    is_reversible: bool = False

    def limit(self, level: Floats | float) -> Floats:
        """The standard errors that a change passes with chance `level`, in either direction."""
        return -stdtrit(self.freedom, level / 2)

    def errors(self, features: Floats) -> Floats:
        """The change in the mean of each (..., before or after, point), in standard errors."""
        differences = features[..., 1, :] - features[..., 0, :]
        sums = np.add.reduceat(differences, np.arange(0, features.shape[-1], self.block), axis=-1)
        return self._ratio(sums.sum(axis=-1), (sums**2).sum(axis=-1), np.ptp(features, (-2, -1)))

    def of_pairs(self, scores: Floats, names: Sequence[str], level: float) -> list[Change]:
        """The clearest changes in the correlation of two columns, or of their absolute values."""
        features, words = scores, list(names)
        if len(names) <= _WITH_SIZES:
            features = np.concatenate([scores, np.abs(scores) - _FOLDED_MEAN])
            words += [f"the size of {name}" for name in names]
        first, second = np.triu_indices(len(words), 1)
        errors = self._of_products(features)[first, second]
        limit = self.limit(level / max(len(errors), 1))
        return [
            Change(
                f"the correlation of {words[first[k]]} and {words[second[k]]}",
                float(errors[k]),
                (int(first[k]) % len(names), int(second[k]) % len(names)),
            )
            for k in np.argsort(-np.abs(errors))[:_PAIRS_NAMED]
            if abs(errors[k]) > limit
        ]

    def _of_products(self, features: Floats) -> Floats:
        """`errors` for the product of each two features (feature, before or after, point)."""
        count, size, blocks = len(features), self.block, features.shape[-1] // self.block
        cut = features[..., : blocks * size].astype(np.float32).reshape(count, 2, blocks, size)
        by_block = cut.transpose(2, 0, 1, 3).reshape(blocks, count, 2 * size)
        signs = np.repeat(np.array([-1, 1], dtype=np.float32), size)
        total, squares = np.zeros((2, count, count))
        parts = min(1 + blocks * count**2 // _AT_ONCE, max(blocks, 1))
        for some in np.array_split(by_block, parts):
            sums = (some * signs) @ some.swapaxes(1, 2)
            total += sums.sum(axis=0, dtype=float)
            squares += np.einsum("bij,bij->ij", sums, sums)
        largest = np.abs(features).max(axis=(1, 2))
        return self._ratio(total, squares, 2 * np.outer(largest, largest))

    def _ratio(self, total: Floats, squares: Floats, whole_range: Floats) -> Floats:
        unseen = 0 if self.is_reversible else 2 * whole_range
        return total / np.sqrt(self.design_effect * (squares + unseen**2) + 1e-300)


def beyond_chance(
    before: Floats, after: Floats, names: Sequence[str], level: float
) -> list[Change]:
    """The changes in points (point, column), the largest first. Column 0 is their log density.

    If the distribution is the same, the chance of any is `level`, whatever the kernel.
    """
    test, z = PairedTest(max(len(before) // _BLOCK, 1), _BLOCK), normal_scores(before, after)
    limit = test.limit((1 - _OF_PAIRS) * level / (2 * len(names)))
    each = []
    for name, sides in zip(names, z, strict=True):
        each.append(Change(name, float(test.errors(sides))))
        each.append(Change(f"the spread of {name}", float(test.errors(sides**2))))
    found = [change for change in each if abs(change.errors) > limit]
    found += test.of_pairs(z[1:], names[1:], _OF_PAIRS * level)
    return sorted(found, key=lambda change: -abs(change.errors))
