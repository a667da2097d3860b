"""Correct draws are never called wrong for how they were stored, and wrong ones gain nothing."""

from pathlib import Path

import numpy as np
import pandas
import pytest
from scipy.signal import lfilter

import pmbayes as pb
from pmbayes.monitoring.samplers import exact
from pmbayes.stats.chains import separate_chains
from tests.support import judge_for, rng

pytestmark = pytest.mark.thorough

INPUTS = Path(__file__).parent.parent / "io" / "inputs"
SURVEY = pb.load_problem("exxon-valdez")
LIGHT = pb.Posterior(pb.games.dp_easy(4), [[3, 0], [9, 3], [7, 6], [0, 12]], "dirichlet:0.1")


def chains(posterior, seed, draws=5000):
    return np.array([exact.sample(posterior, draws, one).p for one in rng(seed).spawn(4)])


@pytest.mark.parametrize(
    ("name", "draws", "reason"),
    [
        ("rstan-warmup.csv", 300, "would settle it"),
        ("stan-variational.csv", 300, "would settle it"),
        ("warmup-column.csv", 320, "would settle it"),
        ("weighted.nc", None, "would settle it"),
        ("four-figures.csv", 800, "would settle it"),
        ("interleaved.csv", None, 'a column "chain"'),
    ],
)
def test_files_as_their_writers_save_them(name, draws, reason):
    posterior = SURVEY if "stan" in name else pb.Posterior.from_offers(INPUTS / "offers.csv")
    report = pb.validate(posterior, draws_from=[INPUTS / name], reference="exact", seed=1)
    found = report.samplers[Path(name).stem]
    assert found.verdict == "inconclusive" and draws in (None, found.draws)
    assert reason in found.reason


def figures(p, digits):
    return np.char.mod(f"%.{digits}g", p).astype(float)


def last_from_the_rest(p):
    return np.concatenate([p[..., :-1], 1 - p[..., :-1].sum(axis=-1, keepdims=True)], axis=-1)


STORAGE = {
    "3 figures": lambda p: figures(p, 3),
    "6 figures": lambda p: figures(p, 6),
    "2 decimals": lambda p: p.round(2),
    "4 decimals": lambda p: p.round(4),
    "digits cut off": lambda p: np.floor(p * 1e4) / 1e4,
    "single precision": lambda p: p.astype(np.float32).astype(float),
    "1 less the rest": last_from_the_rest,
    "1 less the rounded rest": lambda p: last_from_the_rest(figures(p, 4)),
    "rounded, then scaled": lambda p: p.round(6) / p.round(6).sum(axis=-1, keepdims=True),
    "underflow": lambda p: p * (p > 1e-30),
}

# Coarse rounding hides faults. Digits that are cut off, or a light prior's tiny shares that are
# moved by the others' rounding, show as faults that the rounding explains.
TOO_COARSE = {  # by whether the prior is light
    False: {"2 decimals", "digits cut off"},
    True: {"2 decimals", "digits cut off", "1 less the rounded rest", "rounded, then scaled"},
}


@pytest.mark.parametrize("posterior", [SURVEY, LIGHT], ids=["survey", "light prior"])
@pytest.mark.parametrize("storage", STORAGE)
def test_lost_digits(posterior, storage):
    judge, store = judge_for(posterior, chains(posterior, 1)), STORAGE[storage]
    found = judge(store(chains(posterior, 2)), rng())
    if storage in TOO_COARSE[posterior is LIGHT]:
        assert found.verdict == "inconclusive" and "Save more digits" in found.reason
    else:
        assert found.verdict == "match"
    wrong = pb.Posterior(posterior.game, posterior.counts // 2, posterior.prior)
    assert judge(store(chains(wrong, 2)), rng()).verdict == "differs"


@pytest.fixture(scope="module")
def judge():
    return judge_for(SURVEY, chains(SURVEY, 1))


def test_slow_chains_that_take_turns_ask_for_a_chain_column(judge):
    for seed in range(5):
        p = chains(SURVEY, seed + 2)[:, np.cumsum(rng(seed).random(5000) > 0.98)]
        found = judge(p.swapaxes(0, 1).reshape(1, -1, 5), rng())
        assert found.verdict == "inconclusive" and 'a column "chain"' in found.reason


def test_chains_that_share_a_seed(judge):
    p = chains(SURVEY, 2)[:1] * rng().normal(1, 1e-6, (4, 5000, 5))
    found = judge(p / p.sum(axis=-1, keepdims=True), rng())
    assert found.verdict == "inconclusive" and "its own seed" in found.reason


def test_axes_in_another_order(judge):
    p = chains(SURVEY, 2, 200)
    assert "Are the axes" in judge(p.swapaxes(0, 1), rng()).reason
    with pytest.raises(pb.InputError, match="Are the axes"):
        pb.validate(SURVEY, draws_from={"turned": p.swapaxes(1, 2)})


def test_indices_that_could_be_labels_or_places():
    game = pb.Game(np.eye(2), [[0, 1]] * 2, outcomes=["1", "0"])
    posterior = pb.Posterior(game, [[20, 5], [0, 0]])
    p = chains(posterior, 2).reshape(-1, 2)
    tables = {
        "labels": pandas.DataFrame(p, columns=["p[1]", "p[0]"]),
        "places": pandas.DataFrame(p, columns=["p[0]", "p[1]"]),
        "neither": pandas.DataFrame(rng().dirichlet([9, 9], 20_000), columns=["p[0]", "p[1]"]),
    }
    found = pb.validate(posterior, draws_from=tables, reference="exact", seed=1).samplers
    assert [one.verdict for one in found.values()] == ["match", "inconclusive", "differs"]
    assert "labels or positions" in found["places"].reason


def test_a_chain_that_is_antithetic_and_sticky_by_turns_is_not_taken_for_two():
    def autoregressive(pull):
        return lfilter([(1 - pull**2) ** 0.5], [1, -pull], rng().normal(size=(4, 4000, 1)), axis=1)

    one = np.concatenate([autoregressive(-0.5), autoregressive(0.95)[:, :2000]], axis=1)
    assert separate_chains(one)[1] == ""
    two = autoregressive(0.6).reshape(2, 2, -1, 1).swapaxes(1, 2).reshape(2, -1, 1)
    assert "2 chains took turns" in separate_chains(two)[1]
