"""The private parts of other libraries that we rely on. Each such library has an upper bound."""

import inspect
import re
import tomllib
from itertools import chain

import pytest
from packaging.requirements import Requirement

from tests.support import ROOT, python


def changed(library, where):
    return f"a private part of {library} has changed: see {where}, and its bound in pyproject.toml"


@pytest.mark.parametrize("name", ["nutpie", "pytensor", "pymc", "numba", "cmdstanpy", "numpyro"])
def test_it_has_an_upper_bound(name):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    texts = [*project["dependencies"], *chain(*project["optional-dependencies"].values())]
    (requirement,) = (x for x in map(Requirement, texts) if x.name == name)
    assert "<" in {x.operator for x in requirement.specifier}


def test_nutpie():
    from nutpie import compile_pymc, compiled_pyfunc

    message = changed("nutpie", "backends/pymc/wrappers.py and the engines")
    for name, count in (("_make_c_logp_func", 5), ("_make_c_expand_func", 6)):
        assert len(inspect.signature(getattr(compile_pymc, name, len)).parameters) == count, message
    assert hasattr(compile_pymc, "address_as_void_pointer"), message
    assert "_coords" in compile_pymc.CompiledPyMCModel.__dataclass_fields__, message
    assert "_make_initial_points" in compiled_pyfunc.PyFuncModel.__dataclass_fields__, message


def test_nutpie_loads_arviz_only_when_it_needs_it():
    script = """
import sys, numpy
from pmbayes.backends.pymc.nutpie_runs import load_nutpie
nutpie = load_nutpie()
assert "arviz" not in sys.modules or nutpie.__version__ == "0.16.8"  # its annotations use it
doubles = [numpy.dtype(float)]
model = load_nutpie("nutpie.compiled_pyfunc").from_pyfunc(
    1, lambda: lambda x: (-x @ x / 2, -x), lambda *_: lambda x: {"x": x}, doubles, [(1,)], ["x"]
)
trace = nutpie.sample(model, draws=20, tune=20, chains=1, seed=1, progress_bar=False)
import arviz
print(trace.posterior["x"].shape, callable(arviz.summary))
"""
    assert "(1, 20, 1) True" in python("-c", script, cwd=ROOT), changed("nutpie", "nutpie_runs.py")


def test_pytensor():
    from pytensor.link.numba import cache

    needed = {"CACHED_SRC_FUNCTIONS", "NUMBA_CACHE_PATH", "compile_numba_function_src"}
    assert needed <= set(vars(cache)), changed("PyTensor", "backends/pymc/wrappers.py")


def test_pymc():
    from pymc.distributions import transforms

    assert hasattr(transforms, "_default_transform"), changed("PyMC", "backends/pymc/program.py")


def test_numba():
    from numba.core.options import DefaultOptions

    assert hasattr(DefaultOptions, "_nrt"), changed("Numba", "monitoring/samplers/kernel.py")


def test_cmdstanpy():
    import cmdstanpy

    for fit in (cmdstanpy.CmdStanLaplace, cmdstanpy.CmdStanPathfinder, cmdstanpy.CmdStanVB):
        source = inspect.getsource(fit)
        assert "runset" in source or "csv_file" in source, changed("CmdStanPy", "stan/program.py")
    source = inspect.getsource(cmdstanpy.CmdStanModel)
    assert re.search(r"\._?stanc_options\b", source), changed("CmdStanPy", "base/compat.py")


def test_numpyro():
    from numpyro.infer import NUTS

    kernel = NUTS(lambda: None, max_tree_depth=7)
    found = getattr(kernel, "_algo", None), getattr(kernel, "_max_tree_depth", None)
    assert found == ("NUTS", 7), changed("NumPyro", "io/draws/labelled.py")
