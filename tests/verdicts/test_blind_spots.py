"""Faults that means and variances hide, each beside correct draws of the same posterior."""

import numpy as np
import pytest
from scipy import signal, special, stats

import pmbayes as pb
from tests.support import rng

SHAPE = (4, 5000)


def normal(random, *size):
    return random.normal(size=SHAPE + size)


def contrast(random, wrong):
    z, direction = normal(random, 32), np.resize([1, -1], 32) / 32**0.5
    return {"z": z - 0.13 * wrong * (z @ direction)[..., None] * direction}


def cut_contrast(random, wrong):
    z, direction = normal(random, 32), np.ones(32) / 32**0.5
    along = special.ndtri(random.random(SHAPE) * (1 - 0.04 * wrong))
    return {"z": z + (along - z @ direction)[..., None] * direction}


def two_modes_in_a_sum(random, wrong):
    z, direction = (
        normal(random, 20),
        np.linspace(-1, 2, 20) / np.linalg.norm(np.linspace(-1, 2, 20)),
    )
    along = normal(random) if wrong else 0.6 * normal(random) + random.choice([-0.8, 0.8], SHAPE)
    return {"z": z + (along - z @ direction)[..., None] * direction}


def one_hot(random, wrong):
    places = random.integers(60, size=(*SHAPE, 60 if wrong else 1))
    return {"at": places == np.arange(60)}


def lost_mode(random, wrong):
    return {"x": normal(random) + 6 * (random.random(SHAPE) < 0.005 * (not wrong))}


def copula(random, wrong):
    scale = np.sqrt(random.chisquare(6, (*SHAPE, 1)) / 6)
    z = normal(random, 2)
    return {"z": z if wrong else special.ndtri(special.stdtr(6, z / scale))}


def unordered(random, wrong):
    z = normal(random, 6) + 3.3 * np.eye(6)[1]
    z[..., :2] = z[..., :2] if wrong else np.sort(z[..., :2])
    return {"z": z}


def stale_indicator(random, wrong):
    on = random.random((*SHAPE, 4)) < 0.5
    slab = on * normal(random, 4)
    on[..., 0] ^= random.random(SHAPE) < 0.03 * wrong
    return {"on": on, "slab": slab}


def stale_product(random, wrong):
    z = normal(random, 5)
    y = z[..., 0] * z[..., 1]
    return {"z": z, "y": np.where(random.random(SHAPE) < 0.02 * wrong, np.roll(y, 1, 1), y)}


def rare_state(random, wrong):
    state = random.random(SHAPE) < 0.02
    return {"state": state, "x": normal(random) * (1 - 0.6 * wrong * state), "z": normal(random, 4)}


def three_signs(random, wrong):
    z = normal(random, 30)
    z[..., 21] = np.abs(z[..., 21]) * np.sign(z[..., 4] * z[..., 9 if wrong else 21])
    return {"z": z}


def one_student(random, wrong):
    z = normal(random, 50)
    z[..., 17] = random.standard_t(8, SHAPE) * 0.75**0.5 if wrong else z[..., 17]
    return {"z": z}


def wandering_tie(random, wrong):
    z = normal(random, 40)
    chain, draw = np.nonzero(random.random(SHAPE) < 0.02 * wrong)
    column = random.integers(40, size=len(draw))
    z[chain, draw, column] = z[chain, draw, column - random.integers(1, 40, len(draw))]
    return {"z": z}


def thin_ridge(random, wrong):
    a, c = random.gamma(2, size=SHAPE), random.uniform(0.05, 1, SHAPE)
    return {"a": a, "c": c, "k": a**1.5 * c * np.exp((0.01 if wrong else 0.02) * normal(random))}


def wavy_ridge(random, wrong):
    a, b = normal(random), normal(random)
    return {"a": a, "b": b, "c": np.sin(2 * a) + np.tanh(b) + 0.02 / (1 + wrong) * normal(random)}


def stale_scale(random, wrong):
    used, other = np.exp(0.3 * normal(random, 2)).transpose(2, 0, 1)
    walk = (used[..., None] * normal(random, 30)).cumsum(axis=-1)
    return {"scale": other if wrong else used, "walk": walk}


def only_even(random, wrong):
    step = 1 + wrong
    return {"n": step * np.rint((1000 + 220 * normal(random)) / step)}


def lost_category(random, wrong):
    return {"day": random.integers(200 - wrong, size=SHAPE)}


def all_clipped(random, wrong):
    z = normal(random, 60)
    return {"z": z.clip(-3.4, 3.4) if wrong else z}


def any_unordered(random, wrong):
    z = normal(random, 40) + 4.4 * np.arange(40)
    return {"z": z if wrong else np.sort(z)}


def forbidden_move(random, wrong):
    leak = 0.0003 * wrong
    moves = random.choice(3, (*SHAPE, 40), p=[0.9 - leak, 0.1, leak])
    moves[..., 0] = random.integers(3, size=SHAPE)
    return {"state": moves.cumsum(axis=-1) % 3}


def warm_up(random, wrong):
    z = normal(random)
    z[:, :5] += 12 * wrong * 0.75 ** np.arange(5)
    return {"x": np.exp(z)}


def drift(random, wrong):
    return {"x": normal(random) + wrong * np.linspace(-0.2, 0.2, SHAPE[1])}


@pytest.mark.parametrize(
    ("source", "verdict", "reason"),
    [
        (contrast, "differs", "the sd of the contrast"),
        (cut_contrast, "differs", "the contrast"),
        (two_modes_in_a_sum, "differs", "the contrast"),
        (one_hot, "differs", "a function of other variables"),
        (lost_mode, "differs", " of x "),
        (copula, "differs", "not jointly"),
        (unordered, "differs", "z[0] and z[1]"),
        (stale_indicator, "differs", "on[0]"),
        (stale_product, "differs", "y is a function of other variables"),
        (rare_state, "differs", "state and x"),
        (three_signs, "differs", "z[4], z[9] and z[21]"),
        (one_student, "differs", "z[17] has heavier tails"),
        (wandering_tie, "differs", "two variables lie within"),
        (thin_ridge, "differs", "given the variables that nearly fix it"),
        (wavy_ridge, "differs", "given the variables that nearly fix it"),
        (stale_scale, "differs", "scale"),
        (only_even, "differs", "which values n takes"),
        (lost_category, "differs", "0.00% of the draws of day"),
        (all_clipped, "differs", "beyond the range"),
        (any_unordered, "differs", "break an order"),
        (forbidden_move, "differs", "join two values"),
        (warm_up, "inconclusive", "Is that warm-up"),
        (drift, "inconclusive", "x drifts by 0."),
    ],
)
def test_the_fault_is_named_and_its_absence_is_a_match(source, verdict, reason):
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
def test_quasi_random_draws_never_differ(seed):
    random = rng(seed)
    points = np.array([stats.qmc.Sobol(8, seed=one).random(4096) for one in random.spawn(4)])
    draws = stats.norm.ppf(points[:, random.permutation(4096)])
    found = pb.judge({"x": normal(random, 8)}, {"x": draws}, seed=1).samplers["draws"]
    assert found.verdict != "differs"
