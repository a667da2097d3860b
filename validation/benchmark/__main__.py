"""Write the tables of docs/benchmarks.md. Run it alone."""

import argparse
from importlib import metadata

from threadpoolctl import threadpool_limits

from validation import common
from validation.benchmark.commands import commands
from validation.benchmark.draws import agent, cases, growth, loop
from validation.benchmark.jobs import density, diagnose, equivalent, estimates, judging

_WHOLE_JOBS = (commands, estimates, judging, equivalent, diagnose, density)
PARTS = {part.__name__: part for part in (*_WHOLE_JOBS, agent, cases, growth, loop)}


def main() -> None:
    """Run the parts that are asked for, and write their tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    for name in parser.parse_args().only or PARTS:
        with threadpool_limits(1):
            text = PARTS[name]()
        if name == "commands":  # it has a table for each version
            name += f" on PyMC {metadata.version('pymc').partition('.')[0]}"
        common.publish("benchmarks.md", name, f"{text}\n\nMeasured on {common.machine()}.")


if __name__ == "__main__":
    main()
