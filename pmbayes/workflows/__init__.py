"""One module for each command that serves every kind of posterior, with its result."""
