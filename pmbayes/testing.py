"""Verdicts as assertions, for a user's own test suite."""

from typing import Any

from pmbayes.base import limits
from pmbayes.base.seeds import stream
from pmbayes.checking import invariance
from pmbayes.checking.sampler import SamplerSpec
from pmbayes.io import draws
from pmbayes.stats.verdict import MATCH
from pmbayes.workflows.equivalent import Equivalence, equivalent
from pmbayes.workflows.resolve import ModelLike, PosteriorLike, as_target, with_density
from pmbayes.workflows.validate import validate
from pmbayes.workflows.validation import Validation

__all__ = ["assert_equivalent", "assert_invariant", "assert_matches_posterior"]


def assert_matches_posterior(
    sampler: SamplerSpec | draws.Source,
    posterior: "PosteriorLike | draws.Source",
    *,
    seed: int = 1,
    within_tolerance: bool = False,
    **options: Any,
) -> Validation:
    """Fail, with the reason, unless the verdict is `match`. `inconclusive` fails too.

    `sampler` is a function `(posterior, draws, rng)`, a sampler's name, or draws: an array, a dict
    of them, ArviZ data or a file. `posterior` is what `validate` takes, or reference draws, and
    `options` are those of `validate`. With `within_tolerance`, a sampler that is meant to be
    approximate may differ, if every mean and spread is shown to lie within `shift` and `spread`.
    With `accuracy`, it must instead be shown to be good enough for each name there.
    Returns the report, whose `reference` can be passed to later calls.
    """
    __tracebackhide__ = True
    if callable(sampler) or (isinstance(sampler, str) and not draws.is_file(sampler)):
        report = validate(posterior, [sampler], seed=seed, **options)
    else:
        report = validate(posterior, draws_from={"the draws": sampler}, seed=seed, **options)
    ((name, assessed),) = report.samplers.items()
    if assessed.good_enough and assessed.accuracy_reasons:
        failures = [
            f"{name} is {'undecided' if answer is None else 'not good enough'} for {key}: "
            f"{assessed.accuracy_reasons[key]}."
            for key, answer in assessed.good_enough.items()
            if not answer
        ]
        if failures:
            raise AssertionError("\n".join([*failures, assessed.traceback]).strip())
    elif assessed.verdict != MATCH and not (within_tolerance and assessed.within_tolerance):
        raise AssertionError(
            f"{name}: {assessed.verdict}. {assessed.reason}\n{assessed.traceback}".strip()
        )
    return report


def assert_equivalent(a: ModelLike, b: ModelLike, *, seed: int = 1, **options: Any) -> Equivalence:
    """Fail, with the reason, unless two models define the same posterior.

    The arguments are those of `equivalent`. `inconclusive` fails too.
    """
    __tracebackhide__ = True
    result = equivalent(a, b, seed=seed, **options)
    if result.verdict != MATCH:
        raise AssertionError(f"{result.about.game}: {result.verdict}. {result.reason}")
    return result


def assert_invariant(
    kernel: invariance.Kernel, subject: PosteriorLike, seed: int | None = None
) -> None:
    """Fail, with the reason, if a transition kernel does not keep the posterior, or stands still.

    `kernel(density, x, rng)` returns the batch `x`, of shape (n, dim), after one step. `density` is
    `pb.density(subject)`, and `subject` is what `validate` takes. With exact draws the test takes
    a second or two; without them, a reference is made first. It fails 1 in 1,000 right kernels, so
    give a `seed`. It does not show that the kernel reaches the whole posterior.
    """
    __tracebackhide__ = True
    seed = limits.seed(seed)
    if fault := invariance.fault(
        kernel, with_density(as_target(subject)), stream(seed, "invariance")
    ):
        raise AssertionError(f"{fault} (seed={seed})")
