import json

import numpy as np
import pytest

import pmbayes as pb
from pmbayes.base.compat import arviz
from pmbayes.monitoring.samplers import exact, laplace
from pmbayes.testing import assert_matches_posterior
from tests.support import Z


def test_the_main_job(exxon_report):
    data = exxon_report.to_dict()
    assert data["reference"]["healthy"]
    verdicts = {name: one["verdict"] for name, one in data["samplers"].items()}
    assert verdicts == {"tspm": "match", "gaussian": "differs", "exact": "match"}
    gaussian = data["samplers"]["gaussian"]
    assert gaussian["own_density_verdict"] == "match"
    assert {"too wide", "shifted"} <= {finding["fault"] for finding in gaussian["findings"]}
    assert gaussian["wasserstein"] > 10 * data["samplers"]["exact"]["wasserstein"]
    assert gaussian["pareto_k"] < 0.7
    assert exxon_report.exit_status == 0


def test_what_is_saved_opens_in_arviz_and_can_be_used_again(exxon_report, tmp_path, cli):
    exxon_report.save("first")
    saved = json.loads((tmp_path / "first/report.json").read_text())
    draws = tmp_path / "first" / saved["samplers"]["tspm"]["file"]
    p = arviz().from_netcdf(draws).posterior["p"]
    assert list(p["outcome"].values) == saved["outcomes"]
    assert (p.values == exxon_report.samplers["tspm"].p).all()

    again = cli("validate", "--reference", "first/reference.nc", "--draws-from", draws, "--json")
    assert again.status == 0
    assert again.json["reference"] == saved["reference"] | {"reused": False}
    assert again.json["samplers"][draws.stem]["verdict"] == "match"
    for other in (["kristrom"], ["--prior", "gaussian:1"]):
        refused = cli("validate", *other, "--reference", "first/reference.nc")
        assert refused.status == 2
        assert "another posterior" in refused.err


def test_a_failing_sampler_costs_the_others_nothing(exxon_report):
    def raises(posterior, draws, rng):
        raise MemoryError("out of it")

    def frozen(posterior, draws, rng):
        return np.full((draws, 5), 0.2)

    def check(samplers, **options):
        return pb.validate(
            exxon_report.posterior, samplers, reference=exxon_report.reference, seed=1, **options
        )

    report = check([raises, "tspm", "exact"], budget=20_000)
    assert [one.verdict for one in report.samplers.values()] == ["inconclusive"] * 2 + ["match"]
    assert "MemoryError: out of it" in report.to_html()
    assert "acceptance rate 0.1" in report.samplers["tspm"].reason
    assert (report.exit_status, check([raises, frozen]).exit_status) == (3, 1)


def test_a_default_sampler_that_cannot_serve_the_prior_is_no_failure(exxon_report):
    posterior = pb.Posterior(
        exxon_report.posterior.game, exxon_report.posterior.counts, "dirichlet:2"
    )
    report = pb.validate(posterior, seed=1)
    assert [one.verdict for one in report.samplers.values()] == ["inconclusive"] * 2 + ["match"]
    assert report.exit_status == 0


@pytest.mark.slow
def test_built_in_approximations_are_findings(exxon_report):
    names = ["laplace", "advi", "tspm:0.01"]
    report = pb.validate(exxon_report.posterior, names, reference=exxon_report.reference, seed=1)
    assert report.exit_status == 0
    for name, one in report.to_dict()["samplers"].items():
        assert (one["verdict"], one["exact"]) == ("differs", False), name
        assert 0.05 < one["wasserstein"] < 1.5, name
        assert one["pareto_k"] is not None and 1 < one["importance_ess"] < 20_000, name


def test_the_assertion_for_a_users_own_suite(exxon_report):
    options = {"posterior": exxon_report.posterior, "reference": exxon_report.reference}
    assert_matches_posterior(exact.sample, **options)
    assert_matches_posterior(pb.sample(exxon_report.posterior, 20_000, seed=2), **options)
    with pytest.raises(AssertionError, match="differs"):
        assert_matches_posterior(laplace.sample, **options)
    with pytest.raises(AssertionError, match="inconclusive"):
        assert_matches_posterior(exact.sample, draws=50, **options)


@pytest.mark.slow
def test_an_audit_follows_one_run():
    result = pb.audit(pb.games.dp_easy(3), horizon=2000, checkpoints=2, seed=1)
    assert result.rounds == [100, 2000]
    verdicts = {name: [one["verdict"] for one in along] for name, along in result.samplers.items()}
    assert verdicts == {"gaussian": ["differs"] * 2, "exact": ["match"] * 2}
    assert result.exit_status == 0
    assert "<img" in result.to_html()


def test_an_exact_reference_never_passes_exact(tmp_path, compilations):
    posterior = pb.load_problem("exxon-valdez")
    pb.summarize(posterior, seed=2).save_draws(tmp_path / "own.nc")
    samplers = {"tspm": "tspm", "laplace": "laplace", "exact": "exact", "function": exact.sample}
    options = {"draws_from": [tmp_path / "own.nc"], "reference": "exact", "seed": 1}
    found = pb.validate(posterior, samplers, **options).samplers
    assert [one.verdict for one in found.values()] == ["match", "differs"] + ["inconclusive"] * 3
    assert "proves nothing" in found["exact"].reason and not compilations


def test_inconclusive_says_how_many_draws_would_settle_it(exxon_report):
    def found(draws):
        options = {"reference": exxon_report.reference, "draws": draws, "seed": 1}
        return pb.validate(exxon_report.posterior, ["exact"], **options).samplers["exact"]

    needed = found(100).draws_needed
    assert 800 < needed < 8000 and found(needed // 4).verdict == "match"


def test_costs_are_honest(exxon_report):
    def copies(posterior, draws, rng):
        return exact.sample(posterior, 100, rng).p[rng.integers(100, size=draws)]

    options = {"reference": exxon_report.reference, "regret_horizon": 300, "regret_trials": 20}
    report = pb.validate(exxon_report.posterior, [copies, "tspm"], seed=1, **options).to_dict()
    own, paper = report["samplers"].values()
    assert max(own["ess_bulk"]) <= 400 and own["ess_per_second"] * own["seconds"] <= 400
    assert "not the long run" in own["regret"]["note"]
    assert paper["regret"]["warmup"] == 20
    assert abs(paper["regret"]["excess"]) < Z * paper["regret"]["excess_se"]
