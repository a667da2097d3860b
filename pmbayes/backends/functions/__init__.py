"""Posteriors given as plain Python functions: `Density`."""
