"""From a target, its reference and some draws to a verdict."""
