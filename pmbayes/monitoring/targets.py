"""The posterior of a finite or linear game as a target."""

import copy
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pmbayes.backends.pymc.engine import engine_for
from pmbayes.backends.pymc.fits import HasPyMCModel
from pmbayes.backends.pymc.program import Program
from pmbayes.backends.stan.engine import StanEngine
from pmbayes.backends.stan.program import StanProgram
from pmbayes.base.arrays import Floats
from pmbayes.base.compat import quiet
from pmbayes.base.errors import InputError, listing
from pmbayes.base.loading import bundled, bundled_path
from pmbayes.base.names import Finder, digest
from pmbayes.base.variables import Variable
from pmbayes.checking import matching, predictive
from pmbayes.checking.density import FlatDensity
from pmbayes.checking.engine import Engine
from pmbayes.checking.predictive import Likelihood
from pmbayes.checking.sampler import OwnDensity, Sampler
from pmbayes.checking.target import HasDecisions, HasIdentity, HasLikelihood, OutsideSupport
from pmbayes.io.draws.trace import Column, Trace
from pmbayes.monitoring.about import AboutGame
from pmbayes.monitoring.posteriors import (
    AnyPosterior,
    CustomPrior,
    LinearPosterior,
    Posterior,
    tree,
)
from pmbayes.monitoring.posteriors.posterior import SUM_TOLERANCE, on_simplex
from pmbayes.monitoring.posteriors.tree import LinearDensity, SimplexDensity
from pmbayes.monitoring.samplers import registry
from pmbayes.stats.statistic import Quantity

if TYPE_CHECKING:
    import xarray

_INDEXED = re.compile(r"p\[(.+)\]|p[._](.+)|[pvx](\d.*)", re.IGNORECASE)  # R writes V1 and X30
_PROGRAMS: dict[str, Program] = {}  # the last few compiled, by a digest of their inputs
_LOW_RANK_OUTCOMES = 20  # past so many, a low-rank mass matrix cannot adapt under α < 1


class AnyGameTarget(HasPyMCModel, HasLikelihood, HasIdentity, HasDecisions):
    """A target with the one variable p. It copies the posterior, which may change later."""

    about: AboutGame
    subject: Any

    def __init__(self, posterior: AnyPosterior, model: str) -> None:
        self.game, self._model = posterior.game, model
        p = Variable("p", (self.game.outcomes,), ("outcome",))
        super().__init__(self.game.name, copy.copy(posterior), [p])
        self.about, self.warnings = AboutGame.after(posterior), list(posterior.warnings)
        self.column_aliases = self.game.outcomes
        self.one_mode = not isinstance(posterior.prior, CustomPrior)
        losses = (f"the expected loss of action {name}" for name in self.game.actions)
        self.quantity_names = [*losses, "the log-likelihood"]

    @property
    def fingerprint(self) -> str:  # type: ignore[override]
        return self.subject.fingerprint

    def builtin_sampler(self, name: str, budget: int | None = None) -> Sampler | None:
        sampler = registry.builtin(name, self.game, budget)
        if sampler is not None and sampler.threshold == 0:
            proposal = OwnDensity("the Gaussian proposal", partial(GameTarget, model="gaussian"))
            return replace(sampler, own_density=proposal)
        return sampler

    def match(self, trace: Trace) -> matching.Matched:
        if columns := _as_outcomes(trace, self.game.outcomes):
            return super().match(replace(trace, columns=columns))
        order, notes = [*range(len(trace.columns))], matching.by_order(trace, self.variables)
        return matching.Matched(self.variables, order, order, list(trace.skipped), notes)

    def test_quantities(self, p: Floats) -> list[Quantity]:
        """Each action's expected loss, and the log-likelihood."""
        fit, game = self.subject.log_likelihood(p), self.game
        OutsideSupport.check(np.isinf(fit), "give probability 0 to something that the log shows")
        values = [*np.moveaxis(game.expected_loss(p), -1, 0).copy(), fit]
        sizes = np.append(np.abs(game.loss).max(axis=1), self.subject.observations)
        return list(map(Quantity, self.quantity_names, values, 1e-14 * sizes))

    def best_actions(self, p: Floats) -> list[Quantity]:
        best = zip(self.game.actions, np.moveaxis(self.game.best(p), -1, 0), strict=True)
        return [Quantity(f"the chance that action {name} is best", wins) for name, wins in best]

    def expected_losses(self, p: Floats) -> Floats:
        return self.game.expected_loss(p)

    def example_draws(self, count: int) -> Floats:
        return np.random.default_rng(0).dirichlet(np.ones(len(self.game.outcomes)), count)

    def prob_best(self, p: Floats) -> Floats:
        return self.game.prob_best(p)

    def excess_loss(self, mean: Floats) -> Floats:
        return self.game.gaps(mean)

    def log_density(self, p: Floats) -> Floats | None:
        known = getattr(self.subject.prior, "has_density", True)
        return self.subject.log_density(p) if known else None

    def pymc_model(self) -> tuple[Program, dict[str, Any]]:
        game = self.game
        key = [game.outcomes, game.pairs.tolist(), game.signal.tobytes().hex()]
        program = _program(self._model, key, game, "p")
        return program, bundled(self._model).data(self.subject)


