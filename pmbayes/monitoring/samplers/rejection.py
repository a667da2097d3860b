"""The budget and the slicing that every rejection sampler runs under."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.base.errors import BudgetError
from pmbayes.checking.sampler import Draws

# (*tables, rng, out, most proposals) -> (rows filled, proposals, those outside the simplex)
Fill = Callable[..., tuple[int, int, int]]

_PATIENCE = 20  # give up early only after this fraction of the budget, so the rate means something


@dataclass(frozen=True, eq=False)
class Envelope:
    """A bound on the posterior's density, and the kernel that draws under it.

    Attributes
    ----------
    log_mass : float
        The log of the bound's integral over p₁ … p_{M−1}. The acceptance rate is the
        posterior's integral over this one, so envelopes can be compared without a draw.
    cost : float
        Rough nanoseconds a proposal, from operation counts. It is never measured, so that a
        seed gives the same draws on a busy machine.
    """

    name: str
    fill: Fill
    tables: tuple[Any, ...]
    log_mass: float
    cost: float


def default_budget(cost: float, draws: int) -> int:
    """Proposals for one chain: some fifteen seconds' worth, and more for very many draws."""
    return int(1.5e10 / cost) + 100 * draws


def slice_size(cost: float) -> int:
    """Proposals between returns to Python, which is where Ctrl-C is answered."""
    return 1 + int(5e7 / cost)


def run(
    envelope: Envelope,
    shape: tuple[int, int],
    rng: np.random.Generator,
    budget: int | None,
    who: str,
    advice: str,
) -> Draws:
    """Fill an array of `shape` with accepted proposals, or raise `BudgetError`.

    It stops early once even a generous reading of the rate could not finish within the budget.
    Accepted values are independent of when they came, so stopping biases nothing.
    """
    out: Floats = np.empty(shape)
    limit = default_budget(envelope.cost, len(out)) if budget is None else budget
    filled, proposals, outside = envelope.fill(*envelope.tables, rng, out, 0)  # compiles it
    while filled < len(out):
        at_best = (filled + 5 * filled**0.5 + 10) * limit
        if proposals >= limit or (proposals * _PATIENCE > limit and at_best < len(out) * proposals):
            rate = f"{filled / proposals:.2g}" if filled else f"under {3 / proposals:.1g}"
            raise BudgetError(
                f"{who} cannot make {len(out):,} draws within its budget of {limit:,} proposals: "
                f"it accepted {filled:,} of {proposals:,} (acceptance rate {rate}). {advice}"
            )
        most = min(slice_size(envelope.cost), limit - proposals)
        more, tried, missed = envelope.fill(*envelope.tables, rng, out[filled:], most)
        filled, proposals, outside = filled + more, proposals + tried, outside + missed
    return Draws(out, proposals=proposals, outside=outside, method=envelope.name)
