"""Whether models score the same observations in the same way, without which no elpd compares."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.special import logit

from pmbayes.base import limits
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError
from pmbayes.checking.target import Model, Observed

_JACOBIAN = "add the log of the transform's derivative to each observation's log density"
_LOGNORMAL = "a normal for the logs is a LogNormal (pm.LogNormal, or lognormal_lpdf in Stan)"
# Each holds up to a shift and a scale, so "log" serves every base, and standardised logs too.
_TRANSFORMS: dict[str, tuple[Callable[[Floats], Floats], str]] = {
    "a rescaling": (np.asarray, "rescale its location and scale instead"),
    "the log": (np.log, _LOGNORMAL),
    "the log of 1 plus each": (np.log1p, _JACOBIAN),
    "the square root": (np.sqrt, _JACOBIAN),
    "the logit": (logit, "a normal for the logits is a pm.LogitNormal"),
}
_FITS_ANY = 3  # with so few distinct values, some transform fits by chance


def shared(targets: Mapping[str, Model]) -> int:
    """How many observations the models have. They are refused unless they score them alike."""
    for name, target in targets.items():
        if unscored := target.unscored():
            raise InputError(f"model {name}: {unscored}")
    counts, seen = {}, {}
    for name, target in targets.items():
        point = target.example()[target.free_columns]
        counts[name], observed = target.pointwise(point[None, None]).size, target.observed(point)
        long_enough = [values for values in observed.values if len(values) >= counts[name]]
        seen[name] = replace(observed, values=long_enough or observed.values)
    first, *others = sorted(targets, key=lambda name: len(seen[name].values))
    for name in others:
        if counts[name] != counts[first]:
            why = f"they have {counts[first]:,} and {counts[name]:,} log-likelihood terms"
        elif not (why := _other_values({first: seen[first], name: seen[name]})):
            continue
        raise InputError(f"{first} and {name} do not have the same observations: {why}")
    for pair in combinations(targets, 2):
        _check_kinds({name: seen[name] for name in pair})
    return limits.whole("the number of observations", counts[first], 2, limits.OBSERVATIONS)


def _other_values(pair: Mapping[str, Observed]) -> str:
    """How the values of two models differ; empty if they do not."""
    (first, ours), (second, theirs) = pair.items()
    if ours.scale != theirs.scale:
        name = first if ours.scale else second
        return (
            f"{name} gives the density of {pair[name].scale}, and not that of its data y. In "
            f"log_lik, {_JACOBIAN}"
        )
    if ours.values and _are_among(ours.values, theirs.values):
        return ""
    if ours.values and _are_among([*map(np.sort, ours.values)], [*map(np.sort, theirs.values)]):
        return "their order differs"
    for transform, (function, fix) in _TRANSFORMS.items():
        for raw, changed in ((first, second), (second, first)):
            if any(
                _follows(y, function, x) for x in pair[raw].values for y in pair[changed].values
            ):
                return (
                    f"{changed} observes {transform} of the values of {raw}, and densities on two "
                    f"scales cannot be compared. Let {changed} observe the values themselves: {fix}"
                )
    return (
        "their values differ. If one observes a transform of the other's, let it observe the "
        f"values themselves, and {_JACOBIAN}"
    )


def _are_among(arrays: list[Floats], others: list[Floats]) -> bool:
    """Whether each array equals one of the `others`, up to the rounding of a 32-bit float."""
    return all(
        any(x.shape == y.shape and np.allclose(x, y, rtol=2e-7, atol=0) for y in others)
        for x in arrays
    )


def _follows(changed: Floats, function: Callable[[Floats], Floats], raw: Floats) -> bool:
    """Whether `changed` is a linear function of `function(raw)`, up to a file's rounding."""
    if changed.shape != raw.shape or len(np.unique(raw)) <= _FITS_ANY:
        return False
    with np.errstate(all="ignore"):
        return bool(abs(np.corrcoef(function(raw), changed)[0, 1]) > 1 - 1e-8)


def _check_kinds(pair: Mapping[str, Observed]) -> None:
    """Refuse a mass against a density: the difference would change with the data's units."""
    (first, ours), (second, theirs) = pair.items()
    if ours.masses is not None and theirs.masses is not None:
        if not (apart := ours.masses != theirs.masses).any():
            return
        has_mass = ours.masses[apart.argmax()]
        apart &= ours.masses == has_mass
        which = "the observations" if apart.all() else f"{apart.sum():,} of the observations"
    elif ours.kinds and theirs.kinds and ours.kinds != theirs.kinds:
        has_mass = ours.kinds == {"mass"} or theirs.kinds == {"density"}
        which = "some of the observations" if ours.kinds & theirs.kinds else "the observations"
    else:
        return
    mass, density = (first, second) if has_mass else (second, first)
    if pair[mass].kinds == {"mass"}:
        fix = (
            f"Give {density} a discrete likelihood, such as the probability of the interval that "
            'rounds to each value. A pm.CustomDist whose logp is a mass needs dtype="int64"'
        )
    else:
        fix = (
            "Give both the same bounds or the same point mass: pm.Censored or a hurdle "
            "distribution, or in Stan the same branches of log_lik"
        )
    raise InputError(
        f"{mass} gives {which} a probability mass, and {density} a density. A density changes with "
        f"the data's units, so the two cannot be ranked. {fix}"
    )
