"""`validate` and `judge`: do these samplers, or these draws, come from this posterior?"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pmbayes.base import limits, variables
from pmbayes.base.arrays import Floats
from pmbayes.base.background import aside
from pmbayes.base.compat import inference_data
from pmbayes.base.errors import InputError, listing, unknown
from pmbayes.base.loading import by_name
from pmbayes.base.names import Renames, listed, renames
from pmbayes.base.progress import Progress, silent
from pmbayes.base.records import Hidden
from pmbayes.base.seeds import stream
from pmbayes.checking import nuts
from pmbayes.checking.judging.assessment import Assessment
from pmbayes.checking.judging.judge import Judge
from pmbayes.checking.reference import saved
from pmbayes.checking.reference.own import published_variables, renames_for
from pmbayes.checking.reference.run import EXACT, Reference
from pmbayes.checking.reference.search import ENGINES
from pmbayes.checking.sampler import Sampler
from pmbayes.checking.target import Target
from pmbayes.checking.validation import Options, assess
from pmbayes.io import draws as readers, files, folders, netcdf
from pmbayes.io.draws import Column, renaming
from pmbayes.io.draws.trace import Given
from pmbayes.monitoring import regret
from pmbayes.monitoring.posteriors import Posterior
from pmbayes.results import Result
from pmbayes.results.calls import recorded
from pmbayes.stats import pictures
from pmbayes.stats.verdict import DIFFERS, INCONCLUSIVE, Tolerance, exit_status
from pmbayes.workflows.resolve import as_target, order_for
from pmbayes.workflows.sources import named_sources, reference_target

_USUAL = {
    "game": ("tspm", "gaussian", "exact"),
    "linear": ("gaussian",),
    "pymc": ("advi", "laplace"),
    "stan": ("advi", "laplace"),
    "density": ("nuts", "laplace"),
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Validation(Result):
    """What `validate` and `judge` return.

    Attributes
    ----------
    reference : has `healthy`, `problems` and the draws `p`; pass it to `validate` to reuse it
    samplers : dict from each name to its `verdict`, `reason` and draws `p`
    variables : the name of each column of the reference's `p`
    """

    variables: list[str]
    reference: Reference
    tolerance: Tolerance
    samplers: dict[str, Assessment]
    target: Hidden[Target]
    named: Hidden[frozenset[str]]

    @property
    def posterior(self) -> Any:
        """What the samplers were handed."""
        return self.target.subject

    @property
    def reference_(self) -> Reference:
        """Another name for `reference`."""
        return self.reference

    @property
    def reference_name(self) -> str:
        """What reports call the reference, which is never what they call a sampler."""
        return "the reference" if "reference" in self.samplers else "reference"

    @property
    def exit_status(self) -> int:
        """1 if a sampler differs unexpectedly, 3 if an answer that was asked for is missing."""
        verdicts = [
            (own.verdict, own.approximation if own.verdict == DIFFERS else name not in self.named)
            for name, own in self.samplers.items()
        ]
        return exit_status([*verdicts, (INCONCLUSIVE, self.reference.healthy)])

    def worst_first(self) -> list[int]:
        """The columns that vary, from that on which the samplers are most wrong."""
        true, place = self.reference.statistics, {name: k for k, name in enumerate(self.variables)}
        oddness = np.zeros(len(place))
        for assessed in self.samplers.values():
            if (own := assessed.statistics) is not None:
                with np.errstate(all="ignore"):
                    gap = np.abs(own.mean - true.mean) / true.sd + np.abs(own.sd / true.sd - 1)
                oddness += np.nan_to_num(1 + gap / (1 + gap))
                # The variables that findings name come before all others, the plainest first.
                named = dict.fromkeys(name for x in assessed.findings for name in x.variables)
                oddness[[place[name] for name in named]] += 2 + 4 / np.arange(1, len(named) + 1)
        return [int(k) for k in np.argsort(-oddness, kind="stable") if true.ess_bulk[k] > 0]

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
            for place in np.flatnonzero(np.isin(assessed.columns, shown)):
                series[self.variables[assessed.columns[place]]][name] = assessed.p[..., place]
            if assessed.fit is not None:
                measure, ours, true = assessed.fit
                if true.std() > 1e-12 * abs(true.mean()):
                    series.setdefault(measure.removeprefix("the "), {key: true})[name] = ours
        paired = [self.variables[k] for k in (shown if len(shown) <= 4 else worst[:6])]
        return pictures.draw(series, paired, ess)

    def to_arviz(self, sampler: str | None = None) -> Any:
        """The reference's draws, or a sampler's, as ArviZ data that `az.loo` and its plots take."""
        return inference_data(self._groups(sampler)())

    def _groups(self, name: str | None) -> Callable[..., dict[str, Any]]:
        """What makes them, and holds no more of this result than they need."""
        if name is None:
            return partial(saved.reference_groups, self.target, self.reference)
        if name not in self.samplers:
            raise unknown("sampler", name, self.samplers)
        assessed, every = self.samplers[name], self.target.variables
        if assessed.p is None or assessed.columns is None:
            raise InputError(f"{name} gave no draws that could be compared")
        judged = np.isin(np.arange(len(self.variables)), assessed.columns)
        held = tuple(x for x, mask in variables.split(every, judged) if mask.all())
        p = assessed.p[..., np.isin(assessed.columns, variables.columns(every, held))]
        return partial(saved.groups, self.target, held, p, sampler=name)

    def _attachments(self) -> dict[str, files.Content]:
        def written(name: str | None) -> files.Content:
            image = aside(partial(_thinned_image, self._groups(name)))
            return lambda path: path.write_bytes(image())

        drawn = {own.file: name for name, own in self.samplers.items() if own.file}
        return {file: written(name) for file, name in {"reference.nc": None, **drawn}.items()}


@recorded
def validate(
    posterior: Any,
    samplers: Any = None,
    *,
    data: Any = None,
    draws_from: Any = None,
    var: str | Sequence[str] = (),
    sort: str | Sequence[str] = (),
    reference: Any = None,
    draws: int = 5_000,
    chains: int = 4,
    shift: float = 0.1,
    spread: float = 0.1,
    regret_horizon: int | None = None,
    regret_trials: int = 40,
    budget: int | None = None,
    cache: bool = True,
    seed: int | None = None,
    progress: Progress = silent,
    rename: Renames = None,
) -> Validation:
    """Judge samplers against a NUTS reference.

    Parameters
    ----------
    posterior : a `Posterior`, a `pm.Model` or a function that returns one, or a Stan file
        Or a `Density`, the name of a hard problem, or a folder laid out as posteriordb's.
    samplers : a list of names and functions `(posterior, draws, rng)`, or a dict of them
        Unless `draws_from` is given, `tspm`, `gaussian` and `exact` by default, and for a model
        `advi` and `laplace`.
    data : a dict or a file, for a Stan program
    draws_from : a list of files, or a dict from names to files, arrays or ArviZ data
        Draws made elsewhere. A list of files under one name is that sampler's chains.
    var : names, optional
        Judge these variables only.
    sort : names, optional
        Put the components of each draw in the order of the first of these variables.
    reference : "pymc", "stan", "exact", a saved reference.nc, or an earlier `report.reference`
        By default the exact or published draws of a problem that has them, and otherwise NUTS.
        "pymc" is always NUTS.
        Or your own: an exact sampler function, a frozen SciPy distribution, another model or Stan
        program that holds the same variables, or any draws that `judge` takes.
    draws, chains : int
        Each sampler is called `chains` times for `draws` draws.
    shift, spread : float
        What `match` rules out: a shift in posterior sd, and a relative error in sd.
    regret_horizon, regret_trials : int, optional
        Also play each sampler for this many rounds, and compare its regret with `exact`'s.
    budget : int, optional
        The most proposals that a rejection sampler may spend on a chain.
    cache : bool
        Whether a healthy reference is kept in the user's cache folder, and taken from there.
        It needs a `seed`.
    rename : a dict from names in draws made elsewhere to the posterior's, optional
        Of whole variables, as in `{"beta": "b"}`, or of columns, as in `{"b_x": "b[2]"}`.
    """
    selected, sorted_by = listed(var), listed(sort, split=True)
    options = Options(
        seed=limits.seed(seed),
        reference=reference,
        selected=selected,
        chains=limits.whole("chains", chains, 1, limits.CHAINS),
        tolerance=Tolerance(shift, spread),
        cache=cache and seed is not None,  # no later call could ask for the same reference
    )
    if isinstance(posterior, Posterior):
        posterior.require_one_reading()
    target = as_target(posterior, data, [*selected, *sorted_by], rename)
    variables.check_known(selected, target.variables)
    options = replace(options, selected=selected or published_variables(target, reference))
    if sorted_by:
        target.order = order_for(target, sorted_by)
    if regret_horizon is not None:
        if target.game is None:
            raise InputError("regret needs a game, and this posterior has none")
        limits.whole("the regret horizon", regret_horizon, 1, limits.HORIZON)
        limits.whole("regret trials", regret_trials, 2, limits.TRIALS)
    target.rename = _renames(rename, target)
    sources, named = named_sources(draws_from, target), by_name(samplers or [], "sampler")
    by_name([*named, *sources], "sampler")  # no name may stand twice
    specs = named if named or sources else by_name(_usual(target), "sampler")
    if specs:
        width = max(len(variables.names(target.variables)), len(target.about.actions))
        draws = limits.draws(draws, options.chains * width, most=limits.JUDGED_VALUES)
    elif not sources:
        raise InputError("there is nothing to judge: give draws, or a sampler function")
    ready = [replace(nuts.resolve(spec, target, budget), name=name) for name, spec in specs.items()]
    given = _read(sources, target, options, ready)
    judge, assessed = assess(target, ready, given, replace(options, draws=draws), progress)
    if regret_horizon is not None:
        playing = {name: spec for name, spec in specs.items() if assessed[name].p is not None}
        lengths = {"horizon": regret_horizon, "trials": regret_trials}
        game = _game_to_play(judge, seed=options.seed, progress=progress, **lengths)
        for name, cost in regret.costs(game, playing).items():
            assessed[name] = replace(assessed[name], regret=cost)
    notes = [note for own in assessed.values() for note in own.notes]
    return Validation(
        about=target.about,
        seed=options.seed,
        warnings=[*target.warnings, *_cautions(judge), *notes],
        variables=judge.names.tolist(),
        reference=judge.reference.changed(
            prob_best=target.game and target.game.prob_best(judge.reference.p)
        ),
        tolerance=options.tolerance,
        samplers=_with_files(assessed),
        target=target,
        named=frozenset([*named, *given]),
    )


@recorded
def judge(
    reference: Any,
    draws: Any,
    *,
    var: str | Sequence[str] = (),
    sort: str | Sequence[str] = (),
    shift: float = 0.1,
    spread: float = 0.1,
    seed: int | None = None,
    progress: Progress = silent,
    rename: Renames = None,
) -> Validation:
    """Judge draws against reference draws, with the Monte Carlo error of both. It needs no model.

    Parameters
    ----------
    reference : ArviZ data, a dict of arrays (chain, draw, ...), a file, or a list of chains' files
    draws : the same for one sampler; or a list of several, or a dict from their names to them
    var, sort, shift, spread, rename : as for `validate`
    """
    sorted_by = listed(sort, split=True)
    target = reference_target(reference, draws, [*listed(var), *sorted_by] if var else (), rename)
    options: dict[str, Any] = {"var": var, "sort": sort, "shift": shift, "spread": spread}
    return validate(
        target, draws_from=draws, rename=rename, seed=seed, progress=progress, **options
    )


def _thinned_image(groups: Callable[..., dict[str, Any]]) -> bytes:
    return netcdf.image(groups(thin=True))


def _renames(spec: Renames, target: Target) -> dict[str, str]:
    """The pairs of names, each of which must lead to a variable, an outcome or bookkeeping."""
    known = [*(variable.name for variable in target.variables), *target.about.outcomes]
    known += target.stored.skipped if target.stored else ()  # left out by --var
    rename = renames(spec)
    known += [ours for theirs, ours in rename.items() if ours == theirs]  # it is a variable
    known += renaming.bookkeeping(rename).values()
    for name in rename.values():
        if name not in known and Column.parse(name).variable not in known:
            raise unknown("variable in --rename", name, known)
    return rename


def _read(
    sources: dict[str, Any], target: Target, options: Options, samplers: Sequence[Sampler]
) -> dict[str, Given]:
    """The draws of each source. A rename that none uses is refused, unless later draws may."""
    needed = [*options.selected, *(target.order.names if target.order else ())]
    wanted = Given.wanted(target, needed if options.selected else ())
    stored = {name: readers.read(source, **wanted) for name, source in sources.items()}
    if not any(sampler.kind == "user" for sampler in samplers):
        spec = options.reference
        is_builtin = spec is None or (isinstance(spec, str) and spec.lower() in (*ENGINES, EXACT))
        in_reference = [] if is_builtin else [*renames_for(target)]
        in_reference += target.stored.renamed if target.stored else ()
        in_reference += [theirs for theirs, ours in target.rename.items() if theirs == ours]
        due = [theirs for theirs in target.rename if theirs not in in_reference]
        renaming.check_used(due, stored.values())
    given = {}
    for name, source in sources.items():
        own = Given.read(stored.pop(name), target, stream(options.seed, f"resample {name}"))
        by_exact = target.game is not None and readers.made_by(source) == EXACT
        given[name] = replace(own, by_exact=by_exact).in_order(target.order)
    return given


def _game_to_play(judge: Judge, **options: Any) -> Callable[..., Any]:
    """From no data, with the posterior mean as the truth."""
    from pmbayes.monitoring.commands.simulate import simulate  # it loads the bandit loop

    posterior, truth = judge.target.subject, judge.reference.statistics.mean
    return partial(simulate, posterior.game, truth, prior=posterior.prior, **options)


def _with_files(assessed: dict[str, Assessment]) -> dict[str, Assessment]:
    """Each that has draws, with the name under which they are saved."""
    drawn = [name for name, own in assessed.items() if own.p is not None]
    for number, name in enumerate(drawn, 1):
        assessed[name] = replace(assessed[name], file=folders.draws_name(number, name))
    return assessed


def _cautions(judge: Judge) -> Iterator[str]:
    """What a reader must know of the reference, beyond its health."""
    target = judge.target
    unsorted = [
        variable.name
        for variable in target.variables
        if variable not in judge.chosen(target.variables)
    ]
    if target.order is not None and unsorted and not judge.selected:
        yield (
            f"{listing(unsorted)} may depend on the order of the components, and was not judged. "
            "Name it in --sort or --var to judge it."
        )


def _usual(target: Target) -> tuple[str, ...]:
    own_prior = target.kind == "game" and target.subject.prior.family == "custom"
    return _USUAL.get(target.kind, ()) + ("advi",) * own_prior
