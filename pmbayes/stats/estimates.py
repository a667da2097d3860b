"""A quantity's mean, sd and quantiles, or an event's probability, with their Monte Carlo errors.

To first order, each estimate errs by the mean of a series with one term a draw, such as x − mean,
or whether x is under a quantile. So one estimate of the variance of a mean serves them all, with
or without weights.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from pmbayes.base.arrays import Floats, Ints
from pmbayes.stats import mixing, pareto

OF_A_NUMBER, OF_AN_EVENT = ("mean", "sd", "q5", "q50", "q95"), ("probability",)
_LEVELS = np.array([0.05, 0.5, 0.95])
_BLOCKS = 250  # a chain is averaged into so many, which keeps its long memory and saves the time
_MANY_CHAINS = 20  # the means of so many chains alone show the error
_APART = 0.001  # the chance that chains which agree are taken to disagree
_WINDOW, _JUMP = 2.0, 3.5  # standard errors of a rank, to find a slope over, and to look for a jump
_ATOMS = 5  # if the draws near a quantile have no more values, it moves by jumps
_HEAVY, _NO_VARIANCE = 10.0, 0.5  # the kurtosis at which a tail is fitted, and the k that ends it


@dataclass(frozen=True, eq=False)
class Dependence:
    """What is known of how some draws depend on each other.

    Attributes
    ----------
    independent : whether they are known not to, within a chain
    runs : whether each chain is a fit of its own
    copies : if some draws are repeated, a number for each that its copies share
    shared_error : the share of a quantity's variance that errs for all draws alike
    """

    independent: bool = False
    runs: bool = False
    copies: Ints | None = None
    shared_error: float = 0.0


@dataclass(frozen=True, eq=False)
class Measured:
    """The statistics of one quantity.

    Attributes
    ----------
    variances : of their Monte Carlo errors; NaN where the quantity's tails are too heavy for one
    spreads : the variance between chains or runs, where they disagree, and otherwise 0
    jumps : the statistics that lie between two values of a count, and so may be a whole step off
    by_run : their values in each run, if the chains are runs
    """

    statistics: tuple[str, ...]
    values: Floats
    variances: Floats
    spreads: Floats
    jumps: tuple[str, ...] = ()
    by_run: Floats | None = None

    @property
    def mcse(self) -> Floats:
        """The standard errors. The spread counts whole, since a user's one run has all of it."""
        return np.sqrt(self.variances + self.spreads)


def measure(
    series: Floats, dependence: Dependence, *, is_event: bool, weights: Floats | None = None
) -> Measured:
    """The statistics of a finite (chain, draw) series, under any `weights` with mean 1.

    Runs are not pooled, as that would add their disagreement to the sd.
    """
    if not (dependence.runs and 1 < len(series) < _MANY_CHAINS and weights is None):
        return _pooled(series, dependence, is_event, weights)
    copies = [None] * len(series) if dependence.copies is None else dependence.copies[:, None]
    runs = [
        _pooled(run[None], replace(dependence, copies=its_copies), is_event, None)
        for run, its_copies in zip(series, copies, strict=True)
    ]
    values, variances = np.array([x.values for x in runs]), np.mean([x.variances for x in runs], 0)
    spreads = _spread(values.T, variances)
    statistics, jumps = runs[0].statistics, tuple(x for run in runs for x in run.jumps)
    return Measured(statistics, values.mean(axis=0), variances / len(runs), spreads, jumps, values)


def with_error(value: float, error: float) -> str:
    """A value ± its standard error, both to the second figure of the error."""
    if not error > 0:
        return f"{value:.3g}"
    digits = int(np.clip(1 - np.floor(np.log10(error)), 0, 15))
    return f"{value:.{digits}f} ± {error:.{digits}f}"


def _pooled(
    series: Floats, dependence: Dependence, is_event: bool, weights: Floats | None
) -> Measured:
    mean = float(np.average(series, weights=weights))
    centred = series - mean
    if is_event:
        variances, spreads = _errors(centred[None], dependence, weights)
        if (
            0 <= mean <= 1
        ):  # a rare event errs by more than its count shows (Agresti and Coull 1998)
            size = mean * (1 - mean) / variances[0] if variances[0] > 0 else _kish(series, weights)
            share = (mean * size + 2) / (size + 4)
            variances[0] = max(variances[0], share * (1 - share) / (size + 4))
        return Measured(OF_AN_EVENT, np.array([mean]), variances, spreads)
    variance = float(np.average(centred**2, weights=weights))
    distribution = _Distribution(series, weights)
    quantiles = distribution.at(_LEVELS)
    if not variance > (1e-13 * mean) ** 2:
        return Measured(OF_A_NUMBER, np.array([mean, 0, *quantiles]), np.zeros(5), np.zeros(5))
    below = [series <= quantile for quantile in quantiles]
    terms = [centred, (centred**2 - variance) / (2 * variance**0.5)]
    terms += [x - np.average(x, weights=weights) for x in below]
    variances, spreads = _errors(np.array(terms), dependence, weights)
    least = _LEVELS * (1 - _LEVELS) * variances[0] / variance  # for an atom at the end
    rank_variances = np.where(variances[2:] > 0, variances[2:], least)
    errors = np.sqrt(rank_variances)
    steps = list(map(distribution.step, _LEVELS, errors))
    smooth = map(distribution.slope, _LEVELS, errors)
    every = zip(steps, errors, smooth, strict=True)
    slopes = np.array([x if step is None else step / 2 / error for step, error, x in every])
    variances[2:], spreads[2:] = rank_variances * slopes**2, spreads[2:] * slopes**2
    if weights is None and _lacks_a_variance(centred, variance):
        variances[:2] = np.nan
    jumps = tuple(name for name, step in zip(OF_A_NUMBER[2:], steps, strict=True) if step)
    values = np.array([mean, variance**0.5, *quantiles])
    return Measured(OF_A_NUMBER, values, variances, spreads, jumps)


