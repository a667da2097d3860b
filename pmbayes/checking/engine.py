"""What a reference needs of a back end: chains of NUTS from chosen starts, and the density."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from pmbayes.base.arrays import Bools, Floats
from pmbayes.base.errors import InputError

# A `Chain.position`; or the half-width of a box around 0 in the unconstrained space, to start
# anywhere in; or None, for the library's own choice.
Start = Floats | float | None
LIBRARIES = {"pymc": "PyMC", "stan": "Stan"}  # as --reference names them, and as messages do
PILOT_DEPTH = 6  # of a pilot chain's trees: far from any mode, deeper ones only cost time


@dataclass(frozen=True)
class Settings:
    """The settings of a run of NUTS. With `low_rank`, it learns more than a diagonal metric."""

    draws: int = 15_000
    tune: int = 1_500
    target_accept: float = 0.95
    chains: int = 4
    low_rank: bool = True


@dataclass(frozen=True, eq=False)
class Chain:
    """One chain after its warm-up, with a row for each draw.

    Attributes
    ----------
    p : the target's variables
    position : the coordinates in which the engine takes a start
    unconstrained : the coordinates in which it takes a density; None if no start was given
    log_density : in those coordinates, so with their Jacobian
    gradients, warmup_gradients : what it cost after the warm-up, and in it if that was counted
    """

    p: Floats
    position: Floats
    unconstrained: Floats | None
    log_density: Floats
    energy: Floats | None
    diverging: Bools
    gradients: int
    warmup_gradients: int | None = None

    def followed_by(self, later: "Chain") -> "Chain":
        """This chain, and then one that began where it ended."""
        arrays = {
            name: np.concatenate([values, vars(later)[name]])
            for name, values in vars(self).items()
            if isinstance(values, np.ndarray)
        }
        return replace(self, **arrays, gradients=self.gradients + later.gradients)  # type: ignore[arg-type]

    @property
    def points(self) -> Floats:
        """The `unconstrained` draws of a chain that was given a start."""
        assert self.unconstrained is not None
        return self.unconstrained


class Engine(Protocol):
    """A compiled model with its data. `name` is its library's."""

    name: str
    slow: bool = False  # whether its steps run in Python

    def run(
        self, starts: Sequence[Start], settings: Settings, seed: int, *, quick: bool = False
    ) -> list[Chain]:
        """A chain from each start at which one can begin. If `quick`, they are pilot chains."""

    def log_density(self, points: Floats) -> Floats:
        """The log density at unconstrained `points`."""

    def positions(self, points: Floats) -> Floats:
        """The starts at unconstrained `points`."""
        return points

    def discrete(self, width: int) -> Bools:
        """Which of the `width` coordinates are whole numbers."""
        return np.zeros(width, dtype=bool)

    def locate(self, rows: Floats, like: Floats) -> list[Floats]:
        """The positions of `rows` of the target's variables. A NaN takes the value in `like`."""

    def from_prior(self, count: int, rng: np.random.Generator) -> list[Floats]:
        """The positions of draws from the prior, if it can be drawn from."""
        return []


class NutsStoppedError(InputError):
    """NUTS was stopped, since it could not finish within its budget or give a healthy run."""
