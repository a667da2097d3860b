"""The PyMC and Stan programs and the bundled problems. Installed as `pmbayes.models`."""
