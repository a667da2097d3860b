"""`equivalent` on PyMC ports of Stan programs, with and without planted bugs.

Without FOLDER they are those in idioms/. FOLDER has a folder for each of posteriordb's
programs in ports.py, with its model.stan and data.json.
"""

import argparse
import sys
from pathlib import Path

import pmbayes as pb
from pmbayes.workflows.resolve import as_model
from validation import common, idioms, ports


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


def idiom_row(name: str) -> list[object]:
    """No names are given. Where that leaves a bug undecided, the flags that it printed are."""
    port = idioms.PORTS[name]
    program = as_model(port.stan)
    right = pb.equivalent(program, port.pymc(), seed=1)
    at_once = caught = alone = 0
    for bug, variable in port.bugs.items():
        result = pb.equivalent(program, wrong := as_model(port.pymc(bug)), seed=1)
        at_once += result.verdict == "differs"
        if result.verdict == "inconclusive":
            result = pb.equivalent(program, wrong, rename=result.pairs, seed=1)
        caught += result.verdict == "differs"
        alone += result.variables == [variable]
        print(f"{name}, {bug}: {result.variables} {result.reason}", file=sys.stderr)
    in_a_prior, count = sum(x is not None for x in port.bugs.values()), len(port.bugs)
    counts = [f"{at_once} of {count}", f"{caught} of {count}", f"{alone} of {in_a_prior}"]
    return [name, f"{right.verdict}, by {right.method}", f"{right.largest_difference:.0e}", *counts]


def main() -> None:
    """Write the table. It needs the `stan` extra."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    if folder := parser.parse_args().folder:
        header = ["program", "the port", "largest difference", "bugs that are `differs`"]
        rows = [row(folder / name) for name in ports.BUGS]
        table = common.table([*header, "bugs in a prior, named alone"], rows)
        common.publish("accuracy.md", "equivalence", table)
        return
    header = ["port", "the right one", "largest difference", "bugs that are `differs` at once"]
    header += ["with the flags that it printed", "bugs in a prior, named alone"]
    common.publish("accuracy.md", "idioms", common.table(header, map(idiom_row, idioms.PORTS)))


if __name__ == "__main__":
    main()
