"""What must not matter to a verdict, and that the figures in a reason are those of the draws."""

import re

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import pmbayes as pb
from tests.support import rng

SHAPE = (4, 1000)
seeds = st.integers(0, 2**32)


def posterior(random):
    scale = random.gamma(8, size=SHAPE)
    return {
        "scale": scale,
        "x": random.normal(0, scale**0.5),
        "count": random.poisson(scale),
        "share": random.beta(3, 5, SHAPE),
    }


FAULTS = {
    "none": lambda draws, random: {},
    "shift": lambda draws, random: {"share": draws["share"] + 0.08},
    "spread": lambda draws, random: {"x": 1.5 * draws["x"]},
    "dependence": lambda draws, random: {"count": random.permuted(draws["count"], axis=1)},
}


def sides(seed, fault):
    random = rng(seed)
    reference, draws = posterior(random), posterior(random)
    return reference, draws | FAULTS[fault](draws, random)


def judged(reference, draws):
    return pb.judge(reference, draws, seed=1).samplers["draws"]


@settings(max_examples=16)
@given(
    seed=seeds,
    fault=st.sampled_from(list(FAULTS)),
    order=st.permutations(range(4)),
    chains=st.permutations(range(4)),
    powers=st.lists(st.floats(-9, 9), min_size=4, max_size=4),
    weight=st.floats(1e-3, 1e3),
)
def test_names_order_units_and_equal_weights_do_not_matter(
    seed, fault, order, chains, powers, weight
):
    def changed(side):
        arrays = list(side.values())
        return {f"v{k}": (-1) ** k * 10 ** powers[k] * arrays[k] for k in order}

    reference, draws = sides(seed, fault)
    after = {name: values[list(chains)] for name, values in changed(draws).items()}
    verdicts = {
        judged(reference, draws).verdict,
        judged(changed(reference), after | {"weight": np.full(SHAPE, weight)}).verdict,
    }
    assert verdicts == {"match" if fault == "none" else "differs"}


@settings(max_examples=12)
@given(seed=seeds, shift=st.floats(0.3, 3), stretch=st.floats(0.3, 0.8), hole=st.floats(0.3, 0.6))
def test_the_figures_in_findings_are_numpys(seed, shift, stretch, hole):
    reference, draws = (
        dict(zip("ab", rng([seed, k]).uniform(size=(2, *SHAPE)), strict=True)) for k in (1, 2)
    )
    draws["a"] = stretch * draws["a"] + shift
    draws["b"] = np.where(abs(draws["b"] - hole) < 0.05, draws["b"] + 0.1, draws["b"])
    texts = " ".join(finding.text for finding in judged(reference, draws).findings)

    def figures(pattern):
        return [float(number) for number in re.search(pattern, texts).groups()]

    ours, true = draws["a"], reference["a"]
    moved = (ours.mean() - true.mean()) / true.std()
    if abs(moved) > 0.3:
        assert figures(r"mean of a is (\S+) sd") == [pytest.approx(abs(moved), abs=0.0051)]
    assert figures(r"sd of a is (\S+) times") == [
        pytest.approx(ours.std() / true.std(), abs=0.0051)
    ]
    share, low, high, against = figures(
        r"(\S+)% of the draws of b lie between (\S+) and (\S+), against (\S+)%"
    )
    for stated, values in ((share, draws["b"]), (against, reference["b"])):
        # The ends are printed to four figures, which may move a draw or two across them.
        assert stated == pytest.approx(100 * ((values > low) & (values <= high)).mean(), abs=0.11)


def test_the_figure_of_a_learnt_contrast_holds_for_all_the_draws():
    reference, draws = rng().multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], (2, 4, 2500))
    gap = (draws[..., :1] - draws[..., 1:]) / 2 * np.array([0.3, 0.32, 0.4, 0.42])[:, None, None]
    draws = draws + np.concatenate([gap, -gap], axis=-1)
    texts = " ".join(finding.text for finding in judged({"x": reference}, {"x": draws}).findings)
    stated = [
        float(x) for x in re.findall(r"sd of the contrast \(.1.0 x... .1.0 x...\) is (\S+)", texts)
    ]
    assert stated and stated == pytest.approx(
        [np.diff(draws).std() / np.diff(reference).std()] * len(stated), abs=0.011
    )
