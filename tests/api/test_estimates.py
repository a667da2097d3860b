"""Quantities, estimates, accuracy and corrections, on posteriors with known answers."""

import json
from importlib import import_module

import numpy as np
import pandas
import pytest
from scipy import signal, stats

import pmbayes as pb
from pmbayes.base.compat import arviz
from pmbayes.stats import pareto
from pmbayes.stats.estimates import Dependence, measure
from pmbayes.testing import assert_matches_posterior
from tests.support import Z, rng

REFERENCE = {"x": rng().normal(size=(4, 10_000, 2))}
NORMAL = pb.Density(
    lambda x: -(x**2).sum(axis=-1) / 2, 2, lambda x: -x, lambda n, rng: rng.normal(size=(n, 2))
)


def total(draws):
    return draws["x"].sum(axis=1)


def harm(draws):
    return draws["x"][:, 0] < -2


def rows(result, quantity, sampler="draws"):
    return {
        x.statistic: x for x in result.estimates if (x.quantity, x.sampler) == (quantity, sampler)
    }


def shifted(by, draws=5000, seed=2):
    return {"x": rng(seed).normal(size=(4, draws, 2)) + by}


def fit(sd, mean=0.0):
    def sample(density, draws, rng):
        x = rng.normal(mean, sd, (draws, 2))
        return pb.Draws(x, log_density=stats.norm.logpdf(x, mean, sd).sum(axis=1))

    return sample


@pytest.fixture(scope="module")
def judged():
    accuracy = {"total": 0.2, "harm": 0.05, "x[1]": 0.05}
    draws = {"draws": shifted([0.5, 0])}
    return pb.judge(REFERENCE, draws, quantities=[total, harm], accuracy=accuracy, seed=1)


def test_errors_are_the_known_ones(judged):
    found = rows(judged, "total")
    for statistic, error in {"mean": 0.5, "sd": 0, "q5": 0.5, "q50": 0.5, "q95": 0.5}.items():
        assert abs(found[statistic].error - error) < Z * found[statistic].error_mcse < 0.15
    (event,) = rows(judged, "harm").values()
    known = stats.norm.cdf(-2.5) - stats.norm.cdf(-2)
    assert event.statistic == "probability" and abs(event.error - known) < Z * event.error_mcse
    assert rows(judged, "total", "reference")["mean"].error is None


def test_each_answer_and_the_exit_status(judged):
    one = judged.samplers["draws"]
    assert one.good_enough == {"total": False, "harm": True, "x[1]": None}
    assert judged.exit_status == 1 and one.draws_to_decide["total"] is None
    assert "not good enough for total" in str(judged)


def test_the_advised_number_of_draws_settles_it():
    def ask(draws):
        judged = pb.judge(REFERENCE, shifted(0, draws), accuracy={"x": 0.12}, seed=1)
        return judged.exit_status, judged.samplers["draws"]

    status, short = ask(400)
    assert (status, short.good_enough) == (3, {"x": None})
    status, longer = ask(short.draws_to_decide["x"] // 4)
    assert (status, longer.good_enough) == (0, {"x": True})


def test_findings_are_merged_and_an_event_is_given_by_its_probability(judged):
    findings = judged.samplers["draws"].findings
    assert [x.quantity for x in findings[:3]] == ["x[0]", "total", "harm"]
    assert "tail" in findings[0].also and len(findings) < 8
    assert findings[2].text.startswith("harm is true in 0.")


def test_a_count_is_given_by_a_probability():
    true, draws = ({"n": rng(k).poisson(mean, (4, 3000))} for k, mean in enumerate([2, 2.4]))
    (finding,) = pb.judge(true, draws, seed=1).samplers["draws"].findings[:1]
    assert finding.text.startswith("n is at most ") and "% of the draws, against" in finding.text


def test_the_files_hold_the_table_and_names_stay_text(tmp_path):
    quantities = {"=a_b%": total}
    pb.judge(REFERENCE, shifted(0), quantities=quantities, seed=1).save(tmp_path)
    table = pandas.read_csv(tmp_path / "estimates.csv")
    listed = json.loads((tmp_path / "report.json").read_text())["estimates"]
    assert table["value"].tolist() == pytest.approx([row["value"] for row in listed])
    assert (
        table["quantity"][0] == "'=a_b%" and r"=a\_b\%" in (tmp_path / "estimates.tex").read_text()
    )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda draws: draws["y"], r"raised KeyError: 'y'.*a dict of x \(11, 2\)"),
        (lambda draws: draws["x"].mean(), r"gave shape \(\) for 11 draws"),
        (lambda draws: draws["x"].T, r"gave shape \(2, 11\)"),
        (lambda draws: draws["x"] @ draws["x"].T, "Only its first axis"),
        (lambda draws: draws["x"] - draws["x"].mean(axis=0), "each draw alone"),
        (lambda draws: ["a"] * len(draws["x"]), "real numbers or booleans"),
        (3, "must be a function"),
    ],
)
def test_a_bad_quantity_is_refused_before_any_sampling(function, message):
    def never(density, draws, rng):
        pytest.exit("the sampler ran")

    with pytest.raises(pb.InputError, match=message):
        pb.validate(NORMAL, [never], quantities={"q": function})


