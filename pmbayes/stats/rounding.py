"""What storing did to draws, so that the same can be done to the reference.

Both sides are then alike under a correct sampler, however few digits were kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pmbayes.base.arrays import Bools, Floats, evenly
from pmbayes.stats.ess import distinct_size, draw_hashes
from pmbayes.stats.findings import Finding

_FULL = 11  # this many figures or decimals count as no rounding
_BITS = (24, 11, 8)  # in the mantissas of float32, float16 and bfloat16
_DRAWS_READ = 500  # the rounding is read from this many draws
_COARSE = 0.2  # a rounding step of more posterior sd than this rules out a match
_NOISE = 1e-14  # of a column's scale: what subtracting from 1 leaves of a tiny share
_SINGLE_NOISE = 3e-6  # the same in single precision: 50 steps of the grid on which such shares lie
_SUBTRACTION = 4e-16  # the usual error of 1 minus the other shares, in double precision
_UNDERFLOW = 1e-6  # of a column's scale: the most that a stored 0 may stand for
_RESIDUE = 3e-7  # a smaller relative sd is what single precision leaves of a constant
_ADDED = 8  # the errors of many shares may add up to this many rounding steps
_DIRECTIONS = 400  # the most columns among which a narrow direction is sought
_STEPS, _JOINT_STEPS = 3, 10  # rounding explains a marginal, or a joint, finding of so many steps
_CENSORED = 0.3  # where tiny values were lost, it explains a finding of this many sd


@dataclass(frozen=True, eq=False)
class Rounding:
    """For each column: significant figures, decimals, and the bits of a short binary format."""

    figures: Floats
    decimals: Floats
    bits: Floats

    @classmethod
    def of(cls, p: Floats) -> "Rounding":
        """The rounding that draws (chain, draw, column) show."""
        flat = p.reshape(-1, p.shape[-1])
        some = flat[:: 1 + len(flat) // _DRAWS_READ]
        mantissas = some / 10 ** _exponent(some)
        figures, decimals = 1 + _decimals(mantissas, _FULL - 1), _decimals(some, _FULL)
        if np.allclose(some.sum(axis=1), 1, rtol=0, atol=1e-12):
            decimals = np.minimum(decimals, _decimals_before_scaling(some))
        varied = (np.diff(np.sort(some, axis=0), axis=0, prepend=np.inf) > 0).mean(axis=0) > 0.5
        decimals[varied & (np.abs(some).max(axis=0) < 1e-12)] = np.inf  # tiny, and no residue of 0
        bits = np.full(len(figures), np.inf)
        for short in _BITS:
            bits[(np.frexp(some)[0] * 2**short % 1 == 0).all(axis=0) & (decimals > 0)] = short
        # A column that is constant in these draws shows no rounding, so it takes the others'.
        still = np.ptp(some, axis=0) == 0
        for digits in (figures, decimals, bits):
            digits[still] = np.inf if still.all() else digits[~still].max()
        return cls(figures, decimals, bits)

    def coarser(self, other: "Rounding", wanted: np.ndarray) -> "Rounding":
        """Both roundings at once in the columns that are `wanted`, and none in the others."""
        least = np.minimum(list(vars(self).values()), list(vars(other).values()))
        return Rounding(*np.where(wanted, least, np.inf))

    def step(self, values: Floats) -> Floats:
        """The spacing of the grid at each of `values`, or 0."""
        decimal = 10 ** np.maximum(_exponent(values) + 1 - self.figures, -self.decimals)
        return np.maximum(decimal, np.abs(values) * 2 ** (1 - self.bits))

    def apply(self, p: Floats) -> Floats:
        """`p`, rounded in this way."""
        if not self.step(np.ones(p.shape[-1])).any():
            return p
        rounded, short = np.empty_like(p), np.isfinite(self.bits)
        scale = 2 ** self.bits[short]
        for chain, out in zip(p, rounded, strict=True):
            step = 10 ** np.maximum(_exponent(chain) + 1 - self.figures, -self.decimals)
            with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
                out[...] = np.where(step > 1e-300, np.rint(chain / step) * step, chain)
            mantissas, powers = np.frexp(out[:, short])
            out[:, short] = np.ldexp(np.rint(mantissas * scale) / scale, powers)
        return rounded


class Storage:
    """The precision that the draws and the reference lost in storage, to apply to both.

    Attributes
    ----------
    steps : the spacing of each column's grid, at the reference's larger values
    slack : how far rounding may have moved a sum of shares
    remainder : for each share that comes near 0 or 1, its error if computed as 1 minus the others
    key : bytes that are equal for two storages that do the same
    """

    def __init__(self, p: Floats, reference: Floats, discrete: Bools) -> None:
        ours, true = Rounding.of(p), Rounding.of(reference)
        self._rounding = ours.coarser(true, ~discrete)
        self._reference = evenly(reference.reshape(-1, p.shape[-1]), 4_000)
        size = np.quantile(np.abs(self._reference), 0.9, axis=0)
        self.steps = self._rounding.step(size)
        self._finer = np.minimum(ours.step(size), true.step(size))
        self._whose = np.where(ours.step(size) >= true.step(size), "draws are", "reference is")
        # A grid that both sides share is the variable's own, such as a count's, and lost no digits.
        self._shared = discrete | ((self.steps > 0) & (self.steps == self._finer))
        least, most = reference.min(axis=(0, 1)), reference.max(axis=(0, 1))
        is_share = (least >= 0) & (most <= 1)
        share_steps = self._rounding.step(most.clip(0, 0.99))[is_share]
        self.slack = float(share_steps.sum())
        if self.slack and np.allclose(p[0, :_DRAWS_READ].sum(axis=-1), 1, rtol=0, atol=1e-12):
            # A share is 1 less the rest, or all were scaled, so it bears the others' rounding.
            self.steps = np.where(self.steps > 0, self.steps, share_steps.max())
        error = min(self.slack, _ADDED * share_steps.max(initial=0))
        if (self._rounding.bits[is_share] == _BITS[0]).any():
            error = max(error, _SINGLE_NOISE)
        # Values so near 0 or 1 that their order was lost are raised to a floor, or cut at a top.
        counts = discrete | (self._shared & (self.steps > _COARSE * self._reference.std(axis=0)))
        self._floor = np.where(counts | (self.steps == 1), -np.inf, _floor(p, least, most, error))
        top = 1 - max(error, len(most) * _NOISE)
        self._top = np.where(is_share & (most > top) & ~counts, top, np.inf)
        is_tiny = is_share & (np.isfinite(self._floor) | np.isfinite(self._top))
        self.remainder = np.where(is_tiny, max(share_steps.max(initial=0), _SUBTRACTION), 0.0)
        self.key = np.array([*vars(self._rounding).values(), self._floor, self._top]).tobytes()

    def apply(self, p: Floats) -> Floats:
        """`p` as if it had been stored both ways."""
        rounded = self._rounding.apply(p)
        if np.isinf(self._floor).all() and np.isinf(self._top).all():
            return rounded
        # A value far out of bounds is the sampler's own fault, and stays.
        margin = self._floor + self.slack
        rounded = np.where((rounded < self._floor) & (rounded > -margin), self._floor, rounded)
        return np.where((rounded > self._top) & (rounded < 2 - self._top), self._top, rounded)

    def hides(self, names: Sequence[str]) -> str:
        """Advice, if one side's rounding is coarse enough to hide a fault in some direction."""
        sd = self._reference.std(axis=0)
        varies = sd > self._finer + _RESIDUE * np.abs(self._reference[0])
        added = np.flatnonzero((self.steps > self._finer) & varies)
        if not len(added):
            return ""
        steps, finer = self.steps[added] / sd[added], self._finer[added] / sd[added]
        if steps.max() <= _COARSE:  # no column hides one, but a narrow direction may
            some = self._reference[:, added[:_DIRECTIONS]]
            variances, axes = np.linalg.eigh(np.atleast_2d(np.corrcoef(some.T)))
            noise, shared = (step[:_DIRECTIONS] ** 2 @ axes**2 for step in (steps, finer))
            if not ((variances > 1e-10 + shared) & (noise > variances / 4)).any():
                return ""
        return self._advice(names, added[steps.argmax()])

    def explains(self, findings: Sequence[Finding], names: Sequence[str]) -> str:
        """Advice, if another way of rounding, such as cutting digits off, could cause all these."""
        sd = self._reference.std(axis=0)
        core = np.ptp(np.quantile(self._reference, [0.16, 0.84], axis=0), axis=0) / 2
        coarseness = self.steps / np.maximum(np.where(core > 0, np.minimum(sd, core), sd), 1e-300)
        is_rounded = (sd > _RESIDUE * np.abs(self._reference[0])) & ~self._shared
        coarseness = np.where(is_rounded, coarseness, 0)
        jointly = _JOINT_STEPS * float(coarseness.max())
        if self.slack > 0 and (self._reference < self._floor).mean(axis=0).max() > 1e-3:
            jointly = max(jointly, _CENSORED)
        limits = dict(zip(names, _STEPS * coarseness, strict=True))
        explained = all(abs(x.size) < limits.get(x.quantity, jointly) for x in findings)
        return self._advice(names, int(coarseness.argmax())) if explained else ""

    def _advice(self, names: Sequence[str], column: int) -> str:
        whose, name = self._whose[column], names[column]
        return f"The {whose} rounded too coarsely for this posterior, in {name}. Save more digits."

    def countable(self, stored: Floats) -> bool:
        """Whether two equal draws must be one draw repeated, given the `stored` reference."""
        rows = draw_hashes(stored)
        visits = np.unique(rows[np.diff(rows, prepend=0) != 0], return_counts=True)[1]
        if len(visits) > 1000 and visits.max() > 0.002 * rows.size:  # an atom, such as all zeros
            return False
        is_constant = np.ptp(self._reference, axis=0) == 0
        gridded = self._shared | is_constant | (self.steps > 0) | np.isfinite(self._floor)
        few = np.array([len(np.unique(column)) < 200 for column in self._reference.T])
        return not (gridded | few).all() or distinct_size(stored) > 0.9 * stored[..., 0].size


