"""Faults that means and variances hide. Each function gives right draws, or `wrong` ones."""

import numpy as np
from scipy import special

from pmbayes.base.arrays import Floats

Rng = np.random.Generator
Draws = dict[str, np.ndarray]
SHAPE = (4, 5000)


def normal(random: Rng, *size: int) -> Floats:
    return random.normal(size=SHAPE + size)


def contrast(random: Rng, wrong: bool) -> Draws:
    """One oblique direction among 32 is 13% too narrow."""
    z, direction = normal(random, 32), np.resize([1, -1], 32) / 32**0.5
    return {"z": z - 0.13 * wrong * (z @ direction)[..., None] * direction}


def cut_contrast(random: Rng, wrong: bool) -> Draws:
    """The top 4% of the sum of 32 variables is cut off."""
    z, direction = normal(random, 32), np.ones(32) / 32**0.5
    along = special.ndtri(random.random(SHAPE) * (1 - 0.04 * wrong))
    return {"z": z + (along - z @ direction)[..., None] * direction}


def two_modes_in_a_sum(random: Rng, wrong: bool) -> Draws:
    """A weighted sum has one mode, where it should have two."""
    slope = np.linspace(-1, 2, 20)
    z, direction = normal(random, 20), slope / np.linalg.norm(slope)
    along = normal(random) if wrong else 0.6 * normal(random) + random.choice([-0.8, 0.8], SHAPE)
    return {"z": z + (along - z @ direction)[..., None] * direction}


def one_hot(random: Rng, wrong: bool) -> Draws:
    """Indicators are drawn independently, though exactly one should be on."""
    chosen = random.integers(60, size=(*SHAPE, 60 if wrong else 1))
    return {"at": chosen == np.arange(60)}


def lost_mode(random: Rng, wrong: bool) -> Draws:
    """A mode with 0.5% of the mass is missing."""
    return {"x": normal(random) + 6 * (random.random(SHAPE) < 0.005 * (not wrong))}


def copula(random: Rng, wrong: bool) -> Draws:
    """Two normals have a Student t copula."""
    scale = np.sqrt(random.chisquare(6, (*SHAPE, 1)) / 6)
    z = normal(random, 2)
    return {"z": z if wrong else special.ndtri(special.stdtr(6, z / scale))}


def unordered(random: Rng, wrong: bool) -> Draws:
    """Two variables that should be ordered are not."""
    z = normal(random, 6) + 3.3 * np.eye(6)[1]
    z[..., :2] = z[..., :2] if wrong else np.sort(z[..., :2])
    return {"z": z}


def stale_indicator(random: Rng, wrong: bool) -> Draws:
    """In 3% of the draws, an indicator disagrees with its slab."""
    on = random.random((*SHAPE, 4)) < 0.5
    slab = on * normal(random, 4)
    on[..., 0] ^= random.random(SHAPE) < 0.03 * wrong
    return {"on": on, "slab": slab}


def stale_product(random: Rng, wrong: bool) -> Draws:
    """In 2% of the draws, a product is that of the draw before."""
    z = normal(random, 5)
    y = z[..., 0] * z[..., 1]
    return {"z": z, "y": np.where(random.random(SHAPE) < 0.02 * wrong, np.roll(y, 1, 1), y)}


def rare_state(random: Rng, wrong: bool) -> Draws:
    """A variable is too narrow only in a state that holds 2% of the mass."""
    state = random.random(SHAPE) < 0.02
    return {"state": state, "x": normal(random) * (1 - 0.6 * wrong * state), "z": normal(random, 4)}


def three_signs(random: Rng, wrong: bool) -> Draws:
    """One variable's sign is the product of two others'."""
    z = normal(random, 30)
    z[..., 21] = np.abs(z[..., 21]) * np.sign(z[..., 4] * z[..., 9 if wrong else 21])
    return {"z": z}


def one_student(random: Rng, wrong: bool) -> Draws:
    """One of 50 normals is a Student t with the same variance."""
    z = normal(random, 50)
    z[..., 17] = random.standard_t(8, SHAPE) * 0.75**0.5 if wrong else z[..., 17]
    return {"z": z}


def wandering_tie(random: Rng, wrong: bool) -> Draws:
    """In 2% of the draws, one variable is a copy of another, chosen at random."""
    z = normal(random, 40)
    chain, draw = np.nonzero(random.random(SHAPE) < 0.02 * wrong)
    column = random.integers(40, size=len(draw))
    z[chain, draw, column] = z[chain, draw, column - random.integers(1, 40, len(draw))]
    return {"z": z}


def thin_ridge(random: Rng, wrong: bool) -> Draws:
    """A ridge that is straight in the logs is half as wide as it should be."""
    a, c = random.gamma(2, size=SHAPE), random.uniform(0.05, 1, SHAPE)
    return {"a": a, "c": c, "k": a**1.5 * c * np.exp((0.01 if wrong else 0.02) * normal(random))}


def wavy_ridge(random: Rng, wrong: bool) -> Draws:
    """A wavy ridge is half as wide as it should be."""
    a, b = normal(random), normal(random)
    return {"a": a, "b": b, "c": np.sin(2 * a) + np.tanh(b) + 0.02 / (1 + wrong) * normal(random)}


