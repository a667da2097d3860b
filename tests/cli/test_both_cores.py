"""Work in a second process or on threads: the same answers, and nothing left behind."""

import json
import os
import signal
import time
from functools import partial

import numpy as np
import psutil
import pytest
import xarray

import pmbayes as pb
from pmbayes.base.background import in_background, second_process
from pmbayes.base.limits import cores
from pmbayes.base.tasks import in_parallel
from tests.support import has_ended, python, start, wait_for

pytestmark = pytest.mark.thorough
needs_two_cores = pytest.mark.skipif(cores() < 2, reason="there is one core")

ON_SOME_CORES = """
import os, sys
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
from pmbayes.cli import main
try:
    main(["validate", "--json"])
finally:
    print("pymc" in sys.modules)
"""
LOGGING = """
log = open("calls.txt", "w")
def draw(posterior, draws, rng):
    print("called", file=log)
    return rng.dirichlet([1] * 5, draws)
"""


def without_times(value):
    if not isinstance(value, dict):
        return value
    return {key: without_times(one) for key, one in value.items() if "second" not in key}


def process_id(announce):
    announce("Looking it up")
    return os.getpid()


def refuse():
    raise pb.InputError("no such column")


@pytest.mark.slow
@needs_two_cores
@pytest.mark.usefixtures("exxon_report")
@pytest.mark.longest
def test_one_core_and_two_give_the_same_report_and_draws(tmp_path):
    """The fixture fills PyTensor's cache: code that it has just compiled rounds differently."""
    reports, compiled_here, draws = [], [], []
    for count in "12":
        (folder := tmp_path / count).mkdir()
        env = os.environ | {"PMBAYES_CACHE": str(folder)}
        *report, last = python("-c", ON_SOME_CORES, count, cwd=folder, env=env).splitlines()
        reports.append(without_times(json.loads("".join(report))))
        compiled_here.append(last)
        files = sorted((folder / "pmbayes-report").glob("*.nc"))
        draws.append([xarray.load_dataset(one, group="posterior") for one in files])
    assert compiled_here == ["True", "False"]
    assert reports[0] == reports[1] and not reports[1]["reference"]["reused"]
    assert len(draws[0]) == 4 and all(a.equals(b) for a, b in zip(*draws, strict=True))


@needs_two_cores
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=lambda how: how.name)
def test_a_stopped_command_leaves_no_process(tmp_path, how):
    with start("validate", tmp_path, env=os.environ | {"PMBAYES_CACHE": str(tmp_path)}) as process:
        assert any("Compiling" in line for line in process.stderr)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(how)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert children and process.returncode == (130 if how == signal.SIGINT else -how)
    wait_for(lambda: all(has_ended(child.pid) for child in children))


@pytest.mark.usefixtures("exxon_report")
def test_what_a_sampler_wrote_to_an_open_file_is_kept(tmp_path):
    (tmp_path / "mine.py").write_text(LOGGING)
    with start("validate --sampler mine.py:draw", tmp_path) as process:
        process.communicate(timeout=300)
    assert process.returncode == 1
    assert (tmp_path / "calls.txt").read_text() == "called\n" * 4


def test_the_second_process_passes_on_progress_errors_and_its_own_death():
    said = []
    with second_process("json"):
        assert in_background(process_id, said.append)() != os.getpid()
        with pytest.raises(pb.InputError, match="no such column"):
            in_background(refuse)()
        with pytest.raises(pb.SamplerError, match=r"second core was lost.*status 7"):
            in_background(partial(os._exit, 7))()
    assert in_background(process_id, said.append)() == os.getpid()
    assert said == ["Looking it up"] * 2


def test_threads_answer_in_order_and_keep_numpys_error_state():
    def after(seconds):
        time.sleep(seconds)
        return seconds

    waits = [0.1, 0, 0.05, 0]
    assert list(in_parallel(partial(after, seconds) for seconds in waits)) == waits
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        list(in_parallel([partial(np.log, np.zeros(1))]))


def test_a_library_does_not_import_a_file_that_lies_beside_the_users(tmp_path):
    (folder := tmp_path / "work").mkdir()
    (folder / "coverage.py").write_text("raise SystemExit('Numba tried to import it')")
    (folder / "helper.py").write_text("SIZE = 3")
    (folder / "mine.py").write_text("import numba, helper\ndef size():\n    return helper.SIZE")
    code = "from pmbayes.base.loading import user_function as f; print(f('work/mine.py:size')())"
    assert python("-c", code, cwd=tmp_path).strip() == "3"
