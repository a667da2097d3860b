import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pmbayes.base.errors import InputError
from pmbayes.io.draws import Column, is_file, read, stem
from pmbayes.io.draws.request import SizeLimit

NAMES = ["low", "30", "élevé"]
P = np.random.default_rng(1).dirichlet(np.ones(3), (2, 6))
FLAT = P.reshape(-1, 3)
CHAIN, DRAW = np.repeat([1, 2], 6), np.tile(np.arange(6), 2)
FRAME = pandas.DataFrame(FLAT, columns=["a", "b[1,1]", "b[2,1]"]).assign(chain=CHAIN, draw=DRAW)
LONG = FRAME.melt(["chain", "draw"])


@pytest.fixture
def saved(tmp_path):
    def save(content, name="draws.csv"):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


def table(names=NAMES, **options):
    return pandas.DataFrame(FLAT, columns=names).to_csv(**{"index": False, **options})


def headers(stored):
    return [column.header for column in stored.columns]


@pytest.mark.parametrize(
    ("header", "variable", "index", "dotted"),
    [
        ("beta[1]", "beta", ("1",), False),
        ("beta.1.2", "beta", ("1", "2"), True),
        ("beta[a, b]", "beta", ("a", "b"), False),
        ("p[0.5]", "p", ("0.5",), False),
        ("log.lik.3", "log.lik", ("3",), True),
        *((name, name, (), False) for name in ("sigma.y", "0.5", "-1.5", "[0, 1]", "")),
    ],
)
def test_headers(header, variable, index, dotted):
    assert Column.parse(header) == Column(header, variable, index, (), dotted)


def test_file_names():
    assert [stem(name) for name in ("a/draws.json.zip", "run.1.csv")] == ["draws", "run.1"]
    assert all(map(is_file, ["a.nc", "a.CSV", "a.json.zip", "a.npy"]))
    assert not any(map(is_file, ["advi", "a.py:f", "a.stan"]))


