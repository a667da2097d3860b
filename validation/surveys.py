"""Made-up double-bounded surveys, and the script in which a PyMC user would fit one."""

import sys
from collections.abc import Sequence

import numpy as np
import pandas

OVERLAPPING = (5, 10, 15, 25, 40, 60, 100)


def two_bids(first_bids: Sequence[float], people: int = 1000) -> pandas.DataFrame:
    """Log-normal valuations. The second bid is twice or half the first."""
    rng = np.random.default_rng(1)
    values, first = rng.lognormal(3.3, 1, people), rng.choice(first_bids, people)
    second = np.where(values >= first, 2.0, 0.5) * first
    return pandas.DataFrame(
        {"bid1": first, "answer1": values >= first, "bid2": second, "answer2": values >= second}
    )


def plain(path: str) -> None:
    """The same posterior as `sample pricing`, by nutpie at its defaults."""
    import arviz as az
    import nutpie
    import pymc as pm

    log = pandas.read_csv(path)
    bids, said = log[["bid1", "bid2"]].to_numpy(), log[["answer1", "answer2"]].to_numpy()
    feet = np.append(0, np.unique(bids))
    agrees = ((feet[:, None, None] >= bids) == said).all(axis=-1).T
    rows, counts = np.unique(agrees, axis=0, return_counts=True)
    with pm.Model() as model:
        p = pm.Dirichlet("p", np.full(len(feet), 3 / len(feet)))
        pm.Potential("answers", (counts * pm.math.log((rows * p).sum(axis=1))).sum())
    compiled = nutpie.compile_pymc_model(model)
    trace = nutpie.sample(compiled, draws=2500, chains=4, seed=1, progress_bar=False)
    least = az.summary(trace, var_names=["p"])["ess_bulk"].astype(float).min()
    print(f"least ESS {least:,.0f}, {int(trace.sample_stats['diverging'].sum()):,} divergences")


if __name__ == "__main__":
    plain(sys.argv[1])
