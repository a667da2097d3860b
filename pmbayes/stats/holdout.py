"""Splits the draws and the reference into independent halves: one to learn on, one to test on."""

from collections.abc import Sequence

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.stats.ess import draw_hashes

_HALF_SIZE = 20_000  # longer samples are thinned to about so many draws in a half
_OVERLAP = 0.01  # two sets overlap if more than this share of one is in the other
_LEAST_HALF = 10  # draws in a half

Split = tuple[Floats, Floats]


def split_both(
    draws: Floats, reference: Floats, rng: np.random.Generator, *, countable: bool
) -> list[Split]:
    """Split the draws and the reference. A draw that is in both goes to the same half of each.

    Unless draws are `countable`, equal draws are no sign that one was copied.
    """
    sides = [_thinned(draws), _thinned(reference)]
    if countable and overlap(*sides) and (splits := _split_by_value(sides, rng)):
        return splits
    return [split(p, rng, countable=countable) for p in sides]


def split(p: Floats, rng: np.random.Generator, *, countable: bool) -> Split:
    """Split into two sets of whole chains, unless those share draws, as after resampling.

    A single chain is cut in the middle.
    """
    p = _thinned(p)
    first, second = np.array_split(p, 2, axis=0 if len(p) > 1 else 1)
    if countable and overlap(second, first) and (splits := _split_by_value([p], rng)):
        return splits[0]
    return first, second


def overlap(some: Floats, others: Floats) -> bool:
    """Whether more than a few of `some` draws are among the `others`."""
    # Sorting both takes a fraction of the time of `np.isin`.
    sought, known = (np.sort(draw_hashes(p), axis=None) for p in (some, others))
    nearest = known[np.searchsorted(known, sought).clip(max=len(known) - 1)]
    return bool((nearest == sought).mean() > _OVERLAP)


def _thinned(p: Floats) -> Floats:
    return p[:, :: max(1, min(p[..., 0].size // (2 * _HALF_SIZE), p.shape[1] // _LEAST_HALF))]


def _split_by_value(sides: Sequence[Floats], rng: np.random.Generator) -> list[Split]:
    """Send each distinct draw to one half at random. Gives [] if a half would be too small."""
    hashes = [draw_hashes(p) for p in sides]
    distinct = np.unique(np.concatenate(hashes, axis=None))
    goes_first = rng.permutation(len(distinct)) % 2 == 0
    masks = [goes_first[np.searchsorted(distinct, of_side)] for of_side in hashes]
    if min(min(mask.sum(), (~mask).sum()) for mask in masks) < _LEAST_HALF:
        return []
    return [(p[mask][None], p[~mask][None]) for p, mask in zip(sides, masks, strict=True)]
