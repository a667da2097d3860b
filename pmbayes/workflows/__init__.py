"""One file a verb: it checks its arguments, calls the layers, and returns a frozen dataclass."""
