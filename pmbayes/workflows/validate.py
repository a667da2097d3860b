"""`validate` and `judge`: do these samplers, or these draws, come from this posterior?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from pmbayes.backends.stan.program import StanData
from pmbayes.base import limits, variables
from pmbayes.base.errors import InputError, listing
from pmbayes.base.loading import by_name
from pmbayes.base.names import Renames, listed
from pmbayes.base.progress import Progress, silent
from pmbayes.base.seeds import stream
from pmbayes.checking import quantities as users
from pmbayes.checking.engine import LIBRARIES
from pmbayes.checking.estimating import estimation
from pmbayes.checking.estimating.accuracy import Accuracy, tolerances as accuracy_of
from pmbayes.checking.moves.run import checked_budget
from pmbayes.checking.quantities import Quantities, UserQuantity
from pmbayes.checking.reading import matched, read_for, renames_to
from pmbayes.checking.reference.obtain import ReferenceSpec
from pmbayes.checking.reference.own import published_variables, renames_for
from pmbayes.checking.sampler import EXACT, Sampler, Samplers, SamplerSpec
from pmbayes.checking.sampling import sampler_for
from pmbayes.checking.selection import Selection, order_for
from pmbayes.checking.target import HasDecisions, Target, own_draws
from pmbayes.checking.validation import Options, Validator
from pmbayes.io import draws as readers, folders
from pmbayes.io.draws import Source, renaming
from pmbayes.io.draws.request import TO_DIAGNOSE, TO_JUDGE
from pmbayes.io.draws.trace import Trace
from pmbayes.results.calls import recorded
from pmbayes.stats.verdict import Tolerance
from pmbayes.workflows.resolve import ModelLike, PosteriorLike, as_marginal, as_reference, as_target
from pmbayes.workflows.sources import named_sources, reference_target
from pmbayes.workflows.validation import Validation, reference_name_among

if TYPE_CHECKING:
    from pmbayes.monitoring.posteriors import AnyPosterior


@recorded
def validate(
    posterior: PosteriorLike,
    samplers: Samplers | None = None,
    *,
    data: StanData = None,
    draws_from: Source | Sequence[Source] | Mapping[str, Source] = None,
    var: str | Sequence[str] = (),
    sort: str | Sequence[str] = (),
    reference: "ReferenceSpec | SamplerSpec | ModelLike" = None,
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
    quantities: Quantities = None,
    accuracy: Accuracy = None,
    gradients: int | None = None,
) -> Validation:
    """Judge samplers against a NUTS reference.

    Parameters
    ----------
    posterior : a `Posterior`, a `pm.Model` or a function that returns one, or a Stan file
        Or a `Density`, a game, the name of a bundled problem or of a game, a game's TOML file, a
        pair (game, log) or (Stan file, data), or a folder that holds such a pair.
    samplers : a list of names and functions `(posterior, draws, rng)`, or a dict of them
        Unless `draws_from` is given, `tspm`, `gaussian` and `exact` by default, and for a model
        `advi` and `laplace`.
    data : a dict or a file, for a Stan program; or a game's log
    draws_from : a list of files, or a dict from names to files, arrays or ArviZ data
        Draws made elsewhere. A list of files under one name is that sampler's chains.
    var : names, optional
        Judge these variables only. A model of over 2,000 scalars needs it.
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
    quantities : a dict from names to functions, or a list of functions, optional
        Each takes a dict of the variables' draws, with the draws on the first axis. It gives an
        array (draws,) or (draws, ...), and booleans make it an event. It is judged like a variable.
    accuracy : a dict from quantities, variables or their scalars to tolerances, optional
        In their own units. Each sampler's `good_enough` says whether every statistic is within
        it, and the exit status follows those answers.
    gradients : int, optional
        The most for the NUTS of a large model; and for the exact moves that look for a bias in each
        sampler's draws, as `diagnose` does, if the reference is unhealthy.
    """
    cache = cache and seed is not None  # no later call could ask for the same reference
    seed, tolerance = limits.seed(seed), Tolerance(shift, spread)
    chains, gradients = limits.whole("chains", chains, 1, limits.CHAINS), checked_budget(gradients)
    selected, sorted_by = listed(var), listed(sort, split=True)
    target = as_target(posterior, data, [*selected, *sorted_by], rename)
    variables.check_known(selected, target.variables)
    selection = Selection(
        selected or published_variables(target, reference),
        order_for(target, sorted_by) if sorted_by else None,
        renames_to(target, rename),
    )
    own = users.tried(users.named(quantities), target)
    users.check_sorted(own, selection.sorted_by)
    kept = [*selection.names, *selection.sorted_by, *_inputs(own)] if selection.names else []
    target = as_marginal(target, kept, gradients, progress)
    own = [x.reading(target.variables) for x in own]
    tolerances = accuracy_of(accuracy, estimation.names_in(target, selection, own))
    if regret_horizon is not None:
        if not isinstance(target, HasDecisions):
            raise InputError("regret needs a game, and this posterior has none")
        limits.whole("the regret horizon", regret_horizon, 1, limits.HORIZON)
        limits.whole("regret trials", regret_trials, 2, limits.TRIALS)
    sources = named_sources(draws_from, target.whole, selection.rename)
    named = by_name(samplers or [], "sampler")
    by_name([*named, *sources], "sampler")  # no name may stand twice
    specs = named if named or sources else by_name(target.usual_samplers, "sampler")
    if specs:
        draws = limits.draws(draws, chains * target.width, most=limits.JUDGED_VALUES)
        limits.draws(draws, target.whole.width, most=limits.DIAGNOSED_VALUES)  # one call's
    elif not sources:
        raise InputError("there is nothing to judge: give draws, or a sampler function")
    ready = [replace(sampler_for(spec, target, budget), name=name) for name, spec in specs.items()]
    reference = as_reference(reference, target, selection)
    options = Options(seed, reference, selection, draws, chains, tolerance, cache, gradients)
    traces = _read(sources, target, options, ready, kept)
    validator = Validator(target, options, progress, own)
    judge, assessed = validator.validate(ready, traces, sources)
    estimated = estimation.estimate(
        judge, validator.traces, assessed, tolerances, reference_name_among(assessed)
    )
    assessed = estimated.samplers
    final = judge.reference  # with any mode that the samplers led to
    if regret_horizon is not None:
        from pmbayes.monitoring import regret  # it loads the bandit loop

        costs = regret.costs(
            cast("AnyPosterior", target.subject),
            final.statistics.mean,  # as the truth
            {name: spec for name, spec in specs.items() if assessed[name].p is not None},
            horizon=regret_horizon,
            trials=regret_trials,
            seed=seed,
            progress=progress,
        )
        assessed |= {name: replace(assessed[name], regret=cost) for name, cost in costs.items()}
    with_draws = [name for name in assessed if assessed[name].p is not None]
    for number, name in enumerate(with_draws, 1):
        assessed[name] = replace(assessed[name], file=folders.draws_name(number, name))
    if isinstance(target, HasDecisions):
        final = final.changed(prob_best=target.prob_best(final.p))
    notes = [note for assessment in assessed.values() for note in assessment.notes]
    return Validation(
        about=target.about,
        seed=seed,
        warnings=[*target.warnings, *_unjudged(target, selection), *estimated.warnings, *notes],
        variables=judge.names.tolist(),
        reference=final,
        tolerance=tolerance,
        samplers=assessed,
        estimates=estimated.rows,
        accuracy=tolerances or None,
        groups=estimated.groups,
        asked=list(dict.fromkeys([*tolerances, *(x.variable.name for x in own)])),
        target=target,
        named=frozenset([*named, *traces]),
    )


@recorded
def judge(
    reference: Source,
    draws: Source | Sequence[Source] | Mapping[str, Source],
    *,
    var: str | Sequence[str] = (),
    sort: str | Sequence[str] = (),
    shift: float = 0.1,
    spread: float = 0.1,
    seed: int | None = None,
    progress: Progress = silent,
    rename: Renames = None,
    quantities: Quantities = None,
    accuracy: Accuracy = None,
) -> Validation:
    """Judge draws against reference draws, with the Monte Carlo error of both. It needs no model.

    Parameters
    ----------
    reference : ArviZ data, a dict of arrays (chain, draw, ...), a file, or a list of chains' files
    draws : the same for one sampler; or a list of several, or a dict from their names to them
    var, sort, shift, spread, rename, quantities, accuracy : as for `validate`
    """
    needed = [*listed(var), *listed(sort, split=True)] if var else []
    if var and (functions := users.named(quantities)):
        needed += _inputs(users.tried(functions, reference_target(reference, draws, (), rename)))
    target = reference_target(reference, draws, needed, rename)
    options: dict[str, Any] = {"var": var, "sort": sort, "shift": shift, "spread": spread}
    options |= {"quantities": quantities, "accuracy": accuracy}
    return validate(
        target, draws_from=draws, rename=rename, seed=seed, progress=progress, **options
    )


def _inputs(own: Sequence[UserQuantity]) -> list[str]:
    """The names of the variables that the user's quantities read."""
    return list(dict.fromkeys(variable.name for quantity in own for variable in quantity.inputs))


