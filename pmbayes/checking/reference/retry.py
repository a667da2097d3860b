"""Runs NUTS again, with harder tuning or more draws, until the reference is healthy."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pmbayes.base.progress import Announce
from pmbayes.checking.engine import NutsStoppedError, Settings
from pmbayes.checking.marginal import Marginal
from pmbayes.checking.reference import health
from pmbayes.checking.reference.run import Reference
from pmbayes.checking.target import HasNuts

_DENSE = 150  # columns, past which a model's dense metric is not learnt. A game always needs one.
_ATTEMPTS = 4
_SHORT = 2_500  # draws a chain, in a first run that shows how long a healthy one must be
_WORK = 2e9  # of all attempts: gradient evaluations times their rough cost, some two minutes
_MOST_DRAWS, _MOST_VALUES = 100_000, 5_000_000  # a chain: draws, and draws times outcomes
# A large model's first attempt, and the time that all its attempts may take if there are more.
_MARGINAL_DRAWS, _MARGINAL_TUNE, _MARGINAL_MICROSECONDS = 2_500, 600, 6e8
_CONTINUED_MARGIN, _GROWTH = 1.15, (1.15, 5.0)  # over the ESS that is needed; and a step's range
_POORLY_TUNED = 1.05  # an R-hat that a longer warm-up may cure
_OUT_OF_REACH = 3  # the largest factor by which an attempt's ESS is taken to be underrated

Attempt = Callable[[Settings, int], Reference]  # one run, from its settings and its seed


def until_healthy(
    attempt: Attempt, target: HasNuts, rng: np.random.Generator, announce: Announce, at_least: int
) -> Reference:
    """Make attempts, tuning harder or drawing more, while that may help and the budget allows.

    If `at_least` so many draws are wanted, the first attempt may be short. If the target also has
    one mode, an attempt with only more draws than the last continues it: see `continues`.
    """
    size, wanted = target.width, math.ceil(at_least / health.CHAINS)
    most = max(min(_MOST_DRAWS, _MOST_VALUES // size), wanted)
    settings = Settings(
        draws=max(min(_SHORT if wanted else Settings.draws, most), wanted),
        low_rank=target.low_rank and (size <= _DENSE or not target.data_size),
    )
    left = _WORK / _gradient_cost(size, target.data_size)
    if isinstance(target, Marginal):
        settings = Settings(max(_MARGINAL_DRAWS, wanted), _MARGINAL_TUNE, low_rank=False)
        left = _MARGINAL_MICROSECONDS / target.gradient_cost
    fresh = 1  # the attempts that began anew. The others end as they grow to the `most` draws.
    for number in itertools.count(1):
        try:
            run = replace(attempt(settings, int(rng.integers(2**31))), attempts=number)
        except NutsStoppedError:
            if number == 1:
                raise
            break  # the last attempt stands, and says why it is unhealthy
        if run.healthy or _hopeless(run, settings, most):
            break
        left, harder = left - run.gradients, _harder(run, settings, most)
        if continues(target, at_least, settings, harder):
            harder = replace(harder, draws=min(harder.draws, _next_length(run)))
        elif (fresh := fresh + 1) > _ATTEMPTS:
            break
        slowdown = 1.5 if harder.target_accept > settings.target_accept else 1.0
        if harder == settings or slowdown * run.gradients * harder.draws / settings.draws > left:
            break
        announce(f"{'; '.join(run.problems)}: trying harder")
        settings = harder
    return run


def continues(target: HasNuts, at_least: int, last: Settings, settings: Settings) -> bool:
    """Whether an attempt keeps the draws of the last, and adds to each chain what is lacking."""
    only_longer = settings.draws > last.draws and replace(settings, draws=last.draws) == last
    return bool(at_least) and target.one_mode and only_longer


def _next_length(run: Reference) -> int:
    """The length to continue to. A short run underrates its ESS, and no draw is thrown away."""
    needed = _CONTINUED_MARGIN * run.least_ess / max(1.0, run.monitored_statistics.ess)
    return math.ceil(run.settings.draws * np.clip(needed, *_GROWTH))


def _gradient_cost(size: int, data_size: int) -> float:
    """A gradient's rough time in tens of nanoseconds. A game's grows with its size squared."""
    return size + (100 + data_size / 10 if data_size else 20 + size**2 / 50)


def _hopeless(run: Reference, settings: Settings, most: int) -> bool:
    """Whether another attempt is sure to fail too. Chains that are badly tuned get a second one."""
    if run.search and any(problem.final for problem in run.search.problems):
        return True
    reachable = _OUT_OF_REACH * run.monitored_statistics.ess * most / settings.draws
    return run.attempts > 1 and not reachable >= run.least_ess


def _harder(run: Reference, settings: Settings, most: int) -> Settings:
    """The next attempt's settings."""
    statistics, harder = run.monitored_statistics, settings
    poor_energy = not (run.efmi is None or run.efmi >= health.EFMI)
    if run.diverging.any() or poor_energy or not statistics.rhat_of_varying < _POORLY_TUNED:
        accept = round(1 - (1 - settings.target_accept) / 4, 4)
        harder = replace(settings, target_accept=accept, tune=2 * settings.tune)
    # More draws would only bring more divergences, so those are cured first.
    if run.diverging.any() or not statistics.rhat_of_varying < health.APART:
        return harder
    if statistics.ess < run.least_ess or harder == settings:
        more = max(1.3 * run.least_ess / max(1.0, statistics.ess), 1.5)
        harder = replace(harder, draws=min(math.ceil(more * settings.draws), most))
    return harder
