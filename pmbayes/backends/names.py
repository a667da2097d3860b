"""Which texts name a model. It loads no library, so the command line can ask at once."""

import os

from pmbayes.base.loading import names_a_file

HARD = ("funnel", "banana", "eight-schools", "mixture", "ill-conditioned", "heavy-tails")
STAN_DATA = (".json", ".r", ".rdump")  # suffixes


def builds_a_model(spec: str) -> bool:
    """Whether `spec` is `file.py:function`, or the name of a hard problem."""
    return names_a_file(spec) or spec.strip().lower() in HARD


def names_a_model(text: str) -> bool:
    """Whether `text` is `file.py:function`, a hard problem, or a Stan program or its folder."""
    return builds_a_model(text) or text.lower().endswith(".stan") or is_stan_folder(text)


def is_stan_folder(text: str) -> bool:
    """Whether it is a folder laid out as posteriordb's."""
    return bool(text) and os.path.isfile(os.path.join(text, "model.stan"))
