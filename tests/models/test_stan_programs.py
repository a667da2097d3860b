"""`validate` on a user's own Stan program. validation/posteriordb.py runs six real ones."""

import json

import numpy as np
import pytest

from pmbayes import InputError
from pmbayes.backends.stan.program import StanProgram
from pmbayes.backends.stan.toolchain import compile_failure
from tests.support import needs_stan

pytestmark = pytest.mark.slow

PROGRAM = """
data { matrix[2, 3] y; }
parameters { matrix[2, 3] w; real<lower=0> rate; }
transformed parameters { real wait = 1 / rate; }
model { to_vector(w) ~ std_normal(); to_vector(y) ~ normal(to_vector(w), 1); rate ~ gamma(5, 4); }
generated quantities { int n = poisson_rng(rate); }
"""
Y = np.array([[0.3, -1.2, 2.5], [1.0, 4.0, -3.0]])
SAMPLERS = f"""
import numpy as np

def right(program, draws, rng):
    w = rng.normal(np.array({Y.tolist()}) / 2, 0.5**0.5, (draws, 2, 3))
    return dict(w=w, rate=rng.gamma(5, 1 / 4, draws))

def shifted(program, draws, rng):
    found = right(program, draws, rng)
    found["w"][:, 0, 2] += 0.2
    return found

def negative(program, draws, rng):
    return dict(right(program, draws, rng), rate=rng.normal(1.25, 0.56, draws))

def nuts(program, draws, rng):
    options = dict(iter_sampling=draws, seed=int(rng.integers(2**31)), show_progress=False)
    return program.model.sample(program.data, chains=1, **options)
"""


@pytest.fixture(autouse=True)
def files(tmp_path):
    needs_stan()
    (tmp_path / "model.stan").write_text(PROGRAM)
    (tmp_path / "data.json").write_text(json.dumps({"y": Y.tolist()}))
    (tmp_path / "s.py").write_text(SAMPLERS)


@pytest.mark.longest
def test_verdicts_on_a_matrix_that_stan_writes_by_column(cli, tmp_path):
    own = [f"s.py:{name}" for name in ("right", "nuts", "shifted", "negative")]
    flags = [f"--sampler={name}" for name in (*own, "advi", "laplace", "pathfinder")]
    done = cli("validate", "model.stan", "data.json", *flags, "--json")
    assert (done.status, done.json["reference"]["engine"]) == (1, "stan")
    found = list(done.json["samplers"].values())
    assert [one["verdict"] for one in found[:6]] == ["match"] * 2 + ["differs"] * 4
    assert "the mean of w[1,3] is 0.2" in found[2]["reason"]
    assert "outside the model's support" in found[3]["reason"]
    assert "the mean of rate is 0.2" in found[5]["reason"]
    for fit in found[4:]:
        assert fit["approximation"] and fit["draws"] == 20_000
        assert fit["mean"][:6] == pytest.approx(Y.ravel() / 2, abs=0.35)  # half a posterior sd
    assert {path.name for path in tmp_path.glob("model*")} == {"model.stan"}


def test_the_log_density_is_the_programs(tmp_path):
    from pmbayes.workflows.resolve import as_target

    p = np.random.default_rng(1).gamma(2, size=(2, 5, 7))
    (found,) = as_target(tmp_path / "model.stan", {"y": Y}).test_quantities(p)
    w, rate = p[..., :6], p[..., 6]
    known = -(w**2 + (w - Y.ravel()) ** 2).sum(axis=-1) / 2 + 4 * np.log(rate) - 4 * rate
    assert np.ptp(found.values - known) < 1e-9


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.stan", PROGRAM.replace("1 / rate", "1 / rat"), "line 4"),
        ("model.stan", PROGRAM[: PROGRAM.index("parameters")], "has no parameters"),
        ("data.json", '{"y": [1, 2]}', "variable name=y"),
        (
            "model.stan",
            "transformed data { real a = normal_rng(0, 1); } parameters { real b; }",
            "as data",
        ),
        ("data.json", "{}", "variable name=y"),
        ("data.json", '{"y": ', "not a JSON object"),
    ],
    ids=range(6),
)
def test_bad_input_gets_one_line(cli, tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    done = cli("validate", "model.stan", "data.json")
    assert done.status == 2 and message in done.err and done.err.count("\n") == 1


def test_random_data_in_an_include_are_refused(cli, tmp_path):
    (tmp_path / "part.stan").write_text("transformed data { real a = normal_rng(0, 1); }\n")
    (tmp_path / "model.stan").write_text("#include part.stan\nparameters { real b; }")
    assert "pass them as data" in cli("validate", "model.stan").err


def test_another_cmdstan_at_the_same_path_compiles_anew(tmp_path, monkeypatch):
    import cmdstanpy

    def compile_stan_file(path, **options):
        raise ValueError("error: asked to compile")

    StanProgram.compile(tmp_path / "model.stan", None)
    monkeypatch.setattr(cmdstanpy, "compile_stan_file", compile_stan_file)
    StanProgram.compile(tmp_path / "model.stan", None)
    monkeypatch.setattr(cmdstanpy, "cmdstan_version", lambda: (9, 9))
    with pytest.raises(InputError, match="asked to compile"):
        StanProgram.compile(tmp_path / "model.stan", None)


@pytest.mark.parametrize(
    ("output", "cause", "advice"),
    [
        ("g++ -o x x.cpp\nx.o: undefined reference to `std::__throw()'\nmake: ***", "std::", True),
        ("g++ -o x x.cpp\nfatal error: No space left on device\nmake: ***", "No space", False),
    ],
)
def test_advice_about_condas_compiler_comes_only_with_its_cause(
    tmp_path, monkeypatch, output, cause, advice
):
    (tmp_path / "conda-meta").mkdir()
    monkeypatch.setenv("CXX", "sh")
    said = compile_failure(output, tmp_path / "bin" / "cmdstan")
    assert cause in said and ("conda" in said) == advice
