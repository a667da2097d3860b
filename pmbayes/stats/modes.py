"""Whether draws give each mode of the reference its share."""

from collections.abc import Callable, Sequence

import numpy as np

from pmbayes.arrays import Floats, Ints
from pmbayes.stats.bridge import Proposal
from pmbayes.stats.territory import evenly

_LEAST = 5  # draws of a mode, for its place to be known
_SHOWN = 2  # variables that say where a mode is


def classifier(reference: Floats, labels: Ints) -> Callable[[Floats], Ints]:
    """A function from draws (..., column) to the likeliest mode of each, by its label."""
    sd = reference.std(axis=(0, 1))
    varies = sd > 1e-12 * np.abs(reference[0, 0])
    rng, fits = np.random.default_rng(0), {}
    for label in np.flatnonzero(np.bincount(labels.ravel()) >= _LEAST):
        own = evenly(reference[labels == label], 2_000)[:, varies] / sd[varies]
        blurred = own + 1e-4 * rng.standard_normal(own.shape)  # a mode may fix a variable
        fits[label] = Proposal(blurred, np.zeros(own.shape[1], dtype=bool))

    def classify(p: Floats) -> Ints:
        z = (p[..., varies] / sd[varies]).reshape(-1, varies.sum()).clip(-1e30, 1e30)
        heights = [fit.log_density(z) + np.log(np.mean(labels == k)) for k, fit in fits.items()]
        return np.array(list(fits))[np.argmax(heights, axis=0)].reshape(p.shape[:-1])

    return classify


def whereabouts(names: Sequence[str], mode: Floats, modes: Sequence[Floats]) -> str:
    """Words for where one mode's draws (draw, column) lie, by what tells the `modes` apart best."""
    means, sds = (np.array([f(draws, axis=0) for draws in modes]) for f in (np.mean, np.std))
    apart = np.nan_to_num(np.ptp(means, axis=0) / (sds.mean(axis=0) + 1e-300))
    telling = [k for k in np.argsort(-apart, kind="stable")[:_SHOWN] if apart[k] >= apart.max() / 2]
    return ", ".join(f"{names[k]} = {mode[:, k].mean():.3g}" for k in sorted(telling))


def words(where: str, share: float, weight: float) -> tuple[str, str]:
    """The fault, and its description, for a mode that holds a wrong `share` of the draws."""
    holds = f"{weight:.0%}" if weight >= 0.095 else f"{100 * weight:.2g}%"
    if share < weight / 100:
        return "a lost mode", f"the sampler misses the mode at {where}, which holds {holds}"
    return "wrong weights", f"the mode at {where} holds {weight:.1%}, but {share:.1%} of the draws"
