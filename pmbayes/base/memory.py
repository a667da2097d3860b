"""Settings for a process that is ours alone. In a user's own session, nothing is changed."""

import gc

_THRESHOLD = 50_000  # new objects between collections; Python's is 2,000


def collect_garbage_seldom() -> None:
    """Imports, compiling and figures make many objects and little garbage: this saves seconds."""
    gc.set_threshold(_THRESHOLD)
