"""The constant C of regret ≥ C ln T, against closed forms and a search of the simplex."""

import itertools

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.special import rel_entr

import pmbayes as pb
from pmbayes.monitoring.games.catalogue import named
from pmbayes.monitoring.games.lower_bound import lower_bound


def kl(a, b):
    return rel_entr(a, b) + rel_entr(1 - a, 1 - b)


def bound(game, truth):
    return pb.analyze(game, truth).to_dict()["lower_bound"]


def bound_on(grid, game, truth):
    """The linear program, with a cut for each confusing q of the grid."""
    gaps, chances, owners = game.gaps(truth), game.signal @ truth, game.pairs[:, 0]
    best, shown, losses = gaps.argmin(), grid @ game.signal.T, grid @ game.loss.T
    hidden = np.isclose(shown, chances)[:, owners == best].all(axis=1)
    rival = np.delete(losses, best, axis=1).min(axis=1) <= losses[:, best] + 1e-12
    cuts = rel_entr(chances, shown[hidden & rival]) @ (owners[:, None] == np.arange(len(gaps)))
    cuts[:, best] = 0
    return linprog(gaps, -cuts, -np.ones(len(cuts))).fun if len(cuts) else 0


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
    steps = (np.indices((999, 999)).reshape(2, -1).T + 1) / 1000
    grid = np.column_stack([steps, 1 - steps.sum(axis=1)])
    known = bound_on(grid[grid[:, 2] > 1e-9], game, truth)
    assert bound(game, truth) == pytest.approx(known, rel=0.01)


@pytest.mark.parametrize("dear", [1e3, 1e6, 1e9])
def test_one_dear_outcome_keeps_the_closed_form(dear):
    """The first two actions tie where the second outcome has a chance of 1 / (1 + dear)."""
    game = pb.Game([[0, dear], [1, 0], [2, dear]], [[0, 0], [0, 0], [0, 1]])
    known = game.gaps(np.array([0.7, 0.3]))[2] / kl(0.3, 1 / (1 + dear))
    assert lower_bound(game, np.array([0.7, 0.3])) == pytest.approx(known, rel=0.01)


def test_losses_that_differ_by_a_factor_of_a_million():
    loss = [[2e6, 2, 2, 1], [0, 2, 2e6, 0], [0, 1e6, 2e6, 0], [2, 1e6, 0, 1], [1e6, 0, 2, 2]]
    feedback = [list(row) for row in ("0110", "0101", "0100", "0010", "0110")]
    game, truth = pb.Game(loss, feedback), np.array([0.1, 0.2, 0.3, 0.4])
    steps = [1e-9, *np.arange(1, 200) / 400, 0.5 - 1e-9]  # one rival leads only near the boundary
    grid = np.array([[a, b, 0.5 - b, 0.5 - a] for a, b in itertools.product(steps, repeat=2)])
    assert bound(game, truth) == pytest.approx(bound_on(grid, game, truth), rel=0.01)
    played = pb.simulate(game, truth, ["pm-dmed", "random"], horizon=1000, trials=3, seed=1)
    assert list(played.policies) == ["pm-dmed", "random"]


def test_a_tie_has_no_constant_and_says_so():
    found = pb.analyze(named("bernoulli-bandit:2"), [0.5, 0.5])
    assert found.to_dict()["lower_bound"] is None and "tie" in " ".join(found.warnings)


def test_the_regret_plot_shows_it():
    game, truth = named("label-efficient"), [0.3, 0.7]
    found = pb.simulate(game, truth, ["random"], horizon=500, trials=2, lower_bound=True, seed=1)
    lines = found.figures()["regret"].axes[0].lines
    rounds, values = next(line for line in lines if line.get_linestyle() == "--").get_data()
    assert values == pytest.approx(bound(game, truth) * np.log(rounds))