class LinearTarget(AnyGameTarget):
    """The posterior of a linear game. Its observed data are the means of the signal's rows."""

    sampler_names, usual_samplers = registry.LINEAR_NAMES, ("gaussian",)

    def __init__(self, posterior: LinearPosterior) -> None:
        super().__init__(posterior, "linear")

    def density(self) -> FlatDensity:
        return LinearDensity(self.subject)

    def replicates(self, p: Floats, rng: np.random.Generator) -> "dict[str, xarray.Dataset]":
        seen = self.subject.plays > 0
        if not seen.any():
            return {}
        rows, sd = self.game.signal[seen], self.subject.plays[seen] ** -0.5
        means = self.subject.sums[seen] * sd**2
        labels = tuple(f"{self.game.actions[i]}: {row + 1}" for i, row in self.game.pairs[seen])
        observed = [Variable("mean", (labels,), ("row",))]
        return predictive.replicates(observed, means, p, lambda some: rng.normal(some @ rows.T, sd))

    def likelihood(self, p: Floats) -> Likelihood | None:
        plays = self.subject.plays
        if not (seen := plays > 0).any():
            return None
        rows, shown = self.game.signal[seen], self.subject.sums[seen]
        return Likelihood(
            "mean",
            lambda some: -((some @ rows.T - shown) ** 2 + np.log(2 * np.pi)) / 2,
            np.ones(len(rows), int),
            "Each number in your log is normal with sd 1 around its row of game.signal times p.",
            "a LinearPosterior keeps only the sums of its observations" if plays.max() > 1 else "",
        )


