"""`equivalent` across parameterisations and names, on models that are written out in NumPy.

They need no compiling. test_ports.py and the manual's example have Stan and PyMC.
"""

import numpy as np
import pytest

from pmbayes.base.variables import Variable, numbered
from pmbayes.checking.engine import Chain, Engine
from pmbayes.checking.equivalence import pairing
from pmbayes.checking.equivalence.comparison import by_densities
from pmbayes.checking.equivalence.correspondence import NotComparable
from pmbayes.checking.equivalence.side import Side
from pmbayes.checking.target import Model
from tests.support import Z, rng

pytestmark = pytest.mark.thorough

Y = np.array([-1.0, 0.5, 3.0])


def normal(x, mean, sd):
    return -(((x - mean) / sd) ** 2) / 2 - np.log(np.abs(sd))


def gamma(x, shape, scale=1.0):
    return (shape - 1) * np.log(x) - x / scale


class Written(Model, Engine):
    """`define(**free)` gives the terms of the log density, and the derived variables."""

    def __init__(self, name, define, sizes, positive=()):
        self._define, self._sizes = define, sizes
        self._logged = np.repeat([key in positive for key in sizes], list(sizes.values()))
        self.dim, self.discrete = len(self._logged), np.zeros(len(self._logged), bool)
        found = self._evaluate(np.ones((1, self.dim)))[1]
        shapes = {key: (numbered(x.shape[1]),) * (x.shape[1] > 1) for key, x in found.items()}
        super().__init__(name, None, [Variable(x, shapes[x], free=x in sizes) for x in found])
        self.all_variables = self.variables

    def _evaluate(self, rows):
        parts = np.split(rows, np.cumsum(list(self._sizes.values()))[:-1], axis=1)
        free = dict(zip(self._sizes, parts, strict=True))
        terms, derived = self._define(**free)
        return sum(term.sum(axis=1) for term in terms), free | derived

    def density_anywhere(self, rows):
        inside = (rows[:, self._logged] > 0).all(axis=1)
        return np.where(inside, np.fmax(self._evaluate(rows)[0], -np.inf), np.nan)

    def unconstrained(self, held, *, fast):
        return Form(self, [variable.name for variable in held])

    def engine(self, library):
        return self

    def locate(self, rows, like):
        return list(rows)

    def run(self, starts, settings, seed, *, quick=False):
        """Independent draws, from the last states of many chains of Metropolis."""
        form, source = Form(self, [x.name for x in self.variables]), rng(seed)
        x = source.normal(size=(len(starts) * settings.draws, self.dim))
        density = form.log_density(x)
        for _ in range(10 if quick else 400):
            moved = x + source.normal(size=x.shape) * source.choice([0.1, 0.4, 1], (len(x), 1))
            there = form.log_density(moved)
            taken = np.log(source.random(len(x))) < there - density
            x[taken], density[taken] = moved[taken], there[taken]
        return [
            Chain(p, p, None, None, None, None, 0) for p in np.split(form.constrain(x), len(starts))
        ]

    def constants(self):
        return []

    density = example = likelihood = observed = pointwise = unscored = None


class Form:
    def __init__(self, model, names):
        self._model, self._names, self.dim, self.discrete = model, names, model.dim, model.discrete

    def _rows(self, points):
        return np.where(self._model._logged, np.exp(points), points)

    def log_density(self, points):
        jacobian = points[:, self._model._logged].sum(axis=1)
        return np.fmax(self._model.density_anywhere(self._rows(points)) + jacobian, -np.inf)

    def constrain(self, points, columns=slice(None)):
        values = self._model._evaluate(self._rows(points))[1]
        return np.hstack([values[name] for name in self._names])[:, columns]

    def unconstrain(self, rows):
        return np.where(self._model._logged, np.log(rows), rows)


def compare(first, second, **renames):
    with np.errstate(all="ignore"):
        sides = Side(first), Side(second)
        return by_densities(sides, pairing.by_names(sides, renames).pairs, 1e-6, 1, lambda _: None)


def centred():
    def define(mu, tau, theta):
        prior = [normal(mu, 0, 3), gamma(tau, 6, scale=0.25)]
        return [*prior, normal(theta, mu, tau), normal(Y, theta, 1)], {}

    return Written("centred", define, {"mu": 1, "tau": 1, "theta": 3}, ["tau"])


def non_centred(bug="", names=("mu", "tau", "theta")):
    def define(z, **free):
        mu, tau = free.values()
        theta = mu + tau * z
        prior = [
            normal(mu, 0.5 if bug == "mu" else 0, 3),
            gamma(np.abs(tau), 6, scale=0.3 if bug == "tau" else 0.25),
            normal(z, 0, 1.2 if bug == "z" else 1),
        ]
        return [*prior, normal(Y, theta, 1.3 if bug == "noise" else 1)], {names[2]: theta}

    positive = [] if bug == "bound" else [names[1]]
    return Written("non-centred", define, {names[0]: 1, names[1]: 1, "z": 3}, positive)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("bug", "at_fault"),
    [("", []), ("mu", ["mu"]), ("tau", ["tau"]), ("z", ["z"]), ("noise", ["theta"])],
)
def test_only_the_quantity_at_fault_is_named_whichever_model_is_first(bug, at_fault, order):
    found = compare(*[centred(), non_centred(bug)][::order])
    assert (found.verdict, found.variables) == ("differs" if bug else "match", at_fault)
    assert found.method == "change of variables" and not found.pairs


@pytest.mark.parametrize("order", [1, -1])
def test_a_missing_bound_is_found_whichever_model_lacks_it(order):
    found = compare(*[centred(), non_centred("bound")][::order])
    assert (found.verdict, found.variables) == ("differs", ["tau"])
    assert "only non-centred allows tau = -" in found.reason