@pytest.mark.parametrize(
    ("accuracy", "message"),
    [
        ({"y": 1}, "unknown quantity"),
        ({"x": 0}, "positive"),
        ("x", "NAME=TOLERANCE"),
        (0.1, "each name"),
    ],
)
def test_a_bad_accuracy_is_refused(accuracy, message):
    with pytest.raises(pb.InputError, match=message):
        pb.judge(REFERENCE, shifted(0), accuracy=accuracy)


def test_weights_correct_a_wide_fit_and_are_withheld_from_a_narrow_one(tmp_path):
    samplers = {"wide": fit(1.4, 0.3), "narrow": fit(0.4)}
    result = pb.validate(NORMAL, samplers, quantities=[total], seed=1)
    wide, narrow = (rows(result, "total", name) for name in samplers)
    for statistic, truth in {"mean": 0, "sd": 2**0.5, "q95": 2**0.5 * 1.64485}.items():
        row = wide[statistic]
        assert abs(row.corrected - truth) < Z * row.corrected_mcse < abs(row.value - truth)
    assert all(row.corrected is None and row.pareto_k > 0.7 for row in narrow.values())
    result.save(tmp_path)
    saved = result.to_arviz("wide")["sample_stats"]["psis_weight"].values
    assert np.average(result.samplers["wide"].p.sum(-1), weights=saved) == pytest.approx(
        wide["mean"].corrected
    )
    again = pb.judge(REFERENCE, tmp_path / result.samplers["wide"].file, seed=1)
    assert [one.verdict for one in again.samplers.values()] == ["differs"]  # not resampled


def test_no_correction_is_shown_for_a_fit_that_misses_a_mode():
    """Its weights are nearly equal, so k is small."""

    def logp(x):
        return np.logaddexp(-(x**2).sum(axis=-1) / 2, -((x - 12) ** 2).sum(axis=-1) / 2)

    both = pb.Density(
        logp, 2, exact=lambda n, rng: rng.normal(12 * (rng.random((n, 1)) < 0.5), 1, (n, 2))
    )
    mean = rows(pb.validate(both, {"one": fit(1.1)}, seed=1), "x[0]", "one")["mean"]
    assert mean.pareto_k < 0.5 and mean.corrected is None


@pytest.mark.parametrize("sd", [0.2, 1, 3])
def test_our_smoothing_is_arvizs(sd):
    ratios = rng().normal(0, sd, size=3600)
    if hasattr(arviz(), "psislw"):
        theirs = arviz().psislw(ratios)[0]
    else:  # it takes the log-likelihood of leave-one-out, which is minus the log ratio
        theirs = import_module("arviz_stats.base").array_stats.psislw(-ratios)[0]
    assert np.ptp(pareto.smoothed(ratios) - theirs) < 1e-6 < np.ptp(ratios - theirs)


