"""Why chains fall short: whether they are slow or apart, which of them, and in what."""

import numpy as np
from scipy.special import chdtri

from pmbayes.arrays import Floats, Ints
from pmbayes.errors import listing
from pmbayes.stats import mixing

_SHOWN = 4  # chains in a message
_FAR = 4.0  # sd from where chains settle, at which they are still warming up


def ess_within(series: Floats) -> float:
    """The least ESS that a (chain, draw) series would have if the halves of its chains agreed.

    Slow chains have a small one too. Chains that are apart, or differ by chance, do not.
    """
    split = mixing.halves(series)
    low, high = np.quantile(series, mixing.TAILS)
    views = np.array(
        [mixing.scores(split), mixing.scores(mixing.folded(split)), split <= low, split <= high]
    )
    return float(mixing.ess(views - views.mean(axis=-1, keepdims=True)).min())


def rhat_by_chance(within: Floats, chains: int, chance: float) -> Floats:
    """The R-hat that sound chains pass with this `chance`, if their ESS is `within`.

    The variance of the half-chains' means is a χ², over the ESS of each.
    """
    halves = 2 * max(chains, 2)
    return np.sqrt(1 + chdtri(halves - 1, chance) / (halves - 1) / (within / halves))


def stuck(series: Floats) -> Ints:
    """The chains of a (chain, draw) series that never move."""
    return np.flatnonzero(np.ptp(series, axis=1) == 0)


def warm_up(series: Floats) -> int:
    """How many first draws of most chains lie far from where all second halves settle."""
    late = series[:, series.shape[1] // 2 :]
    is_far = np.median(np.abs(series - late.mean()), axis=0) > _FAR * late.std()
    return int(is_far.argmin())


def which_chains(series: Floats, name: str) -> str:
    """Words for how the chains of a (chain, draw) series disagree most. They count from 1."""
    if len(still := stuck(series)):
        return f"{name} is {series[still[0], 0]:.3g} in every draw of chain {still[0] + 1}"
    if count := warm_up(series):
        settled = np.median(series[:, count:])
        start = max(series[:, 0], key=lambda value: abs(value - settled))
        return f"{name} starts as far out as {start:.3g}, and later has a median of {settled:.3g}"
    level, spread = mixing.scores(series), mixing.scores(mixing.folded(series))
    early, late = np.split(mixing.halves(level), 2)
    gaps = [np.diff(np.sort(z.mean(axis=1))).max(initial=0) for z in (level, spread)]
    if abs(late.mean() - early.mean()) >= max(gaps):
        first, second = map(np.median, np.split(mixing.halves(series), 2))
        return (
            f"{name} drifts, from a median of {first:.3g} in the chains' first halves to "
            f"{second:.3g} in the second"
        )
    by_level = 2 * gaps[0] >= gaps[1]  # a chain that sits apart is far from the median too
    means = (level if by_level else spread).mean(axis=1)
    order = np.argsort(means)
    few, many = sorted(np.split(order, [np.diff(means[order]).argmax() + 1]), key=len)
    what, measure = ("median", np.median) if by_level else ("sd", np.std)
    chains = listing((str(k + 1) for k in np.sort(few)), _SHOWN)
    return (
        f"the {what} of {name} is {measure(series[few]):.3g} in chain{'s' if len(few) > 1 else ''} "
        f"{chains}, and {measure(series[many]):.3g} in the rest"
    )


def rhat_once_sorted(p: Floats) -> float:
    """The largest R-hat of draws (chain, draw, column), with each draw's values put in order."""
    return float(np.fmax.reduce(mixing.rhat(np.moveaxis(np.sort(p), -1, 0))))


def correlations(p: Floats, signal: np.ndarray) -> Floats:
    """Of each column's normal scores with a (chain, draw) `signal`; 0 for a constant."""
    centred = (signal - signal.mean()).ravel() / signal.std() / signal.size
    return np.array([mixing.scores(p[..., k]).ravel() @ centred for k in range(p.shape[-1])])
