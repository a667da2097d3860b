"""Do the 95% demand bands of `pricing` cover the true demand when a log is thin?"""

from collections.abc import Callable

import numpy as np
import pandas

import pmbayes as pb
from pmbayes.base.arrays import Floats
from pmbayes.monitoring.pricing.demand import Band, demand_draws
from pmbayes.monitoring.samplers import exact
from validation import common

# The chance of a sale, from the lowest price at 0 to the highest at 1.
DEMANDS: dict[str, Callable[[Floats], Floats]] = {
    "low: 0.10 falling to 0.002": lambda x: 0.1 * np.exp(-4 * x),
    "middling: 0.7 to 0.3": lambda x: 0.7 - 0.4 * x,
    "steep: 0.95 to 0.05": lambda x: 1 / (1 + np.exp(6 * (x - 0.5))),
    "high: 0.98 to 0.8": lambda x: 0.98 - 0.18 * x,
}


def covered(curve: str, prices: int, offers: int, prior: str | None, logs: int) -> float:
    """The share of prices whose band holds the truth, over `logs` simulated logs."""
    rng, truth = np.random.default_rng(1), DEMANDS[curve](np.linspace(0, 1, prices))
    hits = []
    for _ in range(logs):
        sold = rng.binomial(offers, truth)
        log = {
            "price": np.tile(np.arange(prices) + 1, 2),
            "bought": np.repeat([1, 0], prices),
            "count": np.append(sold, offers - sold),
        }
        posterior = pb.Posterior.from_offers(pandas.DataFrame(log), prior)
        band = Band.of(demand_draws(exact.sample(posterior, 1_000, rng).p))
        hits.append((band.low <= truth) & (truth <= band.high))
    return float(np.mean(hits))


def main() -> None:
    """Write the table."""
    quick = common.is_quick(__doc__)
    designs, logs = [(100, 3), (30, 2), (20, 10), (8, 5), (4, 10)], 3 if quick else 200
    rows = [
        [
            curve,
            *(
                f"{covered(curve, *design, None, logs):.0%} "
                f"({covered(curve, *design, 'dirichlet:1', logs // 3):.0%})"
                for design in designs
            ),
        ]
        for curve in DEMANDS
    ]
    header = [
        "true demand",
        *(f"{prices} prices × {offers} offers" for prices, offers in designs),
    ]
    common.publish("accuracy.md", "coverage", common.table(header, rows), quick=quick)


if __name__ == "__main__":
    main()
