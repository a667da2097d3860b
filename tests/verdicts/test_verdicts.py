"""The quick version of validation/power.py, and the traps that a verdict must not fall into."""

import numpy as np
import pytest
import xarray
from scipy import signal, stats

import pmbayes as pb
from pmbayes.base.compat import arviz
from pmbayes.monitoring.samplers import exact
from pmbayes.stats import distances, pictures, runner
from pmbayes.stats.ess import effective_size
from pmbayes.stats.significance import Estimate, counts_p
from pmbayes.stats.verdict import Tolerance
from tests.support import Z, judge_for, rng
from validation import common, faults

pytestmark = pytest.mark.thorough

CUT, FAR = "outer 2% of the mass cut off", "outer 0.3% of the mass cut off"
FAULTS = {
    "mean shifted by 0.1 sd": "Shifted",
    "spread 10% too wide": "Too wide",
    "spread 10% too narrow": "Too narrow",
    "2% of draws from the prior": "Too wide",
    "right marginals, wrong dependence": "Marginals pass, but not jointly",
    "half the data ignored": "times the posterior's",
    "a contrast at 0.87 of its sd": "times the posterior's",
    "a hole of 2%": "A hole: 0.",
    "0.5% of draws on a face": "An atom: p[",
}


@pytest.fixture(scope="module")
def judge(exxon_report):
    return judge_for(exxon_report.posterior, exxon_report.reference)


@pytest.fixture(scope="module")
def sources(exxon_report):
    return faults.sources(exxon_report.posterior)


def chains(source, seed=1, draws=5000):
    return np.array([source(draws, one) for one in rng(seed).spawn(4)])


@pytest.mark.parametrize("fault", FAULTS)
def test_each_planted_fault_is_caught_and_named(judge, sources, fault):
    assert set(sources) == {*FAULTS, CUT, FAR, faults.SLIGHT, *faults.CORRECT}
    for seed in range(3):
        found = judge(chains(sources[fault], seed), rng())
        assert found.verdict == "differs"
        assert FAULTS[fault] in found.reason


@pytest.mark.parametrize("cut", [CUT, FAR])
def test_a_cut_shows_in_the_tail_of_the_log_likelihood(judge, sources, cut):
    """It narrows the marginals by 3% at most, which they may or may not show."""
    for seed in range(3):
        found = judge(chains(sources[cut], seed), rng())
        assert found.verdict == "differs"
        of_the_fit = [x for x in found.findings if x.quantity == "the log-likelihood"]
        assert any("tail" in (x.aspect, *x.also) for x in of_the_fit)
        assert {x.fault for x in of_the_fit} & {"too narrow", "tails too light"}


def test_correct_samplers_are_not_blamed(judge, sources):
    independent, sticky, particles = (
        [judge(chains(sources[label], seed), rng()).verdict for seed in range(10)]
        for label in faults.CORRECT
    )
    assert set(independent) == {"match"}
    # The chain's ESS of about 1,000 is at the edge of what rules the tolerances out.
    assert set(sticky) == {"match", "inconclusive"}
    assert particles.count("match") > 5 and set(particles) <= {"match", "inconclusive"}


def test_a_chain_is_judged_by_its_ess(judge, sources):
    sticky = sources[faults.CORRECT[1]]
    assert judge(chains(sticky, draws=1000), rng()).verdict == "inconclusive"
    assert judge(chains(sticky, draws=40_000), rng()).verdict == "match"


def test_repeated_draws_count_once(judge, sources):
    few = sources[faults.CORRECT[0]](300, rng())
    assert judge(few[rng(2).integers(300, size=(4, 5000))], rng()).verdict == "inconclusive"


def test_a_copied_chain_counts_once(judge, sources):
    chain = sources[faults.CORRECT[1]](3000, rng())
    assert judge(np.array([chain] * 16), rng()).verdict == "inconclusive"


def test_an_error_that_a_whole_run_shares_is_measured_between_runs(judge, sources, monkeypatch):
    def particles(draws, random):
        """Resampled, then jittered, so that no two draws are equal and none follows another."""
        p = sources[faults.CORRECT[0]](100, random)[random.integers(100, size=draws)]
        return p * random.uniform(1 - 1e-7, 1 + 1e-7, p.shape)

    found = judge(chains(particles), rng())
    assert found.verdict == "inconclusive" and "Its chains differ" in found.reason
    monkeypatch.setattr(runner, "estimate_design_effect", lambda *_: 1.0)
    assert judge(chains(particles), rng()).verdict == "differs"


def test_the_tolerances_decide_what_a_match_needs(exxon_report, sources):
    p = chains(sources[faults.CORRECT[0]])
    for tolerance in (Tolerance(shift=0.01), Tolerance(spread=0.005)):
        strict = judge_for(exxon_report.posterior, exxon_report.reference, tolerance)
        assert strict(p, rng()).verdict == "inconclusive"


def put(p, where, value):
    p[where] = value
    return p


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda p: put(p, (0, 0, 0), np.nan), "1 of 20,000 draws are NaN"),
        (lambda p: put(p, (0, 0), [-0.1, 0.2, 0.3, 0.3, 0.3]), "off the simplex"),
        (lambda p: p * 1.001, "off the simplex"),
        (lambda p: put(p, (0, 0), [1, 0, 0, 0, 0]), "probability 0"),
        (lambda p: put(p, ..., p.mean(axis=(0, 1))), "frozen in 4 of 4"),
        (lambda p: put(p, 2, p[2, 0]), "frozen in 1 of 4"),
    ],
)
def test_broken_draws_differ_with_the_reason(judge, sources, spoil, reason):
    found = judge(spoil(chains(sources[faults.CORRECT[0]])), rng())
    assert found.verdict == "differs"
    assert reason in found.reason


