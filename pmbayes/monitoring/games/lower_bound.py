"""The constant C in regret ≥ C ln T (Komiyama, Honda and Nakagawa 2015).

C is the least Σ rᵢΔᵢ such that Σ rᵢ KL(Sᵢp ‖ Sᵢq) ≥ 1 for every *confusing* q: one that p's best
action cannot tell from p, and under which a rival action is better. For each rival, the closest
such q solves a convex problem. Each q found is a cutting plane of a linear program in r.
"""

import math

import numpy as np
from scipy.linalg import null_space
from scipy.special import kl_div

from pmbayes.base import limits
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError
from pmbayes.monitoring.games.game import Game

_CUTS, _NEWTON = 500, 60  # the most rounds of cuts, and steps at each weight of the barrier
_STRIDES = 0.5 ** np.arange(12)
_CLOSE = 1e-9  # a relative KL under which its logarithm loses more digits than a quadratic does
_NOTHING = 1e-14  # a KL that counts as 0, for a rival whose lead the feedback does not determine


class Rivals:
    """The confusing q of a truth whose best action is unique."""

    def __init__(self, game: Game, truth: Floats) -> None:
        self._game, self.gaps, self._chances = game, game.gaps(truth), game.signal @ truth
        self.best, owners = int(self.gaps.argmin()), game.pairs[:, 0]
        if (self.gaps == 0).sum() > 1:
            tied = " and ".join(f'"{game.actions[i]}"' for i in np.flatnonzero(self.gaps == 0)[:2])
            raise InputError(f"the lower bound needs one best action, and at this truth {tied} tie")
        seen = (owners == self.best) & (self._chances > 0)
        self._open = game.signal[seen].any(axis=0)  # q is 0 elsewhere
        blocks, masses = game.signal[seen][:, self._open], self._chances[seen]
        toward = (game.loss - game.loss[self.best])[:, self._open]
        # A rival does best when each block's mass lies on the outcome that favours it most.
        picks = np.array([np.where(block, toward, np.inf).argmin(axis=1) for block in blocks])
        corners = np.zeros(toward.shape)
        np.put_along_axis(corners, picks.T, masses, axis=1)
        lowest = (corners * toward).sum(axis=1)
        rivals = lowest < -1e-12 * (corners * np.abs(toward)).sum(axis=1)
        toward, even = toward[rivals] / -lowest[rivals, None], masses / blocks.sum(axis=1) @ blocks
        spread = 0.5 / np.maximum(toward @ even + 1, 1)[:, None]
        inside = (1 - spread) * corners[rivals] + spread * even
        unseen = toward @ null_space(np.unique(game.signal[:, self._open], axis=0))
        self._hidden = np.abs(unseen).sum(axis=1) > 1e-13 * np.abs(toward).sum(axis=1)
        self._rows = (owners != self.best) & (self._chances > 0)
        terms = np.vstack([game.signal[self._rows][:, self._open], np.eye(len(even))])
        limits.whole("the size of the lower bound", len(toward) * terms.size, 0, limits.BOUND_SIZE)
        # For each rival, all that must stay positive: the rows' chances, q, and the rival's lead.
        terms = np.hstack([np.tile(terms, (len(toward), 1, 1)), -toward[:, None]])
        self._start, self._moves = terms @ inside[..., None], terms @ null_space(blocks)

    def closest(self, rates: Floats, tolerance: float) -> Floats:
        """(rival, action): each action's KL at the q that `rates` tell least well from the truth.

        Newton's method, under a log barrier that leaves an error of at most `tolerance`. Each
        step scales the terms, since a small one would be lost to rounding if worked out from q.
        """
        game, terms = self._game, self._start.copy()
        if not len(terms):
            return np.empty((0, len(rates)))
        counts = (rates[game.pairs[:, 0]] * self._chances)[self._rows]
        bounded = terms.shape[1] - len(counts)
        last = tolerance / bounded
        first = max(counts.sum() / 100, last)
        for barrier in np.geomspace(first, last, 2 + int(math.log(first / last, 30))):
            weights = np.append(counts, np.full(bounded, barrier))
            for _ in range(_NEWTON):
                relative = self._moves / terms
                hessian = (relative.mT * weights) @ relative
                hessian *= 1 + 1e-13 * np.eye(hessian.shape[1])
                step = np.linalg.solve(hessian, (weights @ relative)[..., None])
                change = (relative @ step).mT
                strides = _STRIDES[:, None] / np.maximum(-change.min(2, keepdims=True) / 0.98, 1)
                gains = np.log1p(strides * change) @ weights
                best = strides[np.arange(len(terms)), gains.argmax(axis=1)]
                terms *= 1 + best[..., None] * change.mT
                if gains.max() < barrier:
                    break
        shown = terms[:, len(counts) : -1, 0] @ game.signal[:, self._open].T
        divergences = kl_div(self._chances, shown)
        quadratic = (shown - self._chances) ** 2 / (shown + self._chances).clip(1e-300)
        divergences = np.where(quadratic < _CLOSE * shown, quadratic, divergences)
        return divergences @ (game.pairs[:, :1] == np.arange(len(rates))) * (self.gaps > 0)

    def rates(self, tolerance: float) -> Floats:
        """The optimal r, to a relative `tolerance` in C. It is infinite if no feedback suffices."""
        rates, cuts = (self.gaps > 0).astype(float), np.empty((0, len(self.gaps)))
        for _ in range(_CUTS):
            divergences = self.closest(rates, tolerance / 4)
            if not len(divergences):  # there is no rival
                return np.zeros_like(rates)
            least = (divergences @ rates).min()
            if len(cuts) and least > 1 - tolerance / 2:
                return rates / min(least, 1.0)
            if (self._hidden & (divergences.max(axis=1) < _NOTHING)).any():
                return np.where(self.gaps > 0, np.inf, 0.0)
            cuts = np.vstack([cuts, divergences[(divergences @ rates < 1) | (not len(cuts))]])
            costs = np.where(self.gaps > 0, self.gaps, np.inf)
            rates = _cheapest(cuts / costs) / costs
        raise InputError("the lower bound did not converge at this truth")


def _cheapest(yields: Floats) -> Floats:
    """The x ≥ 0 of least sum with yields · x ≥ 1. Its entries may differ by a factor of 10¹²."""
    from scipy.optimize import linprog

    sizes = yields.max(axis=1)
    rows, needs = yields / sizes[:, None], sizes.min() / sizes
    solved = linprog(np.ones(yields.shape[1]), -rows, -needs)
    if solved.status != 0:
        raise InputError(f"the lower bound's linear program failed: {solved.message}")
    # The solver ignores a need under its tolerance. Meet each where it costs least.
    lacking = (needs - rows @ solved.x.clip(0)).clip(0)
    return (solved.x.clip(0) + (lacking[:, None] * (rows == 1)).max(axis=0)) / sizes.min()


def lower_bound(game: Game, truth: Floats) -> float:
    """C, to 0.1%. It is infinite where no policy can have logarithmic regret."""
    rivals = Rivals(game, truth)
    return float(rivals.rates(1e-3) @ rivals.gaps)
