"""The groups that ArviZ's `loo` and predictive plots read, in a size that no log can inflate."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.stats.loo import BLOCKS
from pmbayes.targets import variables
from pmbayes.targets.variables import Variable

LIKELIHOOD_DRAWS = 400_000  # past these, no log-likelihood is kept
_REPLICATED = 1_000_000  # values


def block_sums(size: int) -> Callable[[Floats], Floats]:
    """A function that adds up `size` terms in at most `BLOCKS` random blocks, always the same."""
    order = np.arange(size) if size <= BLOCKS else np.random.default_rng(0).permutation(size)
    block = order % BLOCKS
    return lambda terms: np.bincount(block, terms)


def log_likelihood(name: str, p: Floats, compute: Callable[[], Floats]) -> dict[str, Any]:
    """The group of a (chain, draw, block) log-likelihood."""
    if p[..., 0].size > LIKELIHOOD_DRAWS:
        return {}
    values = compute()
    blocks = Variable(name, (variables.numbered(values.shape[-1]),), ("block",))
    note = f"Each block is one observation, or with over {BLOCKS} a random share of them all."
    return {"log_likelihood": variables.dataset([blocks], values, {"note": note})}


def replicates(
    observed: Sequence[Variable], data: Floats, p: Floats, draw: Callable[[Floats], Floats]
) -> dict[str, Any]:
    """The flat `data`, and `draw` of as many of the first draws as fit."""
    some = draw(p[:, : max(1, _REPLICATED // len(data) // len(p))]).astype(data.dtype)
    seen = variables.dataset(observed, data[None, None], {}).isel(chain=0, draw=0, drop=True)
    return {"posterior_predictive": variables.dataset(observed, some, {}), "observed_data": seen}
