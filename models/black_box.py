"""A `Density` inside a PyMC model, so that PyMC's approximations can fit it."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Apply, Op

from pmbayes.backends.functions.density import Density


class LogDensity(Op):
    """From a point to its log density and gradient. Only the first can be differentiated."""

    def __init__(self, density: Density) -> None:
        self.density = density

    def make_node(self, x: Any) -> Any:
        return Apply(self, [x], [pt.dscalar(), x.type()])

    def perform(self, node: Any, inputs: list[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0], outputs[1][0] = map(np.asarray, self.density.logp_and_grad(inputs[0]))

    def L_op(self, inputs: list[Any], outputs: list[Any], upstream: list[Any]) -> list[Any]:
        return [upstream[0] * outputs[1]]

    pullback = L_op  # PyTensor 3's name for it


def build(density: Density) -> pm.Model:
    """Its one variable x starts at a point that the density allows."""
    with pm.Model() as model:
        x = pm.Flat("x", shape=density.dim, initval=density.initial(np.random.default_rng(0)))
        pm.Potential("density", LogDensity(density)(x)[0])
    return model
