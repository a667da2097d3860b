"""From whatever a user passes to a target. No other code tells the kinds of posterior apart.

The paper's package is imported only for its own objects and names, so judging draws never loads it.
"""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np

from pmbayes.backends.functions.density import UNNAMED, Density
from pmbayes.backends.functions.target import DensityTarget
from pmbayes.backends.marginal import MarginalEngine
from pmbayes.backends.names import HARD, builds_a_model, is_stan_folder, names_a_model
from pmbayes.backends.pymc import fits as pymc_fits
from pmbayes.backends.pymc.program import built
from pmbayes.backends.stan import fits as stan_fits
from pmbayes.backends.stan.program import StanData, as_arrays
from pmbayes.backends.stan.simulator import StanSimulator
from pmbayes.backends.stan.target import StanTarget
from pmbayes.base.arrays import Floats
from pmbayes.base.compat import include_paths
from pmbayes.base.errors import InputError, unknown
from pmbayes.base.inputs import PathLike, reading
from pmbayes.base.loading import name_of, names_a_file, user_function
from pmbayes.base.names import Renames
from pmbayes.base.progress import Progress, silent
from pmbayes.base.seeds import stream
from pmbayes.checking.calibration import Simulator
from pmbayes.checking.density import FlatDensity
from pmbayes.checking.engine import LIBRARIES
from pmbayes.checking.marginal import Marginal, is_large, require_small
from pmbayes.checking.reading import DrawsTarget
from pmbayes.checking.reference import own
from pmbayes.checking.reference.obtain import ReferenceSpec
from pmbayes.checking.sampler import EXACT, Sampler, SamplerSpec, users_function
from pmbayes.checking.sampling import NUTS, being_sampled
from pmbayes.checking.selection import Selection
from pmbayes.checking.target import HasDensity, Model, Target
from pmbayes.io import draws, suffixes
from pmbayes.results import About

if TYPE_CHECKING:
    import pymc as pm
    from cmdstanpy import CmdStanModel

    from pmbayes.monitoring.games import Game
    from pmbayes.monitoring.posteriors import AnyPosterior, Posterior, PriorSpec

# A PyMC model or a function that builds one, or a Stan program; either with its data; or a name.
ModelLike: TypeAlias = (
    "pm.Model | Callable[..., pm.Model] | CmdStanModel | PathLike | "
    "tuple[PathLike | Callable[..., pm.Model], StanData]"
)
# Also a game with or without its log, a game's posterior, a `Density`, or a back end's own target.
PosteriorLike: TypeAlias = (
    "ModelLike | Game | tuple[Game | str, PathLike] | AnyPosterior | Density | Target"
)
# An R dump may end in .rdata, as R's binary workspaces do.
_NOT_STAN_DATA = tuple({*suffixes.BINARY, ".csv", ".csv.gz"} - {".rdata"})
_EXPECTED = "expected a Posterior, a PyMC model, a Stan program or draws, not"


def as_target(
    subject: "PosteriorLike | draws.Source",
    data: StanData = None,
    selected: Sequence[str] = (),
    rename: Renames = None,
) -> Target:
    """The target for a posterior or for draws. A model keeps `selected` variables of any size."""
    if isinstance(subject, Target):
        return subject
    subject, data = with_data(subject, data)
    if _is_a_game(subject):
        subject, data = _posterior_of(subject, data), None
    text = _text(subject)
    suffixes.refuse_draws(data, "Stan data in JSON", _NOT_STAN_DATA)
    if _is_stan(subject):
        return StanTarget(Path(_stan_file(subject)), data, selected, include_paths(subject))
    if is_stan_folder(text) and not builds_a_model(text):
        return _of_stan_folder(Path(text), data, selected)
    if data is not None and not _takes(_builder(subject), 1):
        _refuse_numpyro(_builder(subject))
        raise InputError("only a Stan program, or a function with an argument for them, takes data")
    if isinstance(subject, Density):
        return DensityTarget(subject)
    if _is_from_monitoring(subject):
        return _of_game(subject)
    if callable(subject) or builds_a_model(text) or _is_pymc(subject):
        model, name = _built(subject, data, also=Density)
        if isinstance(model, Density):
            return DensityTarget(model)
        from pmbayes.backends.pymc.target import ModelTarget

        return ModelTarget(model, name, selected)
    if subject is None:
        raise InputError(f"{_EXPECTED} None")
    return DrawsTarget(subject, selected, rename)


