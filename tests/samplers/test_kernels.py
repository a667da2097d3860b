import pytest

from tests.support import python

pytestmark = pytest.mark.thorough

OUTER = """
from pmbayes.monitoring.samplers.kernel import kernel
from inner import inner

@kernel
def outer():
    return inner()

print(outer(), sum(outer.stats.cache_hits.values()))
"""
INNER = """
from pmbayes.monitoring.samplers.kernel import kernel
from constants import SIZE

@kernel
def inner():
    return SIZE
"""


def test_a_changed_constant_in_another_file_leaves_no_stale_code(tmp_path):
    (tmp_path / "outer.py").write_text(OUTER)
    (tmp_path / "inner.py").write_text(INNER)
    printed = []
    for size in (1, 1, 2):
        (tmp_path / "constants.py").write_text(f"SIZE = {size}")
        printed.append(python("-B", "outer.py", cwd=tmp_path).strip())
    assert printed == ["1 0", "1 1", "2 0"]
