"""The gradients that NUTS may spend on a `Density`, whose functions run in Python."""

from collections import defaultdict
from dataclasses import dataclass
from threading import get_ident

from pmbayes.base.arrays import Floats
from pmbayes.checking.density import format_point
from pmbayes.checking.engine import NutsStoppedError, Settings

_MICROSECONDS = 3e8  # of all runs on one density: some five minutes
_HEAD_START = 0.2  # of a chain's share, that it may use ahead of its draws, as warm-up is dear
_EDGES = 100  # ruled-out points that a chain meets after warm-up: far more than tuning could cure
_OR_EXACT = "Or give exact draws as the reference, with Density(..., exact=)"


@dataclass
class _Chain:
    """What a chain has done so far. Its draws include the warm-up's."""

    gradients: int = 0
    draws: int = 0
    edges: int = 0


class Allowance:
    """It stops a chain as soon as that falls behind the pace at which the budget would suffice.

    It counts work, and reads no clock. `gradient_cost` is in microseconds, roughly.
    """

    def __init__(self, name: str, gradient_cost: float) -> None:
        self._name, self._budget = name, int(_MICROSECONDS / gradient_cost)
        self._left = self._budget
        # By thread. A `threading.local` would not last between the calls from nutpie's threads.
        self._chains: dict[int, _Chain] = defaultdict(_Chain)
        self._share, self._settings, self._must_be_healthy = 0.0, Settings(), False

    def plan(self, settings: Settings, *, must_be_healthy: bool) -> None:
        """Share what is left among the chains that are about to start."""
        self._share = self._left / settings.chains
        self._settings, self._must_be_healthy = settings, must_be_healthy

    def start_chain(self) -> None:
        """Begin to count for this thread."""
        self._chains[get_ident()] = _Chain()

    def count_draw(self) -> None:
        """This thread's chain has made a draw, or a step of its warm-up."""
        self._chains[get_ident()].draws += 1

    def count_gradient(self, position: Floats, *, ruled_out: bool) -> None:
        """Raises `NutsStoppedError` if this thread's chain should not go on."""
        chain, settings = self._chains[get_ident()], self._settings
        chain.gradients += 1
        self._left -= 1
        chain.edges += ruled_out and chain.draws > settings.tune
        if self._must_be_healthy and chain.edges >= _EDGES:
            raise NutsStoppedError(
                f"{self._name}: NUTS was stopped, since it keeps diverging where logp is -inf, as "
                f"at {format_point(position)}. Write the density in unconstrained coordinates, "
                f"such as the log of a positive variable, with the Jacobian. {_OR_EXACT}"
            )
        done = chain.draws / (settings.tune + settings.draws)
        if self._left < 0 or chain.gradients > self._share * (_HEAD_START + done):
            pace = chain.gradients / (chain.draws + 1)
            raise NutsStoppedError(
                f"{self._name}: NUTS was stopped, since at {pace:,.0f} gradients a draw it cannot "
                f"finish within its budget of {self._budget:,}. Rescale or reparametrise the "
                f"density, and give it grad if it has none. {_OR_EXACT}"
            )
