"""Our R-hat and ESS, which take many columns at once, are ArviZ's."""

import numpy as np
import pytest
import xarray
from scipy.signal import lfilter
from scipy.stats import rankdata

from pmbayes.base.compat import arviz
from pmbayes.stats import mixing
from pmbayes.stats.convergence import ChainStatistics
from tests.support import rng


@pytest.mark.parametrize(("chains", "length"), [(4, 1000), (4, 251), (2, 9), (64, 20), (1, 300)])
def test_each_statistic_equals_arvizs(chains, length):
    noise = rng().standard_normal((7, chains, length))
    columns = [
        noise[0],
        lfilter([1], [1, -0.95], noise[1]),  # slow
        lfilter([1], [1, 0.6], noise[2]),  # antithetic
        np.rint(2 * noise[3]),  # tied
        noise[4] + np.arange(chains)[:, None],  # apart
        noise[5] * (1 + np.arange(chains)[:, None]),  # of unequal spread
        np.exp(3 * noise[6]),
    ]
    p, az = np.stack(columns, axis=-1), arviz()
    ours, data = ChainStatistics.of(p), xarray.Dataset({"x": (("chain", "draw", "k"), p)})
    tails = {"method": "tail", "prob": (0.05, 0.95)}
    assert ours.ess_bulk == pytest.approx(az.ess(data, method="bulk")["x"].values, rel=1e-9)
    assert ours.ess_tail == pytest.approx(az.ess(data, **tails)["x"].values, rel=1e-9)
    assert ours.mcse == pytest.approx(az.mcse(data)["x"].values, rel=1e-9)
    if chains > 1:
        assert ours.rhat == pytest.approx(az.rhat(data)["x"].values, rel=1e-9)


def test_ranks_are_scipys_with_and_without_ties():
    for values in (rng().normal(size=(3, 50)), rng().poisson(2, (3, 50)), np.ones(1)):
        assert (mixing.ranks(values) == rankdata(values, axis=-1)).all()
