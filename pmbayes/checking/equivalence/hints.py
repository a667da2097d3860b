"""Explain a difference of log densities by the terms that common mistakes add."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.checking.equivalence.difference import Difference

_TERMS: dict[str, Callable[[Floats], Floats]] = {
    "log({})": np.log,
    "{}": lambda x: x,
    "{}²": np.square,
    "|{}|": np.abs,
    "1/{}": np.reciprocal,
    "1/{}²": lambda x: x**-2,
    "log(1 − {})": lambda x: np.log1p(-x),
    "log({})²": lambda x: np.log(x) ** 2,
}
_CAUSES = {
    ("log({})",): "a Jacobian, or another shape parameter?",
    ("log({})", "log(1 − {})"): "the Jacobian of a logit, or other Beta parameters?",
    ("{}",): "a scale for a rate, or another prior mean?",
    ("|{}|",): "a scale for a rate?",
    ("1/{}",): "a scale for a rate?",
    ("{}²",): "a variance or a precision for an sd?",
    ("{}", "{}²"): "a normal prior with another mean or sd?",
    ("log({})", "log({})²"): "a lognormal prior with another mean or sd?",
}
_ENTRIES = 50  # the entries of a variable no larger than this are also tried one by one
_LEAST_MOVES = 8  # a fit of two terms needs this many moves that change the difference
_EXACT, _SHARE = 1e-3, 0.9  # the relative error of a fit, and the share of moves that must meet it


def hint(difference: Difference, variable: int) -> str:
    """The fewest terms that explain how the difference changes with a variable, if two can."""
    moves, columns = difference.moves, difference.space.columns[variable]
    usable_moves = (moves.variable == variable) & np.isfinite(difference.change)
    change, allowance = difference.change[usable_moves], difference.allowance[usable_moves]
    start, end = (moves.points[rows[usable_moves]][:, columns] for rows in (moves.start, moves.end))
    if (np.abs(change) > allowance).sum() < _LEAST_MOVES:
        return ""
    for count in (1, 2):
        for name, entries in _entry_sets(difference, variable):
            with np.errstate(all="ignore"):
                steps = {
                    form: (term(end[:, entries]) - term(start[:, entries])).sum(axis=1)
                    for form, term in _TERMS.items()
                }
            usable = [form for form, step in steps.items() if np.isfinite(step).all()]
            for forms in combinations(usable, count):
                factors = _fit(np.column_stack([steps[form] for form in forms]), change, allowance)
                if factors is not None:
                    return _hint_text(name, forms, factors, is_sum=len(entries) > 1)
    return ""


def _entry_sets(difference: Difference, variable: int) -> Iterator[tuple[str, list[int]]]:
    """The whole variable, and then each of its entries."""
    described = difference.space.variables[variable]
    yield described.name, list(range(described.size))
    if 1 < described.size <= _ENTRIES:
        yield from ((name, [k]) for k, name in enumerate(described.names))


def _fit(steps: Floats, change: Floats, allowance: Floats) -> Floats | None:
    """Least squares on relative errors, since the moves differ in size by many orders."""
    scale = np.abs(change) + allowance / _EXACT
    factors = np.linalg.lstsq(steps / scale[:, None], change / scale)[0]
    fits = np.abs(steps @ factors - change) < _EXACT * scale
    return factors if fits[np.abs(change) > allowance].mean() >= _SHARE else None


def _hint_text(name: str, forms: tuple[str, ...], factors: Floats, *, is_sum: bool) -> str:
    terms = [f"sum({form})" if is_sum else form for form in forms]
    text = " ".join(f"{x:+.4g}·{term.format(name)}" for x, term in zip(factors, terms, strict=True))
    cause = _CAUSES.get(forms, "another prior?")
    if forms == ("log({})",) and abs(abs(factors[0]) - 1) < _EXACT:
        cause = "a Jacobian?"
    return f"{text.replace('·1/', '/')}: {cause}"
