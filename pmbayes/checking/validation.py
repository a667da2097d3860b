"""The one path from samplers and draws to verdicts, for `validate`, `suite` and `audit`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from pmbayes.base import background
from pmbayes.base.background import in_background
from pmbayes.base.errors import InputError, SamplerError
from pmbayes.base.progress import Announce, Progress, announcer, silent
from pmbayes.base.seeds import stream
from pmbayes.checking.judging import assessment
from pmbayes.checking.judging.assessment import Assessment
from pmbayes.checking.judging.judge import Judge
from pmbayes.checking.moves.examination import Examination, examine
from pmbayes.checking.quantities import UserQuantity
from pmbayes.checking.reading import matched, read_for
from pmbayes.checking.reference.obtain import ReferenceSpec, obtain
from pmbayes.checking.reference.outliers import with_modes_of
from pmbayes.checking.reference.run import Reference
from pmbayes.checking.sampler import EXACT, OwnDensity, Sampler
from pmbayes.checking.sampling import NUTS, run_sampler
from pmbayes.checking.selection import EVERYTHING, Selection
from pmbayes.checking.target import HasDensity, Target
from pmbayes.io.draws import Source, Trace
from pmbayes.io.draws.request import TO_DIAGNOSE
from pmbayes.stats.verdict import INCONCLUSIVE, Tolerance

_NEEDS_NUTS = "That needs a NUTS reference."


@dataclass(frozen=True)
class Options:
    """How to judge, once `validate` has checked its arguments of the same names."""

    seed: int
    reference: ReferenceSpec = None
    selection: Selection = EVERYTHING
    draws: int = 5_000
    chains: int = 4
    tolerance: Tolerance = field(default_factory=Tolerance)
    cache: bool = False
    gradients: int | None = None


class Validator:
    """Makes a target's reference at once, in the background if it can, and judges draws on it.

    Attributes
    ----------
    traces : the draws that `validate` last judged, by name
    """

    def __init__(
        self,
        target: Target,
        options: Options,
        progress: Progress = silent,
        quantities: Sequence[UserQuantity] = (),
    ) -> None:
        self._quantities, self.traces = quantities, dict[str, Trace]()
        self._origins: dict[str, Sampler | Source] = {}
        self.target, self.options, self._progress = target, options, progress
        self._announce = announcer(progress)
        rng = stream(options.seed, "the reference")
        make = partial(obtain, target, options.reference, rng)
        make = partial(make, selection=options.selection, remember=options.cache)
        self._reference = in_background(make, self._announce, urgent=True)

    @cached_property
    def judge(self) -> Judge:
        """The judge of the reference as it was first made. This waits until it has been."""
        return self._judge_of(self._reference())

    def _judge_of(self, reference: Reference) -> Judge:
        tolerance, selection = self.options.tolerance, self.options.selection
        return Judge(self.target, reference, tolerance, selection, self._progress, self._quantities)

    def validate(
        self,
        samplers: Sequence[Sampler],
        given: Mapping[str, Trace] | None = None,
        sources: Mapping[str, Source] | None = None,
    ) -> tuple[Judge, dict[str, Assessment]]:
        """Run the samplers, and judge their draws and those `given`, each under its name.

        Those may hold only the selected variables of their `sources`.
        """
        self._origins = {**{x.name: x for x in samplers}, **(sources or {})}
        traces, assessed = {}, {}
        for sampler in samplers:
            try:
                traces[sampler.name] = self.draw(sampler, self.options.draws, self.options.seed)
            except (SamplerError, InputError) as error:
                assessed[sampler.name] = assessment.failed(error)
        second_verdicts = self._on_own_densities([x for x in samplers if x.name in traces], traces)
        self.traces = {**traces, **(given or {})}
        judge, judged = self.assess(self.traces, self.options.seed)
        assessed |= judged
        for sampler in samplers:
            result = assessed[sampler.name]
            result = replace(result, exact=sampler.exact, approximation=sampler.approximation)
            if sampler.own_density:
                why_not = _NEEDS_NUTS if sampler.name in traces else result.reason
                awaited = second_verdicts.get(sampler.name)
                verdict, reason = awaited() if awaited else (INCONCLUSIVE, why_not)
                result = replace(result, own_density_verdict=verdict, own_density_reason=reason)
            assessed[sampler.name] = result
        in_order = [*(sampler.name for sampler in samplers), *(given or ())]
        return judge, {name: assessed[name] for name in in_order}

    def _on_own_densities(
        self, samplers: Sequence[Sampler], traces: Mapping[str, Trace]
    ) -> dict[str, Callable[[], tuple[str, str]]]:
        """For each approximation that claims a density, a function that waits for that verdict.

        All references are made before any judging, so that PyMC's memory is free again by then.
        """
        subject, options = self.target.subject, self.options
        densities = {x.name: x.own_density for x in samplers if x.own_density}
        awaited = {
            name: in_background(partial(_reference_of, density, subject, options), self._announce)
            for name, density in densities.items()
        }
        background.release("pymc")
        background.import_meanwhile("matplotlib.figure")
        if self.judge.reference.engine == EXACT:
            return {}
        return {
            name: in_background(
                partial(_against, x, subject, awaited[name](), traces[name], options)
            )
            for name, x in densities.items()
        }

    def draw(self, sampler: Sampler, draws: int, seed: int) -> Trace:
        """A sampler's chains, ready for the judge."""
        self._announce(f"Drawing from {sampler.name}")
        target, selection, reference = self.target, self.options.selection, self.options.reference
        rng = stream(seed, sampler.name)
        trace = run_sampler(sampler, target, self.options.chains, draws, rng, selection.rename)
        exact = target.builtin_sampler(EXACT)
        return replace(
            trace,
            draws=selection.in_order(trace.variables, trace.draws),
            by_exact=exact is not None and sampler.code is exact.code,
            by_reference=isinstance(reference, Sampler) and sampler.function is reference.function,
        )

    def assess(self, traces: Mapping[str, Trace], seed: int) -> tuple[Judge, dict[str, Assessment]]:
        """Judge each trace. The judge is a new one if they lead to a mode that the first lacked."""
        judge, selection, announce = self.judge, self.options.selection, self._announce
        rng = stream(seed, "the judged draws' scouts")  # the name is a seed, and so stays
        reference = with_modes_of(self.target, judge.reference, traces, selection, rng, announce)
        if reference is not judge.reference:
            judge = self._judge_of(reference)
        assessed = {}
        for name, trace in traces.items():
            announce(f"Judging {name}")
            rng, examine = stream(seed, f"judge {name}"), partial(self._examined, name, trace, seed)
            assessed[name] = assessment.of(judge, name, trace, rng, examine)
        return judge, assessed

    def _examined(self, name: str, trace: Trace, seed: int) -> Examination:
        """What exact moves show of a sampler's draws."""
        whole, selection = self.target.whole, self.options.selection
        if not isinstance(whole, HasDensity):
            return Examination()
        rng = stream(seed, f"move {name}")
        try:
            return examine(
                whole,
                self._with_every_variable(name, trace, rng),
                rng,
                selection=selection,
                quantities=[x.reading(whole.variables) for x in self._quantities],
                gradients=self.options.gradients,
                progress=self._progress,
            )
        except (InputError, SamplerError) as error:  # as from a model that has no gradient
            return Examination(why_not=str(error))

    def _with_every_variable(self, name: str, trace: Trace, rng: np.random.Generator) -> Trace:
        """The draws again, if only some variables were kept. A large model's are drawn anew."""
        whole, selection, origin = (
            self.target.whole,
            self.options.selection,
            self._origins.get(name),
        )
        if origin is None or not selection.names:
            return trace
        if not isinstance(origin, Sampler):
            read = read_for(whole, origin, selection.rename, limit=TO_DIAGNOSE)
            trace = matched(whole, read, rng)
        elif whole is not self.target and origin.kind != NUTS:
            trace = run_sampler(origin, whole, 1, self.options.draws, rng, selection.rename)
        return replace(trace, draws=selection.in_order(trace.variables, trace.draws))


def _reference_of(
    density: OwnDensity, subject: object, options: Options, announce: Announce
) -> Reference:
    """The reference for the density that an approximation claims."""
    return obtain(
        density.target(subject),
        None,
        stream(options.seed, f"{density.name}'s density"),
        lambda task: announce(f"{task}, for {density.name}"),
        remember=options.cache,
    )


def _against(
    density: OwnDensity, subject: object, reference: Reference, trace: Trace, options: Options
) -> tuple[str, str]:
    """Whether an approximation draws from that density, and the reason."""
    rng = stream(options.seed, f"judge own {trace.name}")
    verdict = Judge(density.target(subject), reference, options.tolerance).verdict(trace, rng)
    return verdict.verdict, verdict.reason
