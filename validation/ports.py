"""PyMC ports of six programs in posteriordb, and the bugs that can be planted in each.

`BUGS` maps each bug to the variable whose prior it is in, or to None if it is elsewhere.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

BUGS: dict[str, dict[str, str | None]] = {
    "arK": {
        "variance for sd": "alpha",
        "precision for sd": "beta",
        "extra Jacobian": "sigma",
        "normal for Cauchy": "sigma",
        "index off by one": None,
        "transposed matrix": None,
        "wrong datum": None,
    },
    "diamonds": {
        "variance for sd": "Intercept",
        "precision for sd": "sigma",
        "missing Jacobian": "sigma",
        "extra truncation": "b",
        "index off by one": None,
        "wrong datum": None,
    },
    "eight_schools": {
        "variance for sd": "mu",
        "precision for sd": "tau",
        "missing truncation": "tau",
        "missing Jacobian": "tau",
        "variance in the likelihood": None,
        "index off by one": None,
        "wrong datum": None,
    },
    "gp_pois_regr": {
        "scale for rate": "rho",
        "variance for sd": "alpha",
        "missing truncation": "alpha",
        "missing Jacobian": "rho",
        "transposed matrix": None,
        "wrong datum": None,
    },
    "hmm_example": {
        "index off by one": "mu",
        "missing truncation": "mu",
        "missing Jacobian": "mu",
        "other concentration": "theta1",
        "transposed matrix": None,
        "wrong datum": None,
    },
    "kidiq": {
        "variance for sd": "sigma",
        "scale for rate": "sigma",
        "missing Jacobian": "sigma",
        "wide normal for flat": "beta",
        "wide uniform for flat": "beta",
        "index off by one": None,
        "wrong datum": None,
    },
}


def port(folder: Path, bug: str = "") -> pm.Model:
    """The model of the program in `folder`, with one of its `BUGS` or with none."""
    data = {key: np.array(x) for key, x in json.loads((folder / "data.json").read_bytes()).items()}
    with pm.Model() as model:
        globals()[f"_{folder.name.lower()}"](data, bug)
    return model


def _seen(values: Any, bug: str, error: float) -> Any:
    """The observations, of which a bug changes one by `error`."""
    changed = values.copy()
    if bug == "wrong datum":
        changed[7] += error
    return changed


def _jacobian(variable: Any, bug: str) -> None:
    """What a prior written on the log scale leaves out, or adds."""
    if sign := {"missing Jacobian": -1, "extra Jacobian": 1}.get(bug):
        pm.Potential("jacobian", sign * pt.log(variable).sum())


def _ark(data: Any, bug: str) -> None:
    y, order = _seen(data["y"], bug, 0.01), int(data["K"])
    lags = np.column_stack([y[order - k : len(y) - k] for k in range(1, order + 1)])
    if bug == "index off by one":
        lags = np.roll(lags, 1, axis=1)
    if bug == "transposed matrix":
        lags = lags.T.reshape(lags.shape)
    alpha = pm.Normal("alpha", 0, 100 if bug == "variance for sd" else 10)
    beta = pm.Normal("beta", 0, 0.01 if bug == "precision for sd" else 10, shape=order)
    sigma = (pm.HalfNormal if bug == "normal for Cauchy" else pm.HalfCauchy)("sigma", 2.5)
    _jacobian(sigma, bug)
    pm.Normal("y", alpha + lags @ beta, sigma, observed=y[order:])


def _diamonds(data: Any, bug: str) -> None:
    x = data["X"][:, :-1] if bug == "index off by one" else data["X"][:, 1:]
    bounds = {"lower": -50} if bug == "extra truncation" else {}
    b = (pm.TruncatedNormal if bounds else pm.Normal)("b", 0, 1, shape=x.shape[1], **bounds)
    level = pm.StudentT("Intercept", nu=3, mu=8, sigma=100 if bug == "variance for sd" else 10)
    sigma = pm.HalfStudentT("sigma", nu=3, **{"lam" if bug == "precision for sd" else "sigma": 10})
    _jacobian(sigma, bug)
    pm.Normal("Y", level + (x - x.mean(axis=0)) @ b, sigma, observed=_seen(data["Y"], bug, 0.01))


def _eight_schools(data: Any, bug: str) -> None:
    errors = data["sigma"] ** 2 if bug == "variance in the likelihood" else data["sigma"]
    steps = pm.Normal("theta_trans", 0, 1, shape=8)
    mu = pm.Normal("mu", 0, 25 if bug == "variance for sd" else 5)
    if bug == "missing truncation":
        tau = pm.Cauchy("tau", 0, 5)
    else:
        tau = pm.HalfCauchy("tau", 0.04 if bug == "precision for sd" else 5)
    _jacobian(tau, bug)
    theta = pm.Deterministic("theta", mu + tau * steps)
    errors = np.roll(errors, 1) if bug == "index off by one" else errors
    pm.Normal("y", theta, errors, observed=_seen(data["y"], bug, 1))


def _gp_pois_regr(data: Any, bug: str) -> None:
    rho = pm.Gamma("rho", 25, 0.25 if bug == "scale for rate" else 4)
    _jacobian(rho, bug)
    if bug == "missing truncation":
        alpha = pm.Normal("alpha", 0, 2, initval=1)
    else:
        alpha = pm.HalfNormal("alpha", 4 if bug == "variance for sd" else 2)
    steps = pm.Normal("f_tilde", 0, 1, shape=len(data["x"]))
    distances = np.subtract.outer(data["x"], data["x"]) / rho
    covariance = alpha**2 * pt.exp(-(distances**2) / 2) + 1e-10 * np.eye(len(data["x"]))
    factor = pt.linalg.cholesky(covariance)
    f = pm.Deterministic("f", (factor.T if bug == "transposed matrix" else factor) @ steps)
    pm.Poisson("k", pt.exp(f), observed=_seen(data["k"], bug, 1))


def _hmm_example(data: Any, bug: str) -> None:
    first = pm.Dirichlet("theta1", np.full(2, 2.0 if bug == "other concentration" else 1.0))
    moves = pt.log(pt.stack([first, pm.Dirichlet("theta2", np.ones(2))]))
    transforms = pm.distributions.transforms
    order = transforms.Chain([transforms.log, transforms.ordered])
    order = transforms.ordered if bug == "missing truncation" else order
    means = [10, 3] if bug == "index off by one" else [3, 10]
    mu = pm.Normal("mu", means, 1, default_transform=order, initval=[3, 10])
    _jacobian(mu, bug)
    fits = pm.logp(pm.Normal.dist(mu, 1), _seen(data["y"], bug, 0.1)[:, None])
    forward, _ = pytensor.scan(
        lambda fit, before, moves: pt.logsumexp(before[:, None] + moves, axis=0) + fit,
        sequences=fits[1:],
        outputs_info=fits[0],
        non_sequences=moves.T if bug == "transposed matrix" else moves,
    )
    pm.Potential("likelihood", pt.logsumexp(forward[-1]))


def _kidiq(data: Any, bug: str) -> None:
    if bug == "wide normal for flat":
        beta = pm.Normal("beta", 0, 1000, shape=2)
    elif bug == "wide uniform for flat":
        beta = pm.Uniform("beta", -1000, 1000, shape=2)
    else:
        beta = pm.Flat("beta", shape=2)
    sigma = pm.HalfCauchy("sigma", {"variance for sd": 6.25, "scale for rate": 0.4}.get(bug, 2.5))
    _jacobian(sigma, bug)
    iq = np.roll(data["mom_iq"], 1) if bug == "index off by one" else data["mom_iq"]
    pm.Normal("kid_score", beta[0] + beta[1] * iq, sigma, observed=_seen(data["kid_score"], bug, 1))
