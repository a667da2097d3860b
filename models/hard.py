"""Six posteriors on which samplers fail. Each has exact draws, which do not use its model."""

import numpy as np
import pymc as pm
from scipy import stats
from scipy.fft import dct

from pmbayes.base.arrays import Floats

Rng = np.random.Generator
Exact = dict[str, Floats]


def funnel() -> pm.Model:
    """Neal's (2003), in 10 dimensions. No one step size suits both its neck and its mouth."""
    with pm.Model() as model:
        v = pm.Normal("v", 0, 3)
        pm.Normal("x", 0, pm.math.exp(v / 2), shape=9)
    return model


def funnel_draws(count: int, rng: Rng) -> Exact:
    """Exact draws: v, and then x given v."""
    v = 3 * rng.standard_normal(count)
    return {"v": v, "x": np.exp(v / 2)[:, None] * rng.standard_normal((count, 9))}


def banana() -> pm.Model:
    """The twisted Gaussian of Haario, Saksman and Tamminen (1999): a long, curved ridge."""
    with pm.Model() as model:
        x = pm.Normal("x", 0, 10)
        pm.Normal("y", 0.03 * (x**2 - 100), 1)
    return model


def banana_draws(count: int, rng: Rng) -> Exact:
    """Exact draws, by bending a standard normal."""
    along, across = rng.standard_normal((2, count))
    return {"x": 10 * along, "y": 3 * (along**2 - 1) + across}


# The effects of coaching in eight schools, with their standard errors (Rubin 1981).
EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
_PROPOSALS = 100_000  # in one batch, of which about 3% are kept


def eight_schools() -> pm.Model:
    """Rubin's model in its centred form, which has a funnel where tau is small."""
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = pm.Normal("theta", mu, tau, shape=8)
        pm.Normal("y", theta, ERRORS, observed=EFFECTS)
    return model


def eight_schools_draws(count: int, rng: Rng) -> Exact:
    """Exact draws: tau by rejection from its prior, and then the rest, which is Gaussian."""

    def given(tau: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """mu's mean and precision; and the data's log determinant and χ², without mu and theta."""
        weights = 1 / (ERRORS**2 + tau[:, None] ** 2)
        precision = 1 / 25 + weights.sum(axis=1)
        mean = weights @ EFFECTS / precision
        log_determinant = np.log(precision) - np.log(weights).sum(axis=1)
        return mean, precision, log_determinant, weights @ EFFECTS**2 - precision * mean**2

    tau, least = np.empty(0), given(np.zeros(1))[2]  # the determinant only grows with tau
    for _ in range(count):
        proposed = 5 * np.abs(rng.standard_cauchy(_PROPOSALS))
        *_, log_determinant, chi_square = given(proposed)
        kept = 2 * rng.exponential(size=_PROPOSALS) > log_determinant - least + chi_square
        if len(tau := np.append(tau, proposed[kept])[:count]) == count:
            break
    mean, precision, *_ = given(tau)
    mu = rng.normal(mean, precision**-0.5)[:, None]
    trust = tau[:, None] ** 2 / (tau[:, None] ** 2 + ERRORS**2)  # in a school's own estimate
    theta = rng.normal(mu + trust * (EFFECTS - mu), ERRORS * trust**0.5)
    return {"mu": mu[:, 0], "tau": tau, "theta": theta}


# Mirror images would have the same second moment, and the squared bias would miss a lost mode.
WEIGHTS, CENTRES = np.array([0.7, 0.3]), np.array([-4.0, 10.0])


def mixture() -> pm.Model:
    """Two Gaussians of unequal weight, 14 sd apart. A chain stays in the one that it meets."""
    with pm.Model() as model:
        pm.NormalMixture("x", WEIGHTS, CENTRES, 1)
        pm.Normal("y", 0, 1)
    return model


def mixture_draws(count: int, rng: Rng) -> Exact:
    """Exact draws: a component, and then a point of it."""
    return {"x": rng.normal(rng.choice(CENTRES, count, p=WEIGHTS)), "y": rng.normal(size=count)}


# The columns are the principal axes: cosine waves, so that none lies along a coordinate.
AXES = dct(np.diag(np.geomspace(10, 0.1, 10)), norm="ortho", axis=0)


def ill_conditioned() -> pm.Model:
    """A Gaussian in 10 dimensions, whose covariance has the condition number 10,000."""
    with pm.Model() as model:
        pm.MvNormal("x", np.zeros(10), AXES @ AXES.T)
    return model


def ill_conditioned_draws(count: int, rng: Rng) -> Exact:
    """Exact draws: a standard normal along each axis."""
    return {"x": rng.standard_normal((count, 10)) @ AXES.T}


def heavy_tails() -> pm.Model:
    """Student's t in 10 dimensions. With ν = 5, the variance of a square is just finite."""
    with pm.Model() as model:
        pm.MvStudentT("x", nu=5, mu=np.zeros(10), scale=np.eye(10))
    return model


def heavy_tails_draws(count: int, rng: Rng) -> Exact:
    """Exact draws, by SciPy."""
    return {"x": stats.multivariate_t(np.zeros(10), df=5).rvs(count, rng).reshape(count, 10)}


def build(name: str) -> pm.Model:
    """A problem by name. It carries its exact draws, and the variables that they are right for."""
    function = name.replace("-", "_")
    model = globals()[function]()
    model.pmbayes_name = name  # `model.name` would prefix every variable
    model.pmbayes_exact = globals()[f"{function}_draws"], list(model.named_vars.values())
    return model
