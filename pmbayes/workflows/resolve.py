"""From whatever a user passes as a posterior to its target. No other code tells the kinds apart."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from pmbayes.backends.functions.density import Density
from pmbayes.backends.functions.target import DensityTarget
from pmbayes.backends.names import builds_a_model, is_stan_folder, names_a_model
from pmbayes.backends.pymc.program import built
from pmbayes.backends.pymc.target import ModelTarget
from pmbayes.backends.stan.target import StanTarget
from pmbayes.base import variables
from pmbayes.base.compat import include_paths
from pmbayes.base.errors import InputError, listing
from pmbayes.base.loading import name_of
from pmbayes.base.names import Renames
from pmbayes.checking.density import FlatDensity
from pmbayes.checking.draws_target import DrawsTarget
from pmbayes.checking.labels import Order
from pmbayes.checking.target import Model, OutsideSupport, Target
from pmbayes.io import draws, suffixes
from pmbayes.monitoring.games import AnyGame
from pmbayes.monitoring.posteriors import LinearPosterior, Posterior
from pmbayes.monitoring.targets import GameTarget, LinearTarget
from pmbayes.results.about import About

_SERVED: dict[int, Target] = {}  # those whose samplers are running, by the id of their subject


def name_of_model(model: Any) -> str:
    """Of a `pm.Model`. A bundled one carries its problem's."""
    return model.name or getattr(model, "pmbayes_name", "the PyMC model")


def is_stan(subject: Any) -> bool:
    """Whether it is a Stan program's path, or a `CmdStanModel`."""
    path = getattr(subject, "stan_file", subject)
    return isinstance(path, str | os.PathLike) and os.fspath(path).lower().endswith(".stan")


def is_a_model(subject: Any) -> bool:
    """Whether it is a PyMC model or a Stan program."""
    return is_stan(subject) or isinstance(getattr(subject, "named_vars", None), dict)


def as_target(
    subject: Any, data: Any = None, selected: Sequence[str] = (), rename: Renames = None
) -> Target:
    """A game's posterior, a PyMC model or its function, a Stan program with `data`, or draws.

    A model holds the `selected` variables however large.
    """
    if Target in type(subject).__mro__:
        return subject
    includes = include_paths(subject)
    subject = getattr(subject, "stan_file", subject)  # a CmdStanModel
    text = os.fspath(subject) if isinstance(subject, str | os.PathLike) else ""
    no_data = {*suffixes.BINARY, ".csv", ".csv.gz"} - {".rdata"}  # R dumps have that suffix too
    suffixes.refuse_draws(data, "Stan data in JSON", tuple(no_data))
    if text.lower().endswith(".stan"):
        return StanTarget(Path(text), data, selected, includes)
    if is_stan_folder(text) and not builds_a_model(text):
        return _of_folder(Path(text), data, selected)
    if data is not None:
        raise InputError("only a Stan program takes a file of data")
    if isinstance(subject, Density):
        return DensityTarget(subject)
    if isinstance(subject, Posterior | LinearPosterior):
        return GameTarget(subject) if isinstance(subject, Posterior) else LinearTarget(subject)
    if is_a_model(subject):
        return ModelTarget(subject, name_of_model(subject), selected)
    if callable(subject) or builds_a_model(text):
        made = built(subject, name := name_of(subject), also=Density)
        return as_target(made) if isinstance(made, Density) else ModelTarget(made, name, selected)
    if isinstance(subject, AnyGame | None) or (text and not draws.is_file(text)):
        what = f'"{text}"' if text else f"a {type(subject).__name__}"
        raise InputError(f"expected a Posterior, a PyMC model, a Stan program or draws, not {what}")
    return DrawsTarget(subject, selected, rename)


def _of_folder(folder: Path, data: Any, selected: Sequence[str]) -> Target:
    """As posteriordb lays one out: model.stan, with any data.json and published draws."""
    if data is not None:
        raise InputError(f"{folder} holds its own data; to use other data, pass its model.stan")
    data = next(folder.glob("data.json"), None)
    target = StanTarget(folder / "model.stan", data, selected, [])
    target.about = About(folder.resolve().name)
    target.published = min(folder.glob("draws.json*"), default=None)
    return target


@contextmanager
def serving(target: Target) -> Iterator[None]:
    """Meanwhile, `density` of its subject uses what the target has compiled."""
    _SERVED[id(target.subject)] = target
    try:
        yield
    finally:
        _SERVED.pop(id(target.subject), None)


def density(subject: Any, data: Any = None) -> FlatDensity:
    """The flat, unconstrained view of a posterior, so that one sampler runs on every kind.

    It has `dim`, `logp(x)`, `logp_and_grad(x)`, `initial(rng)`, `constrain(x)` and
    `unconstrain(draws)`. Each takes one point, or a batch (n, dim). A sampler returns
    `constrain(x)`, and every point that it evaluates is counted in its `gradients`.

    Parameters
    ----------
    subject : what a sampler is handed, or anything that `validate` takes
    data : a dict or a file, for a Stan program
        There each call starts CmdStan, so single points are slow.
    """
    if isinstance(subject, FlatDensity):
        return subject
    return (_SERVED.get(id(subject)) or as_target(subject, data)).density()


def order_for(target: Target, names: Sequence[str]) -> Order:
    """The order that `--sort` asks for, if the model's density stays the same under it."""
    orders = [Order.of(names, target.variables, square=square) for square in (True, False)]
    if target.stored is not None:
        return orders[0]
    point, free = target.example(), variables.free_columns(target.variables)
    same = np.arange(len(orders[0].ranks(target.variables, point)))
    exchanges = np.array([same, np.roll(same, 1), [1, 0, *same[2:]]])  # these generate all others
    for order in orders:
        points = order.apply(target.variables, np.tile(point, (3, 1)), exchanges)
        with suppress(OutsideSupport):
            derived = target.derived(points[None, :, free])
            if not derived or np.allclose(derived[-1].values, derived[-1].values[0, 0], 1e-9, 1e-6):
                return order
    raise InputError(
        f"--sort: the model's density changes when the components of {listing(names)} are "
        "exchanged. Name every variable that has a value for each component; if their priors "
        "differ, the labels have a meaning"
    )


def as_model(spec: Any, data: Any = None) -> Model:
    """A PyMC model or its function, a Stan program, or a pair of one and its data.

    A Stan program that comes without data takes `data`.
    """
    if Model in type(spec).__mro__:
        return spec
    subject, own = spec if isinstance(spec, tuple) and len(spec) == 2 else (spec, None)
    text = os.fspath(subject) if isinstance(subject, str | os.PathLike) else ""
    if not (is_a_model(subject) or callable(subject) or names_a_model(text)):
        what = f'"{text}"' if text else f"a {type(subject).__name__}"
        hint = "; judge compares draws" if draws.is_file(text) else ""
        raise InputError(f"expected a PyMC model or a Stan program, not {what}{hint}")
    target = as_target(subject, data if own is None and is_stan(subject) else own)
    if not isinstance(target, ModelTarget | StanTarget):
        raise InputError(f"{name_of(subject)} must return a pm.Model here, not a Density")
    return target
