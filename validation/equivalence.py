"""`equivalent` on PyMC ports of posteriordb's programs, with and without planted bugs.

FOLDER has a folder for each of the posteriors in ports.py, with its model.stan and data.json.
"""

import argparse
import sys
from pathlib import Path

import pmbayes as pb
from pmbayes.workflows.resolve import as_model
from validation import common, ports


def row(folder: Path) -> list[object]:
    """Each reason goes to standard error."""
    program, bugs = as_model(folder / "model.stan", folder / "data.json"), ports.BUGS[folder.name]
    right = pb.equivalent(program, ports.port(folder), seed=1)
    caught = alone = 0
    for bug, variable in bugs.items():
        result = pb.equivalent(program, ports.port(folder, bug), seed=1)
        caught += result.verdict == "differs"
        alone += result.variables == [variable]
        print(f"{folder.name}, {bug}: {result.reason}", file=sys.stderr)
    in_a_prior = sum(variable is not None for variable in bugs.values())
    counts = [f"{caught} of {len(bugs)}", f"{alone} of {in_a_prior}"]
    return [folder.name, right.verdict, f"{right.largest_difference:.0e}", *counts]


def main() -> None:
    """Write the table. It needs the `stan` extra."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    header = ["program", "the port", "largest difference", "bugs that are `differs`"]
    header.append("bugs in a prior, named alone")
    rows = [row(folder / name) for name in ports.BUGS]
    common.publish("accuracy.md", "equivalence", common.table(header, rows))


if __name__ == "__main__":
    main()