class GameTarget(AnyGameTarget):
    """The posterior of a finite game; or with the `model` "gaussian", the paper's proposal."""

    sampler_names = registry.NAMES

    def __init__(self, posterior: Posterior, model: str = "multinomial") -> None:
        super().__init__(posterior, model)
        self.usual_samplers = ("tspm", "gaussian", "exact", *([] if self.one_mode else ["advi"]))
        light = posterior.prior.family == "dirichlet" and tree.stretch(posterior)
        # On surveys with follow-up bids, a diagonal metric gave 1 to 1.5 times the ESS a second.
        is_simple = len(posterior.game.outcomes) <= _LOW_RANK_OUTCOMES and not posterior.game.past
        self.low_rank = not light or is_simple

    def density(self) -> FlatDensity:
        return SimplexDensity(self.subject)

    def check_support(self, p: Floats, slack: float) -> None:
        OutsideSupport.check(
            (p < -1e-12 - slack).any(axis=-1),
            f"are off the simplex, with entries as low as {p.min():.3g}",
        )
        error = np.abs(p.sum(axis=-1) - 1)
        OutsideSupport.check(
            error > SUM_TOLERANCE + slack,
            f"are off the simplex, with sums up to {error.max():.3g} from 1",
        )

    def project(self, p: Floats) -> Floats:
        p = np.maximum(p, np.where(p.sum(axis=-1, keepdims=True) <= 0, 1e-300, 0))
        return p / p.sum(axis=-1, keepdims=True)

    def likelihood(self, p: Floats) -> Likelihood | None:
        game, counts = self.subject.game, self.subject.pair_counts
        informative = (counts > 0) & ~game.signal.all(axis=1)
        if not informative.any() or not on_simplex(p):
            return None
        rows, note = game.signal[informative].T, "The observations stand by action, then by symbol."
        if certain := counts[~informative].sum():  # ArviZ's PSIS fails on a constant
            note += f" Left out: {certain:,.0f} that were certain, and add 0 to the elpd."
        return Likelihood(
            "counts",
            lambda some: np.log((some @ rows).clip(1e-300)),
            counts[informative].astype(np.int64),
            "pmbayes.compare leaves out single observations of a log of any size.",
            note=note,
        )

    def replicates(self, p: Floats, rng: np.random.Generator) -> "dict[str, xarray.Dataset]":
        game, counts = self.subject.game, self.subject.pair_counts
        # Where `past` answers chose the question that was asked, none can be replayed.
        if game.past or self.likelihood(p) is None:
            return {}
        plays = self.subject.counts.sum(axis=1)
        played = plays[game.pairs[:, 0]] > 0

        def replicate(some: Floats) -> Floats:
            chances = self.project(some) @ game.signal.T
            actions = np.split(chances, np.flatnonzero(np.diff(game.pairs[:, 0])) + 1, axis=-1)
            drawn = [
                rng.multinomial(n, self.project(shares))
                for n, shares in zip(plays, actions, strict=True)
                if n
            ]
            return np.concatenate(drawn, axis=-1)

        labels = tuple(f"{game.actions[i]}: {game.symbols[y]}" for i, y in game.pairs[played])
        observed = [Variable("counts", (labels,), ("pair",))]
        return predictive.replicates(observed, counts[played].astype(np.int64), p, replicate)

    def pymc_model(self) -> tuple[Program, dict[str, Any]]:
        prior = self.subject.prior
        if isinstance(prior, CustomPrior):
            return prior.program, {"counts": self.subject.pair_counts}
        return super().pymc_model()

    def engine(self, library: str) -> Engine:
        return StanEngine(self, self.stan_program()) if library == "stan" else self.pymc_engine()

    def compiler(self, library: str) -> str:
        return str(self.stan_program().model.exe_file) if library == "stan" else ""

    def pymc_engine(self) -> Engine:
        """NUTS runs on a tree of Betas, unless the prior is the user's own."""
        if isinstance(self.subject.prior, CustomPrior):
            return super().pymc_engine()
        return engine_for(self, *self.tree_model())

    def tree_model(self) -> tuple[Program, dict[str, Any], Callable[[Floats], Floats]]:
        """The tree of Betas, its `pm.Data`, and the function from its draws to p."""
        size = len(self.game.outcomes)
        data = bundled("tree").data(self.subject, proposal=self._model == "gaussian")
        to_p = partial(tree.leaves, tree.paths(self.subject), tree.stretch(self.subject))
        return _program("tree", size, size, "x"), data, to_p

    @property
    def signature(self) -> str:
        prior = self.subject.prior
        return prior.signature if isinstance(prior, CustomPrior) else ""

    @property
    def identity(self) -> object:
        prior, game = self.subject.prior, self.subject.game
        if isinstance(prior, CustomPrior) and not prior.program.transparent:
            return None
        fingerprint = self.fingerprint + self.signature
        return [self._model, fingerprint, game.feedback.tolist(), self.subject.counts.tolist()]

    def stan_program(self) -> StanProgram:
        """The bundled Stan program, with this posterior's data."""
        game, prior = self.subject.game, self.subject.prior
        if isinstance(prior, CustomPrior):
            raise InputError(f"the Stan reference cannot serve prior {prior}, a PyMC model")
        data = {
            "N": len(game.actions),
            "M": len(game.outcomes),
            "A": len(game.symbols),
            "H": game.feedback + 1,
            "counts": self.subject.counts.astype(float),
            "alpha": prior.alpha,
            "lambda": prior.precision,
            "paths": tree.paths(self.subject).T,
            "stretch": int(tree.stretch(self.subject)),
        }
        return StanProgram.compile(bundled_path("multinomial.stan"), data)