def as_marginal(
    target: Target, names: Sequence[str], gradients: int | None = None, progress: Progress = silent
) -> Target:
    """The target, or if it is a large model only the variables `names`. It must then have some."""
    if not names:
        require_small(target)
    if not is_large(target):
        return target
    engine = partial(MarginalEngine, gradients=gradients, progress=progress)
    return Marginal(with_density(target), names, engine)


def as_problem(spec: PosteriorLike, prior: "PriorSpec") -> tuple[PosteriorLike, StanData]:
    """One of a suite's problems, as the arguments of `as_target`, which a worker calls later.

    A game is read now, and a model's file is looked for, so that bad input stops no long run.
    """
    subject, data = spec if isinstance(spec, tuple) and len(spec) == 2 else (spec, None)
    text = _text(subject)
    if not names_a_model(text):
        is_game = bool(text) or _is_a_game(subject)  # a suite takes no draws
        return (_posterior_of(subject, data, prior), None) if is_game else (subject, data)
    if text.strip().lower() not in HARD:
        file = text.rpartition(":")[0] if names_a_file(text) else text
        with reading(file or text) as path:
            path.stat()
    return text, data


def as_model(spec: ModelLike, data: StanData = None) -> Model:
    """A PyMC model or a Stan program. One that needs data, and comes without, takes `data`."""
    if isinstance(spec, Model):
        return spec
    subject, paired_data = with_data(spec)
    if not (_is_a_model(subject) or callable(subject) or names_a_model(text := _text(subject))):
        what = f'"{text}"' if text else f"a {type(subject).__name__}"
        hint = "; judge compares draws" if draws.is_file(text) else ""
        raise InputError(f"expected a PyMC model or a Stan program, not {what}{hint}")
    builder = _builder(subject)
    needs_data = _is_stan(subject) or (_takes(builder, 1) and not _takes(builder, 0))
    target = as_target(subject, data if paired_data is None and needs_data else paired_data)
    if not isinstance(target, Model):
        raise InputError(f"{name_of(subject)} must return a pm.Model here, not a Density")
    return target


def as_reference(spec: object, target: Target, selection: Selection) -> ReferenceSpec:
    """The `reference` of `validate`, with a function as a sampler and a model as a target."""
    if hasattr(spec, "rvs"):
        spec = _sampler_of(spec)
    text, (model, data) = _text(spec), with_data(spec)
    function = user_function(text) if names_a_file(text) else spec
    if callable(function) and not _is_a_model(model) and _takes(function, 3):
        return Sampler(name_of(spec), function)
    if _is_a_model(model) or callable(function):
        if data is None and _is_stan(model) and isinstance(target.whole, StanTarget):
            data = target.whole.subject.data
        needed = own.variables_needed(target, selection)
        return as_marginal(as_target(model, data, needed), needed)
    builtin = [*LIBRARIES, EXACT]
    if text and not (text.lower() in builtin or draws.is_file(text) or Path(text).exists()):
        raise unknown("reference", text, [*builtin, "FILE", "file.py:function"])
    return spec


def as_simulator(
    subject: "ModelLike | Game",
    *,
    count: int,
    seed: int,
    prior: "PriorSpec",
    data: StanData,
    simulator: str | Callable[..., object] | None,
    plays: int,
    rounds: int,
) -> Simulator:
    """The simulator of `count` data sets for `calibrate`, whose arguments these are."""
    rng = stream(seed, "truths")
    if (text := _text(subject)) and not names_a_model(text):
        from pmbayes.monitoring.problems import find_game

        subject = find_game(text)
    if not _is_stan(subject) and (data is not None or simulator is not None):
        raise InputError("only a Stan program takes data and a simulator; others draw their own")
    if _is_a_game(subject):
        from pmbayes.monitoring.simulator import GameSimulator

        return GameSimulator(_posterior_of(subject, None, prior), count, plays, rounds, rng)
    if prior is not None:
        raise InputError("a model has its own prior")
    if _is_stan(subject):
        if simulator is None:
            raise InputError(
                "a Stan program cannot simulate its own data: add --simulator file.py:function, "
                "which takes (data, rng) and returns (parameters, data)"
            )
        path, includes = Path(_stan_file(subject)), include_paths(subject)
        return StanSimulator(
            lambda drawn: StanTarget(path, drawn, (), includes), data, simulator, rng
        )
    if callable(subject) or builds_a_model(text) or _is_pymc(subject):
        model, name = _built(subject)
        from pmbayes.backends.pymc.simulator import ModelSimulator

        return ModelSimulator(model, name, count, rng)
    raise InputError(f"calibrate takes a Game or a model, not a {type(subject).__name__}")


