"""The verdict as an assertion, for a user's own test suite."""

from typing import Any

from pmbayes.api.validation import Validation, validate
from pmbayes.diagnostics.verdict import MATCH
from pmbayes.targets import AnyPosterior

__all__ = ["assert_matches_posterior"]


def assert_matches_posterior(
    sampler: Any, posterior: AnyPosterior, *, seed: int = 1, **options: Any
) -> Validation:
    """Fail, with the reason, unless the verdict is `match`. `inconclusive` fails too.

    `sampler` is a function `(posterior, draws, rng)`, a sampler's name, or draws: an array, ArviZ
    data or a file. `options` are those of `validate`. Returns the report, whose `reference` can
    be passed to later calls.
    """
    __tracebackhide__ = True
    is_file = isinstance(sampler, str) and sampler.lower().endswith((".nc", ".npy", ".csv"))
    if callable(sampler) or (isinstance(sampler, str) and not is_file):
        report = validate(posterior, [sampler], seed=seed, **options)
    else:
        report = validate(posterior, draws_from={"the draws": sampler}, seed=seed, **options)
    ((name, found),) = report.samplers.items()
    if found.verdict != MATCH:
        raise AssertionError(f"{name}: {found.verdict}. {found.reason}")
    return report
