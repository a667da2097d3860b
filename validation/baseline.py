"""Algorithms 1 to 3 as one would first write them in NumPy: the baseline for speed.

It shares no code with the library, so the tests also use it as a second opinion.
"""

import numpy as np

import pmbayes as pb
from pmbayes.base.arrays import Floats

PRECISION, BUDGET = 0.001, 10_000_000


def draw(signals: Floats, counts: Floats, threshold: float, rng: np.random.Generator) -> Floats:
    """Algorithms 2 and 3. `signals` is (N, A, M), and `counts` (N, A)."""
    plays = counts.sum(axis=1)
    seen = counts / np.maximum(plays, 1)[:, None]
    matrix = PRECISION * np.eye(signals.shape[2]) + np.einsum(
        "i,iyj,iyk->jk", plays, signals, signals
    )
    vector = np.einsum("iy,iyj->j", counts, signals)
    c, d, f = matrix[:-1, :-1], matrix[:-1, -1], matrix[-1, -1]
    covariance = np.linalg.inv(c - d[:, None] - d[None, :] + f)
    mean, root = covariance @ (f - d + vector[:-1] - vector[-1]), np.linalg.cholesky(covariance)
    shown = counts > 0
    for _ in range(BUDGET):
        head = mean + root @ rng.standard_normal(len(mean))
        if head.min() < 0 or head.sum() > 1:
            continue
        p = np.append(head, 1 - head.sum())
        if threshold == 0:
            return p
        chance = signals @ p
        log_f = counts[shown] @ np.log(chance[shown] / seen[shown])
        log_g = -plays @ ((seen - chance) ** 2).sum(axis=1) / 2
        if np.log(threshold * rng.random()) < log_f - log_g:
            return p
    raise RuntimeError(f"no proposal was accepted in {BUDGET:,}")


def signal_matrices(game: pb.Game) -> Floats:
    """The paper's S, for every action."""
    return 1.0 * (game.feedback[:, None, :] == np.arange(len(game.symbols))[:, None])


def play(game: pb.Game, threshold: float, horizon: int, rng: np.random.Generator) -> float:
    """Algorithm 1 under the game's default truth. Returns the pseudo-regret."""
    truth, signals = game.check_truth(None), signal_matrices(game)
    counts = np.zeros(signals.shape[:2])
    for t in range(horizon):
        if t < 10 * counts.size:
            action = t % len(counts)
        else:
            action = int(np.argmin(game.loss @ draw(signals, counts, threshold, rng)))
        counts[action, game.feedback[action, rng.choice(len(truth), p=truth)]] += 1
    losses = game.loss @ truth
    return float(counts.sum(axis=1) @ (losses - losses.min()))
