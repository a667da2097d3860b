import numpy as np
import pytest

import pmbayes as pb
from pmbayes.monitoring.games.catalogue import named

LOSS, FEEDBACK = [[0, 1], [1, 0]], [["a", "a"], ["b", "c"]]
TOML = """loss = [[0, 1], [1, 0]]
feedback = [["NA", "NA"], ["là", "None"]]
actions = ["garder", "見る"]
"""


def test_pricing_games_are_the_papers():
    easy, hard = pb.games.dp_easy(3), pb.games.dp_hard(3, cost=5)
    assert easy.loss.tolist() == [[-1, -1, -1], [2, -2, -2], [2, 2, -3]]
    assert hard.loss.tolist() == [[0, 1, 2], [5, 0, 1], [5, 5, 0]]
    assert easy.to_dict()["feedback"][1] == ["not bought", "bought", "bought"]
    assert easy.default_truth == (0.5, 0.3, 0.2)


def test_signal_rows_leave_out_symbols_that_cannot_be_shown():
    assert pb.Game(LOSS, FEEDBACK).signal.tolist() == [[1, 1], [1, 0], [0, 1]]


def test_ties_for_best_are_split_evenly():
    game = pb.Game([[0.1 + 0.2, 1], [0.3, 1], [1, 0]], np.zeros((3, 2), dtype=int))
    assert game.prob_best([[1, 0], [0, 1]]).tolist() == [0.25, 0.25, 0.5]


@pytest.mark.parametrize(
    "text",
    [
        TOML,
        "\ufeff" + TOML.replace("\n", "\r\n"),
        "# a title\n\n" + TOML.replace("loss", "Loss").replace("actions", "ACTIONS"),
        TOML.replace('"garder"', '" garder "').replace("[0, 1]", "[0.0, 1.0]"),
        TOML.replace("à", "a\u0300"),
    ],
)
def test_game_files_as_people_save_them(tmp_path, text):
    (tmp_path / "game.toml").write_bytes(text.encode())
    game = pb.Game.load(tmp_path / "game.toml")
    assert (game.actions, game.symbols) == (("garder", "見る"), ("NA", "là", "None"))
    assert game.loss.tolist() == LOSS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TOML[:30], "not a valid TOML"),
        (TOML.replace("actions", "action"), 'Did you mean "actions"'),
        (TOML.replace("[1, 0]", "[1]"), "ragged: row 2"),
        (TOML.replace("[1, 0]", "[1, nan]"), "nan at position 2, 2"),
        (TOML.replace("[1, 0]", '[1, "x"]'), "numbers only"),
        (TOML.replace("見る", "garder"), "names must differ"),
        (TOML + "edges = [1, 2]", "1 increasing"),
        (TOML + "format_version = 2", "upgrade"),
        (TOML.split("\n", 1)[1], "loss matrix is missing"),
    ],
)
def test_bad_game_files_name_the_file_and_the_cause(tmp_path, text, message):
    (tmp_path / "game.toml").write_text(text, encoding="utf-8")
    with pytest.raises(pb.InputError, match=f"game.toml: .*{message}"):
        pb.Game.load(tmp_path / "game.toml")


def test_a_truth_may_be_rounded_but_not_wrong():
    game = pb.games.dp_easy(3)
    assert game.check_truth([0.333] * 3) == pytest.approx([1 / 3] * 3)
    for truth in ([0.3] * 3, [0.5, 0.5], [1.2, -0.2, 0], [np.nan, 0.5, 0.5]):
        with pytest.raises(pb.InputError, match="truth"):
            game.check_truth(truth)


@pytest.mark.parametrize(
    "spec", ["dp-easy:1000000000", "bernoulli-bandit:60", "full-information:5000"]
)
def test_huge_games_are_refused_before_they_are_built(spec):
    with pytest.raises(pb.InputError, match="over the limit"):
        named(spec)
