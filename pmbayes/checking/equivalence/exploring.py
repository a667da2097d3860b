"""Finds points wherever either posterior may have mass."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats, evenly
from pmbayes.base.errors import SamplerError
from pmbayes.checking.engine import Settings, Start
from pmbayes.checking.equivalence.correspondence import Correspondence, Edge
from pmbayes.checking.equivalence.points import Space
from pmbayes.checking.equivalence.side import Side

SHORT_RUN = Settings(draws=100, tune=120, target_accept=0.8, chains=1, low_rank=False)
_PILOT = Settings(draws=2, tune=30, target_accept=0.8, low_rank=False)
_PILOT_BOXES, _PILOTS_FROM_PRIORS = (3.0, 30.0), 2
_RADII = (1e-6, 1.0, 3.0, 8.0, 30.0)  # of boxes around 0 in the unconstrained space
_IN_EACH_BOX, _FROM_PRIOR = 12, 48


@dataclass(frozen=True, eq=False)
class Explored:
    """Rows of the first model.

    Attributes
    ----------
    near : posterior draws
    likely : draws of each prior, and the ends of pilot chains, which may lie in other modes
    far : points that are scattered over each model's support
    edges : by variable, the bounds of one model that the other's points broke
    """

    near: Floats
    likely: Floats
    far: Floats
    edges: dict[str, Edge]


def short_run(sides: Sequence[Side], rng: np.random.Generator) -> dict[int, Floats]:
    """Posterior draws of one side, by its index. Stan is preferred, as it is compiled by now.

    One is enough: where the other has more mass than this one, their difference changes.
    """
    preferred = int(sides[0].model.library != "stan" and sides[1].model.library == "stan")
    try:
        return {preferred: sides[preferred].run(SHORT_RUN, rng)[0]}
    except SamplerError:
        return {1 - preferred: sides[1 - preferred].run(SHORT_RUN, rng)[0]}


def explore(both: Correspondence, draws: dict[int, Floats], rng: np.random.Generator) -> Explored:
    """Gather points of both models, given the posterior `draws` of at least one."""

    def afforded(count: int) -> int:
        return max(round(count * both.effort), 2)

    sampled = next(iter(draws))
    own = {k: evenly(rows, afforded(SHORT_RUN.draws)) for k, rows in draws.items()}
    if 1 - sampled not in own:
        own[1 - sampled] = _finite(both.across(sampled, own[sampled]))
    likely = [_from_prior(side, afforded(_FROM_PRIOR), rng) for side in both.sides]
    starts = np.vstack([likely[sampled][:2], both.across(1 - sampled, likely[1 - sampled][:2])])
    ends = _pilots(both.sides[sampled], _finite(starts), rng)
    likely[sampled] = np.vstack([ends, likely[sampled]])
    far, edges = [], dict[str, Edge]()
    for k, side in enumerate(both.sides):
        known = np.vstack([own[k], likely[k]])
        far.append(_scattered(side, afforded(_IN_EACH_BOX), known, rng))
        if len(own[k]):
            rows = np.vstack([likely[k], far[k]])
            beyond = Space(side.free, np.vstack([own[k], rows])).pushed(own[k])
            edges |= both.check(k, own[k], np.vstack([rows, beyond]))

    def of_first(rows: Sequence[Floats]) -> Floats:
        return np.vstack([rows[0], _finite(both.across(1, rows[1]))])

    return Explored(own[0], of_first(likely), of_first(far), edges)


def _from_prior(side: Side, count: int, rng: np.random.Generator) -> Floats:
    return _finite(np.reshape(side.model.from_prior(count, rng), (-1, side.width)))


def _scattered(side: Side, count: int, known: Floats, rng: np.random.Generator) -> Floats:
    """Rows from each box. Discrete variables take their values from the `known` rows."""
    points = np.repeat(_RADII, count)[:, None] * rng.uniform(-1, 1, (count * len(_RADII), side.dim))
    if side.form.discrete.any() and len(known):
        values = side.form.unconstrain(rng.choice(known, len(points)))
        points = np.where(side.form.discrete, np.nan_to_num(values), points)
    return _finite(side.form.constrain(points))


def _pilots(side: Side, rows: Floats, rng: np.random.Generator) -> Floats:
    """Where short chains end that start at `rows` and in wide boxes."""
    model, ends = side.model, []
    engine, rows = model.engine(model.library), evenly(rows, _PILOTS_FROM_PRIORS)
    rows = rows[np.isfinite(side.form.unconstrain(rows)).all(axis=1)]
    padded = np.pad(rows, ((0, 0), (0, variables.width(model.variables) - side.width)))
    starts: list[Start] = [*_PILOT_BOXES, *(engine.locate(row[None], row)[0] for row in padded)]
    with suppress(SamplerError):  # none may be able to start so far out
        chains = engine.run(starts, _PILOT, int(rng.integers(2**31)), quick=True)
        ends = [chain.p[-1, : side.width] for chain in chains]
    return _finite(np.reshape(ends, (-1, side.width)))


def _finite(rows: Floats) -> Floats:
    return rows[np.isfinite(rows).all(axis=1)]
