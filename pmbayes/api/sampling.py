"""`sample` and `summarize`: draws, and what they say about the best action."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pmbayes import limits
from pmbayes.api import netcdf
from pmbayes.api.result import Result, about_posterior, require, stream
from pmbayes.arrays import Floats
from pmbayes.errors import BudgetError, SamplerError
from pmbayes.io import files
from pmbayes.pricing import demand
from pmbayes.reference.compat import inference_data
from pmbayes.samplers import exact, registry
from pmbayes.samplers.protocol import Draws, Sampler
from pmbayes.targets import AnyPosterior, Posterior
from pmbayes.targets.posterior import on_simplex

_HEAVIER = 4  # times the prior's weight, in the check of how much the prior matters


@dataclass(frozen=True, eq=False)
class Chains:
    """The chains of one sampler."""

    sampler: Sampler
    parts: list[Draws]

    @classmethod
    def run(
        cls, sampler: Sampler, posterior: AnyPosterior, chains: int, draws: int, seed: int
    ) -> "Chains":
        """Call the sampler once a chain, each time with an independent generator."""
        generators = stream(seed, sampler.name).spawn(chains)
        return cls(sampler, [sampler.run(posterior, draws, rng) for rng in generators])

    @property
    def p(self) -> Floats:
        """The draws, (chain, draw, M)."""
        return (
            self.parts[0].p[None] if len(self.parts) == 1 else np.array([c.p for c in self.parts])
        )

    @property
    def log_density(self) -> Floats | None:
        """The sampler's own log density, (chain, draw), if it gave one."""
        given = [part.log_density for part in self.parts]
        return None if any(one is None for one in given) else np.array(given)

    def counts(self) -> dict[str, Any]:
        """Proposals, both kinds of rejection and the acceptance rate, as far as they are known."""
        known = all(part.proposals for part in self.parts)
        proposals = sum(int(part.proposals or 0) for part in self.parts)
        outside = sum(int(part.outside or 0) for part in self.parts)
        draws = sum(len(part.p) for part in self.parts)
        kinds = {"outside_simplex": outside, "ratio_test": proposals - outside - draws}
        return {
            "method": str(self.parts[0].method),
            "draws": draws,
            "proposals": proposals if known else None,
            "acceptance": draws / proposals if known else None,
            "rejections": kinds if known and self.parts[0].outside is not None else None,
        }

    def dataset(self, posterior: AnyPosterior, seed: int) -> Any:
        """The draws, labelled, with how they were made."""
        counts = {key: n for key, n in self.counts().items() if isinstance(n, int | float | str)}
        about: dict[str, Any] = {
            "sampler": self.sampler.name,
            "exact": int(self.sampler.exact),
            "seed": seed,
        }
        return netcdf.dataset(posterior, self.p, **about, **counts)


def _draw(
    posterior: AnyPosterior, spec: Any, draws: int, chains: int, seed: int, budget: int | None
) -> Chains:
    require(posterior, AnyPosterior, "sampling", "a Posterior")
    chains = limits.whole("chains", chains, 1, limits.CHAINS)
    draws = limits.draws(draws, chains * len(posterior.game.outcomes))
    return Chains.run(
        registry.resolve(spec, posterior.game, budget), posterior, chains, draws, seed
    )


