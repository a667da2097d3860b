"""How often `assert_invariant` fails right and wrong kernels, on Gaussian targets."""

import time
from functools import partial
from typing import Any

import numpy as np

import pmbayes as pb
from pmbayes.base.arrays import Floats
from pmbayes.testing import assert_invariant
from validation import common

Rng = np.random.Generator
RHO = 0.6
FACTOR = np.linalg.cholesky([[1, RHO], [RHO, 1]])
PRECISION = np.linalg.inv(FACTOR @ FACTOR.T)
TARGET = pb.Density(
    lambda x: -np.einsum("ij,ij->i", x @ PRECISION, x) / 2,
    2,
    lambda x: -x @ PRECISION,
    lambda n, rng: rng.standard_normal((n, 2)) @ FACTOR.T,
)
WIDE = pb.Density(
    lambda x: -(x**2).sum(axis=1) / 2, 50, exact=lambda n, rng: rng.standard_normal((n, 50))
)


def _accepted(x: Floats, y: Floats, log_ratio: Floats, rng: Rng) -> Floats:
    return np.where((np.log(rng.random(len(x))) < log_ratio)[:, None], y, x)


def langevin(density: Any, x: Floats, rng: Rng, size: float = 0.7, fault: str = "") -> Floats:
    """With a Metropolis step, unless it is "unadjusted"."""
    (logp, grad), noise = density.logp_and_grad(x), rng.standard_normal(x.shape)
    y = x + size**2 / 2 * grad + size * noise
    if fault == "unadjusted":
        return y
    logp_y, grad_y = density.logp_and_grad(y)
    proposal = (noise**2 - (noise + size / 2 * (grad + grad_y)) ** 2).sum(axis=1) / 2
    return _accepted(x, y, logp_y - logp + (0 if fault == "no ratio" else proposal), rng)


def hmc(density: Any, x: Floats, rng: Rng, size: float = 0.3, last: float = 0.5) -> Floats:
    """Five leapfrog steps. `last` is the length of the momentum's final one."""
    y, start = x, rng.standard_normal(x.shape)
    logp, grad = density.logp_and_grad(x)
    momentum = start + size / 2 * grad
    for length in (1, 1, 1, 1, last):
        y = y + size * momentum
        logp_y, grad = density.logp_and_grad(y)
        momentum = momentum + length * size * grad
    return _accepted(x, y, logp_y - logp + (start**2 - momentum**2).sum(axis=1) / 2, rng)


def gibbs(density: Any, x: Floats, rng: Rng, variance: float = 1 - RHO**2) -> Floats:
    """A systematic scan, which is not reversible."""
    for k in (0, 1):
        x[:, k] = rng.normal(RHO * x[:, 1 - k], variance**0.5)
    return x


def rotation(density: Any, x: Floats, rng: Rng) -> Floats:
    """Along the contours, always the same way round."""
    turn = np.array([[np.cos(0.05), -np.sin(0.05)], [np.sin(0.05), np.cos(0.05)]])
    return x @ (FACTOR @ turn @ np.linalg.inv(FACTOR)).T


def refresh(density: Any, x: Floats, rng: Rng, fault: str = "") -> Floats:
    """Fresh draws of `WIDE`. A fault ties its last two coordinates, and keeps their marginals."""
    x = rng.standard_normal(x.shape)
    if fault == "correlated":
        x[:, -1] = 0.2 * x[:, -2] + 0.96**0.5 * x[:, -1]
    elif fault == "sizes":
        x[:, -1] = np.copysign(0.5 * x[:, -2] + 0.75**0.5 * x[:, -1], x[:, 0] * x[:, 1] * x[:, 2])
    return x


RIGHT: dict[str, Any] = {
    "MALA": langevin,
    "HMC": hmc,
    "Gibbs, in a fixed order": gibbs,
    "a rotation": rotation,
    "fresh draws in 50 dimensions": refresh,
}
WRONG: dict[str, Any] = {
    "MALA without its proposal ratio": partial(langevin, fault="no ratio"),
    "unadjusted Langevin, with noise of sd 0.3": partial(langevin, size=0.3, fault="unadjusted"),
    "a leapfrog without its last half step": partial(hmc, last=0),
    "Gibbs with the variance 10% too large": partial(gibbs, variance=1.1 * (1 - RHO**2)),
    "the last two of 50 correlated by 0.2": partial(refresh, fault="correlated"),
    "the last two of 50 dependent in size alone": partial(refresh, fault="sizes"),
    "standing still": lambda density, x, rng: x,
}


def fails(kernel: Any, seed: int) -> bool:
    """Whether the assertion does."""
    target = WIDE if getattr(kernel, "func", kernel) is refresh else TARGET
    try:
        assert_invariant(kernel, target, seed=seed)
    except AssertionError:
        return True
    return False


def main() -> None:
    """Write the table."""
    quick, rows = common.is_quick(__doc__), []
    for number, (name, kernel) in enumerate((RIGHT | WRONG).items()):
        runs, start = 1 if quick else 100, time.process_time()
        failed = sum(fails(kernel, 1000 * number + run) for run in range(runs))
        seconds = f"{(time.process_time() - start) / runs:.1f}"
        rows.append([name, "right" if name in RIGHT else "wrong", f"{failed} of {runs}", seconds])
    header = ["kernel", "it is", "failed", "seconds a test"]
    common.publish("accuracy.md", "kernels", common.table(header, rows), quick=quick)


if __name__ == "__main__":
    main()
