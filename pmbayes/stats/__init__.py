"""Arrays in, findings out. Nothing here knows a game or a model."""
