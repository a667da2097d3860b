"""Games, their catalogue and their geometry."""

from pmbayes.monitoring.games.game import Game
from pmbayes.monitoring.games.linear import LinearGame

AnyGame = Game | LinearGame

__all__ = ["AnyGame", "Game", "LinearGame"]
