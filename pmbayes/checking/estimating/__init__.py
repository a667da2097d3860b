"""Estimates in natural units: their errors, their correction, and whether they are good enough."""