FORMS = {
    "plain": (table(), NAMES),
    "NumPy's header": ("# " + table(), NAMES),
    "NumPy's header over spaces": ("# low,30,élevé\n" + table(header=False, sep=" "), NAMES),
    "a title with a comma": ("My draws, run 2\n" + table(), NAMES),
    "a title as wide as the table": ("Draws,run two,today\n" + table(), NAMES),
    "a title and empty rows": ("My draws\n\n" + table().replace("\n", "\n,,\n\n"), NAMES),
    "a row of units": ("low,30,élevé\nkg,m,s\n" + table(header=False), NAMES),
    "numbered": (table([0, 1, 2]), ["0", "1", "2"]),
    "a pandas index": (table(None, index=True), ["0", "1", "2"]),
    "no header": (table(header=False), [""] * 3),
    "a comment and no header": ("# seed = 1\n" + table(header=False, sep=" "), [""] * 3),
    "tabs": (table(sep="\t"), NAMES),
    "decimal commas": ("\ufeff" + table(sep=";", decimal=",", lineterminator="\r\n"), NAMES),
    "trailing separators": (table().replace("\n", ",\n"), NAMES),
    "no last line ending": (table().strip(), NAMES),
    "unquoted indices": ("a,b[1,1],b[2,1]\n" + table(header=False), ["a", "b[1,1]", "b[2,1]"]),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(saved, form):
    stored = read(saved(FORMS[form][0]), names=NAMES)
    assert_array_equal(stored.draws, FLAT[None])
    assert (headers(stored), stored.notes) == (FORMS[form][1], ())


@pytest.mark.parametrize(
    "names",
    [["-1", "0", "1"], ["0.5", "1.5", "2.5"], ["#1", "#2", "#3"], ["win", "draw", "weight"]],
)
def test_odd_names_that_are_expected(saved, names):
    stored = read(saved(table(names)), names=names[::-1])
    assert_array_equal(stored.draws, FLAT[None])
    assert headers(stored) == names


@pytest.mark.parametrize("text", ["mu\n1\n2\n", ",mu\n0,1\n1,2\n", "mu,note\n1,fine\n2,\n"])
def test_one_column(saved, text):
    stored = read(saved(text))
    assert (headers(stored), stored.draws.tolist()) == (["mu"], [[[1], [2]]])


def test_a_first_draw_at_a_corner_is_no_header(saved):
    assert read(saved("1,0,0\n" + table(header=False))).draws.shape == (1, 13, 3)


DOTTED = {"chain": ".chain", "draw": ".iteration", "variable": ".variable", "value": ".value"}
SHUFFLED = FRAME.sample(frac=1, random_state=1)


@pytest.mark.parametrize(
    "frame",
    [
        SHUFFLED,
        SHUFFLED.rename(columns={"chain": "chain__", "draw": "iter__"}).assign(lp__=-1.5),
        FRAME.drop(columns="draw").assign(chain=np.repeat(["first", "last"], 6)),
        SHUFFLED.melt(["chain", "draw"]),
        LONG.set_axis(["Chain", "Iteration", "Parameter", "value"], axis=1),
        LONG.rename(columns=DOTTED),
        LONG.rename(columns=DOTTED).assign(
            **{".variable": np.repeat(["a", "b", "b"], 12), ".draw": np.tile(np.arange(12), 3)},
            i=np.repeat([np.nan, 1, 2], 12),
            j=np.repeat([np.nan, 1, 1], 12),
        ),
    ],
)
def test_chains_in_wide_and_long_tables(saved, frame):
    for source in (frame, saved(frame)):
        stored = read(source)
        assert_array_equal(stored.draws, P)
        assert (headers(stored), stored.notes) == (["a", "b[1,1]", "b[2,1]"], ())
        some = read(source, wanted=lambda variable: variable == "a")
        assert_array_equal(some.draws, P[..., :1])
        assert some.skipped == ("b",)
        assert read(source, wanted=lambda variable: False).skipped == ("a", "b")


def test_chain_and_draw_in_an_index():
    assert_array_equal(read(SHUFFLED.set_index(["chain", "draw"])).draws, P)


def test_draws_that_restart_are_not_shuffled_together():
    assert_array_equal(read(FRAME.drop(columns="chain")).draws, P)
    stored = read(FRAME.assign(chain=1))
    assert_array_equal(stored.draws, FLAT[None])
    assert 'in a column "chain"' in stored.notes[0]


@pytest.mark.parametrize("name", ["weight", "Weights", "importance_weight", "logw", ".log_weight"])
def test_weights(saved, name):
    weights = np.arange(1.0, 13) / 78
    frame = FRAME.assign(**{name: np.log(weights) if "log" in name else weights})
    for form in (frame, frame.melt(["chain", "draw"]), frame.melt(["chain", "draw", name])):
        stored = read(saved(form))
        assert_array_equal(stored.draws, P)
        assert_allclose(stored.stats["log_weights"], np.log(weights).reshape(2, 6))
        assert f'"{name}" is taken as' in stored.notes[0]


def test_indexed_weights_and_plain_energy_are_variables():
    stored = read(FRAME.assign(**{"weight[1]": -1.0, "energy": 2.0}))
    assert (headers(stored)[3:], stored.stats.get("log_weights")) == (["weight[1]", "energy"], None)


@pytest.mark.parametrize("marks", [DRAW < 2, (DRAW < 2) * 1])
def test_warmup_column(saved, marks):
    frame = FRAME.assign(is_warmup=marks, draw=np.where(marks, DRAW, DRAW - 2))
    for form in (frame, frame.melt(["chain", "draw", "is_warmup"])):
        stored = read(saved(form))
        assert_array_equal(stored.draws, P[:, 2:])
        assert "4 of 12 rows" in stored.notes[0]


def test_files_are_chains_aligned_by_header_and_cut_to_the_shortest(saved):
    paths = [saved(FRAME[:6], "1.csv"), saved(FRAME.iloc[6:11, ::-1], "2.csv")]
    stored = read(paths)
    assert_array_equal(stored.draws, P[:, :5])
    assert "(6, 5)" in stored.notes[0]
    with pytest.raises(InputError, match=r"3.csv: its columns are not .*\(a\)"):
        read([*paths, saved(FRAME.drop(columns="a"), "3.csv")])
    with pytest.raises(InputError, match="only one of it and"):
        read([*paths, saved(FRAME.assign(weight=1), "3.csv")])


def test_nan_and_infinity_stay(saved):
    stored = read(saved("a,b\nNA,1\ninf,nan\n-inf,2\n"))
    assert_array_equal(stored.draws, [[[np.nan, 1], [np.inf, np.nan], [-np.inf, 2]]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no draws"),
        ("a,b\n", "no draws"),
        (table() + "0.2,0.3", "row 14: only 2 of 3 cells; is the file cut short"),
        (table() + "0.2,0.3,", "row 14: column élevé has an empty cell"),
        (table() + "0.2,0.3,0.1,0.4\n", "row 14: 4 cells, but 3 names"),
        (table() + "0.2,0.3,x\n", 'row 14: the draws are not all numbers: column élevé holds "x"'),
        ("a,b,c\n0.2,x,0.1\n" + table(header=False), "row 2: the draws are not all numbers"),
        ('a,b\n0.5,0.5\n"1,234",0.5\n', "row 3: the draws are not all numbers"),
        (table(["a", "b", "a"]), '2 columns are named "a"'),
        (FRAME.assign(weight__=DRAW - 1), "draw 1 in chain 1 is negative, NaN"),
        (FRAME.assign(weight__=2 - CHAIN), "every importance weight in chain 2 is zero"),
        (FRAME.assign(tune__=DRAW), '"tune__" would mark the warm-up, but holds 2'),
        (FRAME.assign(tune=1), "marks all as warm-up"),
        (FRAME.assign(chain=[1] * 11 + [2]), r"\(11, 1\).*over half"),
        (FRAME.to_csv(index=False) + ",,,2,6\n,,,2,7\n", "chain 2 of 2 ends in 2 rows"),
        (LONG.drop(index=13), 'row 3: this draw has no value of "b\\[1,1\\]"'),
        (LONG.iloc[[*range(36), 4]], 'row 38: a second value of "a"'),
        (LONG.to_csv(index=False).replace(",a,", ",A,", 1), 'row 2: "A" is in one draw only'),
        (LONG.drop(columns="draw"), 'needs a column "draw"'),
        (LONG.assign(weight=np.arange(36)), "row 14: a second weight"),
    ],
    ids=lambda value: "",
)
def test_bad_tables(saved, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(content))


@pytest.mark.parametrize("limit", [SizeLimit(2, 10**6), SizeLimit(100, 20)])
def test_limits_count_what_is_wanted(saved, limit):
    for source in (saved(FRAME), saved(LONG, "long.csv"), {"a": P[..., 0], "b": P[..., 1:]}):
        with pytest.raises(InputError, match=r"over the limit.*--var"):
            read(source, limit=limit)
        only = read(source, wanted=lambda name: name == "a", limit=limit)
        assert_array_equal(only.draws, P[..., :1])
