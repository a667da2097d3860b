"""What the search for other modes costs on posteriors with one, and whether it raises a doubt.

FOLDER has a folder for each of posteriordb's posteriors, with its model.stan and data.json.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from pmbayes.checking.engine import Chain, Settings
from pmbayes.checking.reference.pilots import PilotSearch
from pmbayes.checking.reference.search import ModeSearch
from pmbayes.checking.selection import EVERYTHING
from pmbayes.workflows.resolve import as_model
from validation import common


class Timed(ModeSearch):
    """A `ModeSearch` that notes when its pilot chains begin and end."""

    began = ended = 0.0

    def new_pilots(self, low_rank: bool) -> PilotSearch:
        self.began = time.perf_counter()
        return super().new_pilots(low_rank)

    def _search(self, settings: Settings, seed: int) -> tuple[PilotSearch, list[Chain]]:
        found = super()._search(settings, seed)
        self.ended = time.perf_counter()
        return found


def row(folder: Path) -> list[object]:
    """The table's row for one posterior. Compiling is left out of both times."""
    target = as_model(folder / "model.stan", folder / "data.json")
    nuts = Timed(target, "stan", EVERYTHING, np.random.default_rng(1), lambda message: None)
    start, reference = time.perf_counter(), nuts.reference()
    search = nuts.ended - nuts.began
    rest = time.perf_counter() - start - search
    health = "healthy" if reference.healthy else "; ".join(reference.problems)
    return [folder.name, health, len(reference.modes), f"{rest:.1f} s", f"{search / rest:.0%}"]


def main() -> None:
    """Write the table. It needs the `stan` extra, and the machine to itself."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folders = sorted(path.parent for path in parser.parse_args().folder.glob("*/model.stan"))
    header = ["posterior", "reference", "modes", "without the search", "the search adds"]
    text = f"{common.table(header, map(row, folders))}\n\nOn {common.machine()}."
    common.publish("accuracy.md", "pilots", text)


if __name__ == "__main__":
    main()
