"""Gets the reference that `--reference` names: by NUTS, from a saved file, or the user's own."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pmbayes.base import variables
from pmbayes.base.errors import InputError
from pmbayes.base.progress import Announce
from pmbayes.checking.engine import LIBRARIES
from pmbayes.checking.marginal import require_small
from pmbayes.checking.reference import cache, own, saved
from pmbayes.checking.reference.run import Reference
from pmbayes.checking.reference.search import ModeSearch
from pmbayes.checking.sampler import EXACT, Sampler
from pmbayes.checking.selection import EVERYTHING, Selection
from pmbayes.checking.target import HasIdentity, HasNuts, Target, own_draws
from pmbayes.io.draws import Source

# None for the target's default; "exact" or a library's name; an earlier reference, or its file; or
# the user's own: an exact sampler, another model with the same variables, or draws.
ReferenceSpec = Reference | Sampler | Target | Source | None


def obtain(
    target: Target,
    spec: ReferenceSpec,
    rng: np.random.Generator,
    announce: Announce = lambda task: None,
    selection: Selection = EVERYTHING,
    at_least: int = 0,
    remember: bool = False,
) -> Reference:
    """The reference for `target`, whose health covers the free and the selected variables.

    "pymc" is always NUTS, from the target's own library. NUTS makes `at_least` so many draws. With
    `remember`, a healthy run of it is kept in the cache, or taken from there.
    """
    if trace := own_draws(target):
        if spec is not None:
            raise InputError("these draws are the reference, so no other can be named")
        p = selection.in_order(target.variables, trace.draws)
        given = Reference.given(p, trace.stats.get("diverging"))
        return saved.marked(target, replace(given, **saved.modes_in(trace.name)), selection)
    require_small(target)
    if spec is None:
        spec = target.default_reference or "pymc"
    name = spec.lower() if isinstance(spec, str) else ""
    if name in LIBRARIES:
        if not isinstance(target, HasNuts):
            raise InputError(f"NUTS cannot run on {target.name}; give draws as its reference")
        library = target.library if name == "pymc" else name
        return _by_nuts(target, library, selection, rng, announce, at_least, remember)
    if isinstance(spec, Reference):
        return saved.reused(target, spec, selection, "that reference")
    if saved.is_ours(spec):
        return saved.reused(target, saved.read(Path(str(spec)), target), selection, str(spec))
    if name == EXACT:
        if target.builtin_sampler(EXACT):  # else it is refused
            announce("Drawing the exact reference")
        made = own.from_builtin_exact(target, selection, rng)
    elif isinstance(spec, Target):
        wanted = Selection(own.variables_needed(target, selection))
        others = obtain(spec, None, rng, announce, wanted, remember=remember)
        made = own.from_other_model(target, others, spec.name, selection)
    elif isinstance(spec, Sampler):
        made = own.from_sampler(target, spec, selection, rng)
    else:
        made = own.from_draws(target, spec, selection)
    return saved.marked(target, made, selection)


def _by_nuts(
    target: HasNuts,
    library: str,
    selection: Selection,
    rng: np.random.Generator,
    announce: Announce,
    at_least: int,
    remember: bool,
) -> Reference:
    monitored, path = selection.monitored(target.variables), None
    if remember and isinstance(target, HasIdentity) and target.cacheable and target.identity:
        columns = [variables.names(target.variables), str(selection.order), monitored.tolist()]
        run = [library, target.compiler(library), at_least, rng.bit_generator.state]
        path = cache.entry(target.identity, *columns, *run)
        cached = cache.load(path, monitored)
        if cached and cached.healthy and cached.checksum == saved.checksum(target, cached):
            return cached
    search = ModeSearch(target, library, selection, rng, announce)
    made = saved.marked(target, search.reference(at_least), selection)
    if path and made.healthy:
        cache.store(path, made)
    return made
