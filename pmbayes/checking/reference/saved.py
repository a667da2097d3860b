"""Saves draws and references as ArviZ's groups, reads them back, and checks that they fit."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats, evenly
from pmbayes.base.errors import InputError, SamplerError, listing
from pmbayes.base.inputs import PathLike
from pmbayes.base.names import digest, escaped
from pmbayes.base.variables import Variable
from pmbayes.checking import predictive
from pmbayes.checking.engine import Settings
from pmbayes.checking.reference.health import Problem
from pmbayes.checking.reference.run import Reference, Search
from pmbayes.checking.selection import Selection
from pmbayes.checking.target import HasIdentity, HasLikelihood, OutsideSupport, Target
from pmbayes.io import draws, files, netcdf

if TYPE_CHECKING:
    import xarray

_PLAIN = {"engine": str, "seconds": float, "gradients": int, "attempts": int, "fingerprint": str}
_ORIGIN = ("names", "sorted_by", "source", "trusted", "is_marginal")
_CHECKSUM = "seal"  # the name under which files store `Reference.checksum`
# Values of log-likelihood, at 8 bytes each. A report has several files, and is sent on.
_LIKELIHOOD, _LIKELIHOOD_IN_REPORT = 20_000_000, 10_000_000
_CHECKED_DRAWS = 8  # draws at which the log density is confirmed


def groups(
    target: Target,
    among: tuple[Variable, ...],
    p: Floats,
    *,
    thin: bool = False,
    weights: Floats | None = None,
    **more: object,
) -> "dict[str, xarray.Dataset]":
    """ArviZ's groups for draws of the variables `among`, with any likelihood and replicates.

    With `thin`, those two are for only as many evenly spaced draws as `az.loo` needs. Where the
    likelihood is left out, the posterior's attribute `log_likelihood` says why, and how to get it.
    """
    about = {
        "pmbayes_format_version": files.FORMAT_VERSION,
        "game": target.name,
        "prior": target.about.prior,
        "fingerprint": target.fingerprint,
        **more,
    }
    known = {key: value for key, value in about.items() if isinstance(value, str | int | float)}
    by_name = {"posterior": variables.dataset(among, p, known)}
    if weights is not None:  # not as "weight", by which a reader would resample the draws unasked
        by_name["sample_stats"] = variables.dataset(
            [Variable("psis_weight")], weights[..., None], {}
        )
    free = target.free_draws(among, p)
    if not isinstance(target, HasLikelihood) or free is None or not np.isfinite(free).all():
        return by_name
    step = predictive.longest_step(p) if thin else 1
    some, most = free[:, ::step], _LIKELIHOOD_IN_REPORT if thin else _LIKELIHOOD
    found = target.replicates(some, np.random.default_rng(0))
    if likelihood := target.likelihood(some):
        if why := likelihood.why_left_out(some, most):
            by_name["posterior"].attrs["log_likelihood"] = why
        else:
            with suppress(SamplerError):  # Stan refuses draws outside its support
                found["log_likelihood"] = likelihood.group(some, most)
    for name, group in found.items():
        has_draws = "draw" in group.dims
        by_name[name] = group.assign_coords(draw=step * group.draw) if has_draws else group
    return by_name


def reference_groups(
    target: Target, reference: Reference, *, thin: bool = False
) -> "dict[str, xarray.Dataset]":
    """ArviZ's groups for a reference, with all that its health depends on."""
    import xarray

    made = groups(target, target.variables, reference.p, thin=thin, **attributes(reference))
    stats = {"energy": reference.energy, "diverging": reference.diverging, "mode": reference.labels}
    along = {key: (("chain", "draw"), array) for key, array in stats.items() if array is not None}
    coordinates = made["posterior"][["chain", "draw"]].coords
    return made | {"sample_stats": xarray.Dataset(along, coordinates)}


def attributes(reference: Reference) -> dict[str, Any]:
    """All of a reference but its arrays, as numbers and text."""
    more = {key: getattr(reference, key) for key in _ORIGIN}
    return {
        **{key: getattr(reference, key) for key in _PLAIN},
        _CHECKSUM: reference.checksum,
        "settings": json.dumps(asdict(reference.settings)),
        "origin": json.dumps(more),
        "search": json.dumps(reference.search and asdict(reference.search)),
    }


def restored(about: Mapping[str, Any], **arrays: Any) -> Reference:
    """The inverse of `attributes`. Earlier releases wrote no checksum, origin or search."""
    plain = {key: kind(about.get(key, "")) for key, kind in _PLAIN.items()}
    plain["checksum"] = str(about.get(_CHECKSUM, ""))
    origin = json.loads(about.get("origin", "{}"))
    origin |= {key: tuple(origin.get(key, ())) for key in ("names", "sorted_by")}
    settings = Settings(**json.loads(about["settings"]))
    return Reference(settings=settings, search=_search(about), **plain, **origin, **arrays)


