"""From samplers and draws to their assessments: the one path of `validate`, `suite` and `audit`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pmbayes.base.seeds import stream

from pmbayes.base.background import aside
from pmbayes.base.errors import InputError, SamplerError
from pmbayes.base.loading import names_a_file, user_function
from pmbayes.base.progress import Progress, Say, saying
from pmbayes.checking.judging import assessment
from pmbayes.checking.judging.assessment import Assessment
from pmbayes.checking.judging.judge import Judge
from pmbayes.checking.reference.obtain import obtain
from pmbayes.checking.reference.outliers import followed
from pmbayes.checking.reference.run import EXACT
from pmbayes.checking.sampler import Sampler
from pmbayes.checking.sampling import Chains
from pmbayes.checking.target import Target
from pmbayes.io.draws.trace import Given
from pmbayes.monitoring.posteriors import Posterior
from pmbayes.monitoring.samplers import registry
from pmbayes.monitoring.targets import GameTarget
from pmbayes.stats.verdict import INCONCLUSIVE, Tolerance


@dataclass(frozen=True)
class Options:
    """How to judge, once `validate` has checked its arguments of the same names."""

    seed: int
    reference: Any = None
    selected: Sequence[str] = ()
    draws: int = 5_000
    chains: int = 4
    tolerance: Tolerance = field(default_factory=Tolerance)
    cache: bool = False


def assess(
    target: Target,
    samplers: Sequence[Sampler],
    given: Mapping[str, Given],
    options: Options,
    progress: Progress,
) -> tuple[Judge, dict[str, Assessment]]:
    """Make the reference, run the samplers, let scouts follow all their draws, and judge them."""
    say, seed = saying(progress), options.seed
    make = partial(obtain, target, options.reference, stream(seed, "the reference"))
    made = aside(partial(make, selected=options.selected, remember=options.cache), say, urgent=True)
    runs, failures = {}, {}
    for sampler in samplers:
        say(f"Drawing from {sampler.name}")
        try:
            runs[sampler.name] = drawn(target, sampler, options)
        except (SamplerError, InputError) as error:
            failures[sampler.name] = assessment.failed(error)
    every = {name: run.given for name, run in runs.items()} | dict(given)
    reference = followed(target, made(), every, stream(seed, "the judged draws' scouts"), say)
    proposals = [sampler.name for sampler in samplers if sampler.threshold == 0]
    own_verdicts = {
        name: aside(partial(_against_own_density, target.subject, name, every[name], options), say)
        for name in proposals
        if name in runs and reference.engine != EXACT
    }
    judge, assessed = Judge(target, reference, options.tolerance, options.selected, progress), {}
    for sampler in samplers:
        say(f"Judging {(name := sampler.name)}")
        rng = stream(seed, f"judge {name}")
        own = failures.get(name) or assessment.of_run(judge, name, runs[name], rng)
        assessed[name] = replace(own, exact=sampler.exact, approximation=sampler.approximation)
    for name, draws in given.items():
        say(f"Judging {name}")
        assessed[name] = assessment.of_draws(judge, name, draws, stream(seed, f"judge {name}"))
    for name in proposals:
        if name in own_verdicts:
            verdict, reason = own_verdicts[name]()
        else:
            verdict = INCONCLUSIVE
            reason = failures[name].reason if name in failures else "That needs a NUTS reference."
        own = replace(assessed[name], own_density_verdict=verdict, own_density_reason=reason)
        assessed[name] = own
    return judge, assessed


def drawn(target: Target, sampler: Sampler, options: Options) -> Chains:
    """A sampler's chains, ready for the judge."""
    run = Chains.run(
        sampler, target, options.chains, options.draws, stream(options.seed, sampler.name)
    )
    by_exact = sampler.kind == EXACT or (target.game is not None and registry.is_exact(sampler))
    given = replace(run.given, independent=sampler.independent, by_exact=by_exact)
    reference = options.reference
    if isinstance(reference, str) and names_a_file(reference):
        reference = user_function(reference)
    given = replace(given, by_reference=sampler.function is reference)
    return replace(run, given=given.in_order(target.order))


def _against_own_density(
    posterior: Posterior, name: str, given: Given, options: Options, say: Say
) -> tuple[str, str]:
    """Whether the Gaussian proposal draws from the density that it claims, and the reason."""
    target = GameTarget(posterior, "gaussian")
    reference = obtain(
        target,
        "pymc",
        stream(options.seed, "the Gaussian proposal's density"),
        lambda task: say(f"{task}, for the Gaussian proposal"),
        remember=options.cache,
    )
    rng = stream(options.seed, f"judge own {name}")
    own = Judge(target, reference, options.tolerance).verdict(given, rng)
    return own.verdict, own.reason
