"""Samplers of a game's posterior, one file each. `registry` finds them by name."""