def test_names_are_paired_and_the_printed_flags_give_the_same_verdict():
    other = non_centred(names=("mean", "spread", "means"))
    found = compare(centred(), other)
    assert found.verdict == "match" and "--rename spread=tau" in found.reason
    assert found.pairs == {"mean": "mu", "spread": "tau", "means": "theta"}
    assert compare(centred(), other, **found.pairs).verdict == "match"


def test_a_guess_gives_differs_only_where_the_other_variables_confirm_it():
    names = ("mean", "spread", "means")
    confirmed = compare(centred(), non_centred("tau", names))
    assert (confirmed.verdict, confirmed.variables) == ("differs", ["tau"])
    first = Written("a", lambda a: ([normal(a, 0, 1)], {}), {"a": 1})
    second = Written("b", lambda b: ([normal(b, 0, 1.2)], {}), {"b": 1})
    unconfirmed = compare(first, second)
    assert unconfirmed.verdict == "inconclusive" and "--rename b=a" in unconfirmed.reason
    assert compare(first, second, b="a").verdict == "differs"


def test_look_alikes_are_told_apart_by_the_densities():
    """Their posteriors have the same quantiles, to within the noise of a short run."""

    def vector(beta):
        return [normal(beta, [0.02, 0, -0.02], 1), -beta[:, :1] * beta[:, 1:2] / 20], {}

    def scalars(c, a, b):
        return vector(np.hstack([a, b, c]))

    found = compare(
        Written("v", vector, {"beta": 3}), Written("s", scalars, dict.fromkeys("cab", 1))
    )
    assert (found.verdict, found.method) == ("match", "log densities")
    assert found.pairs == {"a": "beta[0]", "b": "beta[1]", "c": "beta[2]"}


def test_a_precision_is_paired_with_the_log_of_an_sd():
    def precision(tau):
        return [gamma(tau, 3), normal(Y, 0, tau**-0.5)], {}

    def logged(log_sd):
        return [*precision(np.exp(-2 * log_sd))[0], -2 * log_sd], {}

    found = compare(
        Written("p", precision, {"tau": 1}, ["tau"]), Written("l", logged, {"log_sd": 1})
    )
    assert (found.verdict, found.pairs) == ("match", {"exp(log_sd)": "inv_sqrt(tau)"})


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("fold", [0, 40])
def test_a_square_is_never_compared_as_if_it_were_one_to_one(order, fold):
    """The densities agree on each branch, and only one has the second model's mass."""

    def root(s):
        return [normal(s, fold + 1, 1)], {"v": (s - fold) ** 2}

    def square(v):
        return [normal(v**0.5, 1, 1), -np.log(v) / 2], {}

    with pytest.raises(NotComparable, match="not one to one"):
        compare(
            *[Written("root", root, {"s": 1}), Written("square", square, {"v": 1}, ["v"])][::order]
        )


@pytest.mark.parametrize("order", [1, -1])
def test_mass_that_one_model_cannot_reach_is_no_match(order):
    def whole(x):
        return [normal(x, 1, 1)], {}

    def half(u):
        return [normal(np.exp(u), 1, 1), u], {"x": np.exp(u)}

    with pytest.raises(NotComparable, match="whole has mass at values of x not found in half"):
        compare(*[Written("whole", whole, {"x": 1}), Written("half", half, {"u": 1})][::order])


def test_the_effects_error_covers_a_known_shift_and_claims_no_other():
    def model(mean):
        return Written(
            str(mean), lambda a, b: ([normal(a, mean, 1), normal(b, 0, 1)], {}), {"a": 1, "b": 20}
        )

    effect = compare(model(0), model(0.3)).effect
    assert (effect.shifted, effect.clear) == ("a", ["shift"])
    assert abs(effect.shift - 0.3) < Z * effect.shift_mcse < 0.15
    assert "± " in str(effect)


def with_derived(name, formula, names="ab"):
    def define(**free):
        a, b = free.values()
        return [normal(a, 0, 1), normal(b, 0, 1)], {"q": formula(a, b)}

    return Written(name, define, dict.fromkeys(names, 1))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda a, b: 1.0 * (a > 1), lambda a, b: 1.0 * (a > 1.3)),
        (lambda a, b: a, lambda a, b: a + np.nan),
        (lambda a, b: np.hstack([1e5 + a, b / 1e3]), lambda a, b: np.hstack([1e5 + a, b / 2e3])),
    ],
    ids=["a threshold", "NaN", "a small entry"],
)
def test_a_derived_quantity_that_differs_is_found(first, second):
    found = compare(with_derived("first", first), with_derived("second", second))
    assert (found.verdict, found.variables) == ("differs", ["q"])


def test_a_random_quantity_is_not_compared():
    source = rng()
    sides = [with_derived(name, lambda a, b: source.normal(300 + 0 * a, 0.1)) for name in "xy"]
    found = compare(*sides)
    assert (found.verdict, found.not_compared) == ("match", ["q"])


@pytest.mark.parametrize("formula", [lambda a, b: a + 2 * b, lambda a, b: 2 * a + b])
def test_exchangeable_variables_are_paired_by_a_quantity_that_both_name(formula):
    def indicators(a, b):
        return np.hstack([1.0 * (formula(a, b) > cut) for cut in (-1, 0, 1)])

    first = with_derived(
        "first", lambda a, b: np.hstack([1.0 * (a + 2 * b > x) for x in (-1, 0, 1)])
    )
    assert compare(first, with_derived("second", indicators, "uv")).verdict == "match"
