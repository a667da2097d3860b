"""Does this fast sampler draw from the right posterior, and what does it cost if it doesn't?

The names in `__all__`, here and in `pmbayes.games` and `pmbayes.testing`, are the public
interface. Each is imported on first use, so that `import pmbayes` takes no time.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pmbayes import games, testing
    from pmbayes.api.games import (
        analyze,
        audit,
        calibrate,
        compare,
        experiment,
        simulate,
        summarize,
    )
    from pmbayes.api.verdicts import judge, suite, validate
    from pmbayes.bandit.agent import Agent
    from pmbayes.bandit.policies.own import Policy
    from pmbayes.errors import BudgetError, InputError, SamplerError
    from pmbayes.games import Game, LinearGame
    from pmbayes.jobs.sample import sample
    from pmbayes.problems import load_problem
    from pmbayes.samplers.protocol import Draws
    from pmbayes.targets import LinearPosterior, Posterior

_HOMES = {
    "Agent": "bandit.agent",
    "BudgetError": "errors",
    "Draws": "samplers.protocol",
    "Game": "games",
    "InputError": "errors",
    "LinearGame": "games",
    "LinearPosterior": "targets",
    "Policy": "bandit.policies.own",
    "Posterior": "targets",
    "SamplerError": "errors",
    "analyze": "api.games",
    "audit": "api.games",
    "calibrate": "api.games",
    "compare": "api.games",
    "experiment": "api.games",
    "judge": "api.verdicts",
    "load_problem": "problems",
    "sample": "jobs.sample",
    "simulate": "api.games",
    "suite": "api.verdicts",
    "summarize": "api.games",
    "validate": "api.verdicts",
}

__all__ = [
    "Agent",
    "BudgetError",
    "Draws",
    "Game",
    "InputError",
    "LinearGame",
    "LinearPosterior",
    "Policy",
    "Posterior",
    "SamplerError",
    "analyze",
    "audit",
    "calibrate",
    "compare",
    "experiment",
    "games",
    "judge",
    "load_problem",
    "sample",
    "simulate",
    "suite",
    "summarize",
    "testing",
    "validate",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"pmbayes.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"pmbayes.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("pmbayes")
    raise AttributeError(f"module 'pmbayes' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
