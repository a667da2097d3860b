"""Independent exact draws for any game, from whichever envelope suits the evidence."""

import math
from weakref import WeakKeyDictionary

import numpy as np

from pmbayes.base.errors import BudgetError
from pmbayes.checking.sampler import Draws
from pmbayes.monitoring.posteriors import Posterior
from pmbayes.monitoring.samplers import rejection
from pmbayes.monitoring.samplers.evidence import Evidence, Thresholds
from pmbayes.monitoring.samplers.exact import allocation, ellipsoid, gamma, ordered, poles
from pmbayes.monitoring.samplers.rejection import Envelope

ADVICE = "Use mcmc, which is not exact but works on any posterior."

# Multiplications that setting up `allocation` may take: more where nothing else is likely to work.
_WORK_IF_NEEDED, _WORK_IF_OPTIONAL = 4e11, 4e9
_QUICK = 4e5  # of those, for each pair of outcomes: about what setting up `poles` takes

# The chains of one run share their envelope, for as long as nothing that it rests on changes.
_LATEST: WeakKeyDictionary[Posterior, tuple[tuple[object, ...], Envelope]] = WeakKeyDictionary()


def candidates(evidence: Evidence, draws: int) -> list[Envelope]:
    """Every envelope worth building for about `draws` draws."""
    found: list[Envelope | None] = []
    if evidence.thresholds is None and evidence.prior.alpha.min() < 1:
        evidence = evidence.folded()  # what is left of a double-bounded survey is thresholds
    thresholds, alpha = evidence.thresholds, evidence.prior.alpha
    hopeless = False
    if thresholds is not None:
        concave = alpha.min() >= 1
        if concave:
            envelope, tight = ordered.build(evidence, thresholds, draws)
            if tight:
                return [envelope]
            found.append(envelope)
        if alpha.min() < 1 or alpha.max() > 1:
            found += _for_dirichlet(evidence, thresholds, draws)
        # With every single outcome in its basis, `gamma` has no room for the inner thresholds.
        inner = (thresholds.below + thresholds.above)[1:-1]
        hopeless = bool(alpha.max() < 1 and inner.any())
    if evidence.size <= 32 or not (any(found) or hopeless):  # else not worth their Newton steps
        found += [gamma.build(evidence), ellipsoid.build(evidence)]
    return [envelope for envelope in found if envelope and math.isfinite(envelope.log_mass)]


def _for_dirichlet(evidence: Evidence, thresholds: Thresholds, draws: int) -> list[Envelope | None]:
    """`allocation` where it is quick. Where it is not, `poles`; and both if that is loose."""
    if evidence.prior.alpha.min() >= 1:
        return [allocation.build(evidence, thresholds, _WORK_IF_OPTIONAL)]
    if quick := allocation.build(evidence, thresholds, _QUICK * (evidence.size**2 + draws / 10)):
        return [quick]
    envelope, log_rate = poles.build(evidence, thresholds, draws) or (None, -math.inf)
    loose = log_rate < (-8 if evidence.size <= 32 else -2)
    return [envelope, allocation.build(evidence, thresholds, _WORK_IF_NEEDED) if loose else None]


def choose(evidence: Evidence, draws: int) -> Envelope:
    """The envelope with the least expected time a draw: its mass times its cost a proposal."""
    found = candidates(evidence, draws)
    if not found:
        raise BudgetError(f"exact has no envelope for this posterior. {ADVICE}")
    return min(found, key=lambda envelope: envelope.log_mass + math.log(envelope.cost))


def sample(
    posterior: Posterior, draws: int, rng: np.random.Generator, *, budget: int | None = None
) -> Draws:
    """Independent draws from the posterior. `method` names the envelope."""
    key = draws, posterior.game, posterior.prior, posterior.counts.tobytes()
    built_for, envelope = _LATEST.get(posterior, ((), None))
    if envelope is None or built_for != key:
        envelope = choose(Evidence.of(posterior), draws)
        _LATEST.clear()
        _LATEST[posterior] = key, envelope
    shape = draws, len(posterior.game.outcomes)
    return rejection.run(envelope, shape, rng, budget, f"exact ({envelope.name} envelope)", ADVICE)
