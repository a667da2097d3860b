"""PyMC models. PyMC itself is imported only when a model is used."""
