"""The least Bayes regret that any policy can have on dp-easy 3, and each policy's ratio to it.

Price 1 always sells, so the state is four counts: the sales and refusals at prices 2 and 3. Each
state's value is kept multiplied by the prior chance of one history that leads to it. A step back
is then a sum, and only the last round needs an integral.
"""

import numba
import numpy as np
from scipy.special import betaln, roots_sh_legendre
from scipy.stats import beta, binom

import pmbayes as pb
from pmbayes.base.arrays import Floats
from pmbayes.monitoring.bandit.results import error
from pmbayes.monitoring.games.geometry import Geometry
from validation import common
from validation.policies import final

GAME = pb.games.dp_easy(3)
TRIALS = {"horizon-ucb": 8000, "ids": 1500, "hindsight": 500, "exact": 1500, "tspm": 1500}


def last_chances(horizon: int) -> list[Floats]:
    """For each number of offers at price 2, a history's chance by its sales at prices 2 and 3.

    The flat prior has density 2 where price 3 sells less often than price 2. The integral over
    price 2's chance is a binomial tail, and what is left is a polynomial: the quadrature is exact.
    """
    nodes, weights = roots_sh_legendre(horizon // 2 + 2)
    chances = []
    for offers in range(horizon + 1):
        second, third = np.arange(offers + 1)[:, None], np.arange(horizon - offers + 1)[:, None]
        above = binom.pmf(second, offers + 1, nodes).cumsum(axis=0)
        ordered = above * weights @ beta.pdf(nodes, third + 1, third[::-1] + 1).T
        apart = betaln(second + 1, second[::-1] + 1) + betaln(third + 1, third[::-1] + 1).T
        chances.append(2 * ordered * np.exp(apart))
    return chances


@numba.njit
def _step_back(
    chances: tuple[Floats, Floats], values: tuple[Floats, Floats], left: int, loss: Floats
) -> tuple[Floats, Floats]:
    """From the next round's tables: as they are after an offer at price 2, and at price 3."""
    chance, value = np.empty((2, len(values[1]), values[0].shape[1]))
    for i in range(value.shape[0]):
        for j in range(value.shape[1]):
            chance[i, j] = chances[1][i, j] + chances[1][i, j + 1]
            first = left * loss[0, 0] * chance[i, j]  # it teaches nothing, so it stays the best
            second = loss[1, 0] * chances[0][i, j] + loss[1, 2] * chances[0][i + 1, j]
            third = loss[2, 0] * chances[1][i, j] + loss[2, 2] * chances[1][i, j + 1]
            second += values[0][i, j] + values[0][i + 1, j]
            third += values[1][i, j] + values[1][i, j + 1]
            value[i, j] = min(first, second, third)
    return chance, value


def least_loss(horizon: int) -> float:
    """The expected total loss of the best policy."""
    chances = last_chances(horizon)
    values = [np.zeros_like(table) for table in chances]
    for left in range(1, horizon + 1):
        for offers in range(len(chances) - 1):
            after = (chances[offers + 1], chances[offers]), (values[offers + 1], values[offers])
            chances[offers], values[offers] = _step_back(*after, left, GAME.loss)
        del chances[-1], values[-1]
    return values[0].item()


def informed_loss() -> float:
    """A round's expected loss for one who knows the truth, summed over triangles of each cell."""
    total = 0.0
    for action, loss in enumerate(GAME.loss):
        corners = Geometry(GAME).corners(action)
        for k in range(1, len(corners) - 1):
            triangle = corners[[0, k, k + 1]]
            total += abs(np.linalg.det(triangle)) * loss @ triangle.mean(axis=0)
    return total


def main() -> None:
    """Write the table."""
    quick, rows = common.is_quick(__doc__), []
    for horizon in (30,) if quick else (100, 500):
        limit = least_loss(horizon) - horizon * informed_loss()
        rows.append([str(horizon), f"{limit:.2f}"])
        for policy, trials in TRIALS.items():
            options = {"horizon": horizon, "trials": 100 if quick else trials}
            ratios = final(GAME, "prior", [policy], **options)[0] / limit
            rows[-1].append(f"{ratios.mean():.2f} ± {error(ratios):.2f}")
    header = ["T", "least regret", *(f"`{policy}`" for policy in TRIALS)]
    common.publish("regret.md", "limit", common.table(header, rows), quick=quick)


if __name__ == "__main__":
    main()
