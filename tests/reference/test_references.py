import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pymc as pm
import pytest

import pmbayes as pb
from pmbayes.backends.pymc.program import compiled
from pmbayes.base.progress import announcer, silent
from pmbayes.checking.engine import Chain
from pmbayes.checking.reference.obtain import obtain
from pmbayes.checking.reference.retry import until_healthy
from pmbayes.checking.reference.run import Reference, Settings
from pmbayes.monitoring.samplers import tspm
from pmbayes.monitoring.targets import GameTarget
from tests.support import Z, gap, gap_from_case, needs_stan, quadrature, rng, small_posteriors
from validation import common

pytestmark = pytest.mark.thorough

QUICK = ("pricing-5-huge", "pricing-3-empty", "pricing-5-boundary")


def nuts(target):
    chains = target.engine("pymc").run([None] * 4, Settings(draws=5000), 1)
    return np.array([chain.p for chain in chains])


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in common.CASES],
)
def test_pymc_gives_the_known_answers_and_exact_matches_it(name):
    report = pb.validate(common.case(name), ["exact"], seed=1)
    assert report.reference.healthy
    assert gap_from_case(report.reference.p, name) < Z
    assert report.samplers["exact"].verdict == "match"


def test_one_compilation_serves_every_game_prior_and_log(compilations):
    game = pb.games.full_information(3)
    for seen, alpha in (([7, 0, 2], [1, 1, 1]), ([1, 30, 4], [0.7, 2, 5])):
        prior = "dirichlet:" + ",".join(map(str, alpha))
        posterior = pb.Posterior(game, np.diag(seen), prior)
        shape = np.add(seen, alpha)
        mean = shape / shape.sum()
        p = nuts(GameTarget(posterior))
        assert gap(p, mean, np.sqrt(mean * (1 - mean) / (shape.sum() + 1))) < Z
    other = small_posteriors("gaussian:8")[2]
    densities = {"multinomial": other.log_density, "gaussian": partial(tspm.log_proposal, other)}
    for model, density in densities.items():
        p = nuts(GameTarget(other, model))
        assert gap(p, *quadrature(density, 3)) < Z
    assert len(compilations) == 1


@pytest.mark.parametrize(
    ("name", "prior", "model"),
    [
        ("random-8", "dirichlet:0.4", "multinomial"),
        ("exxon-valdez-double", "gaussian:30", "multinomial"),
        ("kristrom", "gaussian:30", "gaussian"),
    ],
)
def test_the_tree_has_the_density_of_the_plain_model(name, prior, model):
    def logp(program, data, **options):
        pm.set_data(data, model=program.model)
        density = program.model.logp(**options)
        return compiled(program.model.value_vars, density, mode="FAST_COMPILE")

    target = GameTarget(common.case(name, prior), model)
    *tree, expand = target.tree_model()
    ours, plain, gaps = logp(*tree), logp(*target.pymc_model(), jacobian=False), []
    for x in rng().normal(size=(5, len(target.game.outcomes) - 1)):
        log_p, steps = np.log(expand(x)), 1e-5 * np.eye(len(x))
        jacobian = np.linalg.slogdet((expand(x + steps) - expand(x - steps))[:, :-1] / 2e-5)[1]
        gaps.append(ours(x) - jacobian - plain((log_p - log_p.mean())[:-1]))
    assert np.ptp(gaps) < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("index", [0, 2])
def test_quadrature(index):
    posterior = small_posteriors("gaussian:8")[index]
    p, size = nuts(GameTarget(posterior)), len(posterior.game.outcomes)
    assert gap(p, *quadrature(posterior.log_density, size)) < Z
    assert gap(p, *quadrature(lambda p: tspm.log_proposal(posterior, p), size)) > Z


def run(settings=None, **faults):
    settings, random = settings or Settings(draws=4000), rng()
    shape = settings.chains, settings.draws
    parts = {
        "p": random.dirichlet(np.ones(3), shape),
        "energy": random.normal(size=shape),
        "diverging": np.zeros(shape, dtype=bool),
    }
    parts |= {key: change(parts[key]) for key, change in faults.items()}
    return Reference(**parts, engine="pymc", settings=settings, seconds=1.0, gradients=1000)