def _floor(p: Floats, least: Floats, most: Floats, error: float) -> Floats:
    """For each column that comes near 0, the value under which the order of values is lost.

    A stored 0 stands for anything under the least value that survived. A share that is 1 minus
    the others may be off by their rounding `error`.
    """
    survived = np.minimum(p.min(axis=(0, 1), where=p > 0, initial=np.inf), _UNDERFLOW * most)
    floor = np.maximum(survived, np.where(most <= 1, error + _NOISE, 0))
    reaches_zero = (p <= 0).any(axis=(0, 1)) | (least == 0)
    floor = np.maximum(np.where(reaches_zero, floor, 0), _NOISE * most)
    return np.where((least >= 0) & (least < 100 * floor), floor, -np.inf)


def _exponent(values: Floats) -> Floats:
    return np.floor(np.log10(np.maximum(np.abs(values), 1e-290)) + 1e-13)


def _decimals(values: Floats, most: int) -> Floats:
    """For each column, the fewest decimals that hold all its values; infinite from `most`."""
    decimals, candidates = np.full(values.shape[1], np.inf), np.arange(values.shape[1])
    for digits in range(most - 1, -1, -1):
        scaled = values[:, candidates] * 10.0**digits
        # The sum that a last share was taken from leaves an error of its own.
        on_grid = np.abs(scaled - np.rint(scaled)) <= 1e-15 * (np.abs(scaled) + 10.0**digits)
        candidates = candidates[on_grid.all(axis=0)]
        decimals[candidates] = digits
    return decimals


def _decimals_before_scaling(shares: Floats) -> float:
    """The decimals of shares that were rounded, and then divided by their sum; or infinity.

    Each draw is then whole numbers over their sum, which is a few steps from a power of 10.
    """
    inside = shares[shares.max(axis=1) < 0.999][:50]
    margin = 2 + int(2 * shares.shape[1] ** 0.5)
    if len(inside) < 10:
        return np.inf
    for digits in range(2, _FULL - 1):
        scaled = inside[:, None] * (10.0**digits + np.arange(-margin, margin + 1))[:, None]
        whole = (np.abs(scaled - np.rint(scaled)) <= 1e-15 * scaled).all(axis=2)
        if whole.any(axis=1).all():
            return np.inf if whole[:, margin].all() else digits
    return np.inf
