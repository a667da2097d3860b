"""What findings say, and that a check needs nothing but the contract in stats/statistic.py."""

import numpy as np
import pytest

import pmbayes as pb
from pmbayes.stats import runner
from pmbayes.stats.statistic import EVENT, SCORE, THE_REFERENCE, Check, Statistic
from tests.support import rng

SHAPE = (4, 5000)


def judged(reference, draws):
    return pb.judge(reference, draws, seed=1).samplers["draws"]


def test_an_indicator_is_reported_by_how_often_it_is_true():
    true, wrong = rng(1).random(SHAPE) < 0.007, rng(2).random(SHAPE) < 0.015
    found = judged({"harm": true}, {"harm": wrong})
    sentence = f"harm is true in {wrong.mean():.2%} of the draws, against {true.mean():.2%}"
    assert found.verdict == "differs" and sentence in found.reason


def test_a_rare_count_is_described_by_a_probability():
    true, wrong = rng(1).poisson(0.01, SHAPE), rng(2).poisson(0.03, SHAPE)
    found = judged({"n": true}, {"n": wrong})
    assert found.verdict == "differs" and "n is 0 in 97." in found.reason
    assert "inf" not in found.reason and "e-324" not in found.reason


@pytest.mark.parametrize(
    ("kind", "text"),
    [(EVENT, "five signs agree in 100.00% of the draws"), (SCORE, "five signs agree (effect size")],
)
def test_a_new_check_is_one_function_and_one_row(monkeypatch, kind, text):
    def learn(draws, reference, rng):
        yield Statistic("parity", kind, lambda x: x.p.prod(axis=-1) > 0, message="five signs agree")

    true, right, wrong = rng().normal(size=(3, *SHAPE, 5))
    wrong[..., 0] *= np.sign(wrong.prod(axis=-1))
    monkeypatch.setattr(runner, "CHECKS", (runner.CHECKS[0], Check(learn, 2, THE_REFERENCE)))
    assert judged({"x": true}, {"x": right}).verdict == "match"
    found = judged({"x": true}, {"x": wrong})
    assert found.verdict == "differs" and text in found.reason
