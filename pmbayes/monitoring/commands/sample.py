"""`sample` and `summarize`: draws, and what they say about the best action."""

from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from pmbayes.base import limits
from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.compat import inference_data
from pmbayes.base.errors import SamplerError, require
from pmbayes.base.inputs import PathLike
from pmbayes.base.records import Hidden, Merged, Omitted
from pmbayes.base.seeds import stream
from pmbayes.checking.sampler import SamplerSpec
from pmbayes.checking.target import OutsideSupport
from pmbayes.io import files, folders, netcdf
from pmbayes.io.draws.trace import Cost, Trace
from pmbayes.monitoring import drawing
from pmbayes.monitoring.about import AboutGame
from pmbayes.monitoring.games.catalogue import is_pricing
from pmbayes.monitoring.posteriors import AnyPosterior, Posterior
from pmbayes.monitoring.pricing import caveats, demand
from pmbayes.monitoring.pricing.demand import Band, Choice, Pricing
from pmbayes.monitoring.pricing.segments import Contrast, Segment, contrasts, favoured_over
from pmbayes.monitoring.targets import AnyGameTarget, target_of
from pmbayes.results import Report, Result
from pmbayes.results.calls import recorded

if TYPE_CHECKING:
    import arviz
    import xarray

ArviZData: TypeAlias = "xarray.DataTree | arviz.InferenceData"  # on ArviZ 1, and on 0.23


def sample(
    posterior: AnyPosterior,
    draws: int = 10_000,
    *,
    sampler: SamplerSpec = "exact",
    chains: int = 1,
    seed: int | None = None,
    budget: int | None = None,
) -> ArviZData:
    """Draw from a posterior. NUTS stands in for `exact`, and says so, under a prior of your own
    and on intervals that no envelope reaches.

    Parameters
    ----------
    draws : int
        In each chain.
    sampler : name, `file.py:function`, or a function `(posterior, draws, rng)`
    budget : int, optional
        The most proposals that a rejection sampler may spend on a chain.

    Returns
    -------
    `arviz.InferenceData` on ArviZ 0.23, `xarray.DataTree` on ArviZ 1
        With `posterior["p"]` over chain, draw and outcome, and the groups for `az.loo` and
        predictive plots. `posterior.attrs` says whether the draws are exact, by which method,
        and at what acceptance rate. A price log whose demand rises gives `demand` in place of `p`.
    """
    if isinstance(posterior, Posterior):
        posterior.require_one_reading()
    require(posterior, AnyPosterior, "sampling", "a Posterior")
    seed, target = limits.seed(seed), target_of(posterior)
    trace = drawing.draw(target, sampler, draws, chains, seed, budget)
    return inference_data(drawing.groups(target, trace, seed))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary(Result):
    """What `summarize` returns.

    A price log with no single answer has a `best_action` of None, and says why in `undecided`. Its
    figures are then those of its `readings` or `segments`, and it has none of its own.

    Attributes
    ----------
    chance : that `best_action` is the best price, but for those `worth_testing`
    worth_testing : the prices that earn more on average, but only through the prior
    segments_favor : another price than the whole log's, which is the best in every segment
    """

    about: Merged[AboutGame]
    sampler: Omitted[str | None] = None
    exact: Omitted[bool | None] = None
    cost: Merged[Cost | None] = None
    mean: Floats | None = None
    sd: Floats | None = None
    interval: Band | None = None
    expected_loss: Floats | None = None
    best_action: str | None = None
    prob_best: Floats | None = None
    next_batch: Ints | None = None
    pricing: Merged[Pricing | None] = None
    chance: Omitted[float | None] = None
    worth_testing: Omitted[list[str] | None] = None
    readings: Omitted[dict[str, Segment] | None] = None
    segments: Omitted[dict[str, Segment] | None] = None
    contrasts: Omitted[list[Contrast] | None] = None
    segments_favor: Omitted[str | None] = None
    target: Hidden[AnyGameTarget | None] = None
    trace: Hidden[Trace | None] = None

    @property
    def exit_status(self) -> int:
        """3 if there is no single best price."""
        return 3 if self.best_action is None else 0

    def to_arviz(self) -> ArviZData:
        """The draws, as `sample` returns them."""
        return inference_data(self._groups())

    def save_draws(self, path: PathLike) -> None:
        """Write the draws alone, as netCDF. It replaces no file but one that it wrote itself."""
        folders.check_draws_file(Path(path), self.inputs)
        files.write({Path(path): partial(netcdf.write, groups=self._groups())})

    def _attachments(self) -> dict[str, files.Content]:
        if self.trace is None:
            return {}
        return {"draws.nc": partial(netcdf.write, groups=self._groups())}

    def _groups(self) -> "dict[str, xarray.Dataset]":
        if self.target is None or self.trace is None:
            raise SamplerError(f"the log has no single reading. {self.undecided}")
        return drawing.groups(self.target, self.trace, self.seed)

    def _as_segment(self) -> Segment:
        return Segment(**{field.name: getattr(self, field.name) for field in fields(Segment)})

    def _report(self) -> Report:
        from pmbayes.monitoring.reports import sample

        return sample


