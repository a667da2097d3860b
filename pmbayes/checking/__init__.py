"""The general core: from a target and draws to a verdict. It knows no game, PyMC or Stan."""
