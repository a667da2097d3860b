"""The standard that a reference must meet, after posteriordb."""

import numpy as np

from pmbayes.stats.convergence import ChainStatistics

CHAINS, RHAT, ESS, EFMI = 4, 1.01, 10_000, 0.2
GIVEN_ESS = 1_000  # for draws that we did not make, and so cannot make more of


def problems(
    statistics: ChainStatistics, chains: int, divergences: int, efmi: float | None, least_ess: int
) -> list[str]:
    """What keeps a run from being healthy. Each test is written so that NaN fails it."""
    rhat = statistics.rhat_of_varying
    checks = {
        f"{chains} chains, fewer than {CHAINS}": chains >= CHAINS,
        f"R-hat {rhat:.3f}, not within {RHAT}": rhat <= RHAT,
        f"ESS {statistics.ess:,.0f}, short of {least_ess:,}": statistics.ess >= least_ess,
        f"{divergences:,} divergent transitions": divergences == 0,
        f"E-FMI {efmi or 0:.2f}, short of {EFMI}": efmi is None or efmi >= EFMI,
        "draws that are NaN or infinite": np.isfinite(statistics.mean).all(),
    }
    return [problem for problem, passed in checks.items() if not passed]
