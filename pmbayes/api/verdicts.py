"""`validate`, `judge` and `suite`, and the files that they save."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pmbayes.api.result import Result
from pmbayes.compat import inference_data
from pmbayes.errors import InputError, unknown
from pmbayes.io import files, netcdf
from pmbayes.jobs import suite as suites
from pmbayes.jobs import validate as job
from pmbayes.reference import saved
from pmbayes.targets import variables


class Validation(Result, job.Validation):
    __doc__ = job.Validation.__doc__
    verb = "validate"

    def to_arviz(self, sampler: str | None = None) -> Any:
        """The reference's draws, or a sampler's, as ArviZ data that `az.loo` and its plots take."""
        return inference_data(self._groups(sampler))

    def _groups(self, name: str | None) -> dict[str, Any]:
        if name is None:
            return saved.reference_groups(self.target, self.reference)
        if name not in self.samplers:
            raise unknown("sampler", name, self.samplers)
        one, every = self.samplers[name], self.target.variables
        if one.p is None or one.columns is None:
            raise InputError(f"{name} gave no draws that could be compared")
        judged = np.isin(np.arange(len(self.variables)), one.columns)
        held = tuple(x for x, mask in variables.split(every, judged) if mask.all())
        p = one.p[..., np.isin(one.columns, variables.columns(every, held))]
        return saved.groups(self.target, held, p, sampler=name)

    def _attachments(self) -> dict[str, files.Content]:
        def write(name: str | None, path: Path) -> None:
            netcdf.write(path, self._groups(name))

        drawn = {one.file: partial(write, name) for name, one in self.samplers.items() if one.file}
        return {"reference.nc": partial(write, None), **drawn}


class Suite(Result, suites.Suite):
    __doc__ = suites.Suite.__doc__
    verb = "suite"

    def to_frame(self) -> Any:
        """The `results` as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame(map(vars, self.results))

    def _attachments(self) -> dict[str, files.Content]:
        from pmbayes.report.suite import latex

        return {"suite.csv": files.to_csv(self.to_frame()), "suite.tex": latex(self)}


suite = Suite.of(suites.suite)
validate, judge = Validation.of(job.validate), Validation.of(job.judge)
