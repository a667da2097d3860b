"""Verdicts on the hard problems: of exact draws made another way, and of NUTS at its defaults."""

from collections import Counter
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import softmax

import pmbayes as pb
from pmbayes.backends.names import HARD
from pmbayes.checking.sampler import SamplerSpec
from validation import common


def another_way(model: Any, draws: int, rng: np.random.Generator) -> dict[str, Any]:
    """PyMC's forward draws. With data, a grid for tau, and then Gaussian conditioning."""
    import pymc as pm

    if not model.observed_RVs:
        values = pm.draw(model.free_RVs, draws, random_seed=rng)
        return {free.name: x for free, x in zip(model.free_RVs, values, strict=True)}
    y, errors = model.rvs_to_values[model["y"]].data, model["y"].owner.inputs[-1].eval()
    grid = stats.halfcauchy(scale=5).ppf((np.arange(20_000) + 0.5) / 20_000)
    covariance = 25 + np.eye(8) * (errors**2 + grid[:, None, None] ** 2)
    inverse = np.linalg.inv(covariance)
    chosen = rng.choice(
        len(grid), draws, p=softmax(-(np.linalg.slogdet(covariance)[1] + inverse @ y @ y) / 2)
    )
    # A draw of the prior, moved by the regression on how far its own data lie from the real ones.
    tau, mu = grid[chosen, None], rng.normal(0, 5, (draws, 1))
    theta = rng.normal(mu, tau, (draws, 8))
    pull = np.einsum("nij,nj->ni", inverse[chosen], y - rng.normal(theta, errors))
    shift = 25 * pull.sum(axis=1, keepdims=True)
    return {"mu": (mu + shift)[:, 0], "tau": tau[:, 0], "theta": theta + shift + tau**2 * pull}


def main() -> None:
    """Write the table."""
    quick = common.is_quick(__doc__)
    samplers: dict[str, SamplerSpec] = {"exact, another way": another_way, "`nuts`": "nuts"}
    result = pb.suite(HARD[:1] if quick else HARD, samplers, repeats=1 if quick else 10, seed=7)
    rows = []
    for problem in result.problems:
        cells = [cell for cell in result.results if cell.problem == problem]
        counts = [Counter(x.verdict for x in cells if x.sampler == name) for name in samplers]
        words = [", ".join(f"{n} `{word}`" for word, n in x.most_common()) for x in counts]
        rows.append([f"`{problem}`", *words])
    common.publish("accuracy.md", "hard", common.table(["problem", *samplers], rows), quick=quick)


if __name__ == "__main__":
    main()
