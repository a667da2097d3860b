"""Two models with different free variables, compared through quantities that determine them.

Let g(u) be those quantities at an unconstrained point u of the first model, and h(v) the same in
the second. If both maps are one to one, g(u) = h(v) defines v(u), and the second model's density
at u is p(v) |det ∂v/∂u|. With J the Jacobians, ∂v/∂u solves J_h ∂v/∂u = J_g.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from pmbayes.base.arrays import Bools, Floats, evenly
from pmbayes.base.errors import listing
from pmbayes.checking.equivalence.correspondence import (
    MASS,
    Correspondence,
    Densities,
    Edge,
    NotComparable,
    SameVariables,
    free_columns,
)
from pmbayes.checking.equivalence.maps import QuantityMap, Slopes, Span, times
from pmbayes.checking.equivalence.side import Side
from pmbayes.checking.equivalence.terms import Pair, Term

MOST_DIMENSIONS = 500  # the cost of a point grows with their cube
_PRECISE = 1e-4  # an error of the difference that is small enough to go by
_RADII = (1.0, 3.0, 10.0, 100.0, 1000.0)  # of the boxes from which a second solution is sought
_REMOTE = 1_000  # nats under the best point, past which little is spent on a solution
_APART = 1e-3  # two solutions that differ by this much, relatively, are not the same


class ChangeOfVariables(Correspondence):
    """Two models that are `determined_by` some of their pairs."""

    method = "change of variables"
    effort = 0.15

    def __init__(
        self, sides: tuple[Side, Side], pairs: Sequence[Pair], determined_by: Sequence[Pair]
    ) -> None:
        super().__init__(sides, pairs)
        self.determined_by = list(determined_by)
        terms = [[pair.terms[k] for pair in determined_by] for k in (0, 1)]
        seen = [np.hstack([x.of(side.examples) for x in terms[k]]) for k, side in enumerate(sides)]
        positive = ~(np.vstack(seen) <= 0).any(axis=0)
        varies = np.nanstd(seen[0], axis=0) > 1e-12 * np.nanmax(np.abs(seen[0]), axis=0)
        constants = [np.nanmean(x[:, ~varies], axis=0) for x in seen]
        self._constants_agree = np.allclose(constants[0], constants[1])
        self._plain = [QuantityMap(side, terms[k]) for k, side in enumerate(sides)]
        self._maps = [QuantityMap(side, terms[k], varies, positive) for k, side in enumerate(sides)]
        self._starts = [side.example_rows[0] for side in sides]  # until a posterior draw is known
        self._signs: set[float] = set()  # of det ∂v/∂u

    @property
    def derived_pairs(self) -> list[Pair]:
        """Guessed pairs are among the `pairs` only if they were seen to agree."""
        unsolved = [x for x in self.pairs if x not in self.determined_by and not x.guessed]
        return unsolved if self._constants_agree else self.pairs

    def densities(self, rows: Floats) -> Densities:
        first, second = self.sides
        values, errors = np.full((len(rows), 2), np.nan), np.zeros(len(rows))
        inside = np.isfinite(ours := first.form.unconstrain(rows)).all(axis=1)
        values[inside, 0], values[inside, 1] = first.fast_form.log_density(ours[inside]), -np.inf
        remote = ~(values[:, 0] > np.fmax.reduce(values[:, 0], initial=-np.inf) - _REMOTE)
        errors[inside], theirs = np.inf, self._solved(0, ours, remote)
        solved = np.flatnonzero(np.isfinite(theirs).all(axis=1))
        for batch in self._maps[0].batches(len(solved)):
            at = solved[batch]
            log_ratio, errors[at] = self._log_ratio(ours[at], theirs[at])
            values[at, 1] = second.fast_form.log_density(theirs[at]) + log_ratio
        return Densities(values, errors)

    def across(self, side: int, rows: Floats) -> Floats:
        points = self._solved(side, self.sides[side].form.unconstrain(rows))
        other, solved = self.sides[1 - side], np.isfinite(points).all(axis=1)
        found = np.full((len(rows), other.width), np.nan)
        found[solved] = other.fast_form.constrain(points[solved], np.arange(other.width))
        return found

    def check(self, side: int, draws: Floats, rows: Floats) -> dict[str, Edge]:
        own, other = self.sides[side], self.sides[1 - side]
        points = own.form.unconstrain(np.vstack([draws, rows]))
        points = points[np.isfinite(points).all(axis=1)]
        density = own.fast_form.log_density(points)
        has_mass = density > np.quantile(density[: len(draws)], 0.1) - MASS
        self._starts[side] = draws[0]
        self._check_one_to_one(side, points[has_mass])
        wanted = self._with_shared_values(side, points)
        rejected = ~np.isfinite(other.form.unconstrain(wanted)).all(axis=1)
        tried = np.flatnonzero(has_mass | (rejected & np.isfinite(density)))
        lost = tried[np.isnan(self._solved(side, points[tried])).any(axis=1)]
        edges = self._edges(side, wanted[lost[rejected[lost]]])
        if not edges and has_mass[lost].any():
            raise NotComparable(
                f"{own.name} has mass at values of {self._names} not found in {other.name}"
            )
        return edges

    def check_orientation(self) -> None:
        """Raise `NotComparable` if the determinant changed its sign, as it does at a fold."""
        if len(self._signs) > 1:
            raise NotComparable(f"The models' parameters are not one to one with {self._names}")

    @property
    def _names(self) -> str:
        return listing(dict.fromkeys(pair.name for pair in self.determined_by))

    def _solved(self, side: int, points: Floats, remote: Bools | None = None) -> Floats:
        """The other side's points at which the shared quantities are as at these."""
        other, usable = self.sides[1 - side], np.isfinite(points).all(axis=1)
        starts = other.form.unconstrain(self._with_shared_values(side, points[usable]))
        if (outside := ~np.isfinite(starts).all(axis=1)).any():
            starts[outside] = other.form.unconstrain(self._starts[1 - side][None])
        found, targets = np.full((len(points), other.dim), np.nan), self._maps[side](points[usable])
        brief = None if remote is None else remote[usable]
        found[usable] = self._maps[1 - side].solve(targets, starts, brief=brief)
        return found

    def _with_shared_values(self, side: int, points: Floats) -> Floats:
        """Rows of the other side, in which its shared free variables are as at these points."""
        other, values = self.sides[1 - side], self._plain[side](points)
        rows, first = np.tile(self._starts[1 - side], (len(points), 1)), 0
        for term in (pair.terms[1 - side] for pair in self.determined_by):
            if term.is_free:
                rows[:, free_columns(other, term)] = values[:, first : first + term.entries.size]
            first += term.entries.size
        return rows

    def _log_ratio(self, ours: Floats, theirs: Floats) -> tuple[Floats, Floats]:
        """log |det ∂v/∂u| and its error. Any left inverse of J_h turns both Jacobians square."""
        values = [self._maps[0](ours), self._maps[1](theirs)]
        slopes = [self._maps[0].slopes(ours, values[0]), self._maps[1].slopes(theirs, values[1])]
        inverse = self._maps[1].left_inverse(slopes[1].jacobian, values[1])
        (sign, ours_log, error), (other_sign, theirs_log, other_error) = (
            _log_determinant(inverse, x) for x in slopes
        )
        error += other_error + np.abs(times(inverse, values[0] - values[1])).sum(axis=1)
        known = np.isfinite(error + ours_log - theirs_log)
        self._signs.update((sign * other_sign)[known & (error < _PRECISE)])
        return np.where(known, ours_log - theirs_log, -np.inf), np.where(known, error, np.inf)

    def _check_one_to_one(self, side: int, points: Floats) -> None:
        """Seek a second point with the same shared quantities, from mirrored and random starts."""
        own, function = self.sides[side], self._maps[side]
        shared = [pair.terms[side] for pair in self.determined_by if pair.terms[side].is_free]
        if sum(term.entries.size for term in shared) == own.width:
            return
        rng, some = np.random.default_rng(0), evenly(points, 2 * len(_RADII))
        boxes = np.resize(_RADII, (len(some), 1)) * rng.uniform(-1, 1, some.shape)
        starts, points = np.vstack([-some[::2], boxes]), np.vstack([some[::2], some])
        again = function.solve(values := function(points), starts)
        apart = (np.abs(again - points) > _APART * (1 + np.abs(points))).any(axis=1)
        # Where the map is nearly flat, rounding alone parts two solutions, and those between agree.
        between = function((again[apart] + points[apart]) / 2)
        differ = ~np.isclose(between, values[apart], rtol=1e-6, atol=1e-9).all(axis=1)
        if np.isfinite(own.fast_form.log_density(again[apart][differ])).any():
            raise NotComparable(
                f"The parameters of {own.name} are not one to one with {self._names}"
            )

    def _edges(self, side: int, rejected: Floats) -> dict[str, Edge]:
        """The shared variables whose values, in these rows, break the other's declared bounds."""
        other, edges = self.sides[1 - side], {}
        for pair in self.determined_by:
            if not (term := pair.terms[1 - side]).is_free or not len(rejected):
                continue
            columns = free_columns(other, term)
            # A bound must lie well inside the way to the value, and so not be met by rounding.
            outside = ~self._allows(other, rejected, columns, 0.99)
            outside &= self._allows(other, rejected, columns, 1e-12 / (1 + np.abs(rejected).max()))
            outside &= self._allows(other, other.example_rows[1:2], columns, 0.5)  # unlike a norm
            if outside.any():
                values = rejected[outside][:, columns]
                row = values[np.abs(values).max(axis=1).argmin()]
                text = listing(map("{} = {:.4g}".format, pair.terms[0].names, row), 4)
                edges[pair.name] = Edge(side, text)
        return edges

    @staticmethod
    def _allows(side: Side, rows: Floats, columns: np.ndarray, share: float) -> Bools:
        """Whether rows keep the constraints, with `columns` this share of the way to them."""
        start, moved = side.example_rows[0, columns], rows.copy()
        moved[:, columns] = start + share * (rows[:, columns] - start)
        return np.isfinite(side.form.unconstrain(moved)).all(axis=1)


