"""What `validate` and `judge` return."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.background import in_background
from pmbayes.base.compat import inference_data
from pmbayes.base.errors import InputError, unknown
from pmbayes.base.records import Hidden, Omitted
from pmbayes.checking.estimating.table import Estimate
from pmbayes.checking.judging.assessment import Assessment
from pmbayes.checking.reference import saved
from pmbayes.checking.reference.run import Reference
from pmbayes.checking.target import Target
from pmbayes.io import files, netcdf
from pmbayes.results import Report, Result
from pmbayes.stats import pictures
from pmbayes.stats.verdict import DIFFERS, INCONCLUSIVE, MATCH, Tolerance, exit_status

if TYPE_CHECKING:
    import xarray

AS_VERDICT = {True: MATCH, False: DIFFERS, None: INCONCLUSIVE}  # an answer of `good_enough`


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Validation(Result):
    """What `validate` and `judge` return.

    Attributes
    ----------
    reference : has `healthy`, `problems` and the draws `p`; pass it to `validate` to reuse it
    samplers : dict from each name to its `verdict`, `reason` and draws `p`
    variables : the name of each column of the reference's `p`
    estimates : a row for each quantity, sampler and statistic; `pandas.DataFrame` takes the list
    accuracy : the tolerances that each sampler's `good_enough` answers for, if any were given
    """

    variables: list[str]
    reference: Reference
    tolerance: Tolerance
    samplers: dict[str, Assessment]
    estimates: list[Estimate]
    accuracy: Omitted[dict[str, float] | None] = None
    groups: Hidden[dict[str, list[str]]]  # the scalars of each quantity and variable
    asked: Hidden[list[str]]  # the names in `accuracy` and `quantities`
    target: Hidden[Target]
    named: Hidden[frozenset[str]]

    @property
    def posterior(self) -> object:
        """What the samplers were handed."""
        return self.target.subject

    @property
    def reference_name(self) -> str:
        """What reports call the reference, which is never what they call a sampler."""
        return reference_name_among(self.samplers)

    @property
    def exit_status(self) -> int:
        """1 if a sampler differs unexpectedly, 3 if an answer that was asked for is missing.

        With `accuracy`, 1 if any answer is no, and else 3 if any is undecided.
        """
        if self.accuracy:
            answers = [
                x for one in self.samplers.values() for x in (one.good_enough or {}).values()
            ]
            return exit_status([(AS_VERDICT[answer], False) for answer in answers])
        verdicts = [  # each with whether it is expected
            (x.verdict, x.approximation if x.verdict == DIFFERS else name not in self.named)
            for name, x in self.samplers.items()
        ]
        return exit_status([*verdicts, (INCONCLUSIVE, self.reference.healthy)])

    def worst_first(self) -> list[int]:
        """The columns that vary, sorted by how wrong the samplers are in them, worst first."""
        true, column = self.reference.statistics, {name: k for k, name in enumerate(self.variables)}
        badness = np.zeros(len(column))
        for assessed in self.samplers.values():
            if (found := assessed.statistics) is not None:
                with np.errstate(all="ignore"):
                    gap = np.abs(found.mean - true.mean) / true.sd + np.abs(found.sd / true.sd - 1)
                badness += np.nan_to_num(1 + gap / (1 + gap))
                # The variables that findings name come before all others, in the findings' order.
                every = (name for x in assessed.findings for name in x.variables)
                named = dict.fromkeys(name for name in every if name in column)
                badness[[column[name] for name in named]] += 2 + 4 / np.arange(1, len(named) + 1)
        return [int(k) for k in np.argsort(-badness, kind="stable") if true.ess_bulk[k] > 0]

    def pictures(self) -> pictures.Pictures:
        """The numbers behind the figures. Where only some variables fit, they are the worst."""
        worst, key, truth = self.worst_first(), pictures.REFERENCE, self.reference
        shown = sorted(worst) if len(worst) <= pictures.PANELS else worst[: pictures.PANELS]
        series: dict[str, dict[str, Floats]] = {
            self.variables[k]: {key: truth.p[..., k]} for k in shown
        }
        ess = {key: min(np.nan_to_num(truth.statistics.ess, nan=1), truth.p[..., 0].size)}
        for name, assessed in self.samplers.items():
            if assessed.p is None or assessed.columns is None:
                continue
            ess[name] = max(np.nan_to_num(assessed.ess_used or assessed.ess or 1), 1)
            for k in np.flatnonzero(np.isin(assessed.columns, shown)):
                series[self.variables[assessed.columns[k]]][name] = assessed.p[..., k]
            if assessed.fit is not None:
                measure, ours, true = assessed.fit
                if true.std() > 1e-12 * abs(true.mean()):
                    series.setdefault(measure.removeprefix("the "), {key: true})[name] = ours
        paired = [self.variables[k] for k in (shown if len(shown) <= 4 else worst[:6])]
        return pictures.draw(series, paired, ess)

    def to_arviz(self, sampler: str | None = None) -> "xarray.DataTree":
        """The reference's or a sampler's draws. Before ArviZ 1 they are `InferenceData`."""
        return inference_data(self._groups(sampler)())

    def _groups(self, name: str | None) -> Callable[..., dict[str, Any]]:
        """A function that makes ArviZ's groups, and is small enough to send to a process."""
        if name is None:
            return partial(saved.reference_groups, self.target, self.reference)
        if name not in self.samplers:
            raise unknown("sampler", name, self.samplers)
        assessed, every = self.samplers[name], self.target.variables
        if assessed.p is None or assessed.columns is None:
            raise InputError(f"{name} gave no draws that could be compared")
        judged = np.isin(np.arange(len(self.variables)), assessed.columns)
        whole = tuple(x for x, mask in variables.split(every, judged) if mask.all())
        p = assessed.p[..., np.isin(assessed.columns, variables.columns(every, whole))]
        return partial(saved.groups, self.target, whole, p, weights=assessed.weights, sampler=name)

    def _attachments(self) -> dict[str, files.Content]:
        def written(name: str | None) -> files.Content:
            image = in_background(partial(_thinned_image, self._groups(name)))
            return lambda path: path.write_bytes(image())

        drawn = {x.file: name for name, x in self.samplers.items() if x.file}
        contents = {file: written(name) for file, name in {"reference.nc": None, **drawn}.items()}
        csv = in_background(partial(_as_csv, self.estimates))  # pandas is slow to import
        contents["estimates.csv"] = lambda path: path.write_text(csv(), "utf-8", newline="")
        from pmbayes.workflows.reports import estimates

        if latex := estimates.as_latex(self):
            contents["estimates.tex"] = latex
        return contents

    def _report(self) -> Report:
        from pmbayes.workflows.reports import validate

        return validate


def reference_name_among(samplers: Collection[str]) -> str:
    """The reference's name in a result, which no sampler has."""
    return "the reference" if "reference" in samplers else "reference"


def _thinned_image(groups: Callable[..., dict[str, Any]]) -> bytes:
    return netcdf.image(groups(thin=True))


def _as_csv(estimates: list[Estimate]) -> str:
    import pandas

    columns = [field.name for field in fields(Estimate)]
    return files.to_csv(pandas.DataFrame(estimates, columns=columns))
