"""Chains from one source or several, checked and put side by side."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pmbayes.base import limits
from pmbayes.base.arrays import Bools, Floats
from pmbayes.base.errors import InputError, listing
from pmbayes.io.draws.request import SizeLimit, unique
from pmbayes.io.draws.rows import Rows
from pmbayes.io.draws.trace import Trace


def gather(name: str, parts: Iterable[Rows], limit: SizeLimit) -> Trace:
    """All the chains of `parts`. If no variable was wanted, the result has no values."""
    chains: list[Trace] = []
    skipped: list[str] = []
    notes: list[str] = []
    renamed: list[str] = []
    for rows in parts:
        if not rows.columns and not chains:
            nothing = np.empty((1, 0, 0))
            return Trace(name, nothing, skipped=unique(rows.skipped), renamed=rows.renamed)
        for chain in rows.chains():
            chains.append(_aligned(chain, chains[0]) if chains else chain)
        skipped += rows.skipped
        notes += rows.notes
        renamed += rows.renamed
        limit.check(name, sum(chain.draws.shape[1] for chain in chains), len(rows.columns))
        if len(chains) > limits.CHAINS:
            raise InputError(f"{name}: more chains than the limit of {limits.CHAINS}; keep fewer")
    if not chains:
        raise InputError(f"{name}: no draws")
    _check_padding(name, [chain.draws[0] for chain in chains])
    length = _common_length(name, [chain.draws.shape[1] for chain in chains], notes)

    def stacked(arrays: Iterable[np.ndarray]) -> np.ndarray:
        cut = [array[:, :length] for array in arrays]
        return np.concatenate(cut) if len(cut) > 1 else cut[0]

    recorded = [chain.stats for chain in chains]
    if any("diverging" in record for record in recorded):
        recorded = [{"diverging": np.zeros((1, length), bool), **record} for record in recorded]
    shared = [key for key in recorded[0] if all(key in record for record in recorded)]
    stats = {key: stacked(record[key] for record in recorded) for key in shared}
    if "log_weights" in stats:
        _check_weights(name, stats["log_weights"])
    return Trace(
        name,
        stacked(chain.draws for chain in chains),
        chains[0].columns,
        stats=stats,
        skipped=unique(skipped),
        notes=unique(notes),
        renamed=unique(renamed),
        approximation=" and ".join(unique(x.approximation for x in chains if x.approximation)),
        resampled=any(chain.resampled for chain in chains),
    )


def _aligned(chain: Trace, first: Trace) -> Trace:
    """`chain` with its columns in the order of the first chain's."""
    if ("log_weights" in chain.stats) != ("log_weights" in first.stats):
        raise InputError(
            f"{chain.name}: only one of it and {first.name} has importance weights; "
            "give them for every chain"
        )
    if chain.columns == first.columns:
        return chain
    positions = {column.header: position for position, column in enumerate(chain.columns)}
    headers = [column.header for column in first.columns]
    if "" in positions or positions.keys() != set(headers):
        names = sorted((positions.keys() ^ set(headers)) - {""})
        unshared = listing(names) or "their number differs"
        raise InputError(
            f"{chain.name}: its columns are not those of the first chain, in {first.name} "
            f"({unshared}); the chains of one sampler must have the same columns"
        )
    return replace(chain, draws=chain.draws[..., [positions[header] for header in headers]])


def _trailing_count(flags: Bools) -> int:
    return len(flags) if flags.all() else int(flags[::-1].argmin())


def _check_padding(name: str, chains: list[Floats]) -> None:
    blanks = {
        "empty or NaN": [np.isnan(chain).all(axis=1) for chain in chains],
        "zero": [~chain.any(axis=1) for chain in chains],
    }
    for kind, flags in blanks.items():
        tails = [_trailing_count(chain) for chain in flags]
        # Zeros that also occur within a chain are values of discrete variables.
        if kind == "zero" and sum(chain.sum() for chain in flags) > sum(tails):
            continue
        if min(tails) == 0 < max(tails):
            raise InputError(
                f"{name}: chain {np.argmax(tails) + 1} of {len(tails)} ends in {max(tails):,} rows "
                f"that are all {kind}, as if it stopped early and was padded; cut every chain to "
                "the draws that were made, or leave that chain out"
            )


def _common_length(name: str, lengths: list[int], notes: list[str]) -> int:
    least = min(lengths)
    unequal = f"{name}: the chains have unequal lengths ({listing(map(str, lengths))})"
    if 2 * least * len(lengths) < sum(lengths):
        raise InputError(
            f"{unequal}, and cutting all to {least} would lose over half of the draws; "
            "leave out the short chains, or run them to the end"
        )
    if least < max(lengths):
        notes.append(f"{unequal}, so all are cut to their first {least} draws.")
    return least


def _check_weights(name: str, log_weights: Floats) -> None:
    for number, chain in enumerate(log_weights, 1):
        if (bad := ~(chain < np.inf)).any():
            raise InputError(
                f"{name}: the importance weight of draw {bad.argmax() + 1} in chain {number} is "
                'negative, NaN or infinite; name logarithms "log_weight", and rename a variable '
                "that is no importance weight"
            )
        if (chain == -np.inf).all():
            raise InputError(
                f"{name}: every importance weight in chain {number} is zero; if they underflowed, "
                'save their logarithms as "log_weight"'
            )
