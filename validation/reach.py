"""Where `exact` works: its envelope and acceptance rate as priors and games get harder."""

import numpy as np

import pmbayes as pb
from pmbayes.samplers import exact
from pmbayes.samplers.evidence import Evidence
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


def main() -> None:
    """Write both tables."""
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


if __name__ == "__main__":
    main()
