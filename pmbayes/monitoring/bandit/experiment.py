"""Many trials. A trial's numbers depend on its seed alone."""

import threading
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from pmbayes.base.arrays import Floats
from pmbayes.base.progress import Progress
from pmbayes.base.tasks import run_tasks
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

    def play(self, policy: Policy, index: int, stop: threading.Event | None = None) -> Finished:
        """Yield one whole trial: its index, and each of `board.MEASURES` at each mark."""
        trial = self.trial(policy, index)
        trial.play(self.horizon, stop)
        yield index, trial.board.curves


def play(
    setting: Setting,
    policy: Policy,
    indices: Sequence[int],
    jobs: int,
    scheduler: str | None,
    progress: Progress,
) -> Finished:
    """Trials as they finish. Python policies gain nothing from threads, and may not be safe."""
    stop = threading.Event()
    work = partial(setting.play, policy, stop=stop if scheduler is None else None)
    threads = jobs if policy.compiled else 1
    with threadpool_limits(1, "blas"):
        yield from run_tasks(
            work, indices, threads=threads, scheduler=scheduler, stop=stop.set, progress=progress
        )
