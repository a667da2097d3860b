"""The standard games of the partial-monitoring literature."""

import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from pmbayes.base import limits
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, unknown
from pmbayes.base.names import label, number
from pmbayes.monitoring.games.decision import Decision, numbers, rectangle
from pmbayes.monitoring.games.game import Game
from pmbayes.monitoring.games.linear import LinearGame

SALE = ("bought", "not bought")

# Table 2 of Tsuchiya, Honda and Sugiyama (2020).
_PAPER_TRUTHS = {
    2: (0.7, 0.3),
    3: (0.5, 0.3, 0.2),
    4: (0.3, 0.3, 0.3, 0.1),
    5: (0.2, 0.3, 0.3, 0.1, 0.1),
    6: (0.2, 0.2, 0.3, 0.1, 0.1, 0.1),
    7: (0.2, 0.2, 0.3, 0.1, 0.1, 0.05, 0.05),
}


def dp_easy(size: int, cost: float = 2.0) -> Game:
    """Dynamic pricing at prices 1 to `size`: a sale earns the price, a refusal costs `cost`."""
    return _dynamic_pricing("dp-easy", size, cost, lambda price, value: -price)


def dp_hard(size: int, cost: float = 2.0) -> Game:
    """As `dp_easy`, but a sale loses what the buyer would have paid above the price."""
    return _dynamic_pricing("dp-hard", size, cost, lambda price, value: value - price)


def _dynamic_pricing(
    name: str, size: int, cost: float, sale_loss: Callable[[Floats, Floats], Floats]
) -> Game:
    value = np.arange(1.0, limits.whole("the number of prices", size, 2, limits.ACTIONS) + 1)
    price = value[:, None]
    game = Game(
        np.where(price <= value, sale_loss(price, value), numbers("cost", cost)),
        np.where(price <= value, *SALE).tolist(),
        edges=value[1:],
        name=f"{name} {size}" + ("" if cost == 2 else f", cost {cost:g}"),
    )
    game.default_truth = _PAPER_TRUTHS.get(size)
    return game


def pricing(prices: ArrayLike, unit_cost: float = 0.0) -> Game:
    """Posted prices: a buyer whose valuation reaches the price pays it, less `unit_cost`.

    The actions are the distinct prices from lowest to highest, in whatever order they are given.
    """
    levels = np.unique(numbers("prices", prices))
    limits.whole("the number of distinct prices", len(levels), 1, limits.ACTIONS)
    names = [label(price) for price in levels]
    sells = np.arange(len(levels))[:, None] < np.arange(len(levels) + 1)
    return Game(
        np.where(sells, numbers("the unit cost", unit_cost) - levels[:, None], 0.0),
        np.where(sells, *SALE).tolist(),
        actions=names,
        outcomes=[
            f"under {names[0]}",
            *(f"{low} to {high}" for low, high in itertools.pairwise(names)),
            f"{names[-1]} or more",
        ],
        symbols=SALE,
        edges=levels,
        name="pricing",
    )


def with_price(game: Game, price: object) -> tuple[Game, int]:
    """A pricing game with one more price, and the index of the new action."""
    value = number(price)
    if not is_pricing(game) or game.edges is None:
        raise InputError(f"{game.name} is not a game of posted prices, as from games.pricing")
    if value is None or value < 0 or label(value) in map(label, game.edges):
        raise InputError(
            f'new price "{price}" must be a number of 0 or more that is not offered yet'
        )
    index, fields = int(np.searchsorted(game.edges, value)), game.to_dict()
    plain = pricing([*game.edges, value], float(label(game.edges[0] + game.loss[0, -1])))
    sale, none = fields["feedback"][0][-1], fields["feedback"][0][0]
    for key in ("loss", "feedback"):
        fields[key] = [[*row[: index + 1], *row[index:]] for row in fields[key]]
    fields["loss"].insert(index, plain.loss[index].tolist())
    fields["feedback"].insert(index, np.where(plain.feedback[index] == 0, sale, none).tolist())
    fields["actions"].insert(index, label(value))
    return Game.from_dict(fields | {"outcomes": plain.outcomes, "edges": plain.edges}), index


