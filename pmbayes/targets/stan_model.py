"""Any Stan program as a target."""

import hashlib
import io
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pmbayes import limits
from pmbayes.arrays import Floats
from pmbayes.errors import InputError, SamplerError
from pmbayes.io.draws.stored import Column, Stored
from pmbayes.stats.probes import Quantity
from pmbayes.targets import matching, variables
from pmbayes.targets.protocol import About, OutsideSupport, Target
from pmbayes.targets.stan_program import StanProgram, checked_data, read_output
from pmbayes.targets.variables import Variable


class StanTarget(Target):
    """Its parameters, transformed parameters and generated quantities."""

    kind, derived_names = "stan", ("the log density",)

    def __init__(self, path: Path, data: Any, selected: Sequence[str], includes: list[str]) -> None:
        data, identity = checked_data(data)
        self.subject = StanProgram.compile(path, data, includes)
        self.about = About(path.name)
        self.warnings = []
        self._fingerprint = hashlib.sha256(self.subject.digest.encode() + identity).hexdigest()[:32]
        self.work = 1 + len(identity) // 30  # a number takes some 10 bytes, and most are covariates
        header = self._first_draw = self._header()
        found = [
            replace(one, free=self._in("parameters", one)) for one in matching.variables_in(header)
        ]
        self.variables = variables.held(found, selected)
        generated = [one for one in found if self._in("generated quantities", one)]
        unheld = sum(one.size for one in generated if one not in self.variables)
        if unheld > limits.DERIVED and not any(one.name in selected for one in generated):
            # CmdStan would write them all at every draw.
            self.subject = StanProgram.compile(path, data, includes, generated=False)
            self.variables = tuple(one for one in self.variables if one not in generated)
        places = matching.match(header, [one for one in found if one.free]).places
        self._order = np.argsort(places)  # Stan writes matrices by column
        self._parameters = ",".join(column.header for column in header.columns[: len(places)])

    @property
    def fingerprint(self) -> str:
        return self._fingerprint

    @property
    def identity(self) -> object:
        return [self.fingerprint, Path(self.subject.model.exe_file).name]

    def stan(self) -> StanProgram:
        return self.subject

    def derived(self, p: Floats) -> list[Quantity]:
        text, rows = io.StringIO(), p.reshape(-1, p.shape[-1])[:, self._order]
        np.savetxt(text, rows, "%.17g", ",", header=f"# \n{self._parameters}\n# ", comments="")
        try:
            density = self.subject.log_prob("constrained", text.getvalue())
        except SamplerError as error:
            said = str(error).partition(": ")[2]
            if at := re.search(r"\(in line (\d+), column (\d+).*", said):  # Stan names no variable
                rest = "\n".join(self.subject.source.split("\n")[int(at[1]) - 1 :])[int(at[2]) :]
                said = said.replace(at[0], f'in "{" ".join(rest.partition(";")[0].split())}"')
            raise OutsideSupport(f"Some draws are outside the model's support: {said}") from error
        OutsideSupport.check(~np.isfinite(density), "are outside the model's support")
        return [Quantity(self.derived_names[0], density.reshape(p.shape[:2]))]

    def example(self) -> Floats:
        return self._first_draw.values[0, 0, self.match(self._first_draw).places]

    def _in(self, block: str, variable: Variable) -> bool:
        return re.split(r"[.:\[]", variable.name)[0] in self.subject.blocks[block]

    def _header(self) -> Stored:
        """One draw, for its columns, whose shapes only a run on the data shows."""
        single = {"chains": 1, "iter_warmup": 0, "iter_sampling": 1, "max_treedepth": 1}
        options = {"adapt_engaged": False, "seed": 1, "show_progress": False}
        try:
            with self.subject.running("sample", **single, **options) as paths:
                table = read_output(paths[0])
        except SamplerError as error:
            raise InputError(f"{self.about.game} with its data: {error}") from error
        names = [name for name in table if not name.endswith("__")]
        values = np.column_stack([table[name] for name in names])[None]
        return Stored(self.about.game, tuple(map(Column.parse, names)), values)
