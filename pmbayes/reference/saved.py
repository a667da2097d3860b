"""A reference as ArviZ's groups, and back from a file of them."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.errors import InputError, listing
from pmbayes.io import draws, files, netcdf
from pmbayes.reference.run import Reference, Settings
from pmbayes.targets import variables
from pmbayes.targets.protocol import Target
from pmbayes.targets.variables import Variable


def groups(
    target: Target, held: tuple[Variable, ...], p: Floats, **attributes: Any
) -> dict[str, Any]:
    """Draws of the `held` variables, with their likelihood and replicates where there are any."""
    about = {
        "pmbayes_format_version": files.FORMAT_VERSION,
        "game": target.about.game,
        "prior": target.about.prior,
        "fingerprint": target.fingerprint,
        **attributes,
    }
    known = {key: value for key, value in about.items() if isinstance(value, str | int | float)}
    free = [one for one in target.variables if one.free]
    found = {"posterior": variables.dataset(held, p, known)}
    if set(free) <= set(held) and np.isfinite(ours := p[..., variables.columns(held, free)]).all():
        found |= target.groups(ours, np.random.default_rng(0))
    return found


def reference_groups(target: Target, reference: Reference) -> dict[str, Any]:
    """The reference, with all that its health depends on."""
    import xarray

    keys = ("engine", "seconds", "gradients", "attempts")
    about = {key: getattr(reference, key) for key in keys}
    found = groups(
        target,
        target.variables,
        reference.p,
        settings=json.dumps(asdict(reference.settings)),
        **about,
    )
    stats = {"energy": reference.energy, "diverging": reference.diverging}
    along = {key: (("chain", "draw"), one) for key, one in stats.items() if one is not None}
    return {
        **found,
        "sample_stats": xarray.Dataset(along, found["posterior"][["chain", "draw"]].coords),
    }


def read(path: Path, target: Target) -> Reference:
    """A saved reference for `target`. Its health is judged again, never taken on trust."""
    with netcdf.opened(path) as tree:
        about = dict(tree["posterior"].attrs) if "posterior" in tree else {}
    if "engine" not in about:
        raise InputError(
            f"{path}: not a reference.nc that pmbayes validate wrote. To judge against other "
            "draws, use pmbayes judge"
        )
    check_made_for(target, about["fingerprint"], str(path))
    held = [one.name for one in target.variables]
    stored = draws.read(path, names=held)
    matched = target.match(stored)
    if missing := [one.name for one in target.variables if one not in matched.variables]:
        raise InputError(f"{path} does not hold {listing(missing)}; make the reference anew")
    if stored.diverging is None:
        raise InputError(f"{path}: its group sample_stats is missing")
    return Reference(
        stored.values[..., matched.places],
        stored.energy,
        stored.diverging,
        about["engine"],
        Settings(**json.loads(about["settings"])),
        float(about["seconds"]),
        int(about["gradients"]),
        int(about["attempts"]),
        about["fingerprint"],
    )


def check_made_for(target: Target, fingerprint: str, name: str) -> None:
    """Refuse a reference of another posterior."""
    if fingerprint != target.fingerprint or not fingerprint:
        what = "game, counts or prior" if target.game else "model, data or version of PyMC"
        raise InputError(f"{name} was made for another posterior: its {what} differ")
