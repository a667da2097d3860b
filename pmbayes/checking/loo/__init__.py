"""Leave-one-out for models of the same observations."""
