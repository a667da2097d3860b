"""`judge`: verdicts from draws alone."""

import json

import numpy as np
import pandas
import pytest
import xarray

import pmbayes as pb
from pmbayes.base import limits
from pmbayes.base.compat import inference_data
from pmbayes.testing import assert_matches_posterior
from tests.support import python, rng

pytestmark = pytest.mark.thorough


def draws(seed, count=2500, chains=4):
    """A skewed scalar, a heavy tail, a count, and a matrix whose entries all differ."""
    random, shape = rng(seed), (chains, count)
    sigma = random.gamma(3, size=shape)
    return {
        "sigma": sigma,
        "ratio": random.standard_cauchy(shape),
        "k": random.poisson(sigma),
        "w": random.normal(np.arange(6).reshape(2, 3), size=(*shape, 2, 3)),
    }


def frame(arrays, spell):
    """As a wide table, with the matrix by column."""
    scalars = {key: one.ravel() for key, one in arrays.items() if key != "w"}
    matrix = {spell(i, j): arrays["w"][..., i, j].ravel() for j in range(3) for i in range(2)}
    chains, count = arrays["sigma"].shape
    return pandas.DataFrame({"chain": np.repeat(range(chains), count), **scalars, **matrix})


REFERENCE, DRAWS = draws(1), draws(2)
SPELLINGS = {
    "dots": lambda i, j: f"w.{i + 1}.{j + 1}",
    "from 1": lambda i, j: f"w[{i + 1},{j + 1}]",
    "from 0": lambda i, j: f"w[{i}, {j}]",
}


def one(reference, given, **options):
    (found,) = pb.judge(reference, given, seed=1, **options).samplers.values()
    return found


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_of_a_matrix(spelling):
    found = one(REFERENCE, frame(DRAWS, SPELLINGS[spelling]))
    assert found.verdict == "match" and "1 with heavy tails" in found.reason
    assert (found.p[..., 3:] == DRAWS["w"].reshape(4, -1, 6)).all()


def test_labels_and_axes_in_any_order():
    def labelled(arrays):
        dims, labels = ("chain", "draw", "row", "col"), {"row": ["a", "b"], "col": [30, 10, 20]}
        return xarray.Dataset({"w": (dims, arrays["w"])}, labels)

    reference = inference_data({"posterior": labelled(REFERENCE)})
    turned = labelled(DRAWS).sortby("col").transpose("col", "draw", "row", "chain")
    assert one(reference, turned).verdict == "match"
    turned["w"].loc[{"row": "b", "col": 10}] += 0.3
    assert "the mean of w[b,10] is 0.3" in one(reference, turned).reason


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"ratio": 1.3 * DRAWS["ratio"]}, "spread of ratio is 1.1"),
        ({"k": DRAWS["k"] + (rng().random((4, 2500)) < 0.5)}, "k is 0 in 6."),
        ({"k": DRAWS["k"] + 0.01}, "not whole numbers in k"),
        ({"k": rng().permuted(DRAWS["k"], axis=1)}, "not jointly"),
    ],
)
def test_faults_in_heavy_and_discrete_variables(change, reason):
    found = one(REFERENCE, DRAWS | change)
    assert found.verdict == "differs" and reason in found.reason


def test_what_one_side_lacks_is_listed_and_blocks_a_match():
    partial = {"sigma": DRAWS["sigma"], "w": DRAWS["w"], "other": DRAWS["k"]}
    found = one(REFERENCE, partial)
    assert (found.verdict, found.missing, found.extra) == (
        "inconclusive",
        ["ratio", "k"],
        ["other"],
    )
    assert found.reason.endswith("Left unpaired: other. Pair names with --rename THEIRS=OURS.")
    assert one(REFERENCE, partial, var=["sigma", "w"]).verdict == "match"


@pytest.mark.parametrize(
    ("reference", "problem"),
    [
        (draws(1, count=900, chains=1), "short of 1,000"),
        (draws(1, count=200), "short of 1,000"),
        (REFERENCE | {"sigma": REFERENCE["sigma"] + np.arange(4)[:, None]}, "R-hat"),
        ({key: np.repeat(x[:1], 4, axis=0) for key, x in REFERENCE.items()}, "shared a seed"),
        (REFERENCE | {"divergent__": np.arange(10_000).reshape(4, -1) == 7}, "1 divergent"),
    ],
)
def test_a_poor_reference_gives_no_verdict(reference, problem):
    report = pb.judge(reference, DRAWS, seed=1)
    assert (report.samplers["draws"].verdict, report.exit_status) == ("inconclusive", 3)
    assert problem in report.samplers["draws"].reason


def test_the_error_of_the_reference_counts_too():
    """Against 1,600 draws, even very many cannot rule out a shift of 0.05 sd."""
    found = one(draws(1, count=400), draws(2, count=10_000), shift=0.05)
    assert found.verdict == "inconclusive" and "the reference is too short" in found.reason


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["other.csv"], "no variable in common"),
        (["small.csv"], "w has 4 columns in the shape (2, 2)"),
        (["a.csv", "--var", "sigm"], 'Did you mean "sigma"?'),
        (["none.csv"], "No such file"),
    ],
)
def test_bad_input_is_one_line(cli, words, message):
    table = frame(draws(1, 30), SPELLINGS["dots"])
    table.to_csv("a.csv")
    table.iloc[:, :-2].to_csv("small.csv")
    table.add_prefix("x").to_csv("other.csv")
    done = cli("judge", "a.csv", *words)
    assert done.status == 2 and message in done.err and done.err.count("\n") == 1


