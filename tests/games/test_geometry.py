import itertools

import numpy as np
import pytest
from hypothesis import given, strategies as st

import pmbayes as pb
from pmbayes.monitoring.games.catalogue import named
from tests.support import rng

BLIND = [[0, 0], [0, 0], [0, 1]]  # only the third action shows the outcome


def analysis(game, truth=None):
    return pb.analyze(game, truth).to_dict()


@pytest.mark.parametrize(
    ("game", "kind"),
    [
        (named("dp-hard:2"), "easy"),
        *((named(f"dp-hard:{size}"), "hard") for size in range(3, 8)),
        (named("bernoulli-bandit:3"), "easy"),
        (named("duelling-bandit:3"), "easy"),
        (named("apple-tasting"), "easy"),
        (named("full-information:4"), "easy"),
        (named("label-efficient"), "hard"),
        (pb.Game([[0, 1], [1, 0]], BLIND[:2]), "hopeless"),
        (pb.Game([[0, 1], [1, 2]], BLIND[:2]), "trivial"),
        (pb.Game([[0, 1], [1, 0], [0.5, 0.5]], BLIND), "easy"),
        (pb.Game([[0, 1], [1, 0], [0.501, 0.501]], BLIND), "hard"),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_known_classes(game, kind):
    found = analysis(game)
    assert found["class"] == kind
    assert (found["deciding_pair"] is not None) == (kind in ("hard", "hopeless"))


@pytest.mark.parametrize("size", range(2, 9))
@pytest.mark.parametrize("cost", [-0.5, 2, 40])
def test_proposition_30(size, cost):
    """dp-easy is strongly locally observable, and all its actions are neighbours."""
    game = pb.games.dp_easy(size, cost)
    found = analysis(game)
    assert found["class"] == "easy"
    assert found["strongly_locally_observable"]
    assert found["neighbors"] == [list(pair) for pair in itertools.combinations(game.actions, 2)]


@pytest.mark.parametrize("shift", [1e7, 1e9])
def test_a_shift_that_costs_digits_changes_nothing(shift):
    game = pb.games.duelling_bandit(3)
    plain, moved = (analysis(pb.Game(game.loss / 10 + s, game.feedback)) for s in (0, shift))
    for key in ("class", "pareto", "neighbors"):
        assert moved[key] == plain[key]


def test_kinds_of_action():
    loss = [[0, 1], [1, 0], [0.5, 0.5], [2, 2], [0, 1]]
    found = analysis(pb.Game(loss, [*BLIND, [0, 0], [0, 0]], actions=["a", "b", "c", "d", "e"]))
    assert (found["pareto"], found["degenerate"]) == (["a", "b", "e"], ["c"])
    assert (found["dominated"], found["duplicates"]) == (["d"], [["a", "e"]])
    assert found["neighborhoods"][0] == ["a", "b", "c", "e"]
    assert found["thompson_trap"] == ["a", "b"]


def test_theorem_3_by_hand():
    """L₁ − L₂ = (−3, 1). Its shortest z over the rows (1,1), (0,1), (1,0) is (−2, 5, −7)/3."""
    found = analysis(pb.games.dp_easy(2), [0.7, 0.3])
    assert found["gaps"] == pytest.approx([0, 1.8])
    assert found["z"][1] == pytest.approx(np.array([-2, 0, 5, -7]) / 3)
    dear = analysis(pb.games.dp_easy(2), [0.1, 0.9])
    assert dear["z"][0] == pytest.approx(np.array([-5, 7, 2, 0]) / 3)
    assert found["lambda"] == pytest.approx(1.8 / (78 / 9) ** 0.5)
    assert found["theorem_3_factor"] == pytest.approx(2 * 4 * 2 * 1.8 / found["lambda"] ** 2)


def test_cells_tile_the_simplex():
    def area(cell):
        x, y, _ = np.array(cell).T
        return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1))

    game = pb.games.dp_hard(3)
    areas = [area(cell) for cell in analysis(game)["cells"]]
    assert sum(areas) == pytest.approx(1)
    shares = game.prob_best(rng().dirichlet(np.ones(3), 100_000))
    assert areas == pytest.approx(shares, abs=4.5 * 0.5 / 100_000**0.5)


@given(st.integers(0, 2**32), st.sampled_from([1e-9, 1.0, 1e9]))
def test_answers_ignore_scale_shift_and_order(seed, scale):
    random = rng(seed)
    shape = random.integers(2, 5, size=2)
    loss, feedback = random.integers(3, size=shape), random.integers(2, size=shape)
    rows, columns = (random.permutation(n) for n in shape)
    moved = scale * (loss + 100 * random.normal(size=shape[1]))
    first = analysis(pb.Game(loss, feedback))
    second = analysis(
        pb.Game(moved[rows][:, columns], feedback[rows][:, columns], actions=rows + 1)
    )
    for key in ("class", "strongly_locally_observable"):
        assert first[key] == second[key]
    for key in ("pareto", "degenerate", "dominated"):
        assert set(first[key]) == set(second[key])
    assert set(map(frozenset, first["neighbors"])) == set(map(frozenset, second["neighbors"]))


@pytest.mark.parametrize("huge", [1e3, 1e14])
def test_a_loss_that_all_actions_share_changes_nothing(huge):
    found = pb.analyze(pb.Game([[0, 1, huge], [1, 0, huge]], [[0, 1, 2]] * 2))
    assert (found.class_, len(found.pareto), found.warnings) == ("easy", 2, [])


def test_huge_losses_of_every_action_make_no_duplicates():
    loss = [[0, 1, 1e14, 0], [1, 0, 1e14, 0], [1, 1, 0, 1e14]]
    assert pb.analyze(pb.Game(loss, [[0, 1, 2, 3]] * 3), [0.7, 0.3, 0, 0]).duplicates == []


def test_a_game_with_a_cell_too_thin_to_see_gets_no_class():
    def game(huge):
        return pb.Game([[0, 1, huge], [1, 0, 0]], [[0, 1, 2]] * 2)

    assert pb.analyze(game(1e4)).class_ == "easy"
    with pytest.raises(pb.InputError, match=r"sliver.*cannot be classed"):
        pb.analyze(game(1e9))


@pytest.mark.parametrize("policy", ["exact", "ids"])
def test_a_hopeless_game_is_named_under_any_policy(policy):
    game = pb.Game([[0, 1], [1, 0]], [[0, 0]] * 2)
    (warning,) = pb.simulate(game, [0.3, 0.7], [policy], horizon=5, trials=1, seed=1).warnings
    assert "hopeless" in warning and "ids" not in warning
