"""Regret of TSPM-Gaussian in linear games, which Theorem 3 says grows as log T."""

import numpy as np

import pmbayes as pb
from pmbayes.monitoring.samplers.tspm import row_starts
from validation import common


def games() -> dict[str, tuple[pb.LinearGame, list[float]]]:
    """Each game with its truth."""
    pricing = pb.games.dp_easy(3)
    signals = np.split(pricing.signal, row_starts(pricing.pairs)[1:-1])
    arms = np.vstack([np.eye(3), [0.6, 0.6, -0.5], [-0.5, 0.5, 0.7]])
    return {
        "dp-easy 3 with Gaussian noise": (pb.LinearGame(pricing.loss, signals), [0.5, 0.3, 0.2]),
        "linear bandit, 5 arms in R³": (pb.games.linear_bandit(arms), [1.0, 0.5, 0.3]),
    }


def main() -> None:
    """Under log T each tenfold horizon adds the same regret; under √T, 3.2 times more."""
    quick = common.is_quick(__doc__)
    horizons = [10**k for k in range(2, 4 if quick else 7)]
    rows = []
    for name, (game, truth) in games().items():
        found = [
            pb.simulate(game, truth, ["gaussian"], horizon=t, seed=1).policies["gaussian"]
            for t in horizons
        ]
        rows.append([name, *map(common.regret, found)])
    text = common.table(["regret at T", *(f"{t:,}" for t in horizons)], rows)
    common.publish("paper.md", "linear", text, quick=quick)


if __name__ == "__main__":
    main()
