"""Our cached wrappers against nutpie's own. These tests fail if its private parts change."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import nutpie
import pymc as pm
import pytest
from scipy import stats

from pmbayes.backends.pymc.target import ModelTarget
from pmbayes.backends.pymc.wrappers import NUMBA_CACHE_PATH, compiled_for_nuts
from tests.support import ROOT, python


def model(sd=1.0):
    with pm.Model() as built:
        mu = pm.Normal("mu", pm.Data("centre", 0.5), sd)
        is_seen = pm.Data("is_seen", np.array([True, False, True]))
        pm.Normal("y", mu * is_seen, 1, observed=pm.Data("seen", [0.3, 1.9, 1.2]))
    return built


def draws(compiled):
    options = {"draws": 50, "tune": 50, "chains": 1, "seed": 1, "progress_bar": False}
    return nutpie.sample(compiled, **options).posterior["mu"].values


def was_cached(compiled):
    return compiled.compiled_logp_func.cache_hits > 0 < compiled.compiled_expand_func.cache_hits


@pytest.fixture(scope="module")
def first():
    return compiled_for_nuts(model(), ["mu"])


def test_a_second_compilation_is_cached_and_gives_nutpies_own_draws_on_any_data(first):
    again, stock = compiled_for_nuts(model(), ["mu"]), nutpie.compile_pymc_model(model())
    assert was_cached(again), "nutpie's or PyTensor's private parts have changed: see wrappers.py"
    assert np.array_equal(draws(again), draws(stock))
    more = {"is_seen": np.ones(4, bool), "seen": np.arange(4.0), "centre": np.array(-2.0)}
    assert np.array_equal(draws(again.with_data(**more)), draws(stock.with_data(**more)))


def test_a_changed_constant_gets_code_of_its_own(first):
    assert draws(compiled_for_nuts(model(sd=1e-3), ["mu"])).std() < 0.01 < draws(first).std()


SAMPLING = """
import sys
from pmbayes.backends.pymc.wrappers import compiled_for_nuts
from tests.models.test_wrappers import draws, model, was_cached
compiled = compiled_for_nuts(model(float(sys.argv[1])), ["mu"])
print(was_cached(compiled), draws(compiled).mean().round(6))
"""


@pytest.mark.slow
def test_two_processes_at_once_and_a_damaged_cache_do_no_harm():
    sd = str(1 + time.time() % 1 * 1e-9)  # a graph that no cache holds, with all but the same draws
    before = set(NUMBA_CACHE_PATH.glob("*wrapper_*"))
    with ThreadPoolExecutor(2) as pool:
        both = list(pool.map(lambda _: python("-c", SAMPLING, sd, cwd=ROOT).split(), range(2)))
    assert both[0][1] == both[1][1]
    ours = compiled_for_nuts(model(float(sd)), ["mu"])
    name = ours.compiled_logp_func.__name__
    files = [x for x in set(NUMBA_CACHE_PATH.glob("*wrapper_*")) - before if name in x.name]
    assert was_cached(ours) and files
    for file in files:
        file.write_bytes(file.read_bytes()[:50])
    mended = compiled_for_nuts(model(float(sd)), ["mu"])
    assert not was_cached(mended) and np.array_equal(draws(mended), draws(ours))
    assert not any(file.exists() for file in files)  # so the next run caches them anew


def test_a_remembered_density_is_not_used_for_other_draws_or_data():
    built = model()
    target, draws = ModelTarget(built, "a model", ()), np.array([[[0.0], [1.0]]])

    def expected(mu, centre):
        return stats.norm.logpdf([mu, 0.3, 1.9, 1.2], [centre, mu, 0, mu]).sum()

    for centre, shift in [(0.5, 0), (0.5, 0), (0.5, 1), (2.0, 1)]:
        pm.set_data({"centre": centre}, model=built)
        found = target.log_density(draws + shift)
        assert found[0] == pytest.approx([expected(mu + shift, centre) for mu in (0, 1)])
        found += 1  # which must not reach what is remembered
