"""A user's own model, and the script in which they would draw as many as our reference does."""

import numpy as np
import pymc as pm


def build() -> pm.Model:
    """A logistic regression on 200 made-up observations."""
    rng = np.random.default_rng(1)
    x = rng.standard_normal((200, 3))
    y = rng.logistic(size=200) < x @ [1, -0.5, 0.2]
    with pm.Model() as model:
        intercept, slopes = pm.Normal("intercept", 0, 2), pm.Normal("slopes", 0, 2, shape=3)
        pm.Bernoulli("y", logit_p=intercept + x @ slopes, observed=y)
    return model


if __name__ == "__main__":
    import arviz as az
    import nutpie

    compiled = nutpie.compile_pymc_model(build())
    options = {"draws": 15_000, "tune": 1_500, "chains": 4, "target_accept": 0.95}
    print(az.summary(nutpie.sample(compiled, seed=1, progress_bar=False, **options)))
