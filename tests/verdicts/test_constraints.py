"""A broken constraint of one vector or matrix is caught, and what rounding does to it is not."""

import numpy as np
import pytest

import pmbayes as pb
from tests.support import judge_for, rng
from validation import blind_spots


def judged(reference, **draws):
    return pb.judge(reference, draws, seed=1).samplers


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "constraint"),
    [
        ("unit_rows", "the length of each row of W is 1"),
        ("determinant", "A has a positive determinant"),
        ("not_orthogonal", "the columns of Q are at fixed angles"),
        ("indefinite", "S has no negative eigenvalue"),
        ("cycle", "G is a graph without cycles"),
    ],
)
def test_a_matrix_that_breaks_its_constraint_differs(name, constraint):
    source = getattr(blind_spots, name)
    single = {key: x.astype(np.float32) for key, x in source(rng(2), False).items()}
    found = judged(source(rng(1), False), right=single, wrong=source(rng(3), True))
    assert (found["right"].verdict, found["wrong"].verdict) == ("match", "differs")
    assert any(constraint in finding.text for finding in found["wrong"].findings)


def test_rounding_does_not_break_a_unit_length():
    reference, u = (blind_spots.unit_length(rng(seed), False)["u"] for seed in (1, 2))
    found = judged(
        {"u": reference},
        rounded={"u": u.round(3)},
        solved={"u": u * rng().normal(1, 1e-5, (4, 5000, 1))},
        wrong={"u": (1.01 * u).round(3)},
    )
    assert [one.verdict for one in found.values()] == ["match", "match", "differs"]
    assert "the length of u is 1" in found["wrong"].reason


def with_remainder(p):
    return np.concatenate([p[..., :-1], 1 - p[..., :-1].sum(axis=-1, keepdims=True)], axis=-1)


@pytest.mark.parametrize("alpha", [[9.15, 0.15], [5, 3, 0.1]])
def test_a_last_share_that_is_one_minus_the_others_is_no_fault(alpha):
    reference, right = rng().dirichlet(alpha, (2, 4, 5000))
    wrong = rng(2).dirichlet(np.add(alpha, 0.05), (4, 5000))
    found = judged(
        {"w": reference},
        double={"w": with_remainder(right)},
        single={"w": with_remainder(right.astype(np.float32))},
        wrong={"w": with_remainder(wrong.astype(np.float32))},
    )
    assert [one.verdict for one in found.values()] == ["match", "match", "differs"]


@pytest.mark.parametrize("seed", range(3))
def test_nor_is_it_in_a_game(seed):
    posterior = pb.Posterior(pb.games.full_information(2), np.diag([9, 0]), "dirichlet:0.15")
    reference, right = rng(seed).dirichlet([9.15, 0.15], (2, 4, 10_000))
    judge = judge_for(posterior, reference)
    assert judge(with_remainder(right).reshape(1, -1, 2), rng()).verdict == "match"
