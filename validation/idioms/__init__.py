"""Ports in which each side has its own language's idiom and names, and the bugs planted in each.

The Stan programs are in this folder, and the data are simulated.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

Data = dict[str, Any]


@dataclass(frozen=True)
class Port:
    """`bugs` maps each bug to the Stan name of the quantity whose prior it is in, or to None."""

    program: str
    data: Data
    define: Callable[[Data, str], None]
    bugs: dict[str, str | None]

    @property
    def stan(self) -> tuple[Path, Data]:
        """The Stan side, as `equivalent` takes it."""
        return Path(__file__).with_name(f"{self.program}.stan"), self.data

    def pymc(self, bug: str = "") -> pm.Model:
        """The PyMC side, with one of the `bugs` or with none."""
        with pm.Model() as model:
            self.define(self.data, bug)
        return model


def _grouped(groups: int, slopes: int, each: int = 10) -> Data:
    rng, group = np.random.default_rng([groups, slopes]), np.repeat(np.arange(groups), each)
    x = np.column_stack([np.ones(len(group)), rng.normal(size=(len(group), slopes - 1))])
    shared = rng.normal(size=(groups, 1))
    effects = np.linspace(1, -1, slopes) + 0.5 * (shared + rng.normal(size=(groups, slopes)))
    y = rng.normal((effects[group] * x).sum(axis=1), 0.6)
    return {"N": len(y), "J": groups, "K": slopes, "group": group + 1, "X": x, "y": y}


def _regression(columns: int) -> Data:
    rng = np.random.default_rng(columns)
    x = rng.normal(size=(60, 1)) + rng.normal(size=(60, columns)) * np.geomspace(0.3, 3, columns)
    y = rng.normal(1.5 + x @ np.linspace(-0.7, 0.7, columns), 0.8)
    return {"N": len(y), "K": columns, "X": x, "x": x[:, 0], "y": y}


def _two_clusters() -> Data:
    rng = np.random.default_rng(1)
    return {"N": 80, "y": rng.normal(rng.choice([-1.5, 2.0], 80, p=[0.65, 0.35]), 0.9)}


def _counts(groups: int, each: int, memory: float) -> Data:
    rng, level = np.random.default_rng(groups), np.zeros(groups)
    for k in range(groups):
        level[k] = memory * level[k - 1] + rng.normal(0, 0.45)
    group = np.repeat(np.arange(groups), each)
    return {
        "N": len(group),
        "J": groups,
        "group": group + 1,
        "y": rng.poisson(np.exp(2 + level[group])),
    }


def _slopes(data: Data, bug: str, *, centred: bool) -> None:
    size, groups = data["K"], data["J"]
    sd = pm.Exponential.dist(0.5 if bug == "scale for rate" else 2, shape=size)
    chol, _, _ = pm.LKJCholeskyCov("chol", n=size, eta=1 if bug == "eta" else 2, sd_dist=sd)
    chol = chol.T if bug == "transposed factor" else chol
    mean = pm.Normal("mean", 0, 25 if bug == "variance for sd" else 5, shape=size)
    if centred:
        effects = pm.MvNormal("effects", mean, cov=chol @ chol.T, shape=(groups, size))
    else:
        offsets = pm.Normal("offsets", shape=(groups, size))
        effects = pm.Deterministic("effects", mean + offsets @ chol.T)
    fitted = (effects[data["group"] - 1] * data["X"]).sum(axis=1)
    pm.Normal("y", fitted, pm.HalfNormal("noise", 2), observed=data["y"])


def _groups(data: Data, bug: str) -> None:
    mean = pm.Normal("mean", 0, 0.04 if bug == "precision for sd" else 5)
    if bug == "missing truncation":
        spread = pm.Cauchy("spread", 0, 2, initval=1)
    else:
        spread = (pm.HalfNormal if bug == "normal for Cauchy" else pm.HalfCauchy)("spread", 2)
    scale = spread**2 if bug == "variance for sd" else spread
    means = pm.Deterministic("means", mean + scale * pm.Normal("offsets", shape=data["J"]))
    noise = pm.Exponential("noise", 2 if bug == "scale for rate" else 0.5)
    pm.Normal("y", means[data["group"] - 1], noise, observed=data["y"])


def _line(data: Data, bug: str, *, logged: bool) -> None:
    """Stan has a Gamma prior on the precision, and this is written in the sd or its log."""
    intercept = pm.Normal("intercept", 0, 3)
    slope = pm.Normal("slope", 0, 9 if bug == "variance for sd" else 3)
    sd = pt.exp(pm.Flat("log_sd")) if logged else pm.HalfFlat("sd", initval=1)
    prior = pm.logp(pm.Gamma.dist(3, 0.5 if bug == "scale for rate" else 2), sd**-2)
    jacobian = 0 if bug == "missing Jacobian" else (-2 if logged else -3) * pt.log(sd)
    pm.Potential("prior", prior + jacobian)
    x = np.roll(data["x"], 1) if bug == "index off by one" else data["x"]
    pm.Normal("y", intercept + slope * x, sd, observed=data["y"])


def _plain_regression(data: Data, bug: str) -> None:
    intercept = pm.StudentT("intercept", nu=4 if bug == "degrees of freedom" else 3, sigma=5)
    slopes = pm.Normal("slopes", 0, 4 if bug == "variance for sd" else 2, shape=data["K"])
    noise = pm.Exponential("noise", 2 if bug == "scale for rate" else 0.5)
    y = data["y"] + 0.1 * (np.arange(data["N"]) == 7) * (bug == "wrong datum")
    pm.Normal("y", intercept + data["X"] @ slopes, noise, observed=y)


def _mixture(data: Data, bug: str) -> None:
    low, gap = pm.Flat("low"), pm.HalfFlat("gap", initval=2)
    centres = pm.Deterministic("centres", pt.stack([low, low + gap]))
    pm.Potential(
        "prior", pm.logp(pm.Normal.dist(0, 16 if bug == "variance for sd" else 4), centres)
    )
    weights = pm.Dirichlet("weights", [2, 3] if bug == "swapped counts" else [3, 2])
    noise = pm.LogNormal("noise", 0, 0.5)
    if bug == "extra Jacobian":
        pm.Potential("jacobian", pt.log(noise))
    pm.NormalMixture("y", weights, centres, noise, observed=data["y"])


def _zero_sum(data: Data, bug: str) -> None:
    intercept = pm.Normal("intercept", 0 if bug == "prior mean" else 1, 2)
    spread = pm.Exponential("spread", 0.5 if bug == "scale for rate" else 2)
    effects = pm.ZeroSumNormal("effects", spread, shape=data["J"])
    if bug == "one dimension too many":
        pm.Potential("extra", -pt.log(spread))
    group = np.roll(data["group"], 1) if bug == "index off by one" else data["group"]
    pm.Poisson("y", pt.exp(intercept + effects[group - 1]), observed=data["y"])


def _autoregression(data: Data, bug: str) -> None:
    intercept = pm.Normal("intercept", 1, 2)
    rho = pm.TruncatedNormal(
        "rho", 0.5, 0.09 if bug == "variance for sd" else 0.3, lower=-1, upper=1
    )
    step = pm.Exponential("step", 0.5 if bug == "scale for rate" else 2)
    first = pm.Normal.dist(0, step if bug == "start not stationary" else step / pt.sqrt(1 - rho**2))
    level = pm.AR("level", rho[None], step, init_dist=first, ar_order=1, shape=data["N"])
    pm.Poisson("y", pt.exp(intercept + level), observed=data["y"])


def _slope_bugs(correlation: str) -> dict[str, str | None]:
    priors = {"eta": correlation, "scale for rate": "tau", "variance for sd": "gamma"}
    return {**priors, "transposed factor": None}


_LINE_BUGS = {
    "variance for sd": "beta",
    "scale for rate": "tau",
    "missing Jacobian": "tau",
    "index off by one": None,
}
PORTS = {
    "2 varying slopes with LKJ, non-centred in Stan": Port(
        "slopes_2", _grouped(12, 2), partial(_slopes, centred=True), _slope_bugs("L_Omega")
    ),
    "4 varying slopes with LKJ, centred in Stan": Port(
        "slopes_4", _grouped(21, 4), partial(_slopes, centred=False), _slope_bugs("Omega")
    ),
    "group means, centred against non-centred": Port(
        "groups",
        _grouped(10, 1),
        _groups,
        {
            "precision for sd": "mu",
            "normal for Cauchy": "tau",
            "missing truncation": "tau",
            "scale for rate": "sigma_y",
            "variance for sd": None,
        },
    ),
    "precision against sd": Port(
        "precision", _regression(1), partial(_line, logged=False), _LINE_BUGS
    ),
    "precision against log sd": Port(
        "precision", _regression(1), partial(_line, logged=True), _LINE_BUGS
    ),
    "a regression, by QR in Stan": Port(
        "qr",
        _regression(5),
        _plain_regression,
        {
            "degrees of freedom": "alpha",
            "variance for sd": "beta",
            "scale for rate": "sigma_y",
            "wrong datum": None,
        },
    ),
    "an ordered mixture": Port(
        "mixture",
        _two_clusters(),
        _mixture,
        {"variance for sd": "mu", "swapped counts": "theta", "extra Jacobian": "sigma_y"},
    ),
    "a sum-to-zero effect": Port(
        "zero_sum",
        _counts(8, 6, 0),
        _zero_sum,
        {
            "prior mean": "alpha",
            "scale for rate": "tau",
            "one dimension too many": "tau",
            "index off by one": None,
        },
    ),
    "an AR(1), non-centred in Stan": Port(
        "autoregression",
        _counts(97, 1, 0.7),
        _autoregression,
        {"variance for sd": "phi", "scale for rate": "tau", "start not stationary": None},
    ),
}