@pytest.mark.parametrize(
    ("reference", "problem"),
    [
        (run(Settings(draws=8000, chains=3)), "3 chains"),
        (run(Settings(draws=2000)), "ESS"),
        (run(p=lambda p: np.concatenate([p[:3], p[3:] ** 2])), "R-hat"),
        (run(p=lambda p: np.full_like(p, 1 / 3)), "R-hat nan"),
        (run(diverging=lambda none: none | (np.arange(4000) == 7)), "4 divergent"),
        (run(energy=lambda noise: noise.cumsum(axis=1)), "E-FMI"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_sign_of_ill_health(reference, problem):
    assert run().healthy
    assert not reference.healthy
    assert problem in "; ".join(reference.problems)


def test_a_large_energy_changes_no_efmi():
    assert run(energy=lambda noise: noise + 1e9).efmi == pytest.approx(run().efmi)


def retried(attempt):
    target = GameTarget(small_posteriors()[1])
    return until_healthy(attempt, target, rng(), announcer(silent), 0)


def test_the_search_tunes_harder_and_then_gives_up():
    def engine(needed):
        return lambda settings, seed: run(
            settings, diverging=lambda no: no | (settings.target_accept < needed)
        )

    cured = retried(engine(0.99))
    assert (cured.healthy, cured.attempts) == (True, 3)
    hopeless = retried(engine(1))
    assert (hopeless.healthy, hopeless.attempts) == (False, 4)


def test_chains_that_are_too_short_are_continued_and_keep_the_known_answer(monkeypatch):
    monkeypatch.setattr("pmbayes.checking.reference.retry._SHORT", 500)
    name, joined, join = "pricing-5-huge", [], Chain.followed_by

    def noted(earlier, later):
        joined.append(len(earlier.p))
        return join(earlier, later)

    monkeypatch.setattr(Chain, "followed_by", noted)
    found = obtain(GameTarget(common.case(name)), "pymc", rng(), at_least=100)
    assert found.healthy and joined[:4] == [500] * 4
    assert found.p.shape[1] == found.settings.draws > 500
    assert gap_from_case(found.p, name) < Z < gap_from_case(found.p[..., ::-1], name)


def test_it_gives_up_early_when_more_draws_cannot_help():
    def apart(settings, seed):
        return run(settings, p=lambda p: p + np.arange(4)[:, None, None])

    stuck = retried(apart)
    assert (stuck.attempts, stuck.settings.draws) == (2, Settings.draws)
    assert "more draws will not help" in stuck.remedy


def test_no_match_rests_on_an_unhealthy_reference(exxon_report):
    good = exxon_report.reference
    report = pb.validate(
        exxon_report.posterior, ["exact"], reference=replace(good, diverging=~good.diverging)
    )
    assert (report.samplers["exact"].verdict, report.exit_status) == ("inconclusive", 3)


@pytest.mark.slow
@pytest.mark.longest
def test_pymc_stan_and_exact_agree_three_ways(exxon_report):
    needs_stan()
    posterior = exxon_report.posterior
    pymc = {"pymc": exxon_report.reference.p}
    report = pb.validate(
        posterior, ["exact", "gaussian"], draws_from=pymc, reference="stan", seed=1
    )
    assert (report.reference.engine, report.reference.healthy) == ("stan", True)
    assert [one.verdict for one in report.samplers.values()] == ["match", "differs", "match"]
    assert gap_from_case(report.reference.p, "exxon-valdez") < Z
    overlapping = small_posteriors()[2]
    for prior in ("gaussian:40", "dirichlet:0.5,3,2"):
        small = pb.Posterior(overlapping.game, overlapping.counts, prior)
        p = obtain(GameTarget(small), "stan", rng()).p
        assert gap(p, *quadrature(small.log_density, 3)) < Z


def test_without_stan_the_flag_says_how_to_install_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "cmdstanpy", None)
    done = cli("validate", "--reference", "stan")
    assert done.status == 2
    assert 'pip install ".[stan]"' in done.err
