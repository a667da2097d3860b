"""The verdict on a set of draws: `match`, `differs` or `inconclusive`. docs/verdicts.md."""

import math
from dataclasses import dataclass, field

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.diagnostics import quantities
from pmbayes.diagnostics.joint import joint_test
from pmbayes.diagnostics.moments import LEVELS, Moments
from pmbayes.diagnostics.significance import FALSE_ALARMS, counts_p, difference_p, margin
from pmbayes.errors import InputError
from pmbayes.targets import AnyPosterior, Posterior
from pmbayes.targets.posterior import SUM_TOLERANCE

MATCH, DIFFERS, INCONCLUSIVE = "match", "differs", "inconclusive"
LEAST_LENGTH = 20  # draws a chain, below which nothing is estimated
_HARMLESS_STEP = 0.002  # in posterior sd; coarser rounding can fail a test of the tails by itself
LEAST_ESS = 400  # for a match, whatever the tolerances: the tail tests see nothing with fewer


@dataclass(frozen=True)
class Tolerance:
    """What a match rules out: a shift of the mean in posterior sd, and a relative error in sd."""

    shift: float = 0.1
    spread: float = 0.1

    def __post_init__(self) -> None:
        if not (0 < self.shift < 1 and 0 < self.spread < 1):
            raise InputError("tolerances must lie between 0 and 1")


@dataclass(frozen=True)
class Finding:
    """One discrepancy beyond Monte Carlo error."""

    quantity: str
    aspect: str  # mean, spread, tail, best or joint
    size: float  # in posterior sd; for `spread` the log of the ratio; for `best` a probability
    p_value: float
    fault: str
    text: str


@dataclass(frozen=True)
class Judgement:
    """A verdict, its reason in plain words, and every finding behind it, the plainest first."""

    verdict: str
    reason: str
    findings: list[Finding] = field(default_factory=list)
    ess: float = math.nan


def screen(posterior: AnyPosterior, p: Floats) -> Judgement | None:
    """The verdict on draws (chain, draw, M) that need no reference to be judged, if any."""

    def wrong(bad: np.ndarray, what: str) -> Judgement:
        return Judgement(DIFFERS, f"{bad.sum():,} of {bad.size:,} draws {what}.")

    if (bad := ~np.isfinite(p).all(axis=-1)).any():
        return wrong(bad, "are NaN or infinite")
    if isinstance(posterior, Posterior):
        if (bad := (p < -1e-12).any(axis=-1)).any():
            return wrong(bad, f"are off the simplex, with entries as low as {p.min():.3g}")
        error = np.abs(p.sum(axis=-1) - 1)
        if (bad := error > SUM_TOLERANCE).any():
            rounded = error.max() <= _step(p) * p.shape[-1] / 2
            hint = "; they look rounded, so save more digits" if rounded else ""
            return wrong(
                bad, f"are off the simplex, with sums up to {error.max():.3g} from 1{hint}"
            )
    if p.shape[1] < LEAST_LENGTH:
        return Judgement(INCONCLUSIVE, f"Chains of {p.shape[1]} draws are too short to judge.")
    still = np.ptp(p, axis=1) == 0
    if (frozen := still.all(axis=1)).any():
        return Judgement(DIFFERS, f"The draws are frozen in {frozen.sum()} of {len(p)} chains.")
    if still.all(axis=0).any():
        name = quantities.names(posterior.game)[still.all(axis=0).argmax()]
        return Judgement(DIFFERS, f"The draws of {name} are frozen: it never moves.")
    if (bad := np.isinf(posterior.log_likelihood(tidy(posterior, p)))).any():
        if step := _step(p):
            return _too_coarse(step)
        return wrong(bad, "give probability 0 to something that the log shows")
    return None


def tidy(posterior: AnyPosterior, p: Floats) -> Floats:
    """Draws that passed `screen`, with the rounding of a file taken out of their sums."""
    if not isinstance(posterior, Posterior):
        return p
    p = np.maximum(p, 0)
    return p / p.sum(axis=-1, keepdims=True)


