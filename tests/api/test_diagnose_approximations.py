"""An approximate fit is judged by its importance ratios and its other runs, never by R-hat."""

import numpy as np
import pytest
import xarray as xr
from scipy.special import softmax

import pmbayes as pb
from pmbayes.stats import pareto
from tests.support import rng
from validation.diagnoses import approximation

COLUMNS = {  # as CmdStan writes them, with p for the model's log density and q for the fit's
    "variational": {"lp__": "0", "log_p__": "p", "log_g__": "q"},
    "pathfinder": {"lp_approx__": "q", "lp__": "p", "path__": "0"},
    "laplace": {"log_p__": "p", "log_q__": "q"},
}


def written(path, method, fit, *settings):
    values = {"p": fit["lp__"], "q": fit["lp_approx__"], "0": 0 * fit["lp_approx__"]}
    rows = np.column_stack([*(values[key] for key in COLUMNS[method].values()), fit["x"]])
    if method == "variational":
        rows = np.vstack([np.zeros(5), rows])  # the mean
    comments = "".join(
        f"# {line}\n" for line in ("stan_version_major = 2", f"method = {method}", *settings)
    )
    header = comments + ",".join([*COLUMNS[method], "x.1", "x.2"])
    np.savetxt(path, rows, "%.8g", ",", header=header, comments="")
    return path


def kinds(problems):
    return [problem.kind for problem in problems]


@pytest.mark.parametrize("method", COLUMNS)
def test_each_methods_own_columns_give_pareto_k(tmp_path, method):
    narrow = approximation(rng(), sd=0.1)
    result = pb.diagnose(written(tmp_path / "narrow.csv", method, narrow))
    assert result.approximation == method.replace("variational", "advi")
    expected = pareto.k_hat(narrow["lp__"] - narrow["lp_approx__"])
    assert result.pareto_k == pytest.approx(expected, abs=1e-4)
    assert kinds(result.problems) == ["pareto_k"] and np.isnan(result.rhat).all()
    assert "Run four" not in str(result) and set(result.figures()) == {"ratios"}
    exact = pb.diagnose(written(tmp_path / "exact.csv", method, approximation(rng())))
    assert exact.healthy and exact.pareto_k is None and "importance ratios" in exact.to_html()


def test_a_small_k_does_not_pass_draws_that_need_their_weights():
    result = pb.diagnose(approximation(rng(), sd=1.4))
    assert result.pareto_k < 0 and kinds(result.problems) == ["approximation"]
    assert sorted(result.problems[0].variables) == ["x[0]", "x[1]"]
    assert pb.diagnose(approximation(rng(), sd=1.4, resampled=True)).healthy


@pytest.mark.parametrize("shape", [0.3, 0.7, 1.2])
def test_k_after_resampling_is_that_before_it(shape):
    random, errors, naive = rng(), [], []
    for _ in range(100):
        ratios = shape * random.exponential(size=4000)
        rows = random.choice(4000, 1000, p=softmax(ratios))
        restored = pareto.k_hat_resampled(ratios[np.unique(rows)], 1000)
        if restored is not None:
            errors.append(restored - pareto.k_hat(ratios))
            naive.append(pareto.k_hat(ratios[rows]) or 0)
    assert len(errors) > 90 and abs(np.mean(errors)) < 4 * np.std(errors) / len(errors) ** 0.5
    assert not abs(np.mean(naive) - shape) < 0.05


@pytest.mark.parametrize(
    ("change", "setting", "cause"),
    [
        (lambda p: p * np.nan, "calculate_lp = false", "calculate_lp"),
        (lambda p: np.where(np.arange(1000) < 25, p, np.nan), "", "calculate_lp"),
        (lambda p: p, "jacobian = false", "Jacobian"),
        (lambda p: p - 5e7, "", "sig_figs"),
    ],
)
def test_an_approximation_that_nothing_can_check_is_not_healthy(tmp_path, change, setting, cause):
    fit = approximation(rng())
    fit["lp__"] = change(fit["lp__"])
    result = pb.diagnose(written(tmp_path / "fit.csv", "laplace", fit, setting))
    assert kinds(result.problems) == ["approximation"] and cause in result.problems[0].text
    assert result.pareto_k is None and "pareto_k" in kinds(result.not_checked)


@pytest.mark.parametrize(("more", "found"), [({}, ["approximation"]), ({"sampling_time": 1.0}, [])])
def test_pymcs_variational_draws_are_told_from_one_chain(more, found):
    draws = {"mu": (("chain", "draw"), rng().standard_normal((1, 2000)))}
    posterior = xr.Dataset(draws, attrs={"inference_library": "pymc"} | more)
    data = xr.DataTree.from_dict({"posterior": posterior, "sample_stats": xr.Dataset()})
    assert kinds(pb.diagnose(data).problems) == found


def test_runs_are_separate_fits_and_no_reference(tmp_path):
    fits = [approximation(rng(seed)) for seed in range(3)]
    same = [written(tmp_path / f"{k}.csv", "variational", fit) for k, fit in enumerate(fits)]
    assert pb.diagnose(same).healthy
    fits[2]["x"] = fits[2]["x"] + [3, 0]
    apart = [*same[:2], written(tmp_path / "apart.csv", "variational", fits[2])]
    reference = {"x": rng(9).standard_normal((4, 1000, 2))}
    (problem,) = pb.judge(reference, {"advi": apart}, seed=1).samplers["advi"].diagnosis
    assert problem.kind == "runs_apart" and "in run 3" in problem.text
    assert not any(word in problem.remedy for word in ("Identify", "--sort", "longer", "chain"))
    with pytest.raises(pb.InputError, match="advi cannot be used as a reference"):
        pb.judge(same, {"ours": reference})
