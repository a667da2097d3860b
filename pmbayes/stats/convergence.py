"""ArviZ's diagnostics of a set of chains."""

from dataclasses import dataclass, replace

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.compat import diagnostic, quiet


@dataclass(frozen=True, eq=False)
class ChainStatistics:
    """For each column: mean, sd, the mean's Monte Carlo error, R-hat, and bulk and tail ESS.

    The last four are NaN for a constant.
    """

    mean: Floats
    sd: Floats
    mcse: Floats
    rhat: Floats
    ess_bulk: Floats
    ess_tail: Floats

    @classmethod
    def of(cls, p: Floats) -> "ChainStatistics":
        """The statistics of draws of shape (chain, draw, column)."""
        with quiet():
            return cls(*np.transpose([_row(p[..., k].copy()) for k in range(p.shape[-1])]))

    @property
    def ess(self) -> float:
        """The least bulk or tail ESS of the columns that vary; NaN if none does."""
        return float(np.fmin.reduce(np.minimum(self.ess_bulk, self.ess_tail)))

    @property
    def rhat_of_varying(self) -> float:
        """The largest R-hat of the columns that vary; NaN if any of theirs is, or none does."""
        varying = self.rhat[self.ess_bulk > 0]
        return float(varying.max()) if len(varying) else np.nan

    def at_most(self, most: float, draws: int) -> "ChainStatistics":
        """With every ESS held to `most`, if that is fewer than the draws, and errors to match."""
        if most >= draws:
            return self
        bulk, tail = np.minimum(self.ess_bulk, most), np.minimum(self.ess_tail, most)
        return replace(
            self, mcse=np.maximum(self.mcse, self.sd / most**0.5), ess_bulk=bulk, ess_tail=tail
        )

    def only(self, columns: np.ndarray) -> "ChainStatistics":
        """Those of some columns."""
        return ChainStatistics(*(one[columns] for one in vars(self).values()))

    def among(self, columns: np.ndarray, width: int) -> "ChainStatistics":
        """These as the `columns` of a wider table, whose others are NaN."""
        table = np.full((6, width), np.nan)
        table[:, columns] = list(vars(self).values())
        return ChainStatistics(*table)


def _row(series: Floats) -> list[float]:
    mean, sd = series.mean(), series.std()
    if not sd > 1e-13 * abs(mean):
        return [mean, sd, *[np.nan] * 4]
    return [
        mean,
        sd,
        sd * diagnostic("mcse", series / sd),
        diagnostic("rhat", series),
        diagnostic("ess", series, method="bulk"),
        diagnostic("ess", series, method="tail", prob=(0.05, 0.95)),
    ]
