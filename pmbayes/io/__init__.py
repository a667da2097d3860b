"""Files to arrays and rows, and back. Nothing here knows a game or a model."""
