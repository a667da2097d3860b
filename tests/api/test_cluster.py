"""Real local clusters, whole and broken."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from distributed import Client, LocalCluster

import pmbayes as pb
from pmbayes.base import cluster as ours

pytestmark = pytest.mark.slow
GAME = pb.games.dp_easy(5)
OPTIONS = {"horizon": 30_000, "trials": 24, "seed": 1}


@contextmanager
def local(workers, **options):
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=workers, **settings, **options) as cluster:
        yield cluster


@contextmanager
def dask(*words, **options):
    command = [sys.executable, "-m", "dask", *map(str, words), "--host", "127.0.0.1"]
    with subprocess.Popen([*command, "--no-dashboard"], stderr=subprocess.DEVNULL, **options) as it:
        try:
            yield it
        finally:
            it.kill()


def test_a_cluster_that_loses_a_worker_gives_the_same_numbers():
    options = OPTIONS | {"policies": ["exact", "gaussian"]}
    threads = pb.simulate(GAME, **options).data
    with local(2) as cluster:
        workers = [nanny.pid for nanny in cluster.workers.values()]
        assert len(set(workers)) == 2

        def kill_one(task, done, total):
            if done == 4 and len(workers) == 2:
                psutil.Process(workers.pop()).kill()

        spread = pb.simulate(
            GAME, scheduler=cluster.scheduler_address, progress=kill_one, **options
        )
    assert len(workers) == 1
    assert spread.data.equals(threads)


def test_a_scheduler_without_workers_says_so(cli, monkeypatch):
    monkeypatch.setattr(ours, "PATIENCE", 4)
    with local(0) as cluster:
        done = cli("simulate", "dp-easy:3", "--scheduler", cluster.scheduler_address)
    assert done.status == 2 and "Waiting for the scheduler" in done.err
    assert "no workers" in done.err and "Traceback" not in done.err


def test_a_scheduler_that_dies_leaves_the_finished_trials(tmp_path, monkeypatch):
    monkeypatch.setattr(ours, "PATIENCE", 8)
    file, options = tmp_path / "scheduler.json", OPTIONS | {"checkpoint": tmp_path / "kept"}
    options["horizon"] = 300_000
    with (
        dask("scheduler", "--port", 0, "--scheduler-file", file) as scheduler,
        dask("worker", "--scheduler-file", file, "--no-nanny", "--nthreads", 1),
    ):
        with Client(scheduler_file=str(file), set_as_default=False) as client:
            client.wait_for_workers(1, timeout=120)
            address = client.scheduler.address

        def kill(task, done, total):
            if done == 3:
                scheduler.kill()

        with pytest.raises(pb.InputError, match="stopped answering"):
            pb.simulate(GAME, scheduler=address, progress=kill, **options)
    counted = []
    pb.simulate(GAME, progress=lambda task, done, total: counted.append(done), **options)
    assert 3 <= counted[0] < 24


@pytest.mark.parametrize("has", ["no pmbayes", "another version"])
def test_a_worker_with_the_wrong_code_is_named(tmp_path, has):
    theirs = tmp_path / "pmbayes"
    shutil.copytree(Path(pb.__file__).parent, theirs, ignore=shutil.ignore_patterns("__pycache__"))
    with (theirs / "__init__.py").open("a") as file:
        file.write("raise ModuleNotFoundError\n" if has == "no pmbayes" else "CHANGED = True\n")
    place = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    with local(0) as cluster, dask("worker", cluster.scheduler_address, "--no-nanny", **place):
        cluster.wait_for_workers(1, timeout=120)
        with pytest.raises(pb.InputError, match=f"has {has}.*Install the same"):
            pb.simulate(GAME, scheduler=cluster.scheduler_address, **OPTIONS)


@pytest.mark.longest
def test_suite_and_calibrate_give_the_same_numbers_after_losing_a_worker(tmp_path):
    (tmp_path / "s.py").write_text("def flat(p, n, rng): return rng.dirichlet([2, 1, 1], n)")
    samplers = ["laplace", f"{tmp_path}/s.py:flat"]

    def numbers(**options):
        sizes = {"reference": "exact", "draws": 500, "repeats": 2, "jobs": 1, "seed": 1}
        cells = pb.suite(["pricing-3-empty"], samplers, **sizes, **options).to_frame()
        ranks = pb.calibrate(pb.games.dp_easy(3), simulations=120, rounds=5, seed=1, **options)
        return cells.drop(columns=["seconds", "ess_per_second"]), ranks.data

    here = numbers()
    with local(2) as cluster:
        workers = [nanny.pid for nanny in cluster.workers.values()]

        def kill_one(task, done, total):
            if done and len(workers) == 2:
                psutil.Process(workers.pop()).kill()

        there = numbers(scheduler=cluster.scheduler_address, progress=kill_one)
    assert len(workers) == 1 and here[0]["mmd"].notna().all()
    assert there[0].equals(here[0]) and there[1].equals(here[1])
