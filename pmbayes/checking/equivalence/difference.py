"""Whether two log densities differ by more than a constant, and in which variables.

Far from the posterior, two right programs disagree: one overflows, or loses its digits in a tail.
Such errors are erratic, where a bug's are smooth. So a change of the difference counts only if it
is far larger than the numerical noise at both of its ends, and a point that one model rejects
counts only if the line to it crosses a sharp boundary of the support.
"""

from dataclasses import dataclass

import numpy as np

from pmbayes.base.arrays import Bools, Floats, Ints
from pmbayes.base.variables import Variable
from pmbayes.checking.equivalence.pairing import Side
from pmbayes.checking.equivalence.points import ALL, Space

_RADII, _SCATTERED = (1.0, 3.0, 8.0), 12  # of boxes in the unconstrained space, and points in each
_ROUNDING = 1e-13  # the relative rounding error of a log density
_EXAMINED = 3  # how many of a variable's largest changes are examined, and of its likeliest
_WINDOW = np.linspace(0, 0.05, 10)  # noise is measured over these shares of the way to a draw
_DEGREE = 3  # of the polynomial that a smooth difference follows in the window
_OVER_NOISE = 30  # a change must be this many times the noise, as 1 in 10 million is by chance
_UNDERFLOW = 700  # this far under the peak exp() gives 0, so a rejection proves nothing
_HALVINGS, _SHARP = 40, 1e-3  # in the search for an edge, and the relative width that ends it
_MARGIN = np.linspace(0, 0.02, 8)  # either side of an edge is checked this far, relatively
_EDGE_NOISE = 1e-3  # the most noise that the difference may show just inside an edge


@dataclass(frozen=True)
class Edge:
    """A point just past the edge of one model's support, which model `allowed_by` allows."""

    allowed_by: int
    point: Floats
    moved: Bools


class Difference:
    """The second log density minus the first, at the posterior draws `near` and far from them.

    Attributes
    ----------
    changes, edges : by the index of a variable at fault, or `ALL`, a clear change or an `Edge`
    overlap : whether any point was found that both allow
    """

    def __init__(
        self,
        free: list[Variable],
        sides: tuple[Side, Side],
        near: Floats,
        tolerance: float,
        rng: np.random.Generator,
    ) -> None:
        self._sides, self._tolerance, self._anchor = sides, tolerance, near[-1]
        self.near = near[:-1]
        far = [side.scattered(radius, _SCATTERED, rng) for side in sides for radius in _RADII]
        known = np.vstack([self.near, *far])
        known = known[np.isfinite(known).all(axis=1)]
        self.space, first = Space(free, known), self._at(known)
        self._peaks = np.where(np.isfinite(first), first, -np.inf).max(axis=0)
        shared = np.isfinite(first).all(axis=1)
        self.overlap = bool(shared.any())
        centre = int(np.where(shared, first[:, 0], -np.inf).argmax())
        self.moves = self.space.moves(centre, len(self.near), rng)
        self.densities = np.vstack([first, self._at(self.moves.points[len(known) :])])
        self.gaps = _gaps(self.densities)
        self.change = self.gaps[self.moves.end] - self.gaps[self.moves.start]
        allowance = self._allowance(self.densities)
        self.allowance = allowance[self.moves.start] + allowance[self.moves.end]
        self.changes: dict[int, float] = {}
        self.edges: dict[int, Edge] = {}
        for variable in range(len(free)):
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

    def _at(self, points: Floats) -> Floats:
        return np.column_stack([side.log_density(points) for side in self._sides])

    def _depth(self, densities: Floats) -> Floats:
        """How far under its peak the higher of the two densities is."""
        return np.fmin.reduce(np.abs(self._peaks - densities), axis=-1)

    def _allowance(self, densities: Floats) -> Floats:
        size = np.abs(densities).max(axis=-1)
        return self._tolerance * (0.5 + self._depth(densities)) + _ROUNDING * size

    def _examine(self, variable: int) -> None:
        """Record a change or an edge, if the moves of this variable prove one."""
        start, end, its_moves = self.moves.start, self.moves.end, self.moves.variable == variable
        depths = self._depth(self.densities)
        relative = np.abs(self.change) / self.allowance
        suspects = np.flatnonzero(its_moves & (relative > 1))
        depth = np.maximum(depths[start], depths[end])
        tried = np.union1d(_lowest(suspects, -relative), _lowest(suspects, depth))
        if len(tried):
            noise = self._noise(self.moves.points[[*start[tried], *end[tried]]])
            sizes = np.abs(self.change[tried])
            if (clear := sizes > _OVER_NOISE * noise.reshape(2, -1).max(axis=0)).any():
                self.changes[variable] = float(sizes[clear][depth[tried][clear].argmin()])
        crossing = its_moves & np.isfinite(self.gaps[start]) & self.one_sided[end]
        declared = np.isnan(self.densities[end]).any(axis=1)
        for kind in (declared, ~declared):
            for move in _lowest(np.flatnonzero(crossing & kind), depth):
                if variable not in self.edges and (edge := self._edge(start[move], end[move])):
                    self.edges[variable] = edge

    def _noise(self, points: Floats) -> Floats:
        """How far the difference is from a smooth curve beside each point; inf if unknown."""
        windows = [self.space.beside(point, self._anchor, _WINDOW) for point in points]
        noise = np.full(len(points), np.inf)
        for k, gaps in enumerate(_gaps(self._at(np.vstack(windows))).reshape(len(points), -1)):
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
        allowed, gaps = np.isfinite(outer), _gaps(inner)
        is_clean = allowed[:, allowing].all() and not allowed[:, 1 - allowing].any()
        # A bug in the values may lie beside the edge, so only their noise counts against it.
        noise = np.abs(np.diff(gaps, _DEGREE)).max()
        if outside < 1 and is_clean and noise < _EDGE_NOISE + self._allowance(inner).max():
            return Edge(allowing, points[-1], first != last)
        return None


def _gaps(densities: Floats) -> Floats:
    finite = np.where(np.isfinite(densities), densities, np.nan)
    return finite[:, 1] - finite[:, 0]


def _lowest(rows: Ints, key: Floats) -> Ints:
    return rows[np.argsort(key[rows], kind="stable")[:_EXAMINED]]
