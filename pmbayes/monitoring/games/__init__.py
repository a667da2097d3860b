"""Games, their catalogue and their geometry."""

from pmbayes.monitoring.games.decision import numbers, relative_loss
from pmbayes.monitoring.games.game import Game
from pmbayes.monitoring.games.geometry import Geometry
from pmbayes.monitoring.games.linear import LinearGame

AnyGame = Game | LinearGame

__all__ = ["AnyGame", "Game", "Geometry", "LinearGame", "numbers", "relative_loss"]
