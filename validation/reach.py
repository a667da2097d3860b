"""Where `exact` and the reference work, as priors and games get harder."""

import numpy as np

import pmbayes as pb
from pmbayes.checking.reference.obtain import obtain
from pmbayes.monitoring.samplers import exact
from pmbayes.monitoring.samplers.evidence import Evidence
from pmbayes.workflows.resolve import as_target
from validation import common

PRIORS = ("dirichlet:2", "dirichlet:0.5", "dirichlet:0.05", "gaussian:100", "gaussian:10000")


def rate(posterior: pb.Posterior) -> str:
    """The envelope and its acceptance rate over a second's worth of proposals."""
    envelope = exact.choose(Evidence.of(posterior), 10_000)
    out, rng = np.empty((2_000, len(posterior.game.outcomes))), np.random.default_rng(1)
    filled, proposals, _ = envelope.fill(*envelope.tables, rng, out, int(1e9 / envelope.cost))
    return f"{envelope.name} {filled / proposals:.2g}" if filled else f"**none** in {proposals:.0e}"


def observed(game: pb.Game, plays: int, rng: np.random.Generator) -> pb.Posterior:
    """The posterior after `plays` of each action, under a truth from the flat prior."""
    chances = np.zeros(game.shows.shape)
    chances[game.shows] = game.signal @ rng.dirichlet(np.ones(len(game.outcomes)))
    return pb.Posterior(game, rng.multinomial(plays, chances / chances.sum(axis=1, keepdims=True)))


def reference(title: str, posterior: pb.Posterior) -> list[object]:
    """A row on the health of its PyMC reference."""
    run = obtain(as_target(posterior), "pymc", np.random.default_rng(1))
    health = "healthy" if run.healthy else "**no**: " + "; ".join(run.problems)
    return [title, f"`{posterior.prior}`", health, run.attempts, f"{run.statistics.ess:,.0f}"]


def references() -> str:
    """Light priors, and many outcomes."""
    light = [("exxon-valdez", 0.01), ("kristrom", 0.27), ("kristrom", 0.05), ("random-8", 0.05)]
    light += [("pricing-5-huge", 0.05), ("pricing-50", 0.06)]
    rows = [reference(name, common.case(name, f"dirichlet:{alpha}")) for name, alpha in light]
    rows += [
        reference(f"{size} prices, 40 offers at each", common.pricing_posterior(size, 40))
        for size in (100, 200)
    ]
    return common.table(["posterior", "prior", "reference", "attempts", "least ESS"], rows)


def main() -> None:
    """Write the tables."""
    quick, rng = common.is_quick(__doc__), np.random.default_rng(1)
    names = common.CASES[:2] if quick else common.CASES
    rows = [[name, *(rate(common.case(name, prior)) for prior in PRIORS)] for name in names]
    common.publish("exact.md", "priors", common.table(["case", *PRIORS], rows), quick=quick)

    games = {
        **{
            f"random, {m} outcomes and actions, 3 symbols": pb.Game(
                np.eye(m), rng.integers(3, size=(m, m))
            )
            for m in (8, 12, 16, 24, 32)
        },
        **{f"Bernoulli bandit, {arms} arms": pb.games.bernoulli_bandit(arms) for arms in (3, 5, 7)},
        **{f"pricing, {m:,} prices": pb.games.dp_easy(m) for m in (200, 500, 1000)},
    }
    plays = (10, 1_000, 10**6, 10**9)
    rows = [
        [name, *(rate(observed(games[name], n, rng)) for n in plays)]
        for name in list(games)[: 1 if quick else None]
    ]
    header = ["game, by plays of each action", *(f"{n:,}" for n in plays)]
    common.publish("exact.md", "games", common.table(header, rows), quick=quick)
    if not quick:
        common.publish("accuracy.md", "references", references())


if __name__ == "__main__":
    main()
