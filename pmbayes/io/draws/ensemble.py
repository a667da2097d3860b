"""emcee's walkers, from a sampler, a backend or its HDF5 file."""

from dataclasses import replace
from typing import Any

import numpy as np

from pmbayes.base.errors import listing
from pmbayes.base.inputs import PathLike
from pmbayes.io.draws import arrays
from pmbayes.io.draws.request import Request
from pmbayes.io.draws.rows import MetaColumn, Rows

_BURN_IN = 2  # autocorrelation times, as emcee's tutorial on saving and monitoring discards


def runs(path: PathLike) -> list[str]:
    """The groups that emcee wrote in a file. A damaged file is left to the netCDF reader."""
    import h5py

    try:
        with h5py.File(path) as file:
            return [name for name, group in file.items() if "nwalkers" in group.attrs]
    except OSError:
        return []


def read_file(path: PathLike, request: Request) -> list[Rows]:
    """The run in an HDF5 file, which must hold only one."""
    if len(names := runs(path)) > 1:
        raise request.error(f"it holds several runs ({listing(names)}); save each in its own file")
    with request.reading("emcee backend", needs="emcee") as emcee:
        return read(emcee.backends.HDFBackend(path, names[0], read_only=True), request)


def read(run: Any, request: Request) -> list[Rows]:
    """Each walker is a chain. emcee saves the burn-in, and does not record where it ends."""
    request = replace(request, has_chains=True)
    if not run.iteration:
        raise request.error("no draws")
    with np.errstate(invalid="ignore"):  # NaN for a walker that never moves
        slowest = run.get_autocorr_time(tol=0).max()
    discard = int(np.fmin(_BURN_IN * slowest, run.iteration // 2))
    walkers = run.get_chain(discard=discard).swapaxes(0, 1)
    if indices := getattr(run, "parameter_names", None):  # a backend does not keep them
        (rows,) = arrays.read_dict({name: walkers[..., k] for name, k in indices.items()}, request)
    else:
        (rows,) = arrays.read(walkers, request)
    rows.meta["log_density"] = MetaColumn("log_prob", run.get_log_prob(discard=discard).T.ravel())
    rows.note(
        f"the first {discard:,} of emcee's {run.iteration:,} steps are left out as "
        "burn-in. To choose them yourself, give get_chain(discard=...).swapaxes(0, 1)."
    )
    return [rows]
