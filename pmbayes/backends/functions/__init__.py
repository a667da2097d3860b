"""A posterior as a sampler's author wants it: a log density of one unconstrained vector."""
