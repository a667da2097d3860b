"""Two halves of each side, such that what is learnt from one owes nothing to the other."""

from collections.abc import Sequence

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.stats.ess import draw_hashes

_MOST = 20_000  # draws in a half, unless its chains would become too short
_SHARED = 0.01  # of the draws, from which on two sets overlap
_LEAST = 10  # draws in a half

Halves = tuple[Floats, Floats]


def both(sides: Sequence[Floats], rng: np.random.Generator, *, countable: bool) -> list[Halves]:
    """Of the draws and the reference. Draws that both hold go to the same half of each.

    If they are not `countable`, equal draws are no sign of sharing.
    """
    ours, true = map(_thinned, sides)
    if countable and overlap(ours, true) and (dealt := _dealt([ours, true], rng)):
        return dealt
    return [of_one(p, rng, countable) for p in (ours, true)]


def of_one(p: Floats, rng: np.random.Generator, countable: bool) -> Halves:
    """Two sets of whole chains, unless both hold the same draws, as after resampling."""
    p = _thinned(p)
    first, second = np.array_split(p, 2, axis=0 if len(p) > 1 else 1)
    if countable and overlap(second, first) and (dealt := _dealt([p], rng)):
        return dealt[0]
    return first, second


def overlap(some: Floats, others: Floats) -> bool:
    """Whether more than a few of `some` draws are among the `others`."""
    # Sorting both takes a fraction of the time of `np.isin`.
    sought, known = (np.sort(draw_hashes(p), axis=None) for p in (some, others))
    nearest = known[np.searchsorted(known, sought).clip(max=len(known) - 1)]
    return bool((nearest == sought).mean() > _SHARED)


def _thinned(p: Floats) -> Floats:
    return p[:, :: max(1, min(p[..., 0].size // (2 * _MOST), p.shape[1] // _LEAST))]


def _dealt(sides: Sequence[Floats], rng: np.random.Generator) -> list[Halves]:
    """Each distinct draw goes to one half at random, on all sides; none if too few differ."""
    hashes = [draw_hashes(p) for p in sides]
    distinct = np.unique(np.concatenate(hashes, axis=None))
    goes_first = rng.permutation(len(distinct)) % 2 == 0
    masks = [goes_first[np.searchsorted(distinct, own)] for own in hashes]
    if min(min(mask.sum(), (~mask).sum()) for mask in masks) < _LEAST:
        return []
    return [(p[mask][None], p[~mask][None]) for p, mask in zip(sides, masks, strict=True)]
