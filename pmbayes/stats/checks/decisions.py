"""The target's own events: for a game, which action is the best."""

from collections.abc import Iterator

import numpy as np

from pmbayes.stats.probes import EVENT, Probe, Sample


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Probe]:
    """An event for each."""
    return (_probe(k, event.name) for k, event in enumerate(reference.events))


def _probe(k: int, name: str) -> Probe:
    return Probe(
        name,
        EVENT,
        lambda sample: sample.events[k].values,
        words=lambda ours, true: f"{name} is {ours:.2%}, against {true:.2%}",
        aspect="best",
        fault="wrong decisions",
    )
