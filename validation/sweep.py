"""The paper's R from 0 to 1: posterior error, cost and regret, side by side."""

import pmbayes as pb
from validation import common

SAMPLERS = ["gaussian", *(f"tspm:{r:g}" for r in (1e-4, 0.01, 0.1, 0.3, 0.6)), "tspm"]


def main() -> None:
    """Errors on dp-easy 5 after 20 offers at each price, and regret from no data."""
    quick, game = common.is_quick(__doc__), pb.games.dp_easy(5)
    posterior = pb.Posterior(game, [[20, 0], [16, 4], [10, 10], [4, 16], [2, 18]])
    judged = pb.validate(posterior, SAMPLERS, seed=1).samplers
    played = pb.simulate(game, None, SAMPLERS, trials=4 if quick else 400, seed=1).policies
    rows = [
        [
            f"`{name}`",
            one.verdict,
            f"{one.wasserstein:.3f}",
            f"{one.total_variation:.3f}",
            f"{one.acceptance:.3f}",
            f"{played[name]['rejections']:.1f}",
            common.regret(played[name]),
        ]
        for name, one in judged.items()
    ]
    header = [
        "sampler",
        "verdict",
        "Wasserstein",
        "total variation",
        "accepted",
        "rejections a round",
        "regret",
    ]
    common.publish("paper.md", "sweep", common.table(header, rows), quick=quick)


if __name__ == "__main__":
    main()
