"""How far a difference between two models moves the posterior."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, softmax

from pmbayes.base.arrays import Floats
from pmbayes.base.errors import SamplerError
from pmbayes.checking.engine import Settings
from pmbayes.checking.equivalence.correspondence import Correspondence
from pmbayes.checking.equivalence.difference import Difference, gaps_of
from pmbayes.checking.equivalence.terms import Term
from pmbayes.checking.reference import health
from pmbayes.stats import distances, loo
from pmbayes.stats.convergence import ChainStatistics
from pmbayes.stats.ess import effective_size
from pmbayes.stats.estimates import with_error

_RUN = Settings(draws=500, tune=300, target_accept=0.9, chains=2, low_rank=False)
_MIN_ESS_SHARE = 0.3  # the weights' effective sample size must be this share of the draws
_CHANCE = 0.01  # that noise alone is reported as a change, in any scalar
REWEIGHTED, TWO_RUNS = "reweighting a short run", "a short run of each"


@dataclass(frozen=True)
class Effect:
    """The second model's posterior against the first's, in the scalars that most clearly change.

    Attributes
    ----------
    shift, shift_mcse : how far the mean of `shifted` moves, in the first model's sds
    ratio, ratio_mcse : the second model's sd of `scaled`, divided by the first's
    clear : which of "shift" and "ratio" are beyond Monte Carlo error, for so many scalars
    method : "reweighting a short run" or "a short run of each"
    converged : always true, since no effect is given if the chains disagree
    """

    shifted: str
    shift: float
    shift_mcse: float
    scaled: str
    ratio: float
    ratio_mcse: float
    clear: list[str]
    method: str
    pareto_k: float | None
    converged: bool = True

    @classmethod
    def of(
        cls,
        both: Correspondence,
        difference: Difference,
        rng: np.random.Generator,
        *,
        covered: bool,
    ) -> "Effect":
        """Estimate it, by importance weights if the first support has `covered` the second.

        Raises `SamplerError` unless short runs converge, and reach the known likely points.
        """
        run = _converged_run(both, 0, rng)
        log_ratios = gaps_of(both.densities(rows := np.concatenate(run)).values)
        pareto_k, ess = distances.importance(log_ratios[None])
        names, ours = _shared(both, 0, rows)
        if covered and (pareto_k or 0) <= loo.PARETO_K and (ess or 0) > _MIN_ESS_SHARE * len(rows):
            theirs, method = _shared(both, 1, both.across(0, rows))[1], REWEIGHTED
            weights = len(rows) * softmax(log_ratios)[:, None]
        else:
            theirs = _shared(both, 1, np.concatenate(_converged_run(both, 1, rng)))[1]
            weights, method = np.ones((len(rows), 1)), TWO_RUNS
        sides = (0, 1) if method == REWEIGHTED else (0,)  # else the second is far from `near`
        likely = np.vstack([difference.likeliest(side) for side in sides])
        if len(likely) and not _reaches(np.vstack([ours, theirs]), _shared(both, 0, likely)[1]):
            raise SamplerError("it has mass that short chains do not reach.")
        if method == REWEIGHTED and np.ptp(log_ratios) < 1e-6 and np.allclose(ours, theirs):
            raise SamplerError("the models differ only where short chains do not go.")
        varies = ours.std(axis=0) > 1e-12 * np.abs(ours.mean(axis=0))
        varies &= theirs.std(axis=0) > 0
        if not varies.any():
            raise SamplerError("no shared quantity varies.")
        names = [name for name, kept in zip(names, varies, strict=True) if kept]
        ours, theirs = (
            (x - ours.mean(axis=0))[:, varies] / ours.std(axis=0)[varies] for x in (ours, theirs)
        )
        shifts = (weights * theirs).mean(axis=0)
        squares = (theirs - shifts) ** 2
        variances = (weights * squares).mean(axis=0)
        # Each estimate errs by the mean of these terms, to first order.
        shift_errors = _mcse(weights * (theirs - shifts) - ours - shifts * (ours**2 - 1) / 2)
        log_errors = _mcse((weights * (squares / variances - 1) - (ours**2 - 1)) / 2)
        limit = -ndtri(_CHANCE / 4 / len(names))
        shift_margins = np.abs(shifts) - limit * shift_errors
        ratio_margins = np.abs(np.log(variances)) / 2 - limit * log_errors
        shifted, scaled = shift_margins.argmax(), ratio_margins.argmax()
        margins = {"shift": shift_margins[shifted], "ratio": ratio_margins[scaled]}
        return cls(
            shifted=names[shifted],
            shift=float(shifts[shifted]),
            shift_mcse=float(shift_errors[shifted]),
            scaled=names[scaled],
            ratio=float(variances[scaled] ** 0.5),
            ratio_mcse=float(variances[scaled] ** 0.5 * log_errors[scaled]),
            clear=[name for name, margin in margins.items() if margin > 1e-9],
            method=method,
            pareto_k=pareto_k,
        )

    def __str__(self) -> str:
        shift, ratio = (
            with_error(self.shift, self.shift_mcse),
            with_error(self.ratio, self.ratio_mcse),
        )
        clauses = {
            "shift": f"moves the mean of {self.shifted} by {shift} sd",
            "ratio": f"makes the sd of {self.scaled} {ratio} times as large",
        }
        if not self.clear:
            return f"No mean or sd changes by more than the Monte Carlo error of {self.method}."
        return f"That {', and '.join(clauses[x] for x in self.clear)} (± MCSE, from {self.method})."


def _reaches(draws: Floats, points: Floats) -> bool:
    """Whether no point lies further beyond the draws than their own range."""
    low, high = draws.min(axis=0), draws.max(axis=0)
    margin = high - low + 1e-9 * np.abs(high)
    return not ((points < low - margin) | (points > high + margin)).any()


def _converged_run(both: Correspondence, side: int, rng: np.random.Generator) -> Floats:
    run = both.sides[side].run(_RUN, rng)
    if not ChainStatistics.of(run).rhat_of_varying < health.APART:
        raise SamplerError(f"two short chains of {both.sides[side].name} disagree.")
    return run


def _shared(both: Correspondence, side: int, rows: Floats) -> tuple[list[str], Floats]:
    """The names and values of the paired scalars, apart from those that are large or random."""
    pairs = [pair for pair in both.pairs if all(map(Term.is_among, pair.terms, both.sides))]
    values = both.sides[side].values(rows, [pair.terms[side].variable for pair in pairs])
    names = [name for pair in pairs for name in pair.terms[0].names]
    return names, np.hstack([pair.terms[side].of(values) for pair in pairs])


def _mcse(terms: Floats) -> Floats:
    """The Monte Carlo standard error of the mean of each column, whose rows are the chains'."""
    sizes = [effective_size(column.reshape(_RUN.chains, -1)) for column in terms.T]
    return np.nan_to_num(terms.std(axis=0) / np.sqrt(sizes))
