"""The survey's posterior as a PyMC user would fit it: the peer that `validate` is timed beside."""

import arviz as az
import numpy as np
import nutpie
import pymc as pm

SOLD, REFUSED = np.array([178, 138, 129, 88]), np.array([86, 129, 126, 169])

if __name__ == "__main__":
    with pm.Model() as model:
        p = pm.Dirichlet("p", np.ones(5))
        pm.Binomial("sold", SOLD + REFUSED, 1 - p.cumsum()[:-1], observed=SOLD)
    compiled = nutpie.compile_pymc_model(model)
    options = {"draws": 15_000, "tune": 1_500, "chains": 4, "target_accept": 0.95}
    print(
        az.summary(nutpie.sample(compiled, seed=1, progress_bar=False, **options), var_names=["p"])
    )
