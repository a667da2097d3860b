"""Write the tables on large models. It times NUTS, which also gives the truth, so run it alone."""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pymc as pm

import pmbayes as pb
from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.compat import quiet
from pmbayes.workflows.resolve import as_model
from validation import common
from validation.drift import overstates
from validation.large import models

DRAWS = 1_000  # of an approximation
RATES = (0.02, 0.002)  # Adam's, for `STEPS` each. Its sds start small, so that they settle in time.
STEPS = 2_500
SIZES = {"counts": 3_000, "items": 5_000, "areas": 50_000}
GROWTH = (5_000, 50_000)


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """What `work` returns, and the seconds that it takes."""
    start = time.perf_counter()
    with quiet():
        return work(), time.perf_counter() - start


def mean_field(model: pm.Model) -> Any:
    """PyMC's ADVI, as `approx.sample` gives it."""
    import pytensor

    small = {name: np.full(x.shape, 0.05) for name, x in model.initial_point().items()}
    advi, rate = pm.ADVI(model=model, start_sigma=small, random_seed=1), pytensor.shared(RATES[0])
    step = advi.objective.step_function(obj_optimizer=pm.adam(learning_rate=rate), score=True)
    for value in RATES:
        rate.set_value(value)
        for _ in range(STEPS):
            step()
    return advi.approx.sample(DRAWS, random_seed=1)


def of_pymc(name: str, size: int) -> tuple[Any, Any, Callable[[], Any]]:
    """A model, its ADVI fit, and a function that runs NUTS at its defaults, with four chains."""
    model = getattr(models, name)(size)
    nuts = partial(pm.sample, model=model, chains=4, random_seed=1, progressbar=False)
    return model, mean_field(model), partial(nuts, compute_convergence_checks=False)


def of_stan(size: int) -> tuple[Any, Any, Callable[[], Any]]:
    """The same for the Stan program."""
    data = models.items(size)
    stan = as_model((models.ITEMS, data)).subject.model  # type: ignore[attr-defined]
    fit = stan.variational(data, seed=1, draws=DRAWS, require_converged=False)
    return (models.ITEMS, data), fit, partial(stan.sample, data, seed=1, show_progress=False)


def columns_of(fit: Any, names: list[str]) -> dict[str, Floats]:
    """The draws of some scalars, which are read as `diagnose` reads them."""
    found = pb.diagnose(fit, var=sorted(set(map(variables.root, names))))
    return {name: found.p[..., found.variables.index(name)].ravel() for name in names}


def study(name: str, size: int) -> tuple[list[object], list[object]]:
    """A row on what `diagnose` finds in a model's ADVI fit, and one on the time."""
    with quiet():
        model, fit, nuts = of_stan(size) if name == "items" else of_pymc(name, size)
    work = partial(pb.diagnose, fit, model=model, seed=1)
    work()  # PyTensor caches what it compiles, as it does for NUTS
    (result, ours), (truth, theirs) = timed(work), timed(nuts)
    top = [x for x in result.variables if x == variables.root(x)]
    sized = [x for x in result.moves.drifts if x.at_least]
    names = list(dict.fromkeys([*top, *(x.variables[0] for x in sized)]))
    true = columns_of(truth, names)
    drawn = {x: result.p[0, :, result.variables.index(x)] for x in names}
    said = {x.variables[0]: x.at_least for x in sized if x.aspect == "spread"}
    narrow = {x: r for x in top if (r := true[x].std() / drawn[x].std()) > 2}
    each = [f"`{x}` {ratio:.1f} ({said.get(x, 'no size')})" for x, ratio in narrow.items()]
    too_large = sum(overstates(x, drawn[x.variables[0]], true[x.variables[0]]) for x in sized)
    named = len(narrow.keys() & result.moves.drifting)
    first = [f"`{name}`", f"{size:,}"]
    print(result, {x: true[x].std() / drawn[x].std() for x in top}, flush=True)
    return (
        [*first, ", ".join(each), f"{named} of {len(narrow)}", f"{too_large} of {len(sized)}"],
        [*first, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"],
    )


def growth() -> str:
    """Time and memory on one model at two sizes."""
    measured = []
    for size in GROWTH:
        with quiet():
            model, fit, _ = of_pymc("areas", size)
        work = partial(pb.diagnose, fit, model=model, seed=1)
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        measured.append([timed(work)[1], peak, 8 * DRAWS * size / 1e6])
    rows = [
        [f"{size:,}", f"{took:.1f}", f"{peak:.0f}", f"{draws:.0f}", f"{1 + peak / draws:.1f}"]
        for size, (took, peak, draws) in zip(GROWTH, measured, strict=True)
    ]
    rows.append(["growth", *(f"{x:.1f}×" for x in np.divide(measured[1], measured[0])), "–"])
    header = ["parameters", "seconds", "peak memory, MB", "the draws, MB", "both ÷ the draws"]
    return common.table(header, rows)


def main() -> None:
    """Run the study and the benchmark."""
    quick = common.is_quick(__doc__)
    found, times = zip(*(study(x, 300 if quick else n) for x, n in SIZES.items()), strict=True)
    header = ["model", "parameters", 'true sd ÷ the fit\'s, where over 2 ("at least")', "named"]
    table = common.table([*header, "sizes above the truth"], found)
    common.publish("accuracy.md", "large", table, quick=quick)
    table = common.table([*header[:2], "`diagnose`, s", "NUTS, s", "ratio"], times)
    text = f"{table}\n\n{'' if quick else growth()}\n\nMeasured on {common.machine()}."
    common.publish("benchmarks.md", "large", text, quick=quick)


if __name__ == "__main__":
    main()
