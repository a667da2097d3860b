"""Whole commands in fresh processes, each beside the script that a user would run instead."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from validation import common, surveys
from validation.benchmark.meters import whole

ROUNDS = 5  # the least time of each is taken, and the most memory
LOG_ROWS = 10_000_000
Row = list[str]


def _row(work: str, peer: str, ours: float, theirs: float, aim: str, unit: str = "s") -> Row:
    each = [f"{x:.{1 if unit == 's' else 0}f} {unit}" for x in (ours, theirs)]
    return [work, each[0], peer, each[1], f"{ours / theirs:.2f}", aim]


def _least(folder: str, *commands: Sequence[object], rounds: int = ROUNDS) -> list[float]:
    """The least seconds of each command. They take turns, so that a slow spell meets them all."""
    times = [[whole(folder, *words)[0] for words in commands] for _ in range(rounds)]
    return np.min(times, axis=0).tolist()


def _main_job(folder: str) -> Iterator[Row]:
    posterior, measured = common.case("exxon-valdez"), []
    ours = ["-m", "pmbayes", "validate", "exxon-valdez", "log.csv"]
    for more in range(ROUNDS + 1):
        lines = [
            f"{posterior.game.actions[i]},{posterior.game.symbols[y]},{n + more}"
            for (i, y), n in np.ndenumerate(posterior.counts)
        ]
        Path(folder, "log.csv").write_text("\n".join(["action,feedback,count", *lines]))
        measured.append([whole(folder, *x) for x in (["-P", common.ROOT / "plain.py"], ours, ours)])
    measured = measured[1:]  # the first round may compile
    (script, new, again), peaks = np.min(measured, axis=0)[:, 0], np.max(measured, axis=0)[:, 1]
    peer = "[plain.py](../validation/plain.py)"
    yield _row("`validate exxon-valdez LOG` on new counts", peer, new, script, "0.8")
    yield _row("the same again", "the same", again, script, "0.4")
    yield _row(
        "their peak memory, all processes", "the same", max(peaks[1:]), peaks[0], "1.5", "MB"
    )


def _users_model(folder: str) -> Row:
    file = common.ROOT / "regression.py"
    ours = ["-m", "pmbayes", "validate", f"{file}:build", "--sampler", "laplace", "--no-cache"]
    work = "a PyMC model with `--sampler laplace`, and no stored reference"
    first, second = _least(folder, ours, ["-P", file])
    return _row(work, "[regression.py](../validation/regression.py)", first, second, "1.0")


def _survey(folder: str) -> Row:
    surveys.two_bids(surveys.OVERLAPPING).to_csv(Path(folder, "log.csv"), index=False)
    ours = ["-m", "pmbayes", "sample", "pricing", "log.csv"]
    first, second = _least(folder, ours, ["-P", common.ROOT / "surveys.py", "log.csv"])
    peer = "[surveys.py](../validation/surveys.py)"
    return _row("`sample pricing` on a survey with seven first bids", peer, first, second, "1.0")


def _wide_log(folder: str) -> Row:
    start, step = np.datetime64("2026-01-01T00:00:00"), np.timedelta64(3, "s")
    with Path(folder, "log.csv").open("w") as file:
        file.write("id,price,bought,time,region\n")
        for ids in np.split(np.arange(LOG_ROWS), 100):
            stamps = zip(ids.tolist(), (start + ids * step).astype(str).tolist(), strict=True)
            file.writelines(f"{k},{k % 9 + 1},{k % 2},{at},R{k % 7}\n" for k, at in stamps)
    ours = ["-c", "import pmbayes as pb; pb.Posterior.from_offers('log.csv')"]
    first, second = _least(folder, ours, ["-c", "import pandas; pandas.read_csv('log.csv')"])
    return _row("reading a log of 10 million rows", "`pandas.read_csv`", first, second, "3")


def commands() -> str:
    """The table of all of them."""
    with tempfile.TemporaryDirectory() as folder:
        rows = [*_main_job(folder), _users_model(folder), _survey(folder), _wide_log(folder)]
    return common.table(["work", "ours", "beside", "theirs", "ratio", "the aim"], rows)
