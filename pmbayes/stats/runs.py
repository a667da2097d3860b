"""Chains that are separate fits, each of which gives independent draws from its own approximation.

Where such runs disagree, their joint ESS is tiny and hides any error. Yet no run has a start to
forget, so each can be compared with the reference on its own.
"""

import math
from collections.abc import Sequence

import numpy as np

from pmbayes.base.arrays import Floats, evenly
from pmbayes.stats.ess import distinct_size
from pmbayes.stats.findings import Finding, by_quantiles
from pmbayes.stats.scale import Summary
from pmbayes.stats.significance import Estimate, difference_p
from pmbayes.stats.statistic import Sample

_SHIFT, _RATIO = 0.5, 1.5  # a mean so many sd off, or an sd off by this factor, is far off
_LEAST_RUNS, _LEAST_DRAWS = 2, 100  # with fewer, draws cannot show that they are separate fits
_CORRELATED = 0.1  # an autocorrelation at lag 1 that marks a Markov chain, unless chance gives it
_COMPARED = 16  # the most runs between which a valley is sought
_LEVELS = np.linspace(0.005, 0.995, 34)  # of the quantiles that show a valley, 3% apart
_VALLEY = 2.5  # the density rises by this factor on both sides of a valley


def look_like_fits(draws: Sample, reference: Sample) -> bool:
    """Whether the draws of each chain are independent, and no chain can be stuck in a mode."""
    z = draws.z
    if len(z) < _LEAST_RUNS or z.shape[1] < _LEAST_DRAWS or not z.size:
        return False
    if reference.labels is not None or not all(map(_is_independent, z)):
        return False
    return not _valley_between(z, reference.z.reshape(reference.size, -1))


def _is_independent(chain: Floats) -> bool:
    """Whether draws (draw, column) are independent. Repeats in a row count once."""
    moved = chain[np.append(True, np.diff(chain, axis=0).any(axis=1))]
    if len(moved) < _LEAST_DRAWS:
        return False
    above = moved > np.median(moved, axis=0)
    centred = above - above.mean(axis=0)
    together, variance = (centred[1:] * centred[:-1]).mean(axis=0), centred.var(axis=0)
    limit = max(_CORRELATED, 4.5 / math.sqrt(len(moved)))
    return bool((together <= limit * variance).all() and np.ptp(moved, axis=0).all())


def _valley_between(z: Floats, true: Floats) -> bool:
    """Whether the reference has two modes along any direction in which the chains lie apart."""
    centres, true = z[:_COMPARED].mean(axis=1), evenly(true, 20_000)
    offsets = centres - centres.mean(axis=0)
    apart = np.abs(offsets).max(axis=0) > _SHIFT / 2
    projections = np.hstack([true[:, apart], true @ offsets.T])
    widths = np.diff(np.quantile(projections, _LEVELS, axis=0), axis=0)
    before, after = np.minimum.accumulate(widths), np.minimum.accumulate(widths[::-1])[::-1]
    return bool((widths > _VALLEY * np.maximum(before, after)).any())


def all_far_off(
    draws: Sample, summaries: Sequence[Summary], level: float, *, resampled: bool
) -> list[Finding]:
    """A finding if every run is far off, in the mean or the sd of some variable.

    `summaries` are the reference's, by column. If the runs may be `resampled` from particles that
    are correct, a repeated draw counts once. The runs are independent, so the chance that all
    have p-values under the largest is a power of that.
    """
    z, smooth = draws.z, draws.columns.smooth
    if not z.size:
        return []
    means, variances = z.mean(axis=1), z.var(axis=1)
    ratios = np.sqrt(variances.clip(1e-300))
    errors = np.stack([np.abs(means) / _SHIFT, np.abs(np.log(ratios)) / math.log(_RATIO)], axis=1)
    if not (errors.max(axis=(1, 2)) > 1).all():
        return []

    def chance(run: int, aspect: int, k: int) -> float:
        series, true = z[run, :, k], summaries[smooth[k]]
        if aspect:
            series = (series - series.mean()) ** 2
        size = distinct_size(draws.p[run]) if resampled else len(series)
        ours = Estimate(series.mean(), series.var(), size)
        return difference_p(ours, true.spread if aspect else true.mean)

    def worst(values: Floats) -> tuple[int, int]:
        """The aspect (0 for the mean, 1 for the sd) and column that are worst. Means go first."""
        aspect = int(values[0].max() <= 1 and values[1].max() > values[0].max())
        return aspect, int(values[aspect].argmax())

    largest = max(chance(run, *worst(errors[run])) for run in range(len(z)))
    if not (p_value := min(largest * errors[0].size, 1.0) ** len(z)) < level:
        return []
    aspect, k = worst(errors.min(axis=0))
    shared = errors[:, aspect, k].min() > 1
    if not shared:
        aspect, k = worst(errors.max(axis=0))
    name = draws.columns.names[smooth[k]]
    text = f"the mean of {name} is {_shift_words(means[:, k])}"
    if aspect:
        text = f"the sd of {name} is {_span(ratios[:, k])} times the posterior's"
    text += by_quantiles(draws.columns.scales[smooth[k]])
    if len(z) > 1 and shared:
        text = f"in all {len(z):,} runs, {text}"
    elif len(z) > 1:
        text = f"each of the {len(z):,} runs is far off in some variable, and {text}"
    sizes = ratios[:, k] - 1 if aspect else means[:, k]
    size = float(sizes[np.abs(sizes).argmax()])
    return [Finding(name, "runs", size, p_value, "far off", text, (name,))]


def _shift_words(shifts: Floats) -> str:
    low, high = shifts.min(), shifts.max()
    if low < 0 < high:
        return f"from {-low:.2f} sd too low to {high:.2f} sd too high"
    return f"{_span(np.abs(shifts))} sd too {'high' if high > 0 else 'low'}"


def _span(values: Floats) -> str:
    return " to ".join(dict.fromkeys(f"{end:.2f}" for end in (values.min(), values.max())))