def density(subject: PosteriorLike, data: StanData = None) -> FlatDensity:
    """The flat, unconstrained view of a posterior, so that one sampler runs on every kind.

    It has `dim`, `logp(x)`, `logp_and_grad(x)`, `initial(rng)`, `constrain(x)` and
    `unconstrain(draws)`. Each takes one point, or a batch (n, dim). A sampler returns
    `constrain(x)`, and every point that it evaluates is counted in its `gradients`.

    Parameters
    ----------
    subject : what a sampler is handed, or anything that `validate` takes
    data : a dict or a file, for a Stan program
    """
    if isinstance(subject, FlatDensity):
        return subject
    target = being_sampled(subject) or as_target(subject, data)
    return with_density(target.whole).density()


def with_density(target: Target) -> HasDensity:
    """The same target, unless it has no density."""
    if not isinstance(target, HasDensity):
        raise InputError(f"{target.name} has no density: it is known only by its draws")
    return target


def with_data(spec: Any, data: Any = None) -> tuple[Any, Any]:
    """The two parts of a pair such as (Stan file, data) or (game, log); else `spec` and `data`."""
    if not (isinstance(spec, tuple) and len(spec) == 2):
        return spec, data
    first = spec[0]
    if not (
        _is_a_model(first) or callable(first) or _is_a_game(first) or names_a_model(_text(first))
    ):
        return spec, data  # two chains of draws
    if data is not None:
        raise InputError("data is given twice: in the pair, and as `data`")
    return spec


def is_posterior(subject: object) -> "TypeGuard[Posterior]":
    """Whether it is the posterior of a finite game."""
    if not _is_from_monitoring(subject):
        return False
    from pmbayes.monitoring.posteriors import Posterior

    return isinstance(subject, Posterior)


def _is_stan(subject: object) -> bool:
    """Whether it is a Stan program's path, or a `CmdStanModel`."""
    return _stan_file(subject).lower().endswith(".stan")


def default_name(spec: object) -> str:
    """The name that a posterior goes by before it is built; empty if it has none."""
    subject, _ = with_data(spec)
    if isinstance(subject, Density):
        return "" if subject.name == UNNAMED else subject.name
    if _is_pymc(subject):
        return subject.name
    return _stan_file(subject) or (name_of(subject) if callable(subject) else "")


def check_sampler(spec: SamplerSpec, problems: Sequence[object]) -> None:
    """Refuse what is a sampler for no posterior at all, before a suite starts on its `problems`."""
    from pmbayes.monitoring.samplers import registry

    if users_function(spec):
        return
    names = [*registry.NAMES, NUTS, *pymc_fits.SAMPLERS, *stan_fits.SAMPLERS]
    names += [name for x in problems if isinstance(x, Target) for name in x.sampler_names]
    if (kind := str(spec).strip().lower()).startswith("tspm:"):
        registry.threshold_of(kind)
    elif kind not in names:
        raise unknown("sampler", str(spec), [*dict.fromkeys(names), "file.py:function"])


def _text(subject: object) -> str:
    """A name or a path as a string. For anything else it is empty."""
    return os.fspath(subject) if isinstance(subject, str | os.PathLike) else ""


def _stan_file(subject: object) -> str:
    return _text(getattr(subject, "stan_file", subject))


def _is_pymc(subject: object) -> "TypeGuard[pm.Model]":
    return isinstance(getattr(subject, "named_vars", None), Mapping)


def _is_a_model(subject: object) -> bool:
    return _is_stan(subject) or _is_pymc(subject)


def _is_from_monitoring(subject: object) -> bool:
    """Whether it is a game or a posterior, told without importing their classes."""
    return any(cls.__module__.startswith("pmbayes.monitoring.") for cls in type(subject).__mro__)


