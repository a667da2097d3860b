"""From `--reference` to a reference: run PyMC or Stan, open a saved one, or take the user's own."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pmbayes.base import limits, variables
from pmbayes.base.arrays import Ints
from pmbayes.base.errors import InputError
from pmbayes.base.progress import Say
from pmbayes.checking.reference import cache, exactness, health, own, saved
from pmbayes.checking.reference.run import EXACT, Reference
from pmbayes.checking.reference.search import ENGINES, Nuts
from pmbayes.checking.sampling import Chains
from pmbayes.checking.target import Target
from pmbayes.monitoring.samplers import registry

_EXACT_DRAWS = 100_000  # a chain


def obtain(
    target: Target,
    spec: Any,
    rng: np.random.Generator,
    say: Say = lambda message: None,
    selected: Sequence[str] = (),
    at_least: int = 0,
    remember: bool = False,
) -> Reference:
    """The reference for `target`, whose health covers the free and the `selected` variables.

    A `spec` of None stands for the target's own: its exact, published or given draws, or else
    NUTS. "pymc" is always NUTS, which for a Stan program is Stan's. NUTS makes `at_least` so many
    draws. With `remember`, a healthy run is kept in the cache, or taken from it.
    """
    gated, name = _gated(target, selected), spec.lower() if isinstance(spec, str) else ""
    if target.stored is not None:
        if spec is not None:
            raise InputError("these draws are the reference, so no other can be named")
        p = target.stored.values
        p = p if target.order is None else target.order.apply(target.variables, p)
        given = Reference.given(p, target.stored.diverging)
        return saved.sealed(target, replace(given, **saved.modes_in(target.source)))
    if spec is None and target.exact:
        name = EXACT
    elif spec is None and target.published:
        spec = target.published
    elif spec is None:
        name = "pymc"
    if name in ENGINES:
        name = "stan" if target.kind == "stan" else name
        path = _entry(target, name, gated, at_least, rng.bit_generator.state) if remember else None
        kept = path and cache.load(path, gated)
        if kept and kept.healthy and kept.seal == saved.seal(target, kept):
            return kept
        made = saved.sealed(target, _nuts(target, name, gated, rng, say, at_least))
        if path and made.healthy:
            cache.store(path, made)
        return made
    if name == EXACT:
        return saved.sealed(target, _exact(target, rng, say))
    if isinstance(spec, Reference):
        return saved.reused(target, spec, gated, "that reference")
    if saved.is_ours(spec):
        return saved.reused(target, saved.read(Path(spec), target), gated, str(spec))
    of_model = partial(obtain, spec=None, rng=rng, say=say, remember=remember)
    return saved.sealed(target, own.reference(target, spec, selected, rng, of_model))


def _gated(target: Target, selected: Sequence[str]) -> Ints:
    covered = [
        variable for variable in target.variables if variable.free or variable.name in selected
    ]
    return variables.columns(target.variables, covered)


def _entry(target: Target, name: str, gated: Ints, *settings: object) -> Path | None:
    """Where the cache would keep this reference, unless its model cannot be fingerprinted."""
    if (identity := target.identity) is None:
        return None
    program = name == "stan" and target.stan().model.exe_file
    held = variables.names(target.variables)
    return cache.entry(identity, program, held, str(target.order), gated.tolist(), *settings)


def _nuts(
    target: Target, name: str, gated: Ints, rng: np.random.Generator, say: Say, at_least: int
) -> Reference:
    return Nuts(target, name, gated, rng, say).reference(at_least)


def _exact(target: Target, rng: np.random.Generator, say: Say) -> Reference:
    if target.game is None and target.exact is None:
        raise InputError("--reference exact needs a game, a hard problem or a Density with exact")
    exactness.check_density(target)
    say("Drawing the exact reference")
    width = max(len(variables.names(target.variables)), len(target.about.actions))
    count = _EXACT_DRAWS if target.game else own.DRAWS
    count = min(count, limits.JUDGED_VALUES // width // health.CHAINS // 2)
    run = Chains.run(registry.resolve(EXACT, target), target, health.CHAINS, count, rng)
    p = run.given.in_order(target.order).p
    return replace(Reference.given(p, engine=EXACT), seconds=run.seconds, trusted=not target.game)