def stale_scale(random: Rng, wrong: bool) -> Draws:
    """A random walk is saved with a scale that it was not drawn with."""
    used, other = np.exp(0.3 * normal(random, 2)).transpose(2, 0, 1)
    walk = (used[..., None] * normal(random, 30)).cumsum(axis=-1)
    return {"scale": other if wrong else used, "walk": walk}


def only_even(random: Rng, wrong: bool) -> Draws:
    """A count is always even."""
    step = 1 + wrong
    return {"n": step * np.rint((1000 + 220 * normal(random)) / step)}


def lost_category(random: Rng, wrong: bool) -> Draws:
    """The last of 200 categories never occurs."""
    return {"day": random.integers(200 - wrong, size=SHAPE)}


def all_clipped(random: Rng, wrong: bool) -> Draws:
    """Each of 60 normals is clipped at 3.4 sd."""
    z = normal(random, 60)
    return {"z": z.clip(-3.4, 3.4) if wrong else z}


def any_unordered(random: Rng, wrong: bool) -> Draws:
    """Among 40 ordered variables, neighbours are now and then out of order."""
    z = normal(random, 40) + 4.4 * np.arange(40)
    return {"z": z if wrong else np.sort(z)}


def forbidden_move(random: Rng, wrong: bool) -> Draws:
    """A Markov chain of states now and then makes a forbidden transition."""
    leak = 0.0003 * wrong
    moves = random.choice(3, (*SHAPE, 40), p=[0.9 - leak, 0.1, leak])
    moves[..., 0] = random.integers(3, size=SHAPE)
    return {"state": moves.cumsum(axis=-1) % 3}


def unit_length(random: Rng, wrong: bool) -> Draws:
    """A unit vector is 1% too long."""
    z = normal(random, 6) * np.geomspace(1, 8, 6)
    return {"u": (1 + 0.01 * wrong) * z / np.linalg.norm(z, axis=-1, keepdims=True)}


def unit_rows(random: Rng, wrong: bool) -> Draws:
    """The rows of a matrix are about 1% off unit length."""
    z = normal(random, 3, 10)
    z /= np.linalg.norm(z, axis=-1, keepdims=True)
    return {"W": z * (1 + 0.01 * wrong * normal(random, 3, 1))}


def log_shares(random: Rng, wrong: bool) -> Draws:
    """Log shares are about 0.02 off from summing to 1."""
    shares = random.dirichlet(np.full(12, 0.5), SHAPE)
    return {"log_p": np.log(shares) + 0.02 * wrong * normal(random, 1)}


def determinant(random: Rng, wrong: bool) -> Draws:
    """A determinant has the wrong sign."""
    z = normal(random, 5, 5)
    z[..., 0] *= (1 - 2 * wrong) * np.sign(np.linalg.det(z))[..., None]
    return {"A": z}


def asymmetric(random: Rng, wrong: bool) -> Draws:
    """A symmetric matrix is 0.5% off."""
    z = normal(random, 4, 4)
    return {"S": z + (1 - 0.005 * wrong) * z.swapaxes(-1, -2)}


def not_orthogonal(random: Rng, wrong: bool) -> Draws:
    """Unit columns are not quite orthogonal."""
    q, r = np.linalg.qr(normal(random, 10, 3))
    q = q * np.sign(np.diagonal(r, axis1=-2, axis2=-1))[..., None, :]
    q += 0.005 * wrong * normal(random, 10, 3)
    return {"Q": q / np.linalg.norm(q, axis=-2, keepdims=True)}


def indefinite(random: Rng, wrong: bool) -> Draws:
    """A covariance matrix at times has a negative eigenvalue."""
    root = normal(random, 6, 7)
    return {"S": root @ root.swapaxes(-1, -2) - 0.02 * wrong * np.eye(6)}


def cycle(random: Rng, wrong: bool) -> Draws:
    """In 1% of the draws, a graph has a cycle."""
    rank = random.random((*SHAPE, 6))
    edges = (rank[..., None] < rank[..., None, :]) & (random.random((*SHAPE, 6, 6)) < 0.3)
    chain, draw = np.nonzero(random.random(SHAPE) < 0.01 * wrong)
    nodes = rank[chain, draw].argsort(axis=1)[:, :4]
    edges[chain, draw] = False
    edges[chain[:, None], draw[:, None], nodes, np.roll(nodes, 1, axis=1)] = True
    return {"G": edges}


def warm_up(random: Rng, wrong: bool) -> Draws:
    """Five draws of warm-up are left in each chain."""
    z = normal(random)
    z[:, :5] += 12 * wrong * 0.75 ** np.arange(5)
    return {"x": np.exp(z)}


def drift(random: Rng, wrong: bool) -> Draws:
    """The chains drift by 0.4 sd from start to end."""
    return {"x": normal(random) + wrong * np.linspace(-0.2, 0.2, SHAPE[1])}


EVERY = (
    contrast,
    cut_contrast,
    two_modes_in_a_sum,
    one_hot,
    lost_mode,
    copula,
    unordered,
    stale_indicator,
    stale_product,
    rare_state,
    three_signs,
    one_student,
    wandering_tie,
    thin_ridge,
    wavy_ridge,
    stale_scale,
    only_even,
    lost_category,
    all_clipped,
    any_unordered,
    forbidden_move,
    unit_length,
    unit_rows,
    log_shares,
    determinant,
    asymmetric,
    not_orthogonal,
    indefinite,
    cycle,
    warm_up,
    drift,
)
