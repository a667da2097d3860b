"""Each envelope, rebuilt as a density from its kernel's tables, must lie above the posterior."""

import numpy as np
import pytest
from hypothesis import assume, given
from scipy import stats
from scipy.special import gammaln, logsumexp, xlogy

import pmbayes as pb
from pmbayes.monitoring.samplers import rejection
from pmbayes.monitoring.samplers.centre import typical_point
from pmbayes.monitoring.samplers.evidence import Evidence
from pmbayes.monitoring.samplers.exact import allocation, blocks, ellipsoid, gamma, ordered, poles
from tests.support import Z, gap, gap_between, posteriors, quadrature, rng, small_posteriors

pytestmark = pytest.mark.thorough

CONCAVE = ("gaussian:0.001", "gaussian:30", "dirichlet:2")


def points(evidence):
    """From the centre, where a bound is tightest, out to the faces."""
    random = rng()
    centre, _ = typical_point(*evidence.powers, evidence.prior.precision)
    reach = np.geomspace(1e-6, 1, 400)[:, None]
    return centre + reach * (random.dirichlet(np.full(evidence.size, 0.5), 400) - centre)


def check_bound(posterior, p, log_bound):
    assert (posterior.log_density(p) - log_bound).max() <= 1e-9 + 1e-13 * posterior.observations


@given(posteriors((*CONCAVE, "dirichlet:0.5")))
def test_gamma_bounds_the_density(posterior):
    evidence = Evidence.of(posterior)
    envelope, p = gamma.build(evidence), points(evidence)
    assume(envelope)
    shapes, mixing = envelope.tables[:2]
    # The density of x/Σx, for x = g·mixing and independent Gammas g.
    g = p @ np.linalg.inv(mixing)
    proposal = xlogy(shapes - 1, g).sum(axis=1) - shapes.sum() * np.log(g.sum(axis=1))
    proposal += gammaln(shapes.sum()) - gammaln(shapes).sum() - np.linalg.slogdet(mixing)[1]
    check_bound(posterior, p, envelope.log_mass + proposal)


def test_a_single_outcome_in_the_basis_is_its_own_gamma():
    """Under a small α, a rounding error of 1e-16 times another Gamma would swamp it."""
    for seed in range(300):
        random = rng(seed)
        game = pb.Game(np.eye(10), random.integers(2, size=(10, 10)))
        prior = "dirichlet:" + ",".join(["1"] * 5 + ["0.02"] + ["1"] * 4)
        counts = game.shows * random.integers(50, size=game.shows.shape)
        evidence = Evidence.of(pb.Posterior(game, counts, prior))
        if evidence.powers[1][5] < 0:  # which puts it in the basis
            assert np.count_nonzero(gamma.build(evidence).tables[1][:, 5]) == 1


@given(posteriors(CONCAVE, thresholds=True))
def test_ordered_bounds_the_density(posterior):
    evidence = Evidence.of(posterior)
    envelope, _ = ordered.build(evidence, evidence.thresholds, 1000)
    _, edges, table, order, _, _ = envelope.tables
    p = points(evidence)
    cells = np.searchsorted(edges, np.cumsum(p[:, order], axis=1)[:, :-1]) - 1
    tops = table[ordered.TOP, np.arange(evidence.size - 1), np.minimum(cells, len(edges) - 2)]
    check_bound(posterior, p, tops.sum(axis=1) + envelope.log_mass - table[ordered.MASS, -1, -1])


@given(posteriors(CONCAVE))
def test_ellipsoid_bounds_the_density(posterior):
    evidence = Evidence.of(posterior)
    envelope, p = ellipsoid.build(evidence), points(evidence)
    assume(envelope)
    centre, moves, offsets, hull, _, lift, _ = envelope.tables
    steps = np.linalg.solve(moves[:, : evidence.size - 1].T, (p - centre)[:, :-1].T).T
    away, inner = steps[:, : len(offsets)] + offsets, steps[:, len(offsets) :]
    radius = np.linalg.norm(inner, axis=1)
    _, start, _, slope, height = hull[:, np.searchsorted(hull[ellipsoid.START], radius) - 1]
    radial = height + slope * (radius - start) - (inner.shape[1] - 1) * np.log(radius)
    check_bound(posterior, p, posterior.log_density(centre) + lift - away.sum(axis=1) + radial)


@pytest.mark.parametrize("shape", [0.4, 1.0, 1.01, 2.0, 30.0, 1e10])
def test_gamma_variates(shape):
    variates, level = np.empty(400_000), 2 * stats.norm.sf(Z)
    gamma.fill_gammas(shape, rng(), variates)
    assert stats.kstest(variates, stats.gamma(shape).cdf).pvalue > level
    assert stats.kstest(variates, stats.gamma(shape + 0.02 * shape**0.5).cdf).pvalue < level


def every_envelope(posterior):
    evidence = Evidence.of(posterior)
    found = [gamma.build(evidence), ellipsoid.build(evidence)]
    if thresholds := evidence.thresholds:
        found.append(ordered.build(evidence, thresholds, 10)[0])  # coarse, so the ratio matters
        if posterior.prior.family == "dirichlet":
            found.append(allocation.build(evidence, thresholds, 1e9))
            found.append(poles.build(evidence, thresholds, 1)[0])
    return [envelope for envelope in found if envelope]


