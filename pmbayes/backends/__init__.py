"""One folder for each way to write a posterior: a PyMC model, a Stan program, plain functions."""
