"""Does the reference find every mode, and weigh it rightly? Each sampler is judged alone."""

import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

import pmbayes as pb
from validation import common
from validation.multimodal import HELD_OUT, TUNED, Problem


def weight_error(problem: Problem, reference: pb.Reference) -> str:
    """The largest distance of a weight from the truth, in its standard errors."""
    modes = reference.modes
    if len(modes) == 1:
        return "–"
    rng, count = np.random.default_rng(0), len(problem.weights)
    drawn = (problem.draw(np.full(2_000, k), rng) for k in range(count))
    means = np.array([np.column_stack(list(draws.values())).mean(axis=0) for draws in drawn])
    nearest = [np.linalg.norm(means - mode.mean, axis=1).argmin() for mode in modes]
    gaps = [
        (mode.weight - problem.weights[k]) / mode.weight_se
        for mode, k in zip(modes, nearest, strict=True)
    ]
    return f"{np.abs(gaps).max():.1f}"


def row(name: str, seed: int = 1) -> list[object]:
    """Judge draws that lack a mode, which only dispersed starts can find, and then exact ones."""
    problem, start = (TUNED | HELD_OUT)[name](), time.perf_counter()
    model = problem.build()
    lacking = pb.validate(model, {"s": problem.sampler(problem.lightest)}, seed=seed)
    exact = pb.validate(model, {"s": problem.sampler()}, seed=seed)
    cells = [
        name + (" (tuned on)" if name in TUNED else ""),
        f"{len(lacking.reference.modes)} of {len(problem.weights)}",
        f"`{lacking.samplers['s'].verdict}`",
        len(exact.reference.modes),
        f"`{exact.samplers['s'].verdict}`",
        weight_error(problem, exact.reference),
    ]
    print(*cells, f"{time.perf_counter() - start:.0f} s", exact.reference.problems, flush=True)
    return cells


def main() -> None:
    """Run the study, and write its table."""
    quick = common.is_quick(__doc__)
    names = list(TUNED)[:1] if quick else [*TUNED, *HELD_OUT]
    with ProcessPoolExecutor(2, initializer=threadpool_limits, initargs=(1,)) as pool:
        rows = list(pool.map(row, names))
    header = [
        "posterior",
        "modes found from afar",
        "draws without one mode",
        "modes, given exact draws",
        "exact draws",
        "largest error of a weight, in SE",
    ]
    common.publish("accuracy.md", "modes", common.table(header, rows), quick=quick)


if __name__ == "__main__":
    main()
