"""ArviZ's diagnostics of a set of chains, and the standard that a reference must meet."""

from dataclasses import dataclass

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.reference.compat import arviz, quiet

# After posteriordb.
CHAINS, RHAT, ESS, EFMI = 4, 1.01, 10_000, 0.2


@dataclass(frozen=True, eq=False)
class ChainStatistics:
    """For each outcome: mean, sd, the mean's Monte Carlo error, R-hat, and bulk and tail ESS."""

    mean: Floats
    sd: Floats
    mcse: Floats
    rhat: Floats
    ess_bulk: Floats
    ess_tail: Floats

    @classmethod
    def of(cls, p: Floats) -> "ChainStatistics":
        """The statistics of draws of shape (chain, draw, outcome)."""
        import xarray

        az, data = arviz(), xarray.Dataset({"p": (("chain", "draw", "outcome"), p)})
        with quiet():
            found = (
                az.mcse(data),
                az.rhat(data),
                az.ess(data, method="bulk"),
                az.ess(data, method="tail", prob=(0.05, 0.95)),
            )
        return cls(p.mean(axis=(0, 1)), p.std(axis=(0, 1)), *(part["p"].values for part in found))

    @property
    def ess(self) -> float:
        """The least bulk or tail ESS; NaN if any is."""
        return float(np.minimum(self.ess_bulk, self.ess_tail).min())


def problems(statistics: ChainStatistics, chains: int, divergences: int, efmi: float) -> list[str]:
    """What keeps a run from being healthy. Each test is written so that NaN fails it."""
    rhat = statistics.rhat.max()
    checks = {
        f"{chains} chains, fewer than {CHAINS}": chains >= CHAINS,
        f"R-hat {rhat:.3f}, not within {RHAT}": rhat <= RHAT,
        f"ESS {statistics.ess:,.0f}, short of {ESS:,}": statistics.ess >= ESS,
        f"{divergences:,} divergent transitions": divergences == 0,
        f"E-FMI {efmi:.2f}, short of {EFMI}": efmi >= EFMI,
    }
    return [problem for problem, passed in checks.items() if not passed]
