"""Statistics: draws against a reference, calibration, and model comparison."""
