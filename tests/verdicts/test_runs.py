"""Separate fits that are all far off differ. Markov chains that are apart stay inconclusive."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

import pmbayes as pb
from pmbayes.checking.judging.judge import Judge
from pmbayes.checking.reference.run import Reference
from pmbayes.io.draws.trace import Trace
from pmbayes.stats.verdict import Tolerance
from pmbayes.workflows.resolve import as_target
from tests.support import rng
from validation import false_alarms

REFERENCE = rng(9).normal(size=(4, 2500, 3))
NOISE = rng(8).normal(size=(4, 1000, 3))
ONE_WAY = np.array([2.8, 3.5, 6.5, 5])[:, None, None] * [1, 0, 0]


def judged(p, reference=REFERENCE, **known):
    target = as_target({"x": reference})
    judge = Judge(target, Reference.given(reference), Tolerance())
    return judge.verdict(replace(Trace.of(target.variables, p), **known), rng())


@pytest.mark.parametrize(
    ("p", "reason"),
    [
        (NOISE + ONE_WAY, "in all 4 runs, the mean of x[0] is 2."),
        (NOISE + ONE_WAY * np.c_[[1, -1, 1, -1]][..., None], "sd too low to 6."),
        (NOISE + 3 * np.eye(4, 3)[[0, 1, 2, 0], None], "each of the 4 runs is far off"),
        (0.3 * NOISE + ONE_WAY / 8 - [0.55, 0, 0], "times the posterior's"),
    ],
)
def test_independent_draws_of_fits_that_are_all_far_off_differ(p, reason):
    found = judged(p)
    assert (found.verdict, found.within_tolerance) == ("differs", False)
    assert reason in found.reason


def test_a_function_that_fits_anew_in_each_call_differs():
    def refit(_, draws, random):
        return random.normal(random.uniform(2, 7, 3), size=(draws, 3))

    (found,) = pb.validate({"x": REFERENCE}, [refit], draws=1000, seed=1).samplers.values()
    assert found.verdict == "differs" and "in all 4 runs" in found.reason


def test_a_known_approximation_differs_though_it_repeats_a_few_draws_in_order():
    p = np.repeat((NOISE + ONE_WAY)[:, :4], 250, axis=1)
    assert judged(p, approximation="pathfinder").verdict == "differs"
    assert judged(p).verdict == "inconclusive"


def test_more_draws_are_not_advised_for_runs_of_which_some_are_far_off():
    p = NOISE + ONE_WAY * np.c_[[0, 1, 0, 0]][..., None]
    for found in (judged(p), judged(p, approximation="pathfinder")):
        assert (found.verdict, found.draws_needed) == ("inconclusive", None)
        assert "would settle" not in found.reason


@pytest.mark.parametrize("correlation", [0.5, 0.999])
def test_markov_chains_that_have_not_converged_are_inconclusive(correlation):
    correlated = signal.lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], NOISE, axis=1)
    assert judged(correlated + ONE_WAY).verdict == "inconclusive"


@pytest.mark.parametrize("size", [1, 30])
def test_chains_that_are_stuck_in_different_modes_are_inconclusive(size):
    apart = np.full(size, 12 / size**0.5)
    reference = rng(1).normal(size=(4, 2500, size)) + apart * (rng(2).random((4, 2500, 1)) < 0.5)
    p = rng(3).normal(size=(4, 1000, size)) + apart * np.c_[[0, 1, 1, 1]][..., None]
    found = judged(p, reference)
    assert (found.verdict, found.draws_needed) == ("inconclusive", None)
    assert "longer chains will not settle it" in found.reason


@pytest.mark.parametrize("kind", ["rare counts, Gibbs, 4 × 5,000", "Gibbs, 1 × 8,000"])
def test_sparse_variables_and_single_chains_match(kind):
    assert false_alarms.verdicts(kind, 0, runs=1) == ["match"]


def test_rare_events_that_fall_in_one_chain_do_not_cut_the_ess_of_the_rest():
    reference, p = REFERENCE.copy(), rng(1).normal(size=(4, 5000, 3))
    reference[..., 0], p[..., 0] = rng(2).random((4, 2500)) < 0.001, 0
    p[0, 500:3500:150, 0] = 1
    found = judged(p, reference)
    assert found.verdict == "match" and found.ess_used > 10_000


def test_a_rare_indicator_that_is_too_common_differs():
    reference, p = (rng(k).random((4, 2500, 2)) < [0.002, on] for k, on in enumerate((0.002, 0.02)))
    assert judged(1.0 * p, 1.0 * reference).verdict == "differs"
