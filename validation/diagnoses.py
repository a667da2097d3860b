"""How often `diagnose` passes sound fits, and finds one slow or shifted variable among them."""

import numpy as np
from scipy.signal import lfilter

import pmbayes as pb
from pmbayes.arrays import Floats
from validation import common

CHAINS, DRAWS, BURN = 4, 1_000, 300


def chain(correlation: float, rng: np.random.Generator) -> Floats:
    """Stationary standard normal chains, with this autocorrelation at lag 1."""
    noise = rng.standard_normal((CHAINS, BURN + DRAWS))
    return lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], noise)[:, BURN:]


def sound(size: int, rng: np.random.Generator) -> Floats:
    """Variables that range from antithetic to a true ESS of 1,000, every third one skewed."""
    p = np.stack([chain(x, rng) for x in rng.uniform(-0.3, 0.6, size)], axis=-1)
    p[..., ::3] = np.exp(p[..., ::3])
    return p


def row(size: int, runs: int, rng: np.random.Generator) -> list[str]:
    """A fault is found if its variable is the only one named."""
    passed = sum(pb.diagnose({"x": sound(size, rng)}).healthy for _ in range(runs))
    found, tries = {"slow": 0, "shifted": 0}, max(runs // 10, 1)
    for fault in list(found) * tries:
        p = sound(size, rng)
        p[..., 1] = chain(0.95 if fault == "slow" else 0, rng)
        p[0, :, 1] += 0.5 * (fault == "shifted")
        named = {name for x in pb.diagnose({"x": p}).problems for name in x.variables}
        found[fault] += named == {"x[1]"}
    return [f"{size}", f"{passed:,} of {runs:,}", *(f"{x} of {tries}" for x in found.values())]


def main() -> None:
    """Write the table."""
    quick, rng = common.is_quick(__doc__), np.random.default_rng(2027)
    sizes = {10: 10} if quick else {10: 1_000, 500: 200}
    header = ["variables", "sound fits passed", "one with an ESS of 100, named"]
    header.append("one chain 0.5 sd off in one, named")
    rows = [row(size, runs, rng) for size, runs in sizes.items()]
    common.publish("accuracy.md", "diagnoses", common.table(header, rows), quick=quick)


if __name__ == "__main__":
    main()