def target_of(posterior: AnyPosterior) -> AnyGameTarget:
    """A game's posterior as the checking core sees it."""
    return GameTarget(posterior) if isinstance(posterior, Posterior) else LinearTarget(posterior)


def _program(model: str, key: object, argument: object, variable: str) -> Program:
    """A bundled model, built from `argument` unless one with the same `key` is remembered."""
    name = digest([model, key])
    with quiet():
        found = _PROGRAMS.pop(name, None) or Program(bundled(model).build(argument), [variable])
    _PROGRAMS[name] = found
    if len(_PROGRAMS) > 16:
        del _PROGRAMS[next(iter(_PROGRAMS))]  # the one that was used longest ago
    return found


def _as_outcomes(trace: Trace, outcomes: tuple[str, ...]) -> tuple[Column, ...]:
    """The columns, with those of p named as such, or none if only their order tells them apart.

    People also write p_low, V1, or just low.
    """
    columns, finder, size = trace.columns, Finder(outcomes), len(outcomes)
    if any(column.dims for column in columns):
        alone = len({col.variable for col in columns}) == 1 and trace.name == "the draws"
        return tuple(
            replace(col, variable="p") if alone or not col.variable else col for col in columns
        )

    def renamed(keys: list[str], *, dotted: bool) -> tuple[Column, ...]:
        """Each column as the entry of p under its key. One whose key is "" is no part of p."""
        return tuple(
            Column(col.header, "p", (key,), dotted=dotted)
            if key
            else replace(col, variable=col.header)
            for col, key in zip(columns, keys, strict=True)
        )

    headers = [column.header for column in columns]
    matches = [_INDEXED.fullmatch(header.rstrip(".")) for header in headers]
    subscripts = [match[match.lastindex or 0] if match else "" for match in matches]
    numbers = [text if text.isdecimal() else "" for text in subscripts]
    if sorted(int(text) for text in numbers if text) in ([*range(size)], [*range(1, size + 1)]):
        # p.1 is a position even if an outcome is named 1, but p[1] may be a name.
        bracketed = any(col.header.endswith(("]", ".")) and not col.dotted for col in columns)
        return renamed(numbers, dotted=not bracketed)
    for names in (headers, subscripts):
        indices = [finder.find(name) if name else None for name in names]
        if len(indices) - indices.count(None) == size:
            return renamed(["" if j is None else outcomes[j] for j in indices], dotted=False)
    # Unnamed columns stand in the game's order, but a misspelt name might hide another order.
    misplaced = any(
        finder.find(subscripts[j] or name) not in (None, j) for j, name in enumerate(headers)
    )
    if len(columns) != size or (misplaced and not all(map(str.isdecimal, headers))):
        seen = listing(headers)
        if not headers[0]:
            seen = f"{len(columns):,} unnamed columns. Are the axes (chain, draw, outcome)?"
        raise InputError(
            f"{trace.name}: expected a column for each outcome ({listing(outcomes)}), or p.1 to "
            f"p.{size}; found {seen}"
        )
    return ()
