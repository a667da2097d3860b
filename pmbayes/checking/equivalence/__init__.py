"""Whether two models' log densities differ by more than a constant."""
