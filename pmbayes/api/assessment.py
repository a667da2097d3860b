"""One sampler against one reference: run it, judge it, and measure how far off it is."""

import time
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from pmbayes.api.result import stream
from pmbayes.api.sampling import Chains
from pmbayes.arrays import Floats
from pmbayes.diagnostics import distances
from pmbayes.diagnostics.verdict import INCONCLUSIVE, Judge, Judgement, Tolerance, screen, tidy
from pmbayes.errors import InputError, SamplerError
from pmbayes.reference.health import ChainStatistics
from pmbayes.reference.run import Reference
from pmbayes.samplers.protocol import Sampler
from pmbayes.targets import AnyPosterior


@dataclass(frozen=True, eq=False)
class Assessment:
    """What became of one sampler.

    Attributes
    ----------
    verdict : "match", "differs" or "inconclusive"
    reason : str
    p : (chain, draw, outcome) array, or None
        Its draws, if it gave any that could be compared.
    details : dict
        Everything else that report.json holds for it.
    """

    verdict: str
    reason: str
    p: Floats | None = field(default=None, repr=False)
    details: dict[str, Any] = field(default_factory=dict, repr=False)


class Bench:
    """A posterior and its reference, against which samplers and draws are assessed."""

    def __init__(
        self, posterior: AnyPosterior, reference: Reference, tolerance: Tolerance, seed: int
    ) -> None:
        self._posterior, self._reference, self._seed = posterior, reference, seed
        self._judge = Judge(posterior, reference.p, tolerance) if reference.healthy else None

    def judge(self, name: str, p: Floats) -> Judgement:
        """The verdict on draws (chain, draw, M)."""
        if self._judge is not None:
            return self._judge(p, stream(self._seed, f"judge {name}"))
        reason = f"The reference is unhealthy: {'; '.join(self._reference.problems)}."
        return screen(self._posterior, p) or Judgement(INCONCLUSIVE, reason)

    def assess_sampler(self, sampler: Sampler, chains: int, draws: int) -> Assessment:
        """Run the sampler. If it fails, that is its verdict and nobody else's loss."""
        about = {"exact": sampler.exact, "approximation": sampler.approximation}
        try:
            if sampler.kind != "user":  # so that compiling or loading a kernel is not timed
                sampler.run(self._posterior, 0, stream(0, "warm"))
            start = time.perf_counter()
            run = Chains.run(sampler, self._posterior, chains, draws, self._seed)
            seconds = time.perf_counter() - start
        except (SamplerError, InputError) as error:
            return Assessment(INCONCLUSIVE, f"No draws: {error}", None, about)
        found = self.assess_draws(sampler.name, run.p, run.log_density)
        details = {**found.details, **about, **run.counts(), "seconds": seconds}
        if found.p is not None:
            details["ess_per_second"] = min(details["ess_bulk"].min(), chains * draws) / seconds
        if run.parts[0].weights is not None:
            weights = [np.asarray(part.weights) for part in run.parts]
            details["importance_ess"] = sum(w.sum() ** 2 / (w**2).sum() for w in weights)
        return replace(found, details=details)

    def assess_draws(self, name: str, p: Floats, log_density: Floats | None = None) -> Assessment:
        """Judge and measure draws (chain, draw, M)."""
        judgement, posterior = self.judge(name, p), self._posterior
        details: dict[str, Any] = {"exact": False, "approximation": False, "draws": p[..., 0].size}
        if screen(posterior, p):
            return Assessment(judgement.verdict, judgement.reason, None, details)
        p = tidy(posterior, p)
        details |= {
            "findings": [asdict(finding) for finding in judgement.findings],
            **asdict(ChainStatistics.of(p)),
            "prob_best": posterior.game.prob_best(p),
        }
        if self._reference.healthy:
            details |= asdict(distances.measure(posterior, p, self._reference.p, log_density))
        return Assessment(judgement.verdict, judgement.reason, p, details)
