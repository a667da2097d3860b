"""Why chains fall short: whether they are slow or apart, which of them, and in what."""

import numpy as np
from scipy.special import chdtri

from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.errors import listing
from pmbayes.stats import mixing

_SHOWN = 4  # the most chains that a message lists
_MOVES = 0.1  # if chains move at fewer of their steps, the variable is a rare event
_FAR = 4.0  # chains that are this many sd from where they settle are still warming up


def ess_within(series: Floats) -> float:
    """The least ESS that a (chain, draw) series would have if the halves of its chains agreed.

    Slow chains have a small one too. Chains that are apart, or differ by chance, do not.
    """
    split = mixing.split_chains(series)
    low, high = np.quantile(series, mixing.TAILS)
    bulk, folded = mixing.rank_normalised(split), mixing.rank_normalised(mixing.folded(split))
    views = np.array([bulk, folded, split <= low, split <= high])
    return float(mixing.ess(views - views.mean(axis=-1, keepdims=True)).min())


def rhat_by_chance(within: Floats, chains: int, chance: float) -> Floats:
    """The R-hat that sound chains exceed with this `chance`, if their ESS is `within`.

    The variance of the half-chains' means is a χ², over the ESS of each.
    """
    split = 2 * max(chains, 2)
    return np.sqrt(1 + chdtri(split - 1, chance) / (split - 1) / (within / split))


def stuck(series: Floats) -> Ints:
    """The chains of a (chain, draw) series that never move, unless they only miss a rare event."""
    still = np.ptp(series, axis=1) == 0
    others = series[~still]
    if len(others) and np.mean(np.diff(others) != 0) < _MOVES:
        still &= series[:, 0] != np.median(others)
    return np.flatnonzero(still)


def warm_up(series: Floats) -> int:
    """How many first draws of most chains lie far from where all second halves settle."""
    late = series[:, series.shape[1] // 2 :]
    is_far = np.median(np.abs(series - late.mean()), axis=0) > _FAR * late.std()
    return int(is_far.argmin())


def which_chains(series: Floats, name: str) -> str:
    """Describe how the chains of a (chain, draw) series disagree most, counting them from 1."""
    if len(still := stuck(series)):
        return f"{name} is {series[still[0], 0]:.3g} in every draw of chain {still[0] + 1}"
    if count := warm_up(series):
        settled = np.median(series[:, count:])
        start = max(series[:, 0], key=lambda value: abs(value - settled))
        return f"{name} starts as far out as {start:.3g}, and later has a median of {settled:.3g}"
    early, late = np.split(mixing.split_chains(mixing.rank_normalised(series)), 2)
    if abs(late.mean() - early.mean()) >= max(map(_widest_gap, _level_and_spread(series))):
        first, second = map(np.median, np.split(mixing.split_chains(series), 2))
        return (
            f"{name} drifts, from a median of {first:.3g} in the chains' first halves to "
            f"{second:.3g} in the second"
        )
    return which_differ(series, name, "chain")


def which_differ(series: Floats, name: str, noun: str) -> str:
    """Describe the rows of a series that differ most from the rest. A row is called a `noun`."""
    level, spread = _level_and_spread(series)
    by_level = 2 * _widest_gap(level) >= _widest_gap(spread)  # one apart is far from the median too
    means = level if by_level else spread
    order = np.argsort(means)
    few, many = sorted(np.split(order, [np.diff(means[order]).argmax() + 1]), key=len)
    what, measure = ("median", np.median) if by_level else ("sd", np.std)
    chains = listing((str(k + 1) for k in np.sort(few)), _SHOWN)
    ours, others = measure(series[few]), measure(series[many])
    figures = next((n for n in range(3, 9) if f"{ours:.{n}g}" != f"{others:.{n}g}"), 3)
    return (
        f"the {what} of {name} is {ours:.{figures}g} in {noun}{'s' if len(few) > 1 else ''} "
        f"{chains}, and {others:.{figures}g} in the rest"
    )


def _level_and_spread(series: Floats) -> tuple[Floats, Floats]:
    """Each chain's mean normal score, of its draws and of their distances from the median."""
    level, spread = mixing.rank_normalised(series), mixing.rank_normalised(mixing.folded(series))
    return level.mean(axis=1), spread.mean(axis=1)


def _widest_gap(means: Floats) -> float:
    return float(np.diff(np.sort(means)).max(initial=0))


def is_share(series: Floats) -> bool:
    """Whether every draw lies strictly between 0 and 1, as a mixture's weight does."""
    return bool(((series > 0) & (series < 1)).all())


def rhat_once_mirrored(series: Floats) -> float:
    """The R-hat of a (chain, draw) share if x and 1 − x count as the same. NaN for no share."""
    return float(mixing.rhat(np.minimum(series, 1 - series))) if is_share(series) else np.nan