def test_runs_that_disagree_are_not_good_enough_though_their_mean_is():
    offsets = np.array([-0.3, -0.1, 0.1, 0.3])[:, None, None]
    result = pb.judge(REFERENCE, shifted(offsets), accuracy={"x": 0.15}, seed=1)
    mean = rows(result, "x[0]")["mean"]
    assert abs(mean.error) < 0.05 and mean.error_mcse > 0.2
    assert result.samplers["draws"].good_enough == {"x": None}


def test_the_assertion_follows_the_accuracy_and_not_the_verdict():
    options = {"quantities": [total], "reference": "exact"}
    assert_matches_posterior(fit(1, 0.1), NORMAL, accuracy={"total": 0.4}, **options)
    with pytest.raises(AssertionError, match="not good enough for total"):
        assert_matches_posterior(fit(1, 0.1), NORMAL, accuracy={"total": 0.1}, **options)


@pytest.mark.parametrize("memory", [0, 0.9])
def test_two_standard_errors_cover_the_truth_and_one_that_ignores_dependence_does_not(memory):
    truth, runs = np.array([0, 1, *stats.norm.ppf([0.05, 0.5, 0.95])]), 200
    noise = rng().normal(0, (1 - memory**2) ** 0.5, (runs, 4, 2100))
    chains = signal.lfilter([1], [1, -memory], noise)[..., 100:]

    def coverage(dependence):
        found = [measure(x, dependence, is_event=False) for x in chains]
        return np.mean([np.abs(x.values - truth) < 2 * x.mcse for x in found])

    error = (0.95 * 0.05 / runs) ** 0.5  # as if a run's five statistics were one
    assert abs(coverage(Dependence()) - 0.954) < 3 * error
    assert (coverage(Dependence(independent=True)) < 0.954 - Z * error) == bool(memory)


def test_a_cauchy_has_no_error_for_its_mean():
    found = measure(rng().standard_cauchy((4, 5000)), Dependence(), is_event=False)
    assert np.isnan(found.mcse[:2]).all() and np.isfinite(found.mcse[2:]).all()


def test_the_main_job_opens_with_its_answer_and_shows_what_gaussian_costs(exxon_report):
    page = exxon_report.to_html()
    assert page.index("tspm and exact match the posterior") < page.index('class="cards"')
    loss, best = (
        rows(exxon_report, "expected_loss[30]", "gaussian"),
        rows(exxon_report, "best[60]", "gaussian"),
    )
    assert loss["sd"].error > Z * loss["sd"].error_mcse
    assert best["probability"].value == pytest.approx(
        exxon_report.samplers["gaussian"].prob_best[2]
    )


@pytest.mark.parametrize("fault", ["NaN", "frozen", "unhealthy reference"])
def test_a_rare_event_is_never_good_enough_on_draws_that_are_broken(fault):
    reference, draws = {"x": REFERENCE["x"].copy()}, shifted(0)
    if fault == "frozen":
        draws["x"][:] = 0.3
    else:
        draws["x"][0, 0, 1] = np.nan
    if fault == "unhealthy reference":
        reference["x"][0] += 1
    options = {"quantities": [harm], "accuracy": {"harm": 0.1}, "seed": 1}
    assert pb.judge(reference, draws, **options).samplers["draws"].good_enough == {"harm": None}


def test_counts_in_place_of_an_indicator_are_not_good_enough():
    true, draws = {"n": rng().binomial(1, 0.3, (4, 3000))}, {"n": rng().poisson(2, (4, 3000))}
    assert pb.judge(true, draws, accuracy={"n": 0.1}, seed=1).exit_status == 1


def test_a_median_between_two_counts_is_undecided_for_that_reason():
    true, draws = ({"n": rng(seed).binomial(5, 0.5, (4, 3000))} for seed in (1, 2))
    found = pb.judge(true, draws, accuracy={"n": 0.2}, seed=1).samplers["draws"]
    assert found.good_enough == {"n": None} and "a whole step" in found.accuracy_reasons["n"]
