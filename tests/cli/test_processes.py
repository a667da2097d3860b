"""What only a fresh interpreter can show."""

import os
import shutil

import pytest

from tests.support import ROOT, python

pytestmark = pytest.mark.thorough

LOADED = """
import sys
import pmbayes
from pmbayes.cli import main
try:
    main(sys.argv[1:])
except SystemExit as stop:
    assert not stop.code
print(*{name.split(".")[0] for name in sys.modules})
"""
UNGUARDED = """
import multiprocessing
multiprocessing.set_start_method("spawn")
import pmbayes as pb
print(pb.simulate(pb.games.dp_easy(3), horizon=200, trials=4, jobs=2, seed=1).to_dict()["trials"])
print(pb.validate(pb.load_problem("crime"), ["exact"], seed=1).samplers["exact"].verdict)
"""


@pytest.mark.parametrize(
    ("words", "absent"),
    [
        ("--help", "pymc matplotlib numba arviz"),
        (
            "simulate dp-easy:3 --policy tspm --policy exact --horizon 100 --trials 2",
            "pymc pytensor",
        ),
    ],
)
def test_heavy_libraries_load_only_when_needed(tmp_path, words, absent):
    loaded = python("-c", LOADED, *words.split(), cwd=tmp_path).splitlines()[-1].split()
    assert "click" in loaded
    assert not set(absent.split()) & set(loaded)


@pytest.mark.slow
def test_a_script_needs_no_main_guard_under_spawn(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    assert python("script.py", cwd=tmp_path).split() == ["4", "match"]


def test_an_install_with_nowhere_to_cache(tmp_path):
    """Permissions do not bind root, so a file stands wherever a cache folder would be made."""
    package = tmp_path / "site" / "pmbayes"
    for source, target in ((ROOT / "pmbayes", package), (ROOT / "models", package / "models")):
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
    for module in package.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    env = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    env |= {"PYTHONPATH": str(package.parent)}
    env |= dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "home"))
    before = sorted(package.rglob("*"))
    script = (
        "import pmbayes as pb; print(pb, pb.summarize(pb.load_problem('crime'), sampler='tspm'))"
    )
    printed = python("-c", script, cwd=tmp_path, env=env)
    assert str(package) in printed and "Best action" in printed
    assert sorted(package.rglob("*")) == before
