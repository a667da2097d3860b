"""The gradients that NUTS may spend on a `Density`, whose functions run in Python."""

import threading

from pmbayes.arrays import Floats
from pmbayes.errors import InputError
from pmbayes.reference.engine import Settings
from pmbayes.targets.densities.base import spelled

_MICROSECONDS = 3e8  # of all runs on one density: some five minutes
_HEAD_START = 0.05  # of a chain's share, that it may use ahead of its draws, as warm-up is dear


class OutOfGradients(InputError):
    """NUTS was stopped, since it could not finish within its budget."""


class Allowance:
    """It stops a chain as soon as that falls behind the pace at which the budget would suffice.

    It counts work and reads no clock. Each chain is counted in the thread in which it runs.
    """

    def __init__(self, name: str, gradient_cost: float) -> None:
        """`gradient_cost` is in microseconds, roughly."""
        self._name, self._budget = name, int(_MICROSECONDS / gradient_cost)
        self._left, self._chain = self._budget, threading.local()
        self._share, self._length = 0.0, 1
        self._edge: Floats | None = None

    def plan(self, settings: Settings, chains: int) -> None:
        """Share what is left among the chains that are about to start."""
        self._share = self._left / min(max(chains, 1), settings.chains)  # scouts are many and short
        self._length = settings.tune + settings.draws

    def start_chain(self) -> None:
        """Begin to count for this thread."""
        self._chain.gradients = self._chain.draws = 0

    def count_draw(self) -> None:
        """This thread's chain has made a draw, or a step of its warm-up."""
        self._chain.draws = getattr(self._chain, "draws", 0) + 1

    def count_gradient(self, place: Floats, *, ruled_out: bool) -> None:
        """Raises `OutOfGradients` if this thread's chain is too far behind."""
        chain = self._chain
        chain.gradients = getattr(chain, "gradients", 0) + 1
        self._left -= 1
        if ruled_out and abs(place).max() < 1e3:  # further out, a trajectory has only overflowed
            self._edge = place.copy()
        draws = getattr(chain, "draws", 0)
        if self._left < 0 or chain.gradients > self._share * (_HEAD_START + draws / self._length):
            raise OutOfGradients(self._why(chain.gradients / max(draws, 1)))

    def _why(self, pace: float) -> str:
        cause = "Rescale or reparametrise the density"
        if self._edge is not None:
            cause = (
                f"It ran into points where logp is -inf, such as {spelled(self._edge)}, and NUTS "
                "diverges at such an edge. Write the density in unconstrained coordinates, such "
                "as the log of a positive variable, with the Jacobian"
            )
        return (
            f"{self._name}: NUTS was stopped, since at {pace:,.0f} gradients a draw it cannot "
            f"finish within its budget of {self._budget:,}. {cause}. Or use exact draws as the "
            "reference, with Density(..., exact=)"
        )