class Judge:
    """Compares draws with those of one healthy reference."""

    def __init__(self, posterior: AnyPosterior, reference: Floats, tolerance: Tolerance) -> None:
        self._posterior, self._tolerance = posterior, tolerance
        self._reference = tidy(posterior, reference)
        values = quantities.values(posterior, self._reference)
        self._varies = values.std(axis=(1, 2)) > quantities.rounding(posterior)
        self._names = np.array(quantities.names(posterior.game))[self._varies].tolist()
        values = values[self._varies]
        self._cuts = np.quantile(values, LEVELS, axis=(1, 2)).T
        self._truth = self._moments(self._reference, values)
        self._sd = np.sqrt(self._truth.spread.value)

    def __call__(self, draws: Floats, rng: np.random.Generator) -> Judgement:
        """The verdict on draws of shape (chain, draw, M)."""
        if early := screen(self._posterior, draws):
            return early
        p = tidy(self._posterior, draws)
        values = quantities.values(self._posterior, p)[self._varies]
        found = self._moments(p, values)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            findings = self._findings(p, values, found, rng)
            if not findings:
                return self._equivalence(found)
        step = _step(draws)
        blur = step / self._reference.std(axis=(0, 1)).min()
        gross = any(one.aspect in ("mean", "spread") and abs(one.size) > blur for one in findings)
        if blur > _HARMLESS_STEP and not gross:
            return _too_coarse(step)
        return Judgement(DIFFERS, _explain(findings), findings, found.ess)

    def _moments(self, p: Floats, values: Floats) -> Moments:
        return Moments.of(p, values, self._cuts, self._posterior.game.best(p))

    def _effects(self, found: Moments) -> tuple[Floats, Floats]:
        shift = (found.mean.value - self._truth.mean.value) / self._sd
        return shift, np.log(found.spread.value / self._truth.spread.value) / 2

    def _findings(
        self, p: Floats, values: Floats, found: Moments, rng: np.random.Generator
    ) -> list[Finding]:
        truth, names, actions = self._truth, self._names, self._posterior.game.actions
        level = FALSE_ALARMS / (len(names) * (2 + len(LEVELS)) + len(actions) + 1)
        shift, widening = self._effects(found)
        findings = []
        chances = difference_p(found.mean, truth.mean)
        for k in np.flatnonzero(chances < level):
            text = f"the mean of {names[k]} is {_off(shift[k])}"
            findings.append(Finding(names[k], "mean", shift[k], chances[k], "shifted", text))
        chances = difference_p(found.spread, truth.spread)
        for k in np.flatnonzero(chances < level):
            fault = "too wide" if widening[k] > 0 else "too narrow"
            text = f"the sd of {names[k]} is {math.exp(widening[k]):.2f} times the posterior's"
            findings.append(Finding(names[k], "spread", widening[k], chances[k], fault, text))
        chances = counts_p(found.shares, truth.shares)
        for k, cut in np.argwhere(chances < level):
            size = (np.quantile(values[k], LEVELS[cut]) - self._cuts[k, cut]) / self._sd[k]
            outward = size * (LEVELS[cut] - 0.5)
            fault = "tails too heavy" if outward > 0 else "tails too light" if outward else "skewed"
            text = f"the {LEVELS[cut]:.0%} quantile of {names[k]} is {_off(size)}"
            findings.append(Finding(names[k], "tail", size, chances[k, cut], fault, text))
        chances = counts_p(found.best, truth.best)
        for i in np.flatnonzero(chances < level):
            ours, true = found.best.value[i], truth.best.value[i]
            name = f"the chance that action {actions[i]} is best"
            text = f"{name} is {ours:.2%}, against {true:.2%}"
            findings.append(Finding(name, "best", ours - true, chances[i], "wrong decisions", text))
        chance, distance = joint_test(p, self._reference, (found.run_error, truth.run_error), rng)
        if chance < level:
            text = f"a classifier tells the draws from the reference's, by {distance:.2f} sd"
            findings.append(Finding("p", "joint", distance, chance, "wrong joint shape", text))
        return sorted(findings, key=_plainness)

    def _equivalence(self, found: Moments) -> Judgement:
        """With no finding: a match only if the tolerances are ruled out, which NaN never is."""
        truth, tolerance = self._truth, self._tolerance
        shift, widening = self._effects(found)
        shifts = np.abs(shift) + margin(found.mean, truth.mean, (self._sd, self._sd))
        doubt = margin(found.spread, truth.spread, (found.spread.value, truth.spread.value)) / 2
        spreads = np.maximum(np.expm1(widening + doubt), -np.expm1(widening - doubt))
        if not found.ess >= LEAST_ESS:
            lack = "the chains are too short, mix too slowly or disagree too much to tell"
        elif not shifts.max() < tolerance.shift:
            lack = f"the mean of {self._names[shifts.argmax()]} may be {shifts.max():.2f} sd off"
        elif not spreads.max() < tolerance.spread:
            lack = f"the sd of {self._names[spreads.argmax()]} may be {spreads.max():.0%} off"
        else:
            reason = (
                f"No discrepancy beyond Monte Carlo error. On all {len(shifts)} quantities, a "
                f"shift of {tolerance.shift:g} sd and a spread {100 * tolerance.spread:g}% off "
                "are ruled out."
            )
            return Judgement(MATCH, reason, ess=found.ess)
        advice = "Draw more."
        if found.run_error > 1:
            advice = "Its chains differ by more than their autocorrelation explains: run more."
        reason = (
            f"No discrepancy was found, but {lack} (least ESS {found.ess:,.0f}, against "
            f"{truth.ess:,.0f} in the reference). {advice}"
        )
        return Judgement(INCONCLUSIVE, reason, ess=found.ess)


def _step(p: Floats) -> float:
    """The decimal place to which `p` is rounded, or 0. A grid of 0.01 is a fault, not a format."""
    digits = next((k for k in range(2, 10) if np.allclose(p, p.round(k), 1e-14, 0)), 0)
    return 10.0**-digits if digits > 2 else 0.0


def _too_coarse(step: float) -> Judgement:
    reason = (
        f"The draws are rounded to {step:g}, too coarsely for this posterior. Save more digits."
    )
    return Judgement(INCONCLUSIVE, reason)


def _off(size: float) -> str:
    return f"{abs(size):.2f} sd too {'high' if size > 0 else 'low'}"


def _plainness(finding: Finding) -> tuple[bool, int, float]:
    """Marginals of p first, moments before tails, and the largest of a kind."""
    kind = {"mean": 0, "spread": 0, "tail": 1, "best": 2, "joint": 3}[finding.aspect]
    return not finding.quantity.startswith("p["), kind, -abs(finding.size)


def _explain(findings: list[Finding]) -> str:
    lead = findings[0]
    fault = lead.fault if lead.quantity.startswith("p[") else "marginals pass, but not jointly"
    also = {finding.aspect: finding.text for finding in reversed(findings)}
    others = [
        also[aspect]
        for aspect in ("mean", "spread", "best")
        if aspect in also and aspect != lead.aspect
    ]
    return f"{fault.capitalize()}: {'; '.join([lead.text, *others])}."
