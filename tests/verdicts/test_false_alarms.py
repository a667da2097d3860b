"""Correct draws that look odd are never called wrong, and wrong ones of the same kind still are."""

import numpy as np
import pytest
from scipy import signal

import pmbayes as pb
from pmbayes.stats.chains import resampled
from tests.support import INPUTS, judge_for, rng
from validation import chains


def judged(reference, draws, **options):
    (assessed,) = pb.judge(reference, draws, seed=1, **options).samplers.values()
    return assessed


def normal(seed, *shape):
    return rng(seed).normal(size=shape or (4, 2500))


def autoregressive(seed, correlation, *shape):
    noise = normal(seed, shape[0], shape[1] + 300, *shape[2:])
    return signal.lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], noise, axis=1)[:, 300:]


@pytest.mark.parametrize("seed", range(3))
def test_equal_weights_change_nothing_for_a_slow_chain(seed):
    def plain(reference, draws, rng):
        return autoregressive(seed, 0.95, 1, draws, 2)[0]

    def weighted(reference, draws, rng):
        return pb.Draws(plain(reference, draws, rng), weights=np.ones(draws))

    first, second = pb.validate(
        {"x": normal(9, 4, 2500, 2)}, [plain, weighted], chains=1, seed=1
    ).samplers.values()
    assert (first.verdict, first.ess) == (second.verdict, second.ess) and first.ess < 400
    assert first.verdict == "inconclusive"


def test_a_nested_samplers_rows_are_no_chain():
    assert judged(INPUTS / "ref.csv", INPUTS / "nested_weight.csv").verdict == "match"
    x, weights = chains.nested(3, 1000, rng())
    for scale, verdict in ((1, "match"), (1.2, "differs")):
        assert (
            judged({"x": normal(2, 4, 2500, 3)}, {"x": scale * x, "weight": weights}).verdict
            == verdict
        )