class Connector:
    """Finds the correspondence that some pairs give. It keeps the gradients that it has taken."""

    def __init__(self, sides: tuple[Side, Side]) -> None:
        self._sides = sides
        self._spans: list[Span] = []

    def connect(self, pairs: Sequence[Pair]) -> Correspondence:
        """Raises `NotComparable` unless the pairs determine both models' free variables."""
        first, second = sides = self._sides
        if first.model.has_discrete_variables != second.model.has_discrete_variables:
            raise NotComparable("Only one model's variables are discrete")
        if (same := SameVariables(sides, pairs)).holds:
            return same
        if first.dim != second.dim:
            raise NotComparable(f"The models have {first.dim} and {second.dim} free dimensions")
        if first.model.has_discrete_variables:
            raise NotComparable("The free variables differ, and some are discrete")
        if first.dim > MOST_DIMENSIONS:
            raise NotComparable(f"The free variables differ, in over {MOST_DIMENSIONS} dimensions")
        if not (needed := self.determining(sorted(pairs, key=_preference))):
            raise NotComparable("The quantities that the models share do not determine the rest")
        return ChangeOfVariables(sides, pairs, needed)

    def determining(self, pairs: Iterable[Pair]) -> list[Pair]:
        """The pairs that each fix as many more directions in both models; none unless all are."""
        self._spans = self._spans or [Span(side) for side in self._sides]
        bases, chosen = [np.empty((0, side.dim)) for side in self._sides], []
        for pair in pairs:
            if not all(map(Term.is_among, pair.terms, self._sides)):
                continue
            added = list(map(Span.added_by, self._spans, pair.terms, bases))
            if len(added[0]) == len(added[1]) > 0:
                bases = list(map(np.vstack, zip(bases, added, strict=True)))
                chosen.append(pair)
            if len(bases[0]) == self._sides[0].dim:
                return chosen
        return []


def _preference(pair: Pair) -> tuple[int, int]:
    """Free variables need no solving, and small quantities are nearest to the priors."""
    return -sum(term.is_free for term in pair.terms), pair.terms[0].entries.size


def _log_determinant(inverse: Floats, slopes: Slopes) -> tuple[Floats, Floats, Floats]:
    """The sign, log and error of the determinant of `inverse` times each Jacobian."""
    square = np.nan_to_num(inverse @ slopes.jacobian)
    sign, log = np.linalg.slogdet(square)
    square[~np.isfinite(log)] = np.eye(square.shape[-1])
    influence = np.abs(np.linalg.solve(square, inverse)).mT  # of each entry of the Jacobian
    rounding = (influence * slopes.rounding).sum(axis=(1, 2))
    truncation = ((influence * slopes.curvature).sum(axis=1) ** 2).sum(axis=1)
    return sign, log, rounding + truncation
