"""The constant C of regret ≥ C ln T, against closed forms and a search of the simplex."""

import itertools

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.special import rel_entr

import pmbayes as pb
from pmbayes.games.catalogue import named


def kl(a, b):
    return rel_entr(a, b) + rel_entr(1 - a, 1 - b)


def bound(game, truth):
    return pb.analyze(game, truth).to_dict()["lower_bound"]


@pytest.mark.parametrize(
    "means", [(0.6, 0.4), (0.1, 0.9, 0.85), (0.02, 0.01, 0.015), (0.3, 0.5, 0.45, 0.2, 0.49)]
)
def test_a_bernoulli_bandit_has_lai_and_robbins_constant(means):
    best = max(means)
    known = sum((best - one) / kl(one, best) for one in means if one < best)
    assert bound(named(f"bernoulli-bandit:{len(means)}"), means) == pytest.approx(known, rel=0.01)


@pytest.mark.parametrize("name", ["apple-tasting", "label-efficient"])
@pytest.mark.parametrize("first", [0.03, 0.3, 0.48, 0.52, 0.8])
def test_two_outcomes_cost_the_telling_actions_gap_over_its_divergence(name, first):
    """That gap is 0 where the best action of apple tasting is the one that tells."""
    game, truth = named(name), np.array([first, 1 - first])
    (telling,) = np.flatnonzero(game.feedback[:, 0] != game.feedback[:, 1])
    known = game.gaps(truth)[telling] / kl(first, 0.5)
    assert bound(game, truth) == pytest.approx(known, rel=0.01)


def test_full_information_needs_no_exploring():
    assert bound(named("full-information:3"), [0.5, 0.3, 0.2]) == 0


@pytest.mark.parametrize("name", ["dp-easy:3", "dp-hard:3"])
@pytest.mark.parametrize("truth", [(0.3, 0.3, 0.4), (0.7, 0.2, 0.1), (0.15, 0.7, 0.15)])
def test_pricing_agrees_with_a_grid_of_confusing_truths(name, truth):
    game, truth = named(name), np.array(truth)
    gaps, chances, owners = game.gaps(truth), game.signal @ truth, game.pairs[:, 0]
    best = gaps.argmin()
    steps = np.array(list(itertools.product(range(1, 1000), repeat=2))) / 1000
    grid = np.column_stack([steps, 1 - steps.sum(axis=1)])
    shown = grid @ game.signal.T
    hidden = np.isclose(shown, chances)[:, owners == best].all(axis=1) & (grid[:, 2] > 1e-9)
    losses = grid @ game.loss.T
    rival = np.delete(losses, best, axis=1).min(axis=1) <= losses[:, best] + 1e-12
    cuts = rel_entr(chances, shown[hidden & rival]) @ (owners[:, None] == np.arange(3))
    cuts[:, best] = 0
    known = linprog(gaps, -cuts, -np.ones(len(cuts))).fun if len(cuts) else 0
    assert bound(game, truth) == pytest.approx(known, rel=0.01)


def test_a_tie_has_no_constant_and_says_so():
    found = pb.analyze(named("bernoulli-bandit:2"), [0.5, 0.5])
    assert found.to_dict()["lower_bound"] is None and "tie" in " ".join(found.warnings)


def test_the_regret_plot_shows_it():
    game, truth = named("label-efficient"), [0.3, 0.7]
    found = pb.simulate(game, truth, ["random"], horizon=500, trials=2, lower_bound=True, seed=1)
    lines = found.figures()["regret"].axes[0].lines
    rounds, values = next(line for line in lines if line.get_linestyle() == "--").get_data()
    assert values == pytest.approx(bound(game, truth) * np.log(rounds))