def test_weights_that_wander_with_a_chain_keep_its_order():
    for seed in range(20):
        weights = np.exp(autoregressive(seed, 0.999, 1, 2000)[0])
        assert (np.diff(resampled(weights, rng())) >= 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_many_short_chains_of_which_some_stick(seed):
    funnel, random = chains.funnel(), rng(seed)
    draws = chains.hmc(funnel, funnel.exact((256,), random), 100, 0.2, random)
    assert (np.ptp(draws, axis=1) == 0).all(axis=1).any()
    assert judged({"x": funnel.exact((4, 2500), random)}, {"x": draws}).verdict == "inconclusive"


@pytest.mark.parametrize(("count", "length"), [(1, 300), (24, 70), (512, 40), (2048, 8)])
def test_slow_chains_are_inconclusive_wherever_they_start_and_however_they_are_stored(
    count, length
):
    density = chains.skewed(3)
    reference = {"x": density.exact((4, 2500), rng())}
    slow = chains.metropolis(density, rng().normal(2, 0.1, (count, 3)), length, 0.03, rng(2))
    assert judged(reference, {"x": slow}).verdict == "inconclusive"
    if count > 1:
        assert judged(reference, {"x": slow.swapaxes(0, 1)}).verdict == "inconclusive"
        wrong = density.exact((count, length), rng(3)) + 0.5
        assert judged(reference, {"x": wrong}).verdict == "differs"


def test_emcees_order_of_axes_gets_a_question():
    walkers = autoregressive(1, 0.98, 24, 70, 2).swapaxes(0, 1)
    assessed = judged({"x": normal(2, 4, 2500, 2)}, walkers)
    assert assessed.verdict == "inconclusive" and "(draw, chain)" in assessed.reason


@pytest.mark.parametrize("seed", range(3))
def test_a_share_that_rounds_to_one(seed):
    posterior = pb.Posterior(pb.games.full_information(2), np.diag([9, 0]), "dirichlet:0.15")
    reference = rng(seed).dirichlet([9.15, 0.15], (4, 5000))
    judge = judge_for(posterior, reference)
    for shape, verdict in ((0.15, "match"), (0.2, "differs")):
        p = rng(seed + 9).beta(9.15, shape, (4, 5000))
        assert judge(np.stack([p, 1 - p], axis=-1), rng()).verdict == verdict


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_constant_in_single_precision_on_either_side():
    noisy = (1 + 6e-8 * normal(3).clip(-2, 2)).astype(np.float32)
    sides = [{"x": normal(1), "c": noisy}, {"x": normal(2), "c": np.ones((4, 2500))}]
    for reference, draws in (sides, sides[::-1]):
        assert judged(reference, draws).verdict == "match"
        assert judged(reference, draws | {"c": 1.001 * draws["c"]}).verdict == "differs"


def test_a_wrong_constant_is_never_within_tolerance():
    reference = {"x": normal(1), "c": np.ones((4, 2500))}
    draws = {"x": normal(2), "c": 1000 + 50 * normal(3)}
    with pytest.raises(AssertionError, match="c is always 1, but the draws reach"):
        pb.testing.assert_matches_posterior(draws, reference, within_tolerance=True)
    assert judged(reference, {"c": reference["c"]}).reason.startswith("The draws lack x")


def test_draws_that_lack_a_variable_are_never_within_tolerance():
    assessed = judged(
        {"x": normal(1, 4, 25_000), "y": normal(2, 4, 25_000)}, {"x": normal(3, 4, 25_000) + 0.04}
    )
    assert (assessed.verdict, assessed.within_tolerance) == ("differs", None)


def test_antithetic_chains_do_not_take_turns():
    reference, draws = (np.exp(autoregressive(seed, -0.6, 4, 2500, 10)) for seed in (1, 2))
    assert judged({"s": reference}, {"s": draws}).verdict == "match"


def test_a_grid_that_both_sides_share_is_not_rounding():
    reference, right, wrong = (
        rng(k).binomial(10, p, (4, 2500)) / 10 for k, p in enumerate((0.5, 0.5, 0.65))
    )
    assert judged({"x": reference}, {"x": right}).verdict == "match"
    assert "the mean of x is 0.9" in judged({"x": reference}, {"x": wrong}).reason


def test_coarse_rounding_is_named_on_either_side():
    fine, coarse = {"x": normal(1)}, {"x": (normal(2) / 10).round(1)}
    fine["x"] /= 10
    assert "The draws are rounded too coarsely" in judged(fine, coarse).reason
    assert "The reference is rounded too coarsely" in judged(coarse, fine).reason


@pytest.mark.parametrize("moved", [1, 3])
def test_chains_that_disagree_are_said_to(moved):
    reference = normal(1, 4, 5000, 2) + 8 * (rng().random((4, 5000, 1)) < 0.2)
    draws = normal(2, 4, 5000, 2) + 8 * (np.arange(4) < moved)[:, None, None]
    assessed = judged({"x": reference}, {"x": draws})
    assert assessed.verdict == "inconclusive" and "The chains disagree in x[" in assessed.reason
    assert "Marginals pass" not in assessed.reason and "0.22 times" not in assessed.reason


def test_the_ess_shown_is_steady_and_a_cut_stands_beside_it():
    random = rng()
    shared = normal(5, 4, 2500, 3) + 0.1 * random.normal(size=(4, 1, 3))
    draws = {str(seed): {"x": normal(seed, 4, 2500, 3)} for seed in range(10, 17)}
    report = pb.judge({"x": normal(1, 4, 2500, 3)}, draws | {"shared": {"x": shared}}, seed=1)
    *independent, cut = report.samplers.values()
    for assessed in independent:
        assert assessed.ess == min(*assessed.ess_bulk, *assessed.ess_tail) > 8000
    assert cut.ess_used < cut.ess and f"<td>{cut.ess_used:,.0f}</td>" in report.to_html()
    assert f"least ESS {cut.ess_used:,.0f}" in cut.reason


def test_a_distances_twin_follows_the_slowest_coordinate():
    def ratio(seed):
        draws = normal(seed, 4, 2500, 10)
        draws[..., 0] = autoregressive(seed, 0.98, 4, 2500)
        assessed = judged({"x": normal(99, 4, 2500, 10)}, {"x": draws})
        return assessed.wasserstein / assessed.wasserstein_if_correct

    ratios = [ratio(seed) for seed in range(5)]
    assert abs(np.mean(ratios) - 1) < 3 * np.std(ratios, ddof=1) / 5**0.5 + 0.1 < 0.9


def test_divergences_are_named_and_so_is_a_nan():
    diverged = np.arange(10_000).reshape(4, -1) < 145
    report = pb.judge(
        {"x": normal(1)}, {"reference": {"x": normal(2), "diverging": diverged}}, seed=1
    )
    assert "recorded 145 divergences" in report.samplers["reference"].reason
    assert "the reference (healthy)" in str(report)
    broken = {"x": normal(2), "y": np.where(diverged, np.nan, normal(3))}
    assert judged({"x": normal(1), "y": normal(4)}, broken).reason.endswith("NaN or infinite in y.")


def test_the_pair_plot_shows_the_variables_that_findings_name():
    reference, draws = normal(1, 4, 2500, 9), normal(2, 4, 2500, 9)
    draws[..., 8] = 0.8 * draws[..., 8] + 0.6 * draws[..., 6]
    report = pb.judge({"x": reference}, {"x": draws}, seed=1)
    assert set(list(report.pictures().points["draws"])[:2]) == {"x[6]", "x[8]"}


@pytest.mark.parametrize("scale", [1e-18, 1e-7])
def test_a_tiny_variable_or_constant_is_judged_on_its_own_scale(scale):
    reference = {"y": scale * normal(1), "c": np.full((4, 2500), 1e-7)}
    right = reference | {"y": scale * normal(2)}
    draws = {
        "right": right,
        "y": right | {"y": right["y"] + scale},
        "c": right | {"c": 50 * right["c"]},
    }
    verdicts = [one.verdict for one in pb.judge(reference, draws, seed=1).samplers.values()]
    assert verdicts == ["match", "differs", "differs"]


def test_a_constant_that_a_few_draws_break_grossly_is_no_match():
    ones = np.ones((4, 2500))
    broken = np.where(np.arange(2500) == 500, 1e9, ones)
    assessed = judged({"x": normal(1), "c": ones}, {"x": normal(2), "c": broken})
    assert assessed.verdict == "inconclusive" and "c is always 1" in assessed.reason


def test_a_variable_that_never_moves_is_a_fault_only_at_one_value():
    reference = {"x": normal(1), "y": normal(2)}
    for starts, verdict in ((normal(3, 4, 1), "inconclusive"), (0.3, "differs")):
        assert judged(reference, {"x": normal(4), "y": starts + 0 * normal(4)}).verdict == verdict
