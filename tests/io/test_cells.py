"""A suite's checkpoint: each cell costs its own bytes, and a kill loses at most the last."""

import json

import psutil
import pytest

from pmbayes.io.cells import Cells

ROWS = {f"key {k:04}": {"verdict": "match", "reason": "Agrees.", "repeat": k} for k in range(500)}


def filled(path, count):
    cells = Cells(path)
    for key in list(ROWS)[:count]:
        cells.add(key, ROWS[key])
    return cells


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux counts the bytes passed to write")
def test_the_bytes_written_grow_linearly(tmp_path):
    """Rewriting the file for each of 500 cells would write 250 times its size."""
    path, process = tmp_path / "cells.json", psutil.Process()
    before = process.io_counters().write_chars
    filled(path, len(ROWS))
    written = process.io_counters().write_chars - before
    assert path.stat().st_size <= written < 2 * path.stat().st_size
    assert Cells(path).rows == ROWS


def test_the_file_is_json_after_every_cell(tmp_path):
    cells = Cells(path := tmp_path / "cells.json")
    for count, key in enumerate(list(ROWS)[:4], 1):
        cells.add(key, ROWS[key])
        saved = json.loads(path.read_text())
        assert (saved["format_version"], list(saved["cells"])) == (2, list(ROWS)[:count])


def test_a_torn_last_line_loses_only_its_cell_and_the_next_cell_mends_the_file(tmp_path):
    filled(path := tmp_path / "cells.json", 3)
    whole, (*kept, last) = path.read_bytes(), list(ROWS)[:3]
    for end in range(whole.index(last.encode()) - 3, whole.rindex(b"}\n}}") + 1):
        path.write_bytes(whole[:end])
        resumed = Cells(path)
        assert resumed.rows == {key: ROWS[key] for key in kept}, whole[:end]
        resumed.add(last, ROWS[last])
        assert path.read_bytes() == whole
