"""A Stan program as a flat density. Each call starts CmdStan, so batches are far faster."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from pmbayes.backends.stan.program import StanProgram, read_output
from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.variables import Variable
from pmbayes.checking.density import FlatDensity

_CHAINS = 200  # in one call, as each keeps three files open


class StanDensity(FlatDensity):
    """`held` lists the parameters and transformed parameters. `example` is a row of parameters."""

    _call_cost, point_cost, start_cost = 10_000.0, 30.0, 2_000.0

    def __init__(self, program: StanProgram, held: Sequence[Variable], example: Floats) -> None:
        self._program, self._variables = program, held
        self.dim = self._unconstrained(example[None]).shape[1]

    def _evaluate(self, rows: Floats, *, gradient: bool) -> tuple[Floats, Any]:
        table = self._program.log_prob_anywhere("unconstrained", rows, as_json, gradient=True)
        return np.fmax(table[:, 0], -np.inf), table[:, 1:]

    def _constrained(self, rows: Floats) -> Floats:
        width = variables.width(self._variables)
        padded, program = np.pad(rows, ((0, 0), (0, width))), self._weighted_sum
        table = program.log_prob_anywhere("unconstrained", padded, as_json, gradient=True)
        return table[:, -width:]

    @cached_property
    def _weighted_sum(self) -> StanProgram:
        """CmdStan cannot constrain a point, but it gives gradients to all their digits.

        So this program has a weight for each scalar, and its density is their weighted sum.
        """
        terms = []
        for variable in self._variables:
            indices = [f"index_{axis}_" for axis in range(len(variable.shape))]
            loops = "".join(map("for ({} in 1:{}) ".format, indices, variable.shape))
            entry = variable.name + (f"[{', '.join(indices)}]" if indices else "")
            terms.append(f"{loops}{{ place_ += 1; target += weights_[place_] * {entry}; }}")
        weights = f"vector[{variables.width(self._variables)}] weights_;"
        return self._program.rewritten(weights, "\n".join(["int place_ = 0;", *terms]))

    def _unconstrained(self, p: Floats) -> Floats:
        """CmdStan cannot unconstrain a point, but it reports where a chain with no step stays."""
        free, points = variables.free(self._variables), []
        args = ["sample", "num_warmup=0", "num_samples=1", "adapt", "engaged=0", "algorithm=hmc"]
        args += ["engine=nuts", "max_depth=1", "stepsize=1e-300"]
        for first in range(0, len(p), _CHAINS):
            rows = p[first : first + _CHAINS]
            with TemporaryDirectory() as folder:
                suffixes = [f"_{k + 1}" for k in range(len(rows))] if len(rows) > 1 else [""]
                for suffix, row in zip(suffixes, rows, strict=True):
                    start = {x.name: part.tolist() for x, part in variables.split(free, row)}
                    Path(folder, f"init{suffix}.json").write_text(json.dumps(start), "utf-8")
                run = [*args, f"num_chains={len(rows)}", f"init={folder}/init.json"]
                self._program.call(run, Path(folder, "x.csv"), f"diagnostic_file={folder}/y.csv")
                points += [positions(Path(folder, f"y{suffix}.csv")) for suffix in suffixes]
        return np.vstack(points)


def positions(path: Path) -> Floats:
    """The unconstrained draws in a diagnostic file, where momenta and gradients follow them."""
    columns = [column for name, column in read_output(path).items() if not name.endswith("__")]
    return np.column_stack(columns[: len(columns) // 3])


def as_json(rows: Floats) -> str:
    """Unconstrained points, as CmdStan reads them."""
    return json.dumps({"params_r": rows.tolist()})
