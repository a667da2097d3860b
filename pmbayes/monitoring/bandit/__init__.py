"""The bandit loop, its policies and the live agent. Nothing here imports PyMC."""