def is_pricing(game: Decision) -> bool:
    """Whether action i offers the price `edges[i]`, and shows only whether it sold."""
    game = game.playable if isinstance(game, Game) else game
    if not isinstance(game, Game) or game.edges is None or len(game.edges) != len(game.actions):
        return False
    sells = np.triu(np.ones(game.loss.shape, dtype=bool), 1)
    shows_sale = game.feedback == game.feedback[:, -1:]
    shows_none = game.feedback == game.feedback[:, :1]
    pays = game.loss == sells * game.loss[:, -1:]
    return bool(((shows_sale == sells) & (shows_none != sells) & pays).all())


def bernoulli_bandit(arms: int) -> Game:
    """Each outcome says which arms win; an action shows its own arm, and loses 1 if it loses."""
    wins, outcomes = _arm_outcomes(arms)
    return Game(
        1 - wins,
        np.where(wins, "win", "loss").tolist(),
        outcomes=outcomes,
        name=f"{arms}-armed Bernoulli bandit",
    )


def duelling_bandit(arms: int) -> Game:
    """Play two arms for their mean reward, and see only which did better (utility-based)."""
    wins, outcomes = _arm_outcomes(arms)
    first, second = np.triu_indices(arms)
    return Game(
        1 - (wins[first] + wins[second]) / 2,
        np.array(["loss", "tie", "win"])[1 + wins[first] - wins[second]].tolist(),
        actions=[f"{a + 1} v {b + 1}" for a, b in zip(first, second, strict=True)],
        outcomes=outcomes,
        name=f"{arms}-armed duelling bandit",
    )


def _arm_outcomes(arms: int) -> tuple[np.ndarray, list[str]]:
    arms = limits.whole("the number of arms", arms, 2, limits.OUTCOMES.bit_length() - 1)
    patterns = list(itertools.product((0, 1), repeat=arms))
    return np.array(patterns).T, ["".join(map(str, pattern)) for pattern in patterns]


def apple_tasting() -> Game:
    """Sell an apple unseen, or taste it and learn whether it was good."""
    return Game(
        [[1, 0], [0, 1]],
        [["nothing", "nothing"], ["rotten", "good"]],
        actions=["sell", "taste"],
        outcomes=["rotten", "good"],
        name="apple tasting",
    )


def label_efficient() -> Game:
    """Guess a label unseen, or pay to see it."""
    return Game(
        [[1, 1], [0, 1], [1, 0]],
        [["spam", "ham"], ["nothing", "nothing"], ["nothing", "nothing"]],
        actions=["ask", "say spam", "say ham"],
        outcomes=["spam", "ham"],
        name="label-efficient prediction",
    )


def full_information(size: int) -> Game:
    """Guess the outcome, lose 1 if wrong, and see it whatever the guess."""
    size = limits.whole("the number of outcomes", size, 2, round(limits.SIGNAL_ENTRIES ** (1 / 3)))
    return Game(1 - np.eye(size), [range(1, size + 1)] * size, name=f"full information {size}")


def linear_bandit(features: ArrayLike) -> LinearGame:
    """Arm i pays `features[i] @ p`, and shows that reward with standard normal noise."""
    rows = numbers("features", rectangle("features", features))
    return LinearGame(-rows, list(rows), name="linear bandit")


# The function, and how its name is written on the command line.
CATALOGUE: dict[str, tuple[Callable[..., Game], str]] = {
    "dp-easy": (dp_easy, ":PRICES[:COST]"),
    "dp-hard": (dp_hard, ":PRICES[:COST]"),
    "bernoulli-bandit": (bernoulli_bandit, ":ARMS"),
    "duelling-bandit": (duelling_bandit, ":ARMS"),
    "apple-tasting": (apple_tasting, ""),
    "label-efficient": (label_efficient, ""),
    "full-information": (full_information, ":OUTCOMES"),
}


def named(spec: str) -> Game:
    """The game for a name such as `dp-easy:5`."""
    name, *fields = spec.strip().lower().split(":")
    if name not in CATALOGUE:
        raise unknown("game", name, CATALOGUE)
    build, form = CATALOGUE[name]
    misuse = InputError(f'game "{spec}": write it as {name}{form}')
    if not min(1, form.count(":")) <= len(fields) <= form.count(":"):
        raise misuse
    try:
        arguments = [*map(int, fields[:1]), *map(float, fields[1:])]
    except ValueError:
        raise misuse from None
    return build(*arguments)
