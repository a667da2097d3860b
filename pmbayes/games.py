"""Games: the two classes and the catalogue."""

from pmbayes.monitoring.games import Game, LinearGame
from pmbayes.monitoring.games.catalogue import (
    apple_tasting,
    bernoulli_bandit,
    dp_easy,
    dp_hard,
    duelling_bandit,
    full_information,
    label_efficient,
    linear_bandit,
    pricing,
)

__all__ = [
    "Game",
    "LinearGame",
    "apple_tasting",
    "bernoulli_bandit",
    "dp_easy",
    "dp_hard",
    "duelling_bandit",
    "full_information",
    "label_efficient",
    "linear_bandit",
    "pricing",
]
