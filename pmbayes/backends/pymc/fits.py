"""PyMC's approximations as samplers of any model. Each call is a fit of its own."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy

from pmbayes.backends.pymc.engine import engine_for
from pmbayes.backends.pymc.flat import Flat
from pmbayes.backends.pymc.program import Program, compiled, plain
from pmbayes.base.arrays import Floats
from pmbayes.base.compat import in_this_process, quiet
from pmbayes.base.errors import InputError, SamplerError, describe
from pmbayes.base.variables import join
from pmbayes.checking.engine import LIBRARIES, Engine
from pmbayes.checking.sampler import Draws
from pmbayes.checking.sampling import approximation
from pmbayes.checking.target import HasDensity, HasNuts

STEPS = 10_000  # PyMC's default
RATES = (0.03, 0.003, 0.0003)  # Adam's, for a third of the steps each
_INSTALL_EXTRAS = (
    "Pathfinder for PyMC needs pymc-extras: in your clone of pmbayes run "
    'pip install ".[pathfinder]"'
)


class HasPyMCModel(HasDensity, HasNuts, ABC):
    """A target that is, or can be written as, a PyMC model. PyMC's approximations can fit it."""

    @abstractmethod
    def pymc_model(self) -> tuple[Program, Mapping[str, object]]:
        """The model, and the values of its `pm.Data`."""

    def engine(self, library: str) -> Engine:
        if library != "pymc":
            raise InputError(f"{self.name} has no {LIBRARIES[library]} program")
        return self.pymc_engine()

    def pymc_engine(self) -> Engine:
        """PyMC's NUTS on the model."""
        return engine_for(self, *self.pymc_model())


