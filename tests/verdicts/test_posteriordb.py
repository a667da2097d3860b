"""Published draws of real posteriors: half of the chains against the other half."""

import numpy as np
import pytest

import pmbayes as pb
from tests.support import published, rng

pytestmark = pytest.mark.thorough

NAMES = ("arK", "diamonds", "eight_schools", "gp_pois_regr", "hmm_example", "kidiq")


def halves(name):
    draws = published(name)
    return [{key: one[k : k + 5] for key, one in draws.items()} for k in (0, 5)]


def test_halves_match():
    found = [pb.judge(*halves(name), seed=1).samplers["draws"].verdict for name in NAMES]
    assert found == ["match"] * len(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_planted_faults_differ(name):
    reference, draws = halves(name)
    keys = list(draws)
    correlation = np.abs(np.corrcoef([one.ravel() for one in draws.values()]))
    # The most correlated; or where none is, one of two that have a fixed sum.
    ties = np.where(correlation < 0.9999, correlation, 0.1) * (1 - np.eye(len(keys)))
    tied, last = keys[ties.max(axis=1).round(6).argmax()], keys[-1]
    faults = {
        "shifted": draws | {last: draws[last] + 0.2 * draws[last].std()},
        "narrow": {key: one.mean() + 0.85 * (one - one.mean()) for key, one in draws.items()},
        "shuffled": draws | {tied: rng().permuted(draws[tied], axis=1)},
    }
    found = pb.judge(reference, faults, seed=1).samplers
    assert [one.verdict for one in found.values()] == ["differs"] * 3
    assert f" of {last} is " in found["shifted"].reason
    assert found["narrow"].reason.startswith("Too narrow")
    fault = "A broken constraint" if name == "hmm_example" else "Marginals pass, but not jointly"
    assert found["shuffled"].reason.startswith(fault)
