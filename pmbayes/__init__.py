"""Does this fast sampler draw from the right posterior, and what does it cost if it doesn't?

The names in `__all__`, here and in `pmbayes.games` and `pmbayes.testing`, are the public
interface. Each is imported on first use, so that `import pmbayes` takes no time.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pmbayes import games, testing
    from pmbayes.api.analysis import analyze
    from pmbayes.api.auditing import audit
    from pmbayes.api.calibrating import calibrate
    from pmbayes.api.comparison import compare
    from pmbayes.api.problems import load_problem
    from pmbayes.api.sampling import sample, summarize
    from pmbayes.api.simulation import simulate
    from pmbayes.api.validation import validate
    from pmbayes.bandit.agent import Agent
    from pmbayes.bandit.python_players import Policy
    from pmbayes.errors import BudgetError, InputError, SamplerError
    from pmbayes.games import Game, LinearGame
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
    "Policy": "bandit.python_players",
    "Posterior": "targets",
    "SamplerError": "errors",
    "analyze": "api.analysis",
    "audit": "api.auditing",
    "calibrate": "api.calibrating",
    "compare": "api.comparison",
    "load_problem": "api.problems",
    "sample": "api.sampling",
    "simulate": "api.simulation",
    "summarize": "api.sampling",
    "validate": "api.validation",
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
    "games",
    "load_problem",
    "sample",
    "simulate",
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