def modes_in(path: PathLike) -> dict[str, Any]:
    """The `search` and `labels` of a reference, if `path` is our file of several modes."""
    if not is_ours(path):
        return {}
    with netcdf.opened(path) as tree:
        if "mode" not in (tree["sample_stats"].data_vars if "sample_stats" in tree else {}):
            return {}
        labels = tree["sample_stats"]["mode"].values
        return {"search": _search(tree["posterior"].attrs), "labels": labels}


def _search(about: Mapping[str, Any]) -> Search | None:
    if not (search := json.loads(about.get("search", "null"))):
        return None
    search["problems"] = [Problem(**problem) for problem in search["problems"]]
    return Search(**{key: tuple(values) for key, values in search.items()})


def is_ours(spec: object) -> bool:
    """Whether `spec` is the path of a reference that `validate` saved for a model or a game."""
    if not isinstance(spec, str | os.PathLike) or not draws.is_netcdf(spec):
        return False
    with netcdf.opened(spec) as tree:
        about = tree["posterior"].attrs if "posterior" in tree else {}
    return "engine" in about and bool(about.get("fingerprint"))


def read(path: Path, target: Target) -> Reference:
    """A saved reference for `target`. Its health is judged again, never taken on trust."""
    with netcdf.opened(path) as tree:
        about = dict(tree["posterior"].attrs)
    _check_made_for(target, about["fingerprint"], str(path))
    trace = draws.read(path, names=[variable.name for variable in target.variables])
    matched = target.match(trace)
    if missing := [x.name for x in target.variables if x not in matched.variables]:
        raise InputError(f"{path} does not hold {listing(missing)}; make the reference anew")
    if "diverging" not in trace.stats:
        raise InputError(f"{path}: its group sample_stats is missing")
    p, labels = trace.draws[..., matched.columns], modes_in(path).get("labels")
    energy, diverging = trace.stats.get("energy"), trace.stats["diverging"]
    reference = restored(about, p=p, energy=energy, diverging=diverging, labels=labels)
    if not reference.checksum and target.may_have_modes:
        _check_likelihood(path, target, p)
    return replace(reference, names=tuple(variables.names(target.variables)))


def checksum(target: Target, reference: Reference) -> str:
    """A digest of the model's signature, and of its log density at a few draws."""
    if not (isinstance(target, HasIdentity) and target.may_have_modes):  # the fingerprint says all
        return ""
    free = evenly(reference.p[0], _CHECKED_DRAWS)[None, :, target.free_columns]
    derived = []
    with suppress(OutsideSupport):
        derived = target.test_quantities(free) if np.isfinite(free).all() else []
    log_densities = derived[-1].values[0] if derived else []
    return digest([target.signature, [f"{x:.8g}" for x in log_densities]])


def marked(target: Target, reference: Reference, selection: Selection) -> Reference:
    """A new reference, marked as made for `target`."""
    return reference.changed(
        fingerprint=target.fingerprint,
        checksum=checksum(target, reference),
        names=tuple(variables.names(target.variables)),
        sorted_by=selection.sorted_by,
    )


def reused(target: Target, reference: Reference, selection: Selection, name: str) -> Reference:
    """An earlier reference, if it is one of this very posterior, with the same columns."""
    _check_made_for(target, reference.fingerprint, name)
    names = tuple(variables.names(target.variables))
    if reference.p.shape[-1] != len(names) or reference.names not in (names, ()):
        raise InputError(f"{name} holds other variables; make it anew")
    if reference.sorted_by != selection.sorted_by:
        raise InputError(f"{name} was made with another --sort; make it anew")
    if reference.checksum and reference.checksum != checksum(target, reference):
        raise InputError(f"{name} was made for another posterior: its log density differs")
    monitored = selection.monitored(target.variables)
    if reference.source:  # the user's own need not hold every variable
        monitored = monitored[np.isfinite(reference.p[0, 0, monitored])]
    return reference.changed(monitored=monitored)


def _check_made_for(target: Target, stored: str, name: str) -> None:
    if stored != target.fingerprint or not stored:
        what = "game, counts or prior" if target.about.prior else "model, data or version of PyMC"
        raise InputError(f"{name} was made for another posterior: its {what} differ")


def _check_likelihood(path: Path, target: Target, p: Floats) -> None:
    """Refuse an old file, which has no checksum, if its log-likelihood is not the model's.

    Its entries may be sums of observations, so only each draw's total is compared.
    """
    with netcdf.opened(path) as tree:
        group = tree["log_likelihood"].data_vars if "log_likelihood" in tree else {}
        stored = {name: array[0, :_CHECKED_DRAWS].load() for name, array in group.items()}
    free = p[:1, :, target.free_columns]
    likelihood = target.likelihood(free) if stored and isinstance(target, HasLikelihood) else None
    if likelihood is None or (entries := stored.get(escaped(likelihood.name))) is None:
        return
    totals = likelihood.terms(free[:, entries["draw"].values])[0] @ likelihood.counts
    if not np.allclose(entries.values.sum(axis=-1), totals, rtol=1e-6):
        raise InputError(f"{path} was made for another posterior: its likelihood differs")
