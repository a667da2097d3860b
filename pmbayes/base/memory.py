"""Settings for a process that is ours alone. In a user's own session, nothing is changed."""

import gc

from pmbayes.base.loading import forget_users_files

_THRESHOLD = 50_000  # new objects between collections; Python's is 2,000


def collect_garbage_seldom() -> None:
    """Imports, compiling and figures make many objects and little garbage: this saves seconds."""
    gc.set_threshold(_THRESHOLD)


def skip_last_collection() -> None:
    """Call it at exit, to save the seconds in which Python would take the libraries apart."""
    forget_users_files()  # which closes any file that their code left open
    gc.freeze()