def test_too_many_variables_are_refused():
    with pytest.raises(pb.InputError, match="5,000"):
        pb.judge({"x": np.zeros((4, 20, limits.VARIABLES + 1))}, DRAWS)


def test_the_command_needs_no_pymc(tmp_path):
    for name, arrays in (("reference", REFERENCE), ("mine", DRAWS)):
        frame(arrays, SPELLINGS["dots"]).to_csv(tmp_path / f"{name}.csv", index=False)
    script = (
        "import sys; sys.modules.update(pymc=None, pytensor=None, nutpie=None)\n"
        "from pmbayes.cli import main; main('judge reference.csv mine.csv --json'.split())"
    )
    found = json.loads(python("-c", script, cwd=tmp_path))
    assert found["reference"]["healthy"] and found["samplers"]["mine"]["verdict"] == "match"


@pytest.mark.slow
def test_hundreds_of_variables_lead_with_the_worst():
    reference, given = rng().normal(size=(2, 4, 1000, 400))
    given[..., 321] += 0.3
    report = pb.judge({"z": reference}, {"z": given}, seed=1)
    assert report.samplers["draws"].reason.startswith("Shifted: the mean of z[321]")
    assert report.figures()["marginals"].axes[0].get_title() == "z[321]"
    assert len(report.to_html().encode()) < 5e6


def test_the_assertion_takes_reference_draws_and_a_tolerance():
    assert_matches_posterior(DRAWS, REFERENCE)
    many = draws(1, 25_000), draws(2, 25_000)
    near, far = (many[1] | {"w": many[1]["w"] + shift} for shift in (0.025, 0.2))
    with pytest.raises(AssertionError, match=r"differs.*are within the tolerances"):
        assert_matches_posterior(near, many[0], var="w")
    assert_matches_posterior(near, many[0], var="w", within_tolerance=True)
    with pytest.raises(AssertionError, match="beyond the tolerances"):
        assert_matches_posterior(far, many[0], var="w", within_tolerance=True)


@pytest.mark.parametrize(
    "labels", [[2, 0, 1], [3, 1, 2], pandas.date_range("2020", periods=3)], ids=range(3)
)
def test_a_bare_array_follows_the_references_own_order(labels):
    first, second = (rng(k).normal([0, 10, 20], size=(4, 1000, 3)) for k in (1, 2))
    reference, labelled = (
        xarray.Dataset({"b": (("chain", "draw", "g"), p)}, {"g": labels}) for p in (first, second)
    )
    draws = {
        "bare": {"b": second},
        "one chain": second.reshape(-1, 3),
        "labelled": labelled.sortby("g", ascending=False),
        "scrambled": {"b": second[..., [1, 2, 0]]},
    }
    found = pb.judge(reference, draws, seed=1).samplers
    assert [one.verdict for one in found.values()] == ["match"] * 3 + ["differs"]
    # Against a bare reference, labels that are whole numbers could as well be positions.
    against_bare = one({"b": first}, labelled)
    if isinstance(labels, list):
        assert against_bare.verdict == "inconclusive" and "or positions" in against_bare.reason
    else:
        assert against_bare.verdict == "match"


def test_a_matrix_is_no_vector():
    with pytest.raises(pb.InputError, match="in the shape"):
        pb.judge({"w": REFERENCE["w"].reshape(4, -1, 6)}, frame(DRAWS, SPELLINGS["from 1"]))


def test_stans_variables_may_have_any_name_and_are_saved(cli, tmp_path):
    names = ["weight", "draw", "I(x/10)"]
    for k, values in enumerate(rng().gamma(3, size=(8, 1000, 4))):
        header = "# model = m\n# method = sample\n" + ",".join(["lp__", *names])
        np.savetxt(f"{'ab'[k // 4]}{k}.csv", values, delimiter=",", header=header, comments="")
    for reference in ("a*.csv", "first/reference.nc"):
        out = "first" if reference == "a*.csv" else "second"
        done = cli(
            "judge", reference, "b*.csv", "--out", out, *(f"--var={x}" for x in names), "--json"
        )
        assert (done.status, done.json["variables"]) == (0, names)


@pytest.mark.parametrize(("variables", "counts"), [(5, 0), (250, 250)])
def test_long_work_counts_its_variables(variables, counts):
    reference, draws = ({"x": one} for one in rng().normal(size=(2, 4, 1000, variables)))
    heard = []
    pb.judge(reference, draws, seed=1, progress=lambda *step: heard.append(step))
    for task in ("Reading the reference", "Comparing each variable"):
        steps = [(done, total) for said, done, total in heard if said == task]
        assert steps == [(done + 1, variables) for done in range(counts)]
