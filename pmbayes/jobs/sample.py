"""`sample` and `summarize`: draws, and what they say about the best action."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pmbayes import limits
from pmbayes.arrays import Floats, Ints
from pmbayes.calls import recorded
from pmbayes.compat import inference_data
from pmbayes.errors import SamplerError
from pmbayes.games import Game
from pmbayes.games.catalogue import is_pricing
from pmbayes.io import files, folders, netcdf
from pmbayes.pricing import demand, doubts
from pmbayes.pricing.demand import Band, Pricing
from pmbayes.pricing.segments import Contrast, Segment, contrasts, favoured_over
from pmbayes.records import Merged, Omitted
from pmbayes.reference.drawing import Drawn, draw
from pmbayes.results import Result
from pmbayes.running import require, stream
from pmbayes.samplers import registry
from pmbayes.targets import AnyPosterior, Posterior
from pmbayes.targets.protocol import OutsideSupport


def sample(
    posterior: AnyPosterior,
    draws: int = 10_000,
    *,
    sampler: registry.SamplerSpec = "exact",
    chains: int = 1,
    seed: int | None = None,
    budget: int | None = None,
) -> Any:
    """Draw from a posterior. NUTS stands in for `exact`, and says so, under a prior of your own
    and on intervals that no envelope reaches.

    Parameters
    ----------
    draws : int
        In each chain.
    sampler : name, `file.py:function`, or a function `(posterior, draws, rng)`
    budget : int, optional
        The most proposals that a rejection sampler may spend on a chain.

    Returns
    -------
    `arviz.InferenceData` on ArviZ 0.23, `xarray.DataTree` on ArviZ 1
        With `posterior["p"]` over chain, draw and outcome, and the groups for `az.loo` and
        predictive plots. `posterior.attrs` says whether the draws are exact, by which method,
        and at what acceptance rate.
    """
    return inference_data(
        draw(posterior, sampler, draws, chains, limits.seed(seed), budget).groups()
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary(Result):
    """What `summarize` returns."""

    drawn: Merged[Drawn]
    mean: Floats
    sd: Floats
    interval: Band
    expected_loss: Floats
    best_action: str
    prob_best: Floats
    next_batch: Ints
    pricing: Merged[Pricing | None]
    segments: Omitted[dict[str, Segment] | None] = None
    contrasts: Omitted[list[Contrast] | None] = None
    segments_favor: Omitted[str | None] = None  # another price than `best_action`

    def to_arviz(self) -> Any:
        """The draws, as `sample` returns them."""
        return inference_data(self.drawn.groups())

    def save_draws(self, path: files.PathLike) -> None:
        """Write the draws alone, as netCDF. It replaces no file but one that it wrote itself."""
        folders.check_draws_file(Path(path), self.inputs)
        files.write({Path(path): self._attachments()["draws.nc"]})

    def _attachments(self) -> dict[str, files.Content]:
        return {"draws.nc": partial(netcdf.write, groups=self.drawn.groups())}


@recorded
def summarize(
    posterior: AnyPosterior,
    draws: int = 10_000,
    *,
    sampler: registry.SamplerSpec = "exact",
    batch: int = 100,
    seed: int | None = None,
    budget: int | None = None,
) -> Summary:
    """The posterior's means, each action's chance of being best, and how to split a `batch`.

    For a pricing game it adds demand and revenue with 95% bands, willingness to pay and any
    segments, and warns where the prior decides them. The other arguments are those of `sample`.
    """
    seed, batch = limits.seed(seed), limits.whole("batch", batch, 1, limits.COUNT)
    require(posterior, AnyPosterior, "summarize", "a Posterior")
    limits.draws(draws, len(posterior.game.actions) * (1 + len(getattr(posterior, "segments", ()))))
    drawn = draw(posterior, sampler, draws, 1, seed, budget)
    game = posterior.game.playable if isinstance(posterior.game, Game) else posterior.game
    choice = demand.candidates(posterior) if isinstance(posterior, Posterior) else game
    p, warnings, pricing = drawn.chains.given.p[0], [*posterior.warnings, *drawn.warnings], None
    try:
        OutsideSupport.check(~np.isfinite(p), "")
        drawn.target.check_support(p, 0.0)
    except OutsideSupport:
        raise SamplerError(f"{drawn.sampler} gave draws that are NaN or off the simplex") from None
    mean, chances = p.mean(axis=0), choice.prob_best(p)
    if is_pricing(game):
        pricing = Pricing.of(drawn.target.subject, p, stream(seed, "pricing"))
        warnings += doubts.warnings(drawn.target.subject, p, stream(seed, "other prior"))
    segments, parts = {}, {}
    for name, own in getattr(posterior, "segments", {}).items():
        own_seed = int(stream(seed, f"segment {name}").integers(2**62))
        part = summarize(own, draws, sampler=sampler, seed=own_seed, budget=budget)
        assert part.pricing is not None
        segments[name] = Segment(
            own.read, part.drawn.exact, part.best_action, part.prob_best, part.pricing
        )
        parts[name] = part.drawn.chains.given.p[0]
        warnings += [f"{name}: {text}" for text in part.warnings if text not in warnings]
    best, read = int(choice.gaps(mean).argmin()), drawn.target.about.read
    pooled = bool(segments) and read is not None and read.only_segment is None
    rival = favoured_over(best, segments) if pooled else None
    if rival is not None:
        warnings.insert(
            0,
            f"The segments contradict the best price, {game.actions[best]}: averaged inside them, "
            f"{game.actions[rival]} earns more. To compare like with like, give their column to "
            "--within instead of --by.",
        )
    return Summary(
        about=replace(drawn.target.about, actions=game.actions),
        seed=seed,
        warnings=warnings,
        drawn=drawn,
        mean=mean,
        sd=p.std(axis=0),
        interval=Band.of(p),
        expected_loss=game.expected_loss(mean),
        best_action=game.actions[best],
        prob_best=chances,
        next_batch=demand.split(chances, batch),
        pricing=pricing,
        segments=segments or None,
        contrasts=contrasts(game, segments, parts) if pooled and isinstance(game, Game) else None,
        segments_favor=None if rival is None else game.actions[rival],
    )
