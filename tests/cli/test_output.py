"""What reaches the console and the disk."""

import json
import os
import resource
import shutil
import subprocess
import sys

import pytest

from tests.support import INPUTS, ROOT, python


def run(*words, cwd, **options):
    command = [sys.executable, "-m", "pmbayes", *words]
    return subprocess.run(command, cwd=cwd, capture_output=True, timeout=600, **options)


def test_no_output_depends_on_the_consoles_encoding(tmp_path):
    found = [
        run("analyze", "dp-hard:3", cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": encoding})
        for encoding in ("utf-8", "cp1252")
    ]
    assert [one.returncode for one in found] == [0, 0]
    assert found[0].stdout == found[1].stdout and not found[0].stdout.isascii()


@pytest.mark.parametrize("out", ["d.nc", "folder"])
def test_a_full_disk_gives_one_line_and_keeps_the_old_files(cli, tmp_path, out):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def small():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    words = ["sample", "crime", "--out", out, "--draws", "20000"]
    cli(*words)
    before, done = files(), run(*words, "--seed", "2", cwd=tmp_path, preexec_fn=small, text=True)
    said = [line for line in done.stderr.splitlines() if line != "Writing the report"]
    assert (done.returncode, len(said)) == (2, 1) and "cannot write" in said[0]
    assert files() == before


def test_a_clone_runs_with_no_editable_install(tmp_path):
    for name in ("pmbayes", "models"):
        shutil.copytree(ROOT / name, tmp_path / name)
    script = (
        "import sys\n"
        "sys.meta_path[:] = [one for one in sys.meta_path if 'editable' not in repr(one).lower()]\n"
        "import pmbayes as pb, pmbayes.models\n"
        "print(pb.load_problem('kristrom').observations, *pmbayes.models.__path__)"
    )
    assert python("-c", script, cwd=tmp_path).split() == ["562", str(tmp_path / "models")]


def test_a_reused_folder_loses_our_earlier_files_and_no_others(cli, tmp_path):
    words = ["validate", "crime", "--reference=exact", "--draws=500", "--out=o"]
    folder = tmp_path / "o"
    cli(*words, "--sampler", "mcmc", "--sampler", "laplace", "--figures", "svg")
    earlier = {path.name for path in [*folder.glob("draws-*"), *folder.glob("*.svg")]}
    shutil.copy(next(folder.glob("draws-*")), folder / "draws-7-kept.nc")
    (folder / "mine.svg").write_text("<svg/>")
    cli(*words, "--sampler", "tspm")
    now = json.loads((folder / "report.json").read_text())["samplers"]["tspm"]["file"]
    ours = {"report.json", "report.html", "reference.nc", "estimates.csv", "estimates.tex", now}
    assert len(earlier) > 2
    assert {path.name for path in folder.iterdir()} == ours | {"draws-7-kept.nc", "mine.svg"}
    cli("sample", "crime", "--out=o")
    cli("analyze", "crime", "--out=o")
    assert [path.name for path in folder.glob("*.nc")] == ["draws-7-kept.nc"]


def test_figures_for_a_journal(cli, tmp_path):
    cli("sample", "pricing", INPUTS / "shop-test.csv", "--figures", "pdf", "--figures", "svg")
    pdfs, svgs = (sorted(tmp_path.glob(f"*/*.{suffix}")) for suffix in ("pdf", "svg"))
    assert len(pdfs) == len(svgs) > 2
    for pdf, svg in zip(pdfs, svgs, strict=True):
        assert b"/FontFile2" in pdf.read_bytes() and b"/Type3" not in pdf.read_bytes()
        assert b"<text" in svg.read_bytes()