@recorded
def summarize(
    posterior: AnyPosterior,
    draws: int = 10_000,
    *,
    sampler: SamplerSpec = "exact",
    batch: int = 100,
    seed: int | None = None,
    budget: int | None = None,
) -> Summary:
    """The posterior's means, each action's chance of being best, and how to split a `batch`.

    For a pricing game it adds demand and revenue with 95% bands, willingness to pay and any
    segments, and warns where the prior decides them. The other arguments are those of `sample`.
    """
    seed, batch = limits.seed(seed), limits.whole("batch", batch, 1, limits.COUNT)
    require(posterior, AnyPosterior, "summarize", "a Posterior")
    limits.draws(draws, len(posterior.game.actions) * (1 + len(getattr(posterior, "segments", ()))))
    run = partial(summarize, draws=draws, sampler=sampler, batch=batch, budget=budget)
    if isinstance(posterior, Posterior) and posterior.read and posterior.read.undecided:
        readings = {flags: run(part, seed=seed) for flags, part in posterior.readings.items()}
        whole = _of_readings(posterior, readings, seed)
    else:
        target = target_of(posterior)
        whole = _summary(target, drawing.draw(target, sampler, draws, 1, seed, budget), batch, seed)
        if not isinstance(posterior, Posterior) or not is_pricing(posterior.game):
            return whole
        whole = _with_prices(whole, seed)
    parts = {
        name: run(part, seed=int(stream(seed, f"segment {name}").integers(2**62)))
        for name, part in posterior.segments.items()
    }
    return _with_segments(whole, posterior, parts) if parts else whole


def _summary(target: AnyGameTarget, trace: Trace, batch: int, seed: int) -> Summary:
    """The summary that draws give for any game."""
    posterior = target.subject
    game = posterior.game.playable
    choice = demand.candidate_game(posterior) if isinstance(posterior, Posterior) else game
    p, warnings = trace.draws[0], posterior.warnings
    if target.about.demand_rises:
        warnings = posterior.notes
    else:
        try:
            OutsideSupport.check(~np.isfinite(p), "")
            target.check_support(p, 0.0)
        except OutsideSupport:
            problem = f"{trace.name} gave draws that are NaN or off the simplex"
            raise SamplerError(problem) from None
    mean, chances = p.mean(axis=0), choice.prob_best(p)
    return Summary(
        about=replace(target.about, actions=game.actions),
        seed=seed,
        warnings=[*warnings, *trace.notes],
        sampler=trace.name,
        exact=trace.exact,
        cost=trace.cost,
        target=target,
        trace=trace,
        mean=mean,
        sd=p.std(axis=0),
        interval=Band.of(p),
        expected_loss=game.expected_loss(mean),
        best_action=game.actions[int(choice.gaps(mean).argmin())],
        prob_best=chances,
        next_batch=demand.split(chances, batch),
    )


def _with_prices(summary: Summary, seed: int) -> Summary:
    """Add demand and earnings, and choose the best price that the log supports."""
    assert summary.target is not None and summary.trace is not None
    posterior, p, prices = summary.target.subject, summary.trace.draws[0], summary.about.actions
    choice = Choice.of(posterior, p)
    best = prices.index(str(summary.best_action)) if choice.best is None else choice.best
    summary = replace(summary, pricing=Pricing.of(posterior, p, best, stream(seed, "pricing")))
    if choice.best is None:
        return _undecided(summary, "Nothing sold, so the log supports no price. Try lower ones.")
    warnings = caveats.warnings(posterior, p, best, stream(seed, "other prior"))
    return replace(
        summary,
        warnings=summary.warnings + warnings,
        best_action=prices[best],
        chance=choice.chance,
        worth_testing=[prices[k] for k in choice.worth_testing] or None,
    )


def _of_readings(posterior: Posterior, readings: dict[str, Summary], seed: int) -> Summary:
    """The summary of a log with several readings. It has an answer only if they all agree."""
    if len({part.best_action for part in readings.values()}) == 1:
        least_sure = min(readings.values(), key=lambda part: part.chance or 0)
        return replace(least_sure, warnings=[*dict.fromkeys(posterior.notes + least_sure.warnings)])
    return Summary(
        about=replace(AboutGame.after(posterior), actions=posterior.game.playable.actions),
        seed=seed,
        warnings=posterior.notes,
        readings={flags: part._as_segment() for flags, part in readings.items()} or None,
    )


def _with_segments(whole: Summary, posterior: Posterior, parts: dict[str, Summary]) -> Summary:
    """Set the segments beside the whole log. A price that they all contradict is no answer."""
    segments = {name: part._as_segment() for name, part in parts.items()}
    warnings = list(whole.warnings)
    for name, part in parts.items():
        warnings += [f"{name}: {text}" for text in part.warnings if text not in whole.warnings]
    whole, read = replace(whole, segments=segments, warnings=warnings), whole.about.read
    prices = {part.about.actions for part in parts.values()}
    if read is None or read.only_segment or prices != {whole.about.actions}:
        return whole
    draws = {name: part.trace.draws[0] for name, part in parts.items() if part.trace}
    favourite = favoured_over(whole.best_action, segments)
    pairs = contrasts(posterior.game.playable, segments, draws)
    whole = replace(whole, contrasts=pairs, segments_favor=favourite)
    if favourite is None or read.pooled:
        return whole
    reason = f"The whole log favours {whole.best_action}, but each segment favours {favourite}."
    return _undecided(whole, f"{reason} Make more offers at both, or use --pooled.")


def _undecided(summary: Summary, reason: str) -> Summary:
    assert summary.about.read is not None
    about = replace(summary.about, read=replace(summary.about.read, undecided=reason))
    return replace(summary, about=about, best_action=None, chance=None, worth_testing=None)
