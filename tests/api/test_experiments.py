"""Truths that vary, paired results, and grids."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas
import pytest
from scipy import stats

import pmbayes as pb
from pmbayes.base import limits
from pmbayes.base.progress import silent
from pmbayes.monitoring.bandit.plan import Plan
from pmbayes.monitoring.commands.simulate import run
from pmbayes.monitoring.games.catalogue import named

pytestmark = pytest.mark.thorough

GAME, SHORT = pb.games.dp_easy(3), {"horizon": 50, "seed": 1}
ROWS = [[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]]
GRID = """
policies = ["exact", "random"]
horizon = 60
trials = 4
[[grid]]
games = ["dp-easy:3", "dp-hard:3"]
truths = ["default", "prior", "truths.csv"]
[[grid]]
game = "bernoulli-bandit:2"
truth = [0.3, 0.6]
"""


def test_each_trial_draws_its_truth_from_the_prior():
    found = pb.simulate(GAME, "prior", ["random"], prior="dirichlet:2", trials=600, **SHORT)
    fits = [stats.kstest(found.truths[:, 0], stats.beta(a, 2 * a).cdf).pvalue for a in (2, 1)]
    assert fits[0] > 1e-5 > fits[1]
    fewer = pb.simulate(GAME, "prior", ["exact"], prior="dirichlet:2", trials=5, **SHORT)
    assert (fewer.truths == found.truths[:5]).all()


@pytest.mark.parametrize(
    "text",
    [
        "0.2,0.3,0.5\n0.6,0.3,0.1\n",
        "a,b,c\n0.2,0.3,0.5\n\n0.6,0.3,0.1\n",
        "My truths\n\np1;p2;p3\r\n0,2;0,3;0,5\r\n0,6;0,3;0,1\r\n",
        ",0,1,2\n0,0.2,0.3,0.5\n1,0.6,0.3,0.1\n",
        '"","V1","V2","V3"\n"1",0.2,0.3,0.5\n"2",0.6,0.3,0.1\n',
        "2.0e-01 3.0e-01 5.0e-01\n6.0e-01 3.0e-01 1.0e-01\n",
        "note,3,2,1\nx,0.5,0.3,0.2\ny,0.1,0.3,0.6\n",
    ],
)
def test_a_file_gives_a_truth_a_trial(cli, tmp_path, text):
    (tmp_path / "truths.csv").write_text(text)
    found = cli("simulate", "dp-easy:3", "--truth", "truths.csv", "--horizon", 9, "--json").json
    assert np.array(found["truths"]) == pytest.approx(np.array(ROWS))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.2,0.3,0.5\n0.6,0.3,0.3\n", "row 2"),
        ("0.2,0.3,0.5\n0.6,0.4\n", "row 2"),
        ("0.2,O.3,0.5\n0.6,0.3,0.1\n", "row 1"),
        ("0.2,0.3,0.5\n0.6,,0.3,0.1\n", "row 2"),
        ("a,b,c\n", "3 numbers"),
    ],
)
def test_a_bad_truth_is_named(tmp_path, text, message):
    (tmp_path / "truths.csv").write_text(text)
    with pytest.raises(pb.InputError, match=message):
        pb.simulate(GAME, tmp_path / "truths.csv", **SHORT)


@pytest.mark.parametrize("header", ["p_good,p_rotten", "P[good],P[rotten]", "Good,Rotten"])
def test_a_header_that_names_the_outcomes_gives_their_order(tmp_path, header):
    game = pb.Game([[1, 0], [0, 1]], [[0, 1], [0, 1]], outcomes=["rotten", "good"])
    (tmp_path / "truths.csv").write_text(f"{header}\n0.9,0.1\n0.8,0.2\n")
    assert pb.simulate(game, tmp_path / "truths.csv", **SHORT).truths[:, 1].tolist() == [0.9, 0.8]


def test_a_first_row_with_two_readings_is_refused(tmp_path):
    game, file = pb.games.linear_bandit(np.eye(2)), tmp_path / "truths.csv"
    file.write_text("1,2\n3,4\n")
    with pytest.raises(pb.InputError, match="header or a truth"):
        pb.simulate(game, file, ["gaussian"], **SHORT)
    file.write_text("1.0,2.0\n3,4\n")
    assert pb.simulate(game, file, ["gaussian"], **SHORT).truths.tolist() == [[1, 2], [3, 4]]


def test_a_bandits_truth_may_be_its_arms_means():
    found = pb.simulate(named("bernoulli-bandit:3"), [0.2, 0.9, 0.5], trials=1, **SHORT)
    assert found.gaps == pytest.approx([0.7, 0, 0.4])


def test_differences_are_paired_and_quantiles_stand_beside_the_mean():
    found = pb.simulate(GAME, "prior", ["exact", "random"], trials=50, **SHORT)
    first, second = found.data["regret"].values[..., -1]
    (gap,) = found.differences
    assert (gap["policy"], gap["against"]) == ("random", "exact")
    assert gap["difference"] == pytest.approx((second - first).mean())
    assert gap["difference_se"] == pytest.approx(stats.sem(second - first))
    stated = [found.policies["exact"][f"regret_{key}"] for key in ("median", "q90", "q99")]
    assert stated == pytest.approx(np.quantile(first, [0.5, 0.9, 0.99]))


def test_curves_are_thinned_to_their_bound_and_keep_the_last_round():
    plan = Plan(GAME, None, ["exact"], 5000, 10, None, None, False, None, 1)
    whole, thin = (run(plan, 1, None, None, silent, most) for most in (limits.CURVE_VALUES, 400))
    assert thin.curves.size <= 400 < whole.curves.size
    assert thin.policies == whole.policies
    assert thin.data.equals(whole.data.sel(round=thin.marks))


@pytest.fixture
def grid(tmp_path):
    (tmp_path / "study").mkdir()
    pandas.DataFrame(ROWS).to_csv(tmp_path / "study/truths.csv")
    (tmp_path / "study/grid.toml").write_text(GRID)
    return tmp_path / "study/grid.toml"


def test_a_grid_gives_one_table_of_what_simulate_gives(cli, tmp_path, grid):
    rows = cli("experiment", grid, "--out", "out", "--figures", "svg", "--json").json["results"]
    assert len(rows) == 14 == len(pandas.read_csv(tmp_path / "out/experiment.csv"))
    assert list((tmp_path / "out").glob("*.svg"))
    alone = pb.simulate(pb.games.dp_hard(3), ROWS, ["random"], horizon=60, trials=4, seed=1)
    assert [rows[11][key] for key in ("game", "truth", "policy", "regret")] == [
        *("dp-hard:3", "truths.csv", "random"),
        alone.policies["random"]["regret"],
    ]


def test_grids_may_differ_in_any_setting(grid):
    more = "".join(f"[[grid]]\nwarmup = {n}\n" for n in (0, 2, 4))
    grid.write_text(f'game = "dp-easy:3"\ntruth = "0.2,0.3,0.5"\nhorizon = 30\ntrials = 2\n{more}')
    found = pb.experiment(grid, seed=1)
    assert len(found.simulations) == 3
    assert [row["warmup"] for row in found.results[::2]] == [0, 2, 4]


def test_a_grid_resumes(tmp_path, grid):
    def stop(task, done, total):
        if "3 of 7" in task and done == 2:
            raise KeyboardInterrupt

    options, starts = {"checkpoint": tmp_path / "kept", "seed": 1, "jobs": 1}, {}
    with pytest.raises(KeyboardInterrupt):
        pb.experiment(grid, progress=stop, **options)
    found = pb.experiment(grid, progress=lambda task, n, _: starts.setdefault(task, n), **options)
    assert list(starts.values())[:6] == [4, 4, 4, 4, 2, 0]
    assert found.results == pb.experiment(grid, seed=1).results


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("horizon", "horizn", "horizon"),
        ("[0.3, 0.6]", '"default"', "bernoulli-bandit:2"),
        ('"random"', '"mario"', "dp-hard:3: mario"),
        ("trials = 4", "trials = [4, 8]", "one value"),
        ("trials = 4", 'lower_bound = "false"', "true or false"),
        ("trials = 4", 'policy = "ids"', "given twice"),
        ("trials = 4", "trials = ", "not valid TOML"),
    ],
)
def test_a_bad_grid_is_refused_before_any_trial(grid, old, new, message):
    grid.write_text(GRID.replace(old, new))
    with pytest.raises(pb.InputError, match=message):
        pb.experiment(grid, progress=lambda *_: pytest.fail("it began"))


@pytest.mark.parametrize(
    "script",
    [
        "CREATE TABLE customers (name)",
        "CREATE TABLE trials (key, trial, curves); PRAGMA user_version = 1",
        "PRAGMA journal_mode = WAL; CREATE TABLE notes (text)",
        "PRAGMA user_version = 7",
    ],
)
def test_another_database_is_refused_untouched(tmp_path, script):
    path = tmp_path / "theirs.db"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)
    before = path.read_bytes()
    with pytest.raises(pb.InputError, match="left as it is"):
        pb.simulate(GAME, checkpoint=path, **SHORT)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)