def advi(
    target: HasPyMCModel, draws: int, rng: np.random.Generator, *, full_rank: bool = False
) -> Draws:
    """ADVI (Kucukelbir et al. 2017) from the model's initial point."""
    import pymc as pm
    import pytensor

    def make() -> Any:
        rate = pytensor.shared(RATES[0])
        fit = (pm.FullRankADVI if full_rank else pm.ADVI)(model=program.model, random_seed=0)
        # Without a score as its output, the step would use the same random numbers each time.
        step = fit.objective.step_function(obj_optimizer=pm.adam(learning_rate=rate), score=True)
        states = [x for x in step.get_shared() if x not in program.model.data_vars]
        return fit.approx.groups[0], step, rate, [(state, state.get_value()) for state in states]

    program = _continuous(target, "ADVI")
    group, step, rate, start = program.once(f"advi {full_rank}", make)
    with quiet():
        for state, value in start:
            state.set_value(rng.spawn(1)[0] if isinstance(value, np.random.Generator) else value)
        for value in RATES:
            rate.set_value(value)
            for _ in range(STEPS // len(RATES)):
                step()
        mean = group.mean.eval(mode="FAST_COMPILE")
        spread = (group.L if full_rank else group.std).eval(mode="FAST_COMPILE")
    slices = [group.ordering[variable.name][1] for variable in program.model.value_vars]
    order = np.concatenate([np.arange(len(mean))[part] for part in slices])
    method = "full rank" if full_rank else "mean field"
    fit = _gaussian(program, mean[order], spread[order], draws, rng, method)
    return replace(fit, gradients=STEPS // len(RATES) * len(RATES))


def laplace(target: HasPyMCModel, draws: int, rng: np.random.Generator) -> Draws:
    """The Gaussian at the mode of the unconstrained density, with its Jacobian, as Stan's is."""
    program, density = _continuous(target, "laplace"), target.density()

    def cost(point: Floats) -> tuple[float, Floats]:
        value, gradient = density.logp_and_grad(point)
        return -value, -gradient

    with quiet():
        found = scipy.optimize.minimize(cost, Flat(program).start, jac=True, method="BFGS")
        mode, steps = found.x, 1e-4 * np.sqrt(np.abs(np.diag(found.hess_inv)))
        changes = [cost(mode + step)[1] - cost(mode - step)[1] for step in np.diag(steps)]
        hessian = np.array(changes) / (2 * steps[:, None])
    try:
        factor = np.linalg.inv(np.linalg.cholesky((hessian + hessian.T) / 2)).T
    except np.linalg.LinAlgError:
        factor = np.full_like(hessian, np.nan)
    if not np.linalg.norm(found.jac @ factor) < 0.01:  # the Newton step that is left, in sd
        raise SamplerError(
            "laplace found no mode at which the density curves down in every direction"
        )
    return _gaussian(program, mode, factor, draws, rng, "unconstrained coordinates")


def smc(target: HasPyMCModel, draws: int, rng: np.random.Generator) -> Draws:
    """One run of `pm.sample_smc` at its defaults, with `draws` particles."""
    import pymc as pm

    program, _ = target.pymc_model()
    with quiet():
        run = pm.sample_smc(
            draws,
            model=program.model,
            chains=1,
            cores=1,
            random_seed=int(rng.integers(2**31)),
            progressbar=False,
            compute_convergence_checks=False,
        )
    return Draws(join([run.posterior[name] for name in program.names])[0], method="particles")


def pathfinder(target: HasPyMCModel, draws: int, rng: np.random.Generator) -> Draws:
    """One fit of pymc-extras' Pathfinder (Zhang et al. 2022) at its defaults.

    It resamples its paths' draws, so as in Stan each of the four is asked for `draws` of them.
    """
    program = _continuous(target, "Pathfinder")
    with quiet():
        try:
            from pymc_extras import fit_pathfinder
        except ImportError:
            raise InputError(_INSTALL_EXTRAS) from None
        try:
            fit = fit_pathfinder(
                program.model,
                num_draws=draws,
                num_draws_per_path=draws,
                random_seed=int(rng.integers(2**31)),
                progressbar=False,
                **in_this_process(fit_pathfinder),
            )
        except Exception as error:
            raise SamplerError(f"Pathfinder could not run: {describe(error)}") from error
    return Draws(join([fit.posterior[name] for name in program.names])[0], method="four paths")


def _continuous(target: HasPyMCModel, method: str) -> Program:
    import pymc as pm

    program, data = target.pymc_model()
    if discrete := program.model.discrete_value_vars:
        raise InputError(f"{method} does not support the discrete variable {discrete[0].name}")
    pm.set_data(data, model=program.model)
    return program


def _gaussian(
    program: Program,
    mean: Floats,
    factor: Floats,
    draws: int,
    rng: np.random.Generator,
    method: str,
) -> Draws:
    """Draws of mean + factor·z in the model's own variables, with their density there.

    A diagonal factor may be given as a vector.
    """

    def make() -> Any:
        import pytensor.tensor as pt

        model = program.model
        values = model.replace_rvs_by_values([model[name] for name in program.names])
        jacobian = model.logp(model.free_RVs) - model.logp(model.free_RVs, jacobian=False)
        row = pt.concatenate([*(plain(value).ravel() for value in values), [jacobian]])
        (joined,), point = Flat(program).of_one_vector([row])
        return compiled([point], joined)

    if not (np.isfinite(factor).all() and np.isfinite(mean).all()):
        raise SamplerError("the fit ran into NaN")
    expand, normal = program.once("expand", make), rng.standard_normal((draws, len(mean)))
    is_diagonal = factor.ndim == 1
    points = mean + (normal * factor if is_diagonal else normal @ factor.T)
    log_determinant = np.log(factor).sum() if is_diagonal else np.linalg.slogdet(factor)[1]
    with quiet():
        rows = np.array([expand(point) for point in points]).reshape(draws, -1)
    density = -(normal**2).sum(axis=1) / 2 - log_determinant - rows[:, -1]
    return Draws(rows[:, :-1], density, method=method)


SAMPLERS = {
    "advi": approximation("advi", advi),
    "fullrank-advi": approximation("fullrank-advi", partial(advi, full_rank=True)),
    "laplace": approximation("laplace", laplace),
    "pathfinder": approximation("pathfinder", pathfinder, independent=False),
    "smc": approximation("smc", smc, independent=False, particles=True),
}
