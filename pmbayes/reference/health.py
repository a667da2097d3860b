"""The standard that a reference must meet, after posteriordb, and what to do when it does not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from pmbayes.arrays import Bools, Floats
from pmbayes.errors import listing
from pmbayes.stats.convergence import ChainStatistics, steady_rhat

CHAINS, RHAT, ESS, EFMI = 4, 1.01, 10_000, 0.2
GIVEN_ESS = 1_000  # for draws that we did not make, and so cannot make more of
APART = 1.1  # an R-hat from which on chains are in different places, and not merely short
_NAMED = 3  # variables in a message
_TELLING = 4.0  # standard errors by which a variable's rank must be off at the divergences
_OWN = "or give a reference of your own with --reference"


@dataclass(frozen=True)
class Problem:
    """One way in which chains fall short. If it is `final`, no longer run can cure it."""

    text: str
    remedy: str
    final: bool = False


def of_chains(
    p: Floats, statistics: ChainStatistics, names: Sequence[str], least_ess: float
) -> Iterator[Problem]:
    """Of draws (chain, draw, column). Each test is written so that NaN fails it."""
    finite, varies = np.isfinite(statistics.mean), statistics.ess_bulk > 0
    if not finite.all():
        where = _worst(names, 1.0 * ~finite, 0)
        yield Problem(
            f"draws that are NaN or infinite{where}", "Leave those variables out with --var"
        )
    rhat = np.where(varies, steady_rhat(p, statistics.rhat, RHAT), 1)
    largest = rhat.max() if varies.any() else np.nan
    if not largest <= RHAT:
        remedy = "Run the chains for longer"
        if not varies.any():
            remedy = "Nothing in it varies, so there is no posterior to compare with"
        elif not largest < APART:
            remedy = (
                "The chains are in different places, so more draws will not help. Identify the "
                f"model, use --sort if its components can be exchanged, {_OWN}"
            )
        yield Problem(f"R-hat {largest:.3f}, not within {RHAT}{_worst(names, rhat, RHAT)}", remedy)
    if not statistics.ess >= least_ess:
        where = _worst(names, -np.minimum(statistics.ess_bulk, statistics.ess_tail), -least_ess)
        remedy = f"Draw more, reparametrise what mixes slowly, {_OWN}"
        yield Problem(f"ESS {statistics.ess:,.0f}, short of {least_ess:,.0f}{where}", remedy)


def of_nuts(
    p: Floats, names: Sequence[str], diverging: Bools, efmi: float | None
) -> Iterator[Problem]:
    """What NUTS itself reports."""
    remedy = f"Reparametrise the model, as a centred hierarchy by its non-centred form, {_OWN}"
    if diverging.any():
        text = f"{diverging.sum():,} divergent transitions{_where_they_lie(p, names, diverging)}"
        yield Problem(text, remedy)
    if not (efmi is None or efmi >= EFMI):
        yield Problem(f"E-FMI {efmi:.2f}, short of {EFMI}", remedy)


def _worst(names: Sequence[str], badness: Floats, limit: float) -> str:
    """The end of a message, which names the variables whose `badness` is over the limit."""
    bad = [names[k] for k in np.argsort(-badness, kind="stable") if badness[k] > limit and names]
    return f", in {listing(bad, _NAMED)}" if bad else ""


def _where_they_lie(p: Floats, names: Sequence[str], diverging: Bools) -> str:
    """The variable whose values tell best which draws diverged."""
    if not names:
        return ""
    flags = diverging.ravel()
    ranks = [rankdata(p[..., k])[flags].mean() / flags.size - 0.5 for k in range(p.shape[-1])]
    k = int(np.abs(np.nan_to_num(ranks)).argmax())
    if not abs(ranks[k]) * (12 * flags.sum()) ** 0.5 > _TELLING:  # a rank's variance is 1/12
        return ""
    return f", mostly where {names[k]} is {'high' if ranks[k] > 0 else 'low'}"
