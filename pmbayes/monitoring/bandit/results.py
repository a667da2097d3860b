"""What many trials say about policies: their regret, its tail, and paired differences."""

from dataclasses import dataclass
from itertools import combinations
from typing import TypedDict

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.monitoring.bandit.board import FALLBACKS, OUTSIDE, REGRET, REJECTIONS
from pmbayes.monitoring.bandit.policies.base import Policy


class PolicyResult(TypedDict):
    """One policy's final regret, and its rejections a round."""

    regret: float
    regret_se: float
    regret_median: float
    regret_q90: float
    regret_q99: float
    rejections: float
    rejections_outside_simplex: float
    rejections_are_lower_bound: bool
    fallback_rounds: int
    warmup: int
    note: str


class Difference(TypedDict):
    """The mean regret of `policy` less that of `against`, with its error over paired trials."""

    policy: str
    against: str
    difference: float
    difference_se: float


@dataclass(frozen=True, eq=False)
class Line:
    """A policy's mean regret with its error, and its rejections a round in each window."""

    round: Floats
    regret: Floats
    error: Floats
    window: Floats
    rejections: Floats

    @classmethod
    def of(cls, curves: Floats, marks: Ints) -> "Line":
        """The line of one policy, from its running totals (trial, measure, mark)."""
        rounds, regret = marks.astype(float), curves[:, REGRET]
        window_ends = np.unique(np.searchsorted(rounds, np.linspace(0, rounds[-1], 101)[1:]))
        added = np.diff(curves[:, REJECTIONS, window_ends].mean(axis=0), prepend=0)
        rate = added / np.diff(rounds[window_ends], prepend=0)
        return cls(
            rounds, regret.mean(axis=0), np.nan_to_num(error(regret)), rounds[window_ends], rate
        )


def error(values: Floats) -> Floats:
    """The standard error of the mean along the first axis; NaN for one trial."""
    if len(values) == 1:
        return np.full(values.shape[1:], np.nan)
    return values.std(axis=0, ddof=1) / len(values) ** 0.5


def summary(totals: Floats, horizon: int, policy: Policy) -> PolicyResult:
    """One policy's result, from its final totals (trial, measure)."""
    fallbacks, regret = int(totals[:, FALLBACKS].sum()), totals[:, REGRET]
    median, q90, q99 = np.quantile(regret, [0.5, 0.9, 0.99]).tolist()
    return {
        "regret": float(regret.mean()),
        "regret_se": float(error(regret)),
        "regret_median": median,
        "regret_q90": q90,
        "regret_q99": q99,
        "rejections": float(totals[:, REJECTIONS].mean() / horizon),
        "rejections_outside_simplex": float(totals[:, OUTSIDE].mean() / horizon),
        "rejections_are_lower_bound": fallbacks > 0,
        "fallback_rounds": fallbacks,
        "warmup": policy.warmup,
        "note": policy.note,
    }


def differences(regrets: dict[str, Floats]) -> list[Difference]:
    """The paired difference in regret between each policy and each that was named before it."""
    pairs: list[Difference] = []
    for first, later in combinations(regrets, 2):
        gap = regrets[later] - regrets[first]
        mean, se = float(gap.mean()), float(error(gap))
        pairs.append(Difference(policy=later, against=first, difference=mean, difference_se=se))
    return pairs