def _read(
    sources: dict[str, Source],
    target: Target,
    options: Options,
    samplers: Sequence[Sampler],
    only: Sequence[str],
) -> dict[str, Trace]:
    """The draws of each source. A rename that none uses is refused, unless later draws may."""
    selection, rename = options.selection, options.selection.rename
    limit = TO_JUDGE if target.whole is target else TO_DIAGNOSE
    read = {
        name: read_for(target.whole, source, rename, only, limit)
        for name, source in sources.items()
    }
    if not any(sampler.kind == "user" for sampler in samplers):
        spec = options.reference
        is_builtin = spec is None or (isinstance(spec, str) and spec.lower() in (*LIBRARIES, EXACT))
        used_elsewhere = [] if is_builtin else [*renames_for(target, rename)]
        used_elsewhere += reference.renamed if (reference := own_draws(target)) else ()
        used_elsewhere += [theirs for theirs, ours in rename.items() if theirs == ours]
        renaming.check_used([x for x in rename if x not in used_elsewhere], read.values())
    traces = {}
    for name, source in sources.items():
        trace = matched(target.whole, read.pop(name), stream(options.seed, f"resample {name}"))
        trace = target.narrowed(trace)
        draws = selection.in_order(trace.variables, trace.draws)
        traces[name] = replace(trace, draws=draws, by_exact=readers.made_by(source) == EXACT)
    return traces


def _unjudged(target: Target, selection: Selection) -> Iterator[str]:
    """A warning, if --sort leaves out variables that the user did not choose to leave out."""
    judged = selection.judged(target.variables)
    unsorted = [variable.name for variable in target.variables if variable not in judged]
    if selection.order and unsorted and not selection.names:
        yield (
            f"{listing(unsorted)} may depend on the order of the components, and was not judged. "
            "Name it in --sort or --var to judge it."
        )