class _Distribution:
    """The quantile function of some draws."""

    def __init__(self, series: Floats, weights: Floats | None) -> None:
        if weights is None:
            self._values, self._levels = np.sort(series, axis=None), None
        else:
            order = np.argsort(series, axis=None)
            self._values = series.ravel()[order]
            self._levels = np.cumsum(weights.ravel()[order]) / weights.sum()

    def at(self, levels: Floats) -> Floats:
        return self._values[self._ranks(levels)]

    def step(self, level: float, error: float) -> float | None:
        """How far the quantile may jump, if its level has this error; None if it moves smoothly."""
        low, middle, high = self._ranks(level + error * np.array([-_JUMP, 0, _JUMP]))
        near = self._values[low : high + 1]
        if np.count_nonzero(np.diff(near)) >= _ATOMS:
            return None
        return float(max(near[-1] - self._values[middle], self._values[middle] - near[0]))

    def slope(self, level: float, error: float) -> float:
        """How far the quantile moves for each unit of level, around this one."""
        levels = (level + error * np.array([-_WINDOW, _WINDOW])).clip(0, 1)
        return float(np.ptp(self.at(levels)) / np.ptp(levels))

    def _ranks(self, levels: Floats) -> Ints:
        count = len(self._values)
        ranks = levels * count if self._levels is None else np.searchsorted(self._levels, levels)
        return ranks.clip(0, count - 1).astype(int)


def _errors(terms: Floats, dependence: Dependence, weights: Floats | None) -> tuple[Floats, Floats]:
    """The variance of the mean of each (series, chain, draw), and any spread between its chains."""
    terms = terms if weights is None else terms * weights
    _, chains, length = terms.shape
    squares, means = np.einsum("kcd,kcd->k", terms, terms) / (chains * length), terms.mean(axis=2)
    if chains >= _MANY_CHAINS and not dependence.runs:
        variances = within = means.var(axis=1, ddof=1) / chains
    elif dependence.independent or length < 2 * mixing.LEAST_DRAWS:
        variances = within = squares / (chains * length)
    else:
        step = max(length // _BLOCKS, 1)
        blocks = terms[..., : length // step * step].reshape(len(terms), chains, -1, step).mean(-1)
        variances, within = _by_ess(np.array([blocks, blocks - means[..., None]]))
    if dependence.copies is not None:  # resampled copies need not stand side by side
        sums = [np.bincount(dependence.copies.ravel(), x.ravel()) for x in terms]
        of_copies = np.square(sums).sum(axis=1) / (chains * length) ** 2
        variances, within = np.maximum(variances, of_copies), np.maximum(within, of_copies)
    return variances + dependence.shared_error * squares, _spread(means, chains * within)


def _by_ess(blocks: Floats) -> Floats:
    sds = blocks.std(axis=(-2, -1), keepdims=True)
    sizes = mixing.ess(mixing.split_chains(blocks / np.where(sds > 0, sds, 1)))
    return sds[..., 0, 0] ** 2 / sizes


def _spread(values: Floats, variances: Floats) -> Floats:
    """The variance of each row of chains' `values`, where it is clearly more than `variances`."""
    if (freedom := values.shape[1] - 1) < 1:
        return np.zeros(len(values))
    spreads = values.var(axis=1, ddof=1)
    with np.errstate(all="ignore"):
        return np.where(chdtrc(freedom, freedom * spreads / variances) < _APART, spreads, 0)


def _kish(series: Floats, weights: Floats | None) -> float:
    return series.size / (1 if weights is None else float(np.mean(weights**2)))


def _lacks_a_variance(centred: Floats, variance: float) -> bool:
    """Whether the tails are so heavy that the central limit theorem does not hold for the mean."""
    if np.mean(np.square(centred**2 / variance)) < _HEAVY:
        return False
    with np.errstate(all="ignore"):
        return (pareto.k_hat(np.log(np.abs(centred))) or 0) > _NO_VARIANCE