def _is_a_game(subject: object) -> bool:
    """Whether it is a finite game, or a text that can only be meant as one."""
    if text := _text(subject):
        return not (names_a_model(text) or draws.is_file(text))
    return _is_from_monitoring(subject) and hasattr(subject, "feedback")


def _posterior_of(game: Any, log: Any, prior: "PriorSpec" = None) -> "Posterior":
    """The posterior of a finite game, or of the game that a text names, after any `log`."""
    from pmbayes.monitoring.posteriors import Posterior
    from pmbayes.monitoring.problems import find_posterior

    if text := _text(game):
        return find_posterior(text, log, prior)
    return Posterior(game, None, prior) if log is None else Posterior.from_log(game, log, prior)


def _of_game(subject: object) -> Target:
    from pmbayes.monitoring.posteriors import AnyPosterior, Posterior
    from pmbayes.monitoring.targets import target_of

    if not isinstance(subject, AnyPosterior):
        raise InputError(f"{_EXPECTED} a {type(subject).__name__}")
    if isinstance(subject, Posterior):
        subject.require_one_reading()
    return target_of(subject)


def _of_stan_folder(folder: Path, data: StanData, selected: Sequence[str]) -> Target:
    """The target for a folder like posteriordb's: model.stan, and any data.json and draws."""
    if data is not None:
        raise InputError(f"{folder} holds its own data; to use other data, pass its model.stan")
    target = StanTarget(folder / "model.stan", next(folder.glob("data.json"), None), selected, [])
    target.about = About(folder.resolve().name)
    target.default_reference = min(folder.glob("draws.json*"), default=None)
    return target


def _built(subject: object, data: StanData = None, also: type | tuple[()] = ()) -> tuple[Any, str]:
    """A PyMC model, or what a function builds, with its name. A bundled model has its problem's."""
    if _is_pymc(subject):
        return subject, subject.name or getattr(subject, "pmbayes_name", "the PyMC model")
    name, builder = name_of(subject), _builder(subject)
    try:
        if data is None and _takes(builder, 1) and not _takes(builder, 0):
            raise InputError(f"{name} takes an argument: give it its data, as in {name} data.json")
        return built(subject, name, *([] if data is None else [as_arrays(data)]), also=also), name
    except InputError:
        _refuse_numpyro(builder)
        raise


def _refuse_numpyro(function: Callable[..., object] | None) -> None:
    """Refuse a function that builds nothing itself, if it calls NumPyro's `sample`."""
    function = getattr(function, "func", function)  # behind a `partial`
    if not (inspect.isfunction(function) and "sample" in function.__code__.co_names):
        return
    used = inspect.getclosurevars(function)
    modules = map(inspect.getmodule, [*used.globals.values(), *used.nonlocals.values()])
    if "numpyro" in [*function.__code__.co_names, *(x.__package__ for x in modules if x)]:
        raise InputError(
            f"{function.__name__} is a NumPyro model. Give its log density as a Density with named "
            'variables, as "A NumPyro model" in docs/large.md shows'
        ) from None


def _builder(subject: object) -> Callable[..., object] | None:
    """The function that `subject` is or names, if it is one that builds a model."""
    if names_a_file(text := _text(subject)):
        return user_function(text)
    return subject if callable(subject) and not _is_a_model(subject) else None


def _takes(function: Callable[..., object] | None, count: int) -> bool:
    """Whether a function can be called with so many arguments. A sampler takes three."""
    if function is None:
        return False
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    return True


def _sampler_of(distribution: Any) -> Callable[[Any, int, np.random.Generator], Floats]:
    """A frozen SciPy distribution of the free variables, in the model's order, as a sampler."""

    def sample(subject: Any, count: int, rng: np.random.Generator) -> Floats:
        if hasattr(distribution, "dist"):  # of one variable, but its parameters may be arrays
            shape = (count, *np.shape(distribution.median()))
            return distribution.rvs(size=shape, random_state=rng).reshape(count, -1)
        return np.reshape(distribution.rvs(size=count, random_state=rng), (count, -1))

    family = name_of(getattr(distribution, "dist", distribution))
    sample.__name__ = f"SciPy's {family.removesuffix('_gen').removesuffix('_frozen')}"
    return sample
