"""One module for each command that needs a game, with its result."""
