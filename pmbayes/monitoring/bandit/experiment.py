"""Many trials, on threads. A trial's numbers depend on its seed alone."""

import threading
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool

import numpy as np
from threadpoolctl import threadpool_limits

from pmbayes.base.arrays import Floats
from pmbayes.monitoring.bandit.policies.base import Policy
from pmbayes.monitoring.bandit.trial import Trial
from pmbayes.monitoring.posteriors import AnyPosterior

Finished = Generator[tuple[int, Floats], None, None]


@dataclass(frozen=True, eq=False)
class Setting:
    """All that trials share. Trial k meets the same truth and random world under every policy."""

    start: AnyPosterior
    truths: Floats  # a row a trial, in turn
    horizon: int
    seed: int

    def trial(self, policy: Policy, index: int) -> Trial:
        """Trial `index`, before its first round."""
        seed = np.random.SeedSequence(self.seed, spawn_key=(index,))
        return Trial(policy, self.start, self.truths[index % len(self.truths)], self.horizon, seed)

    def play(
        self, policy: Policy, index: int, stop: threading.Event | None = None
    ) -> tuple[int, Floats]:
        """One whole trial: its index, and each of `board.MEASURES` at each mark."""
        trial = self.trial(policy, index)
        trial.play(self.horizon, stop)
        return index, trial.board.curves


def on_threads(setting: Setting, policy: Policy, indices: Sequence[int], jobs: int) -> Finished:
    """Trials as they finish. Python policies gain nothing from threads, and may not be safe."""
    with threadpool_limits(1, "blas"):
        if jobs == 1 or not policy.compiled:
            yield from (setting.play(policy, index) for index in indices)
            return
        stop = threading.Event()
        with ThreadPool(jobs) as pool:
            try:
                yield from pool.imap_unordered(lambda i: setting.play(policy, i, stop), indices)
            finally:
                stop.set()
