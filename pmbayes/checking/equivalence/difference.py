"""Whether two log densities differ by more than a constant, and in which variables.

Far from the posterior, two right programs disagree: one overflows, or loses its digits in a tail.
Such errors are erratic, where a bug's are smooth. So a change of the difference counts only if it
is far larger than the numerical noise at both of its ends, and a point that one model rejects
counts only if the line to it crosses a sharp boundary of the support.
"""

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Bools, Floats, Ints
from pmbayes.base.errors import listing
from pmbayes.checking.equivalence.correspondence import MASS, Correspondence, Edge
from pmbayes.checking.equivalence.exploring import Explored
from pmbayes.checking.equivalence.points import ALL, Space

SMALL = 0.01  # an ODE solver's error can change the difference this much over the posterior
_ROUNDING = 1e-13  # the relative rounding error of a log density
_EXAMINED = 3  # how many of a variable's largest changes are examined, and of its likeliest
_WINDOW = np.linspace(0, 0.05, 10)  # noise is measured over these shares of the way to a draw
_FINE = 1e-8  # and over this share of that, to see inside a narrow spike
_DEGREE = 3  # of the polynomial that a smooth difference follows in the window
_OVER_NOISE = 30  # a change must be this many times the noise, as 1 in 10 million is by chance
_UNDERFLOW = 700  # this far under the peak exp() gives 0, so a rejection proves nothing
_HALVINGS, _SHARP = 40, 1e-3  # in the search for an edge, and the relative width that ends it
_MARGIN = np.linspace(0, 0.02, 8)  # either side of an edge is checked this far, relatively
_EDGE_NOISE = 1e-3  # the most noise that the difference may show just inside an edge


