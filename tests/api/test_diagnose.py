"""`diagnose` names what is wrong, and passes sound fits. validation/diagnoses.py has the rates."""

import re

import numpy as np
import pytest
import xarray
from scipy.signal import lfilter

import pmbayes as pb
from pmbayes.base.compat import arviz, inference_data
from tests.support import python, rng
from validation import diagnoses


def kinds(result):
    return {problem.kind: list(problem.variables) for problem in result.problems}


def noise(*shape):
    return rng().standard_normal((4, 1000, *shape))


@pytest.mark.slow
def test_divergences_in_centred_eight_schools_go_with_tau():
    import pymc as pm

    with pm.Model():
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        errors, seen = [15, 10, 16, 11, 9, 11, 10, 18], [28, 8, -3, 7, -1, 1, 18, 12]
        pm.Normal("y", theta, errors, observed=seen)
        fit = pm.sample(chains=4, cores=1, random_seed=1, progressbar=False)
    result = pb.diagnose(fit)
    assert kinds(result)["divergences"] == ["tau"] and "tau is low" in result.problems[0].text
    assert result.divergences == fit.sample_stats["diverging"].sum()
    assert result.efmi == pytest.approx(np.ravel(arviz().bfmi(fit.sample_stats["energy"].values)))
    assert set(result.figures()) == {"chains", "divergences", "sampler", "log_density"}


def test_what_nuts_recorded_is_tied_to_its_variable():
    x = noise(3)
    energy = lfilter([1], [1, -0.97], x[..., 2])
    steps = {
        "diverging": (x[..., 1] > 2) & (rng(2).random((4, 1000)) < 0.5),
        "energy": energy,
        "reached_max_treedepth": x[..., 0] > 1,
        "tree_depth": np.where(x[..., 0] > 1, 10, 4),
    }
    draws = {"a": x[..., 0], "b": x[..., 1], "c": energy}
    groups = {
        group: xarray.Dataset({key: (("chain", "draw"), one) for key, one in values.items()})
        for group, values in (("posterior", draws), ("sample_stats", steps))
    }
    result = pb.diagnose(inference_data(groups))
    found = kinds(result)
    assert (found["divergences"], found["efmi"], found["tree_depth"]) == (["b"], ["c"], [])
    assert "where b is high" in result.problems[0].text
    assert result.at_max_depth == (x[..., 0] > 1).sum() and result.to_html().count("<img") == 3


def test_exchanged_labels_are_told_from_chains_that_are_apart():
    draws = {"mu": noise(2) + np.array([0, 8]), "sd": np.exp(rng(2).normal(size=(4, 1000)))}
    draws["mu"][2] = draws["mu"][2, :, ::-1]
    (problem,) = pb.diagnose(draws).problems
    assert (problem.kind, sorted(problem.variables)) == ("label_switching", ["mu[0]", "mu[1]"])
    assert "--sort mu" in problem.remedy and pb.diagnose(draws, sort="mu").healthy
    draws["sd"][3] *= 20
    (problem,) = pb.diagnose(draws, sort="mu").problems
    assert (problem.kind, problem.variables) == ("chains_apart", ["sd"])
    assert "in chain 4," in problem.text


def test_the_slow_variable_among_500_is_named_alone_and_the_advised_length_cures_it():
    x = noise(500)
    x[..., 137] = lfilter([1], [1, -0.95], x[..., 137])
    result = pb.diagnose({"x": x})
    assert {name for names in kinds(result).values() for name in names} == {"x[137]"}
    advised = int(result.problems[-1].remedy.split()[2].replace(",", ""))
    assert 400 < 4 * advised * (1 - 0.95) / (1 + 0.95) < 4_000  # the ESS that it would give


def test_a_sound_fit_passes_and_is_told_that_this_proves_nothing(cli):
    np.savez("fit.npz", x=diagnoses.sound(500, rng()))
    done = cli("diagnose", "fit.npz")
    assert done.status == 0 and "does not prove" in " ".join(done.out.split())


def test_nans_and_copied_chains_are_problems():
    x = noise(2)
    assert "layout" in kinds(pb.diagnose({"x": x[[0, 0, 1, 2]]}))
    x[1, 5, 1] = np.nan
    assert kinds(pb.diagnose({"x": x})) == {"not_finite": ["x[1]"]}


def test_a_stuck_chain_is_called_stuck():
    x = noise()
    x[3] = 0.4
    problem = pb.diagnose({"x": x}).problems[0]
    assert "x is 0.4 in every draw of chain 4" in problem.text and "stuck" in problem.remedy


def test_warm_up_that_was_left_in_is_to_be_discarded():
    x = noise()
    x[:, :60] += np.linspace(30, 0, 60)
    count = int(re.search(r"first (\d+) draws", pb.diagnose({"x": x}).problems[0].remedy)[1])
    assert 60 <= count < 200 and pb.diagnose({"x": x[:, count:]}).healthy
    apart = pb.diagnose({"x": noise() + np.array([[0], [0], [9], [9]])})
    assert "different places" in apart.problems[0].remedy


def test_one_chain_that_drifts_is_unhealthy():
    result = pb.diagnose({"x": noise()[:1] + np.linspace(0, 2, 1000)})
    assert "x drifts" in result.problems[0].text and "One chain" in result.warnings[-1]


def test_the_command_exits_with_3_and_never_imports_pymc(tmp_path):
    for k, chain in enumerate(noise(2) + np.arange(4)[:, None, None]):
        np.savetxt(tmp_path / f"fit_{k}.csv", chain, delimiter=",", header="a,b", comments="")
    script = (
        "import sys\nfrom pmbayes.cli import main\ntry: main(['diagnose', 'fit_*.csv', '--json'])\n"
        "except SystemExit as stop: print(stop.code, {'pymc', 'pytensor'} & set(sys.modules))"
    )
    printed = python("-c", script, cwd=tmp_path)
    assert printed.endswith("3 set()\n") and '"chains_apart"' in printed


def test_chains_too_short_to_diagnose_are_refused():
    with pytest.raises(pb.InputError, match="too short"):
        pb.diagnose({"x": noise()[:1, :5]})


def test_a_report_from_python_shows_a_call_that_makes_it_again():
    draws = {"a<b": np.random.default_rng(1).normal(size=(4, 500, 2))}
    result = pb.judge(draws, draws={"a<b": draws["a<b"][::-1] + 1}, var=["a<b"])
    assert result.call == f"pb.judge(reference, draws=draws, var=['a<b'], seed={result.seed})"
    assert "var=[&#39;a&lt;b&#39;]" in result.to_html()
    again = eval(
        result.call, {"pb": pb, "reference": draws, "draws": {"a<b": draws["a<b"][::-1] + 1}}
    )
    assert again.to_dict() == result.to_dict()
