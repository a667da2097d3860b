"""The two priors, as one family: ∏ pⱼ^(αⱼ − 1) · exp(−λ‖p‖²/2) on the simplex."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from pmbayes.arrays import Floats, frozen
from pmbayes.errors import InputError, unknown
from pmbayes.names import label

DEFAULT = "gaussian:0.001"
_LARGEST = 1e9
_SMALLEST_ALPHA = 1e-4


@dataclass(frozen=True, eq=False)
class Prior:
    """A prior. `str(prior)` is the text that names it.

    Attributes
    ----------
    family : "gaussian" or "dirichlet"
    precision : float
        The paper's λ; 0 for a Dirichlet.
    alpha : (M,) array
        All ones for a Gaussian.
    """

    family: str
    precision: float
    alpha: Floats

    @classmethod
    def parse(cls, spec: "str | Prior | None", size: int) -> "Prior":
        """The prior over `size` outcomes for `gaussian:λ` or `dirichlet:α[,α...]`."""
        text = DEFAULT if spec is None else str(spec)
        family, _, rest = (part.strip() for part in text.lower().partition(":"))
        if family not in ("gaussian", "dirichlet"):
            raise unknown("prior", text, ["gaussian:λ", "dirichlet:α"])
        try:
            values = np.array([float(value) for value in rest.split(",")] if rest else [])
        except ValueError:
            raise InputError(f'prior "{text}": expected numbers after the colon') from None
        if family == "gaussian":
            if len(values) > 1 or not np.all((values > 0) & (values <= _LARGEST)):
                raise InputError(f'prior "{text}": λ must be one number above 0, up to 1e9')
            return cls(family, float(values[0]) if rest else 0.001, frozen(np.ones(size)))
        if len(values) not in (0, 1, size):
            raise InputError(f'prior "{text}": give one α, or {size}, one an outcome')
        if not np.all((values >= _SMALLEST_ALPHA) & (values <= _LARGEST)):
            raise InputError(f'prior "{text}": α must lie between 0.0001 and 1e9')
        return cls(family, 0.0, frozen(np.ones(size) * (values if rest else 1)))

    def __str__(self) -> str:
        if self.family == "gaussian":
            return f"gaussian:{label(self.precision)}"
        alike = (self.alpha == self.alpha[0]).all()
        return "dirichlet:" + ",".join(map(label, self.alpha[:1] if alike else self.alpha))

    @property
    def weight(self) -> float:
        """About how many observations the prior is worth: M for a flat one."""
        return float(self.alpha.sum() + self.precision / len(self.alpha))

    def log_density(self, p: Floats) -> Floats:
        """The unnormalised log density along the last axis."""
        return xlogy(self.alpha - 1, p).sum(axis=-1) - self.precision / 2 * (p**2).sum(axis=-1)

    def gradient(self, p: Floats) -> Floats:
        """The gradient of `log_density` in R^M."""
        return (self.alpha - 1) / np.where(self.alpha == 1, 1.0, p) - self.precision * p
