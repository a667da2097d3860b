"""Where the posterior's mass lies, and how it curves there."""

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.monitoring.samplers.kernel import cholesky, kernel, solve


@kernel
def find_centre(rows: Floats, weights: Floats, precision: float) -> Floats:
    """Maximise Σ wₖ log(aₖ·p) − λ‖p‖²/2 on the simplex, by Newton's method.

    The first M rows are the single outcomes, and all weights are positive. Those M weights start
    high and fall to their values, which keeps the steps off the faces when counts are huge.
    Every caller is right at any interior point; a poor centre only slows it.
    """
    count, size = rows.shape
    p = np.full(size, 1 / size)
    step, pull = np.empty(size), np.empty(size)
    chance, change, staged = np.empty(count), np.empty(count), np.empty(count)
    hessian = np.empty((size, size))
    barrier, lowest = 0.0, np.inf
    for k in range(count):
        barrier, lowest = max(barrier, weights[k] / 20), min(lowest, weights[k])
    for _ in range(300):
        multiplier = 0.0
        for j in range(size):
            multiplier -= precision * p[j] ** 2
        for k in range(count):
            staged[k] = max(weights[k], barrier) if k < size else weights[k]
            multiplier += staged[k]
        for i in range(size):
            step[i], pull[i] = -precision * p[i] - multiplier, 1.0
            for j in range(i + 1):
                hessian[i, j] = precision if i == j else 0.0
        for k in range(count):
            chance[k] = 0.0
            for j in range(size):
                chance[k] += rows[k, j] * p[j]
            slope, curve = staged[k] / chance[k], staged[k] / chance[k] ** 2
            for i in range(size):
                if rows[k, i] > 0:
                    step[i] += slope
                    for j in range(i + 1):
                        hessian[i, j] += curve * rows[k, j]
        if not cholesky(hessian):
            break
        solve(hessian, step)
        solve(hessian, pull)
        drift = step.sum() / pull.sum()
        decrement, length = 0.0, 1.0
        for j in range(size):
            step[j] -= drift * pull[j]
            decrement += precision * step[j] ** 2
        for k in range(count):
            change[k] = 0.0
            for j in range(size):
                change[k] += rows[k, j] * step[j] / chance[k]
            decrement += staged[k] * change[k] ** 2
            if change[k] < 0:
                length = min(length, -0.9 / change[k])
        for j in range(size):
            p[j] += length * step[j]
        if barrier <= lowest and decrement < 1e-9 * min(lowest, 1.0):
            break
        if length == 1.0 and decrement < barrier:
            barrier /= 20
    total = p.sum()
    for j in range(size):
        p[j] /= total
    return p


def typical_point(rows: Floats, powers: Floats, precision: float) -> tuple[Floats, Floats]:
    """The mode in softmax coordinates, which lies near the mean, and the weights that give it."""
    weights = powers + (np.arange(len(powers)) < rows.shape[1])
    return find_centre(rows, weights, precision), weights


def whitening(rows: Floats, weights: Floats, precision: float, p: Floats) -> tuple[Floats, float]:
    """M − 1 directions along the simplex that are orthonormal under the curvature at `p`.

    Returns them as rows, with the log volume that they span in p₁ … p_{M−1}. A QR factorisation
    of the Hessian's square root copes with counts a billion times apart.
    """
    size = len(p)
    along = np.delete(np.eye(size), p.argmax(), axis=0)
    along[:, p.argmax()] = -1
    root = np.vstack(
        [rows * (np.sqrt(weights) / (rows @ p))[:, None], precision**0.5 * np.eye(size)]
    )
    triangle = np.linalg.qr(root @ along.T, mode="r")
    directions = np.linalg.inv(triangle).T @ along
    return np.ascontiguousarray(directions), -float(np.log(np.abs(np.diag(triangle))).sum())


def likeliest(signal: Floats, counts: Floats, smoothing: float) -> Floats:
    """The p of greatest likelihood, kept inside the simplex by `smoothing` counts an outcome."""
    size, seen = signal.shape[1], counts > 0
    rows = np.vstack([np.eye(size), signal[seen]])
    return find_centre(rows, np.append(np.full(size, smoothing), counts[seen]), 0.0)
