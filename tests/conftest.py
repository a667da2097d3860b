import json
import os
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

import pmbayes as pb
from pmbayes.cli import main
from pmbayes.monitoring import targets

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """The matrices are small, and idle BLAS threads spin on a busy machine."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Never the user's. The workers of one run share it."""
    folder = tmp_path_factory.getbasetemp()
    shared = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    os.environ["PMBAYES_CACHE"] = str(shared / "cache")


@pytest.fixture(scope="session")
def exxon_report():
    """The main job."""
    return pb.validate(pb.load_problem("exxon-valdez"), seed=1)


@pytest.fixture
def compilations(monkeypatch):
    """The PyMC models that are compiled for NUTS during a test, from an empty memory."""
    import nutpie

    compile_model, models = nutpie.compile_pymc_model, []

    def counted(model, **options):
        models.append(model)
        return compile_model(model, **options)

    monkeypatch.setattr(nutpie, "compile_pymc_model", counted)
    remembered = targets._PROGRAMS.copy()
    targets._PROGRAMS.clear()
    yield models
    targets._PROGRAMS.update(remembered)


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        return Finished(stop.value.code, *capsys.readouterr())

    return run
