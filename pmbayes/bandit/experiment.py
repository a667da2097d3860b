"""Many trials, on threads or a Dask cluster. A trial's numbers depend on its seed alone."""

import threading
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool

import numpy as np
from threadpoolctl import threadpool_limits

from pmbayes.arrays import Floats
from pmbayes.bandit.policies import Run, Strategy
from pmbayes.bandit.trial import Trial
from pmbayes.errors import InputError
from pmbayes.games import AnyGame
from pmbayes.loading import user_modules
from pmbayes.targets import Prior

Finished = Generator[tuple[int, Floats], None, None]


@dataclass(frozen=True, eq=False)
class Setting:
    """All that trials share. Trial k meets the same random world under every policy."""

    game: AnyGame
    prior: Prior
    truth: Floats
    horizon: int
    seed: int

    def trial(self, index: int) -> Trial:
        """Trial `index`, before its first round."""
        seed = np.random.SeedSequence(self.seed, spawn_key=(index,))
        return Trial(self.game, self.prior, self.truth, self.horizon, seed)


def play(
    setting: Setting, strategy: Strategy, index: int, stop: threading.Event | None = None
) -> tuple[int, Floats]:
    """One whole trial: its index, and each of `trial.MEASURES` at each mark."""
    trial = setting.trial(index)
    Run(strategy, trial).to(setting.horizon, stop)
    return index, trial.board.curves


def on_threads(setting: Setting, strategy: Strategy, indices: Sequence[int], jobs: int) -> Finished:
    """Trials as they finish. Python policies gain nothing from threads, and may not be safe."""
    with threadpool_limits(1, "blas"):
        if jobs == 1 or not strategy.compiled:
            yield from (play(setting, strategy, index) for index in indices)
            return
        stop = threading.Event()
        with ThreadPool(jobs) as pool:
            try:
                yield from pool.imap_unordered(lambda i: play(setting, strategy, i, stop), indices)
            finally:
                stop.set()


def on_cluster(
    setting: Setting, strategy: Strategy, indices: Sequence[int], address: str
) -> Finished:
    """Trials as a Dask cluster finishes them. Dask runs a lost worker's trials again."""
    try:
        import cloudpickle
        from distributed import Client, as_completed
    except ImportError:
        raise InputError(
            '--scheduler needs Dask: in your clone of pmbayes, run pip install ".[cluster]"'
        ) from None
    for module in user_modules():  # the workers may not have the user's file
        cloudpickle.register_pickle_by_value(module)
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address} ({error})") from None
    with client:
        job = cloudpickle.dumps((setting, strategy))
        futures = client.map(_play_pickled, indices, job=job, pure=False)
        yield from (future.result() for future in as_completed(futures, loop=client.loop))


def _play_pickled(index: int, job: bytes) -> tuple[int, Floats]:
    import cloudpickle

    setting, strategy = cloudpickle.loads(job)
    with threadpool_limits(1, "blas"):
        return play(setting, strategy, index)