def test_rounded_draws_match(judge, sources):
    assert judge(chains(sources[faults.CORRECT[0]]).round(6), rng()).verdict == "match"


@pytest.mark.parametrize(
    ("last", "digits", "verdict", "reason"),
    [
        ([5, 15], 5, "match", "No discrepancy"),
        ([5, 15], 3, "match", "No discrepancy"),
        ([1, 99_999], 6, "match", "No discrepancy"),
        ([1, 99_999], 5, "inconclusive", "Save more digits"),
        ([0, 99_999], 5, "inconclusive", "Save more digits"),
    ],
)
def test_rounding_is_not_taken_for_a_fault_of_the_sampler(last, digits, verdict, reason):
    posterior = pb.Posterior(pb.games.dp_easy(3), [[20, 0], [12, 8], last])
    reference, draws = (exact.sample(posterior, 20_000, rng(k)).p.reshape(4, -1, 3) for k in (1, 2))
    judge = judge_for(posterior, reference)
    found = judge(draws.round(digits), rng())
    assert found.verdict == verdict and reason in found.reason
    swapped = draws[..., [1, 0, 2]].round(digits)
    assert judge(swapped, rng()).verdict == "differs"


def test_constant_quantities_raise_no_alarm():
    """With no data the log-likelihood is constant, as is the loss of a price that always sells."""
    posterior = common.case("pricing-3-empty")
    reference, draws = (exact.sample(posterior, 20_000, rng(k)).p.reshape(4, -1, 3) for k in (1, 2))
    assert judge_for(posterior, reference)(draws, rng()).verdict == "match"


@pytest.mark.parametrize("correlation", [0.3, 0.9, 0.99])
def test_ess_is_arvizs(correlation):
    series = signal.lfilter([1], [1, -correlation], rng().normal(size=(4, 5000)))
    theirs = arviz().ess(xarray.Dataset({"x": (("chain", "draw"), series)}), method="mean")
    assert effective_size(series) == pytest.approx(float(theirs["x"]), rel=0.02)


@pytest.mark.parametrize(("a", "b"), [(0, 60), (9, 0), (300, 700), (9990, 29_850), (5000, 14_300)])
def test_the_test_on_counts_is_fishers(a, b):
    sides = (Estimate(np.array([k / n]), None, np.array([n])) for k, n in ((a, 1e4), (b, 3e4)))
    table = [[a, 10_000 - a], [b, 30_000 - b]]
    tail = min(stats.fisher_exact(table, side).pvalue for side in ("less", "greater"))
    assert counts_p(*sides)[0] == pytest.approx(
        2 * stats.t.cdf(stats.norm.ppf(tail), 1000), rel=0.1
    )


def test_ecdf_bands_hold_95_percent_of_the_time_at_once():
    ranks = rng().random((4000, 1, 500))
    ecdf = (ranks <= pictures.GRID[:, None]).mean(axis=-1) - pictures.GRID
    outside = (np.abs(ecdf) > pictures.band(500, 1)).any(axis=1).mean()
    assert 0.02 < outside < 0.05 + Z * (0.05 * 0.95 / 4000) ** 0.5
    pointwise = 1.96 * np.sqrt(pictures.GRID * (1 - pictures.GRID) / 500)
    assert (np.abs(ecdf) > pointwise).any(axis=1).mean() > 0.3


def test_distances_of_a_known_shift():
    posterior = pb.LinearPosterior(pb.games.linear_bandit(np.eye(2)))
    reference, draws = rng().normal(size=(2, 4, 25_000, 2)) * 3
    draws = draws + np.array([1.5, 0])
    chances = posterior.game.prob_best(draws), posterior.game.prob_best(reference)
    found = distances.Distances.of(draws, reference, chances, 2 / 100_000)
    assert found.wasserstein == pytest.approx(0.5, abs=Z * (2 / 100_000) ** 0.5)
    moved = stats.norm.cdf(0.5 / 2**0.5) - 0.5
    assert found.total_variation == pytest.approx(moved, abs=Z * (0.5 / 100_000) ** 0.5)


def test_the_wasserstein_distance_is_scipys_for_any_sizes_and_with_ties():
    reference, draws = rng().gamma(2, size=(4, 501, 1)), rng(2).poisson(2, (3, 77, 1)) * 1.0
    known = stats.wasserstein_distance(draws.ravel(), reference.ravel()) / reference.std()
    assert distances.Distances.of(draws, reference, None, 0.01).wasserstein == pytest.approx(known)


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_k_of_a_known_tail(shape):
    k, ess = distances.importance(shape * rng().exponential(size=(4, 25_000)))
    assert k == pytest.approx(shape, abs=Z * (1 + shape) / (3 * 100_000**0.5) ** 0.5)
    assert (ess > 50_000) == (shape < 0.5)


def test_a_correct_sampler_gives_about_the_distances_that_stand_beside():
    def ratios(seed):
        reference, draws = (rng(seed).dirichlet([2, 5, 9], (2, 4, 1000))).copy()
        chances = [np.eye(3)[(p * [4, 2, 1]).argmax(-1)].mean((0, 1)) for p in (draws, reference)]
        found = vars(distances.Distances.of(draws, reference, chances, 2 / 4000))
        return [found[key] / found[f"{key}_if_correct"] for key in found if "if" not in key]

    assert np.mean([ratios(seed) for seed in range(20)], axis=0) == pytest.approx(1, abs=0.3)