def draw(envelope, posterior, count):
    return rejection.run(envelope, (count, len(posterior.game.outcomes)), rng(), None, "", "")


@pytest.mark.parametrize("prior", CONCAVE)
@pytest.mark.parametrize("index", range(4))
def test_each_envelope_alone_gives_the_posterior(prior, index):
    on_a_face = pb.Posterior(pb.games.dp_easy(3), [[0, 0], [20, 30], [35, 15]], prior)
    posterior = [*small_posteriors(prior), on_a_face][index]
    known = quadrature(posterior.log_density, len(posterior.game.outcomes))
    envelopes = every_envelope(posterior)
    assert len(envelopes) >= 2
    for envelope in envelopes:
        assert gap(draw(envelope, posterior, 100_000).p, *known) < Z, envelope.name


@pytest.mark.parametrize("prior", CONCAVE)
def test_mass_times_acceptance_is_the_posteriors_integral(prior):
    """A kernel that accepts too much, or a bound that dips under the density, breaks this."""
    counts = [[0, 0], [9, 1], [4, 6], [5, 4], [2, 9], [0, 7]]
    posterior, count = pb.Posterior(pb.games.dp_easy(6), counts, prior), 20_000
    densities = posterior.log_density(rng().dirichlet(np.ones(6), 1_000_000))
    integral = logsumexp(densities) - np.log(len(densities)) - gammaln(6)
    error = np.exp(logsumexp(2 * densities) - 2 * logsumexp(densities)) + 1 / count
    for envelope in every_envelope(posterior):
        rate = count / draw(envelope, posterior, count).proposals
        assert abs(envelope.log_mass + np.log(rate) - integral) < Z * error**0.5, envelope.name


def offers(sold, refused, alpha):
    game = pb.games.pricing(np.arange(len(sold)) + 1)
    return pb.Posterior(game, np.column_stack([sold, refused]), f"dirichlet:{alpha}")


@pytest.mark.parametrize(
    "posterior",
    [
        offers([30, 20, 22, 5], [3, 15, 12, 40], 0.23),
        offers([40, 9, 12, 0, 0], [0, 0, 14, 9, 30], 0.05),  # a pole at each end
        offers([0, 5, 0, 0, 2, 0], [0, 1, 0, 0, 300, 0], 0.4),  # prices with no offers
        offers([20, 150, 10], [180, 50, 3], 0.3),  # out of order
        offers([9, 4, 1], [2, 5, 8], "0.5,4,0.01,2"),
    ],
    ids=range(5),
)
def test_poles_agrees_with_allocation(posterior):
    """In logs too, where the poles show. Mass times acceptance fails for a bound that dips."""
    evidence, count = Evidence.of(posterior), 100_000
    known = allocation.build(evidence, evidence.thresholds, 1e9)
    envelope, _ = poles.build(evidence, evidence.thresholds, 1)  # coarse, so the ratio matters
    ours, theirs = draw(envelope, posterior, count), draw(known, posterior, count).p
    assert max(gap_between(f(ours.p**0.25), f(theirs**0.25)) for f in (np.abs, np.log)) < Z
    assert abs(envelope.log_mass + np.log(count / ours.proposals) - known.log_mass) < Z / count**0.5
    heavier = ",".join(map(str, 1.1 * posterior.prior.alpha))
    other = pb.sample(
        pb.Posterior(posterior.game, posterior.counts, f"dirichlet:{heavier}"), count, seed=2
    )
    assert gap_between(np.log(ours.p), np.log(other.posterior["p"].values)) > Z


def test_poles_agrees_with_the_reference_at_millions_of_uneven_offers():
    posterior = offers([1_800_000, 0, 41, 99_000], [600_000, 0, 38, 500_000], 0.6)
    found = pb.validate(posterior, ["exact"], seed=1).samplers["exact"]
    assert (found.verdict, found.cost.method) == ("match", "poles")


def test_an_agent_on_a_light_prior_plays_at_any_count():
    agent = pb.Agent(pb.games.pricing(range(1, 13)), "dirichlet:0.23", seed=1)
    for price in (1, 2, 5, 6, 7, 11):
        agent.observe_many([(price, "yes", (12 - price) * 10**7), (price, "no", price * 10**7)])
    assert set(agent.choose(20)) <= {"4", "6", "8", "9", "10"}  # 6 is the best of those tried


def test_rough_logs_never_change_a_decision():
    random, sums = rng(), np.empty((2, blocks.BLOCK))
    values = np.exp(random.normal(size=(3, blocks.BLOCK)) * np.geomspace(0.01, 5, blocks.BLOCK))
    powers = np.array([3.0, 0.5, 200.0])
    blocks.rough_logs(powers, values, sums)
    true = powers @ np.log(values)
    assert (np.abs(sums[0] - true) <= sums[1] + 1e-12).all() and np.median(sums[1]) < 1e-3
    for b, margin in enumerate(np.resize([1e-9, -1e-9, 1, -1], blocks.BLOCK)):
        assert blocks.passes(margin - true[b], powers, values, sums, b) == (margin > 0)