class Difference:
    """The second log density minus the first, at the posterior draws `near` and far from them.

    Attributes
    ----------
    changes, edges : by the index of a variable at fault, or `ALL`, a clear change or an `Edge`
    proofs : the moves that showed those changes
    overlap : whether any point was found that both allow
    """

    def __init__(
        self, both: Correspondence, explored: Explored, tolerance: float, rng: np.random.Generator
    ) -> None:
        self._both, self._tolerance, self._anchor = both, tolerance, explored.near[-1]
        self.near = explored.near[:-1]
        known = np.vstack([self.near, explored.likely, explored.far])
        first = both.densities(known)
        # A point that neither allows is no place to move to.
        kept = np.isfinite(first.values).any(axis=1) | (np.arange(len(known)) < len(self.near))
        counts = len(self.near), int(kept[len(self.near) :][: len(explored.likely)].sum())
        known, values = known[kept], first.values[kept]
        self._peaks, self._floors = _levels(values[: len(self.near)], values)
        shared = np.isfinite(values).all(axis=1)
        self.overlap = bool(shared.any())
        distance = np.where(shared, self._depth(values), np.inf)
        self.centre = int(
            (distance[: len(self.near)] if shared[: len(self.near)].any() else distance).argmin()
        )
        constants = np.unique([0, *(x for side in both.sides for x in side.model.constants())])
        self.space = Space(both.sides[0].free, known)
        self.moves = self.space.moves(self.centre, counts, constants, both.effort, rng)
        rest = both.densities(self.moves.points[len(known) :])
        self._is_drawn = np.arange(len(self.moves.points)) < sum(counts)
        self.errors = np.concatenate([first.errors[kept], rest.errors])
        self.densities = _known(np.vstack([values, rest.values]), self.errors)
        self.gaps = gaps_of(self.densities)
        self.change = self.gaps[self.moves.end] - self.gaps[self.moves.start]
        allowance = self.allowance_at(self.densities, self.errors)
        self.allowance = allowance[self.moves.start] + allowance[self.moves.end]
        self.changes: dict[int, float] = {}
        self.proofs: list[int] = []
        self.edges: dict[int, Edge] = {}
        for variable in range(len(self.space.variables)):
            self._examine(variable)
        if not self.changes and not self.edges:
            self._examine(ALL)

    @property
    def near_gaps(self) -> Floats:
        """The difference at each posterior draw; NaN where either model rejects it."""
        return self.gaps[: len(self.near)]

    @property
    def one_sided(self) -> Bools:
        """The points that exactly one model allows."""
        return np.isfinite(self.densities).sum(axis=1) == 1

    @property
    def has_mass(self) -> Bools:
        """The points at which either density is about as high as at the posterior draws."""
        return (self.densities > self._floors - MASS).any(axis=1)

    def likeliest(self, side: int) -> Floats:
        """The draws of priors and pilot chains that this side rates as high as the `near` ones."""
        return self.moves.points[(self.densities[:, side] > self._floors[side]) & self._is_drawn]

    def allowance_at(self, densities: Floats, errors: Floats | float = 0.0) -> Floats:
        """How far the difference may be off at points with these densities."""
        size = np.abs(densities).max(axis=-1)
        return self._tolerance * (0.5 + self._depth(densities)) + _ROUNDING * size + 10 * errors

    def _at(self, points: Floats) -> Floats:
        return _known(*self._both.densities(points))

    def _depth(self, densities: Floats) -> Floats:
        """How far from its peak the nearer of the two densities is."""
        return np.fmin.reduce(np.abs(self._peaks - densities), axis=-1)

    def _examine(self, variable: int) -> None:
        """Record a change or an edge, if the moves of this variable prove one."""
        start, end, its_moves = self.moves.start, self.moves.end, self.moves.variable == variable
        depths = self._depth(self.densities)
        relative = np.abs(self.change) / self.allowance
        suspects = np.flatnonzero(its_moves & (relative > 1))
        depth = np.maximum(depths[start], depths[end])
        has_mass = self.has_mass
        plain = (has_mass[start] & has_mass[end] & (np.abs(self.change) > SMALL))[suspects]
        tried = np.unique(
            [
                *_lowest(suspects, -relative),
                *_lowest(suspects, depth),
                *_lowest(suspects[plain], -relative),
            ]
        )
        if len(tried):
            ends = self.moves.points[[*start[tried], *end[tried]]]
            noise = self._noise(ends, _WINDOW).reshape(2, -1).max(axis=0)
            sizes = np.abs(self.change[tried])
            # Where there is mass, a change that is smooth on any scale is real.
            if (again := np.isin(tried, suspects[plain]) & ~(sizes > _OVER_NOISE * noise)).any():
                fine = self._noise(ends[np.tile(again, 2)], _FINE * _WINDOW)
                noise[again] = fine.reshape(2, -1).max(axis=0)
            if (clear := sizes > _OVER_NOISE * noise).any():
                self.proofs.append(proof := int(tried[clear][depth[tried][clear].argmin()]))
                self.changes[variable] = float(abs(self.change[proof]))
        crossing = its_moves & np.isfinite(self.gaps[start]) & self.one_sided[end]
        declared = np.isnan(self.densities[end]).any(axis=1)
        for kind in (declared, ~declared):
            for move in _lowest(np.flatnonzero(crossing & kind), depth):
                if variable not in self.edges and (edge := self._edge(start[move], end[move])):
                    self.edges[variable] = edge

    def _noise(self, points: Floats, window: Floats) -> Floats:
        """How far the difference is from a smooth curve beside each point; inf if unknown."""
        windows = [self.space.beside(point, self._anchor, window) for point in points]
        noise = np.full(len(points), np.inf)
        for k, gaps in enumerate(gaps_of(self._at(np.vstack(windows))).reshape(len(points), -1)):
            if np.isfinite(gaps).all():
                curve = np.polynomial.Polynomial.fit(_WINDOW, gaps - gaps[0], _DEGREE)
                noise[k] = np.abs(gaps - gaps[0] - curve(_WINDOW)).max()
        return noise

    def _edge(self, start: int, end: int) -> Edge | None:
        """Where a move leaves one model's support, if that is no overflow or loss of digits."""
        first, last = self.moves.points[[start, end]]
        allowing = int(np.isfinite(self.densities[end]).argmax())
        declared, inside, outside = np.isnan(self.densities[end]).any(), 0.0, 1.0
        for _ in range(_HALVINGS):
            middle = (inside + outside) / 2
            (densities,) = self._at(self.space.between(first, last, np.array([middle])))
            if not np.isfinite(densities[1 - allowing]):
                outside = middle
            elif declared or self._depth(densities) < _UNDERFLOW:
                inside = middle
            else:
                return None
            if outside - inside < _SHARP * outside:
                break
        shares = np.append(inside * (1 - _MARGIN), np.minimum(outside * (1 + _MARGIN), 1))
        points = self.space.between(first, last, shares)
        inner, outer = np.split(self._at(points), 2)
        allowed, gaps = np.isfinite(outer), gaps_of(inner)
        is_clean = allowed[:, allowing].all() and not allowed[:, 1 - allowing].any()
        # A bug in the values may lie beside the edge, so only their noise counts against it.
        noise = np.abs(np.diff(gaps, _DEGREE)).max()
        if outside < 1 and is_clean and noise < _EDGE_NOISE + self.allowance_at(inner).max():
            names, moved = variables.names(self.space.variables), np.flatnonzero(first != last)
            return Edge(allowing, listing((f"{names[k]} = {points[-1, k]:.4g}" for k in moved), 4))
        return None


def _levels(near: Floats, known: Floats) -> tuple[Floats, Floats]:
    """Each side's highest and lowest log density at the `near` draws, or else its highest known."""
    highest = np.where(np.isfinite(known), known, -np.inf).max(axis=0)
    allowed = np.isfinite(near)
    peaks, floors = (
        near.max(0, where=allowed, initial=-np.inf),
        near.min(0, where=allowed, initial=np.inf),
    )
    return np.where(allowed.any(axis=0), peaks, highest), np.where(
        allowed.any(axis=0), floors, highest
    )


def _known(densities: Floats, errors: Floats) -> Floats:
    """The densities, as if both models rejected each point at which they could not be compared."""
    return np.where(errors[:, None] < SMALL, densities, -np.inf)


def gaps_of(densities: Floats) -> Floats:
    """The second log density minus the first; NaN where either is not finite."""
    finite = np.where(np.isfinite(densities), densities, np.nan)
    return finite[:, 1] - finite[:, 0]


def _lowest(rows: Ints, key: Floats) -> Ints:
    return rows[np.argsort(key[rows], kind="stable")[:_EXAMINED]]
