"""Runs a model from `pmbayes.models` with NUTS, and judges the health of the run."""
