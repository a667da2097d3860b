"""The joint test: learn what separates two sets of draws, and test it on other chains.

The score is a ridge-regularised linear discriminant on quadratic and random Fourier features of
the whitened draws. Its test is a comparison of two means, so it takes autocorrelation from the
ESS as the others do, and needs no permutations.
"""

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.diagnostics.ess import distinct_size, effective_size, identities
from pmbayes.diagnostics.moments import Estimates
from pmbayes.diagnostics.significance import difference_p

_WAVES, _PRODUCTS = 96, 120
_MOST = 20_000  # draws a side for learning, and again for testing


def joint_test(
    draws: Floats, reference: Floats, run_errors: tuple[float, float], rng: np.random.Generator
) -> tuple[float, float]:
    """The p-value, and the difference in mean score in standard deviations of the score."""
    (learn, test), (known, held) = _halves(draws, rng), _halves(reference, rng)
    flat = known.reshape(-1, known.shape[-1])
    centre, scale = flat.mean(axis=0), flat.std(axis=0)
    variances, axes = np.linalg.eigh(np.corrcoef(flat.T))
    keep = variances > 1e-10  # drops the direction in which p sums to 1
    whiten = axes[:, keep] / np.sqrt(variances[keep]) / scale[:, None]
    size = int(keep.sum())
    waves = rng.standard_normal((size, _WAVES)) * rng.choice([0.7, 1.4, 2.8], _WAVES) / size**0.5
    phases = rng.uniform(0, 2 * np.pi, _WAVES)
    first, second = rng.permutation(np.transpose(np.triu_indices(size)))[:_PRODUCTS].T

    def features(p: Floats) -> Floats:
        white = ((p - centre) @ whiten).reshape(-1, size)
        near = np.clip(white, -4, 4).astype(np.float32)
        ripples = 2 * np.cos((white @ waves + phases).astype(np.float32))
        return np.hstack([near, near[:, first] * near[:, second], ripples])

    theirs = features(known)
    gap = features(learn).mean(axis=0, dtype=float) - theirs.mean(axis=0, dtype=float)
    weights = np.linalg.solve(np.cov(theirs.T, dtype=np.float32) + 0.3 * np.eye(len(gap)), gap)
    sides = []
    for p, excess in zip((test, held), run_errors, strict=True):
        score = (features(p) @ weights.astype(np.float32)).astype(float).reshape(p.shape[:2])
        ess = np.fmin(effective_size(score), distinct_size(p)) / excess
        sides.append(Estimates(score.mean(), score.var(), ess))
    distance = float((sides[0].value - sides[1].value) / np.sqrt(sides[1].variance))
    return float(difference_p(*sides)), distance


def _halves(p: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Two sets of whole chains, so that what one run repeats is not both learnt and tested.

    A copied chain counts once. If both sets still hold the same draws, as after resampling one
    set of particles, each distinct draw goes to one of them at random.
    """
    p = p[sorted({chain.tobytes(): place for place, chain in enumerate(p)}.values())]
    p = p[:, :: max(1, min(p[..., 0].size // (2 * _MOST), p.shape[1] // 10))]
    first, second = np.array_split(p, 2, axis=0 if len(p) > 1 else 1)
    if np.isin(identities(second), identities(first)).mean() > 0.01:
        distinct, which = np.unique(identities(p), return_inverse=True)
        learnt = rng.permutation(len(distinct))[which] % 2 == 0
        if min(learnt.sum(), (~learnt).sum()) >= 4:
            return p[learnt][None], p[~learnt][None]
    return first, second
