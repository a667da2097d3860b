"""Faults that means and variances hide, each beside correct draws of the same posterior."""

import numpy as np
import pytest
from scipy import signal, stats

import pmbayes as pb
from tests.support import rng
from validation import blind_spots
from validation.blind_spots import SHAPE, normal

pytestmark = pytest.mark.thorough


@pytest.mark.parametrize(
    ("name", "verdict", "reason"),
    [
        ("contrast", "differs", "the sd of the contrast"),
        ("cut_contrast", "differs", "the contrast"),
        ("two_modes_in_a_sum", "differs", "the contrast"),
        ("one_hot", "differs", "the equation that gives at["),
        ("lost_mode", "differs", " of x "),
        ("copula", "differs", "not jointly"),
        ("unordered", "differs", "z[0] and z[1]"),
        ("stale_indicator", "differs", "on[0]"),
        ("stale_product", "differs", "the equation that gives y from other variables fails"),
        ("rare_state", "differs", "state and x"),
        ("three_signs", "differs", "z[4], z[9] and z[21]"),
        ("one_student", "differs", "z[17] has heavier tails"),
        ("wandering_tie", "differs", "two variables lie within"),
        ("thin_ridge", "differs", "given other variables"),
        ("wavy_ridge", "differs", "given other variables"),
        ("stale_scale", "differs", "scale"),
        ("only_even", "differs", "n takes some values more often"),
        ("lost_category", "differs", "0.00% of the draws of day"),
        ("all_clipped", "differs", "beyond the range"),
        ("any_unordered", "differs", "break an order"),
        ("forbidden_move", "differs", "combine two values"),
        ("unit_length", "differs", "the length of u is 1, which 100.00%"),
        ("log_shares", "differs", "the sum of the exponentials of log_p is 1"),
        ("asymmetric", "differs", "S is symmetric"),
        ("warm_up", "inconclusive", "Is that warm-up"),
        ("drift", "inconclusive", "x drifts by 0."),
    ],
)
def test_the_fault_is_named_and_its_absence_is_a_match(name, verdict, reason):
    source = getattr(blind_spots, name)
    draws = {"right": source(rng(2), False), "wrong": source(rng(3), True)}
    right, wrong = pb.judge(source(rng(1), False), draws, seed=1).samplers.values()
    assert (right.verdict, wrong.verdict) == ("match", verdict)
    assert reason in " ".join([wrong.reason, *(one.text for one in wrong.findings)])


def correlations(random):
    root = normal(random, 3, 6)
    root /= np.linalg.norm(root, axis=-1, keepdims=True)
    return root @ root.swapaxes(-1, -2)


def bfloat16(x):
    return ((x.astype(np.float32).view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)


CORRECT = {
    "a diagonal that is 1 up to rounding": lambda r: (correlations(r).round(6), correlations(r)),
    "an atom off by rounding": lambda r: (normal(r).clip(0.3), 0.1 * (10 * normal(r)).clip(3)),
    "bfloat16": lambda r: (3 + normal(r), bfloat16(3 + normal(r))),
    "exactly half heads": lambda r: r.permuted(np.resize([0, 1], (2, *SHAPE, 3)), axis=2),
    "a rare event": lambda r: r.random((2, *SHAPE)) < 0.01,
    "chains that swing": lambda r: (normal(r), signal.lfilter([0.6], [1, 0.8], normal(r))),
}


@pytest.mark.parametrize("kind", CORRECT)
def test_odd_but_correct_draws_match(kind):
    reference, draws = CORRECT[kind](rng())
    assert pb.judge({"x": reference}, {"x": draws}, seed=1).samplers["draws"].verdict == "match"


def test_a_part_of_the_reference_matches_it():
    z = normal(rng(), 60)
    parts = {"first": {"z": z[:2]}, "last": {"z": z[2:]}, "turned": {"z": z[::-1]}}
    found = pb.judge({"z": z}, parts, seed=1).samplers.values()
    assert [one.verdict for one in found] == ["match"] * 3


def test_a_part_of_the_reference_that_lacks_a_contrasts_tails_differs():
    z = normal(rng(), 60)
    part = z[np.abs(z.sum(axis=-1)) < 1.7 * 60**0.5][:16_000].reshape(4, -1, 60)
    found = pb.judge({"z": z}, {"z": part}, seed=1).samplers["draws"]
    assert found.verdict == "differs" and "the contrast" in found.reason


@pytest.mark.parametrize("seed", range(3))
def test_quasi_random_draws_match(seed):
    random = rng(seed)
    points = np.array([stats.qmc.Sobol(8, seed=one).random(4096) for one in random.spawn(4)])
    draws = stats.norm.ppf([random.permutation(chain) for chain in points])
    found = pb.judge({"x": normal(random, 8)}, {"x": draws}, seed=1).samplers["draws"]
    assert found.verdict == "match"