def sample(
    posterior: AnyPosterior,
    draws: int = 10_000,
    *,
    sampler: registry.SamplerSpec = "exact",
    chains: int = 1,
    seed: int | None = None,
    budget: int | None = None,
) -> Any:
    """Draw from a posterior.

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
        With `posterior["p"]` over chain, draw and outcome. `posterior.attrs` says whether the
        draws are exact, by which method, and at what acceptance rate.
    """
    seed = limits.seed(seed)
    drawn = _draw(posterior, sampler, draws, chains, seed, budget)
    return inference_data({"posterior": drawn.dataset(posterior, seed)})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary(Result):
    """What `summarize` returns. Its figures are in `to_dict()`."""

    verb = "sample"
    _posterior: AnyPosterior
    _chains: Chains
    _numbers: dict[str, Any]

    def save_draws(self, path: files.PathLike) -> None:
        """Write the draws alone, as netCDF."""
        files.write({Path(path): self._attachments()["draws.nc"]})

    def _content(self) -> dict[str, Any]:
        sampler = self._chains.sampler
        about = {"sampler": sampler.name, "exact": sampler.exact, **self._chains.counts()}
        return {**about_posterior(self._posterior), **about, **self._numbers}

    def _figures(self) -> dict[str, Any]:
        from pmbayes.report import summary_figures

        return summary_figures.draw(self.to_dict())

    def _attachments(self) -> dict[str, files.Content]:
        draws = self._chains.dataset(self._posterior, self.seed or 0)
        return {"draws.nc": netcdf.writer({"posterior": draws})}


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

    For a pricing game it adds demand and revenue with 95% bands, and warns where the prior
    decides them. The other arguments are those of `sample`.
    """
    seed, batch = limits.seed(seed), limits.whole("batch", batch, 1, limits.COUNT)
    require(posterior, AnyPosterior, "summarize", "a Posterior")
    limits.draws(draws, len(posterior.game.actions))
    chains, game = _draw(posterior, sampler, draws, 1, seed, budget), posterior.game
    p, warnings = chains.p[0], list(posterior.warnings)
    if not np.isfinite(p).all() or (isinstance(posterior, Posterior) and not on_simplex(p)):
        raise SamplerError(f"{chains.sampler.name} gave draws that are NaN or off the simplex")
    if not chains.sampler.exact:
        warnings.append(
            f"Draws from {chains.sampler.name} are not exact; check them with validate."
        )
    chances = game.prob_best(p)
    numbers = {
        "mean": p.mean(axis=0),
        "sd": p.std(axis=0),
        "interval": asdict(demand.Band.of(p)),
        "expected_loss": game.expected_loss(p.mean(axis=0)),
        "best_action": game.actions[int(game.gaps(p.mean(axis=0)).argmin())],
        "prob_best": chances,
        "next_batch": demand.split(chances, batch),
    }
    if isinstance(posterior, Posterior) and demand.is_pricing(game):
        sold = demand.demand_draws(posterior.game, p)
        numbers |= {
            "demand": {"price": posterior.game.edges, **asdict(demand.Band.of(sold))},
            "revenue": asdict(demand.Band.of(-game.expected_loss(p))),
            "unit_cost": float(posterior.game.edges[0] + game.loss[0, -1]),  # type: ignore[index]
            "offers": posterior.counts.sum(axis=1),
            "sales": demand.sales(posterior),
            "prior_weight": posterior.prior.weight,
        }
        warnings += demand.fit_warnings(posterior, p) + _sensitivity(posterior, p, seed)
        if numbers["best_action"] in (game.actions[0], game.actions[-1]):
            warnings.append("The best price is at an end of those tried; one beyond may be better.")
    return Summary(
        seed=seed, warnings=warnings, _posterior=posterior, _chains=chains, _numbers=numbers
    )


def _sensitivity(posterior: Posterior, p: Floats, seed: int) -> list[str]:
    """Draw again under a prior of another weight, and say where the answer moves."""
    alpha = posterior.prior.alpha
    other = np.clip(
        alpha / _HEAVIER if alpha.min() >= 1 else np.minimum(alpha * _HEAVIER, 1), 1e-4, 1e9
    )
    if len(p) < 1000 or posterior.counts.sum(axis=1).min() > 100 * posterior.prior.weight:
        return []
    rival = Posterior(
        posterior.game, posterior.counts, "dirichlet:" + ",".join(f"{a:.3g}" for a in other)
    )
    try:
        budget = 20_000_000 // len(alpha)
        draws = exact.sample(rival, 2000, stream(seed, "other prior"), budget=budget)
    except BudgetError:
        return [
            "How much the prior matters was not checked: exact cannot reach another prior here."
        ]
    return demand.prior_warnings(posterior.game, p, draws.p, str(rival.prior))
