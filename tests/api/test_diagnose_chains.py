"""Faults that R-hat and ESS miss, and sound fits that only look faulty."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.signal import lfilter

import pmbayes as pb
from pmbayes.checking.reference.run import Reference
from tests.support import rng
from validation import diagnoses

LEAD = ("chain", "draw")
ONE_APART = np.c_[[0, 0, 0, 50]]


def noise(*shape, seed=1):
    return rng(seed).standard_normal((4, 1000, *shape))


def kinds(result):
    return {problem.kind: list(problem.variables) for problem in result.problems}


def unchecked(result):
    return {one.kind for one in result.not_checked}


def fit(attrs=None, **stats):
    posterior = xr.Dataset({"mu": (LEAD, noise(seed=7))})
    recorded = xr.Dataset({key: (LEAD, x) for key, x in stats.items()}, attrs=attrs)
    return xr.DataTree.from_dict({"posterior": posterior, "sample_stats": recorded})


@pytest.mark.parametrize("title", diagnoses.SOUND)
def test_a_sound_fit_is_healthy(title):
    assert [diagnoses.kinds(diagnoses.SOUND[title](rng(seed))) for seed in range(3)] == [set()] * 3


@pytest.mark.parametrize("title", list(diagnoses.FAULTS)[:4])
def test_a_fault_is_the_only_problem_named(title):
    make, wanted = diagnoses.FAULTS[title]
    assert diagnoses.kinds(make(rng())) == wanted


@pytest.mark.parametrize("chains", [1, 4])
def test_a_few_draws_of_warm_up_are_found_and_the_advice_cures_them(chains):
    x = noise()[:chains]
    x[0, :5] = 1000 * 0.5 ** np.arange(5)
    (problem,) = pb.diagnose({"x": x}).problems
    assert problem.kind == "warm_up" and "first 10 draws" in problem.remedy
    assert pb.diagnose({"x": x[:, 10:]}).healthy


def test_warm_up_that_shows_only_in_the_log_density_is_found():
    density = noise()
    density[:, 0] = -1e4
    assert kinds(pb.diagnose(fit(lp=density))) == {"warm_up": []}


@pytest.mark.parametrize("chains", [1, 2, 4])
def test_an_excursion_is_placed_and_ruins_a_reference_too(chains):
    x = noise().reshape(chains, -1)
    assert Reference.given(x[..., None].copy()).healthy
    x[-1, 500:530] -= 50
    (problem,) = pb.diagnose({"x": x}).problems
    assert f"chain {chains}" in problem.text and "draws 501 to 530" in problem.text
    assert [one.kind for one in Reference.given(x[..., None]).diagnosis] == ["excursion"]


@pytest.mark.parametrize("name", ["lp", "logp", "potential_energy", "sampler_1__model_logp"])
def test_chains_apart_in_the_log_density_under_each_writers_name(name):
    assert kinds(pb.diagnose(fit(**{name: noise() - ONE_APART}))) == {"log_density": []}
    sound = pb.diagnose(fit(**{name: noise()}))
    assert sound.healthy and "log_density" not in unchecked(sound)


@pytest.mark.parametrize("name", ["lp__", "lp", "logjoint"])
def test_a_tables_log_density_counts_even_if_one_variable_is_chosen(name):
    columns = {"iteration": np.tile(range(1000), 4), "chain": np.repeat(range(4), 1000)}
    columns |= {"mu": noise().ravel(), name: (noise(seed=2) - ONE_APART).ravel()}
    assert kinds(pb.diagnose(pd.DataFrame(columns), var="mu")) == {"log_density": []}


def test_every_part_of_a_compound_step_is_heard():
    none, some = np.zeros((4, 1000), bool), noise() > 2
    parts = {"sampler_0__diverging": none, "sampler_1__diverging": some}
    result = pb.diagnose(fit(**parts, sampler_1__reached_max_treedepth=some))
    assert set(kinds(result)) == {"divergences", "tree_depth"}
    assert result.divergences == result.at_max_depth == some.sum()


@pytest.mark.parametrize(
    ("deepest", "share", "is_problem", "is_checked"),
    [
        (10, 0.8, True, True),
        (12, 0.8, True, True),
        (12, 0.05, False, False),
        (5, 0.8, False, False),
    ],
)
@pytest.mark.parametrize("name", ["tree_depth", "num_steps"])
def test_trees_whose_limit_is_not_recorded(name, deepest, share, is_problem, is_checked):
    depth = deepest - (rng().random((4, 1000)) > share)
    result = pb.diagnose(fit(**{name: depth if name == "tree_depth" else 2**depth - 1}))
    assert kinds(result) == ({"tree_depth": []} if is_problem else {})
    assert ("tree_depth" not in unchecked(result)) == is_checked


@pytest.mark.parametrize(
    ("size", "correlation", "is_cut"), [(0.1, 0.5, True), (0.5, 0.5, False), (0.1, 0, False)]
)
def test_trees_that_are_too_short_to_turn_met_a_lower_limit(size, correlation, is_cut):
    data = fit(tree_depth=np.full((4, 1000), 3), step_size=np.full((4, 1000), size))
    data["posterior"]["mu"].values[:] = diagnoses.chain(correlation, rng())
    assert kinds(pb.diagnose(data)) == ({"tree_depth": []} if is_cut else {})


def test_warm_up_does_not_hide_chains_that_are_apart_in_the_log_density():
    x, density = noise(), noise(seed=2)
    x[:, :60] += np.linspace(30, 0, 60)
    density[:, :60] -= np.linspace(500, 0, 60)
    assert list(kinds(pb.diagnose({"x": x, "lp__": density}))) == ["warm_up"]
    apart = pb.diagnose({"x": x, "lp__": density - ONE_APART})
    assert list(kinds(apart)) == ["warm_up", "log_density"]


@pytest.mark.parametrize(("limit", "found"), [(3, {"tree_depth": []}), ((3, 10), {})])
def test_numpyros_kernel_gives_the_limit(limit, found):
    run = SimpleNamespace(
        get_samples=lambda group_by_chain: {"mu": noise()},
        get_extra_fields=lambda group_by_chain: {"num_steps": np.full((4, 1000), 7)},
        sampler=SimpleNamespace(_max_tree_depth=limit, _algo="NUTS"),
    )
    assert kinds(pb.diagnose(run)) == found


def test_divergences_of_a_warm_up_that_arviz_left_in_the_statistics_do_not_count():
    adapting = np.tile(np.arange(1500) < 500, (4, 1))
    size = np.where(adapting, rng().random((4, 1500)), 0.5)
    data = fit({"inference_library": "cmdstanpy"}, diverging=adapting, step_size=size)
    assert pb.diagnose(data).divergences == 0


@pytest.mark.parametrize(("efmi", "found"), [(0.24, ["efmi"]), (0.4, [])])
def test_efmi_must_reach_three_tenths(efmi, found):
    energy = lfilter([1], [1, efmi / 2 - 1], noise())
    assert list(kinds(pb.diagnose(fit(energy=energy)))) == found


def test_constants_are_named_and_only_an_unexplained_one_is_a_problem():
    omega = np.tile(np.eye(2), (4, 1000, 1, 1))
    omega[..., 0, 1] = omega[..., 1, 0] = np.tanh(noise())
    result = pb.diagnose({"Omega": omega, "z": np.zeros((4, 1000))})
    assert result.healthy and result.constant == ["Omega[0,0]", "Omega[1,1]", "z"]
    draws = {"mu": noise(), "tau": np.full((4, 1000), 0.5)}
    assert kinds(pb.diagnose(draws)) == {"frozen": ["tau"]}
    by_nuts = pb.diagnose(draws | {"energy__": noise(seed=2)})
    assert by_nuts.healthy and "tau" in by_nuts.warnings[0]


def test_what_was_not_checked_is_in_the_json_the_terminal_and_the_page():
    result = pb.diagnose({"mu": noise()})
    expected = ["divergences", "efmi", "tree_depth", "log_density"]
    assert [one["kind"] for one in result.to_dict()["not_checked"]] == expected
    for text in (str(result), result.to_html()):
        assert "Not checked: divergences, E-FMI, tree depth, log density" in text


def test_rare_events_and_one_chain_are_no_problem_for_the_judge_or_its_reference():
    def draws(chains, length, seed):
        return {"z": rng(seed).poisson(np.geomspace(0.0003, 0.003, 6), (chains, length, 6))}

    result = pb.judge(draws(1, 8000, 1), {"ours": draws(1, 4000, 2)}, seed=1)
    assert result.reference.diagnosis == [] and result.samplers["ours"].diagnosis == []


def mixture():
    swapped = np.c_[[False, True, False, True]]
    draws = {"mu": noise(2) + np.array([0, 20]), "sigma": noise(2, seed=2) + np.array([30, 10])}
    draws = {name: np.where(swapped[..., None], x[..., ::-1], x) for name, x in draws.items()}
    share = rng(3).beta(30, 70, (4, 1000))
    return draws | {"share": np.where(swapped, 1 - share, share), "other": share[::-1]}


def test_a_share_is_turned_with_its_components():
    result = pb.diagnose(mixture(), sort="mu,sigma")
    assert result.healthy and [note.split()[0] for note in result.warnings] == ["share"]
    assert result.mean[-2:] == pytest.approx([0.3, 0.3], abs=4 * result.mcse[-2:].max())
    assert "share becomes 1 − share" in pb.diagnose(mixture()).problems[1].remedy


def test_sort_is_not_advised_where_it_was_given():
    draws = mixture() | {"tau": noise(seed=4) + ONE_APART}
    diagnosed = pb.diagnose(draws, sort="mu").problems
    assert [one.kind for one in diagnosed] == ["label_switching", "chains_apart"]
    assert "mu,sigma" in diagnosed[0].remedy
    judged = pb.judge(draws, {"ours": draws}, sort="mu,sigma", seed=1)
    both = [*judged.reference.diagnosis, *judged.samplers["ours"].diagnosis]
    assert sum("1 − share" in one.remedy for one in both) == 2
    assert not any("--sort" in one.remedy for one in (*diagnosed, *both))


def test_a_nested_samplers_records_are_variables_only_without_its_weights():
    columns = {"mu": noise().ravel(), "logl": np.arange(4000.0), "logvol": -np.arange(4000.0)}
    assert pb.diagnose(pd.DataFrame(columns)).variables == list(columns)
    result = pb.diagnose(pd.DataFrame(columns | {"logwt": np.zeros(4000)}))
    assert result.healthy and result.variables == ["mu"]
