"""From whatever a user passes as a posterior to its target. No other code tells the kinds apart."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pmbayes.errors import InputError
from pmbayes.games import AnyGame
from pmbayes.io import draws
from pmbayes.loading import name_of, names_a_file
from pmbayes.targets import LinearPosterior, Posterior, variables
from pmbayes.targets.game import GameTarget, LinearTarget
from pmbayes.targets.given import DrawsTarget
from pmbayes.targets.program import built
from pmbayes.targets.protocol import Target
from pmbayes.targets.pymc_model import ModelTarget
from pmbayes.targets.stan_model import StanTarget


def names_a_model(text: str) -> bool:
    """Whether `text` is `file.py:function` or a Stan program."""
    return names_a_file(text) or text.lower().endswith(".stan")


def as_target(subject: Any, data: Any = None, selected: Sequence[str] = ()) -> Target:
    """A game's posterior, a PyMC model or its function, a Stan program with `data`, or draws."""
    if Target in type(subject).__mro__:
        return subject
    subject = getattr(subject, "stan_file", subject)  # a CmdStanModel
    text = os.fspath(subject) if isinstance(subject, str | os.PathLike) else ""
    if text.lower().endswith(".stan"):
        return StanTarget(Path(text), data, selected)
    if data is not None:
        raise InputError("only a Stan program takes a file of data")
    if isinstance(subject, Posterior | LinearPosterior):
        target = GameTarget(subject) if isinstance(subject, Posterior) else LinearTarget(subject)
        variables.check_known(selected, target.variables)
        return target
    if hasattr(subject, "named_vars"):
        return ModelTarget(subject, subject.name or "the PyMC model", selected)
    if callable(subject) or names_a_file(text):
        return ModelTarget(built(subject, name_of(subject)), name_of(subject), selected)
    if isinstance(subject, AnyGame | None) or (text and not draws.is_file(text)):
        what = f'"{text}"' if text else f"a {type(subject).__name__}"
        raise InputError(f"expected a Posterior, a PyMC model, a Stan program or draws, not {what}")
    return DrawsTarget(subject, selected)
