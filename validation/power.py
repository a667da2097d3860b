"""How often the verdict catches a planted fault, and how often it blames a correct sampler."""

from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product

import numpy as np
from rich.progress import track
from threadpoolctl import threadpool_limits

import pmbayes as pb
from pmbayes.base.seeds import stream
from pmbayes.checking.judging.judge import Judge
from pmbayes.checking.reading import matched, read_for
from pmbayes.checking.reference.obtain import obtain
from pmbayes.io.draws.trace import Trace
from pmbayes.monitoring.targets import GameTarget
from pmbayes.stats.verdict import Tolerance
from pmbayes.workflows.resolve import as_target
from validation import blind_spots, common, faults

CASES = ("exxon-valdez", "pricing-7-early", "pricing-5-boundary", "exxon-valdez-double", "crime")
REFERENCES = 10  # of each case and engine
SPOT_RUNS = 6  # of each blind spot
VERDICTS = ("differs", "inconclusive", "match")
EXACT = ", `--reference exact`"


@cache
def prepared(name: str) -> tuple[GameTarget, dict[str, faults.Source]]:
    """A case and its samplers."""
    posterior: pb.Posterior = common.case(name)
    return GameTarget(posterior), faults.sources(posterior)


def verdicts(name: str, run: int) -> list[tuple[str, str]]:
    """Verdicts at default settings, against a fresh reference of each engine."""
    target, sources = prepared(name)
    independent = faults.CORRECT[0]
    plans = {
        "pymc": dict.fromkeys(sources, 2) | {independent: 10, faults.SLIGHT: 1},
        "exact": {independent: 2, faults.SLIGHT: 2},
    }
    found = []
    for engine, plan in plans.items():
        judge = Judge(target, obtain(target, engine, stream(run, name + engine)), Tolerance())
        for label, runs in plan.items():
            for rng in stream(run, name + engine + label).spawn(runs):
                p = np.array([sources[label](5_000, own) for own in rng.spawn(4)])
                verdict = judge.verdict(Trace.of(target.variables, p), rng).verdict
                found.append((label + EXACT * (engine == "exact"), verdict))
    return found


def calibrated(name: str, fault: bool, seed: int) -> tuple[str, str]:
    """`calibrate` at its defaults on a case's game: of a faulty sampler, or under a tiny α."""
    game = common.case(name).game
    sampler, prior = (faults.rare_strays, None) if fault else ("exact", "dirichlet:0.001")
    (found,) = pb.calibrate(game, [sampler], prior=prior, seed=seed).samplers.values()
    return "`calibrate`: " + ("1% from the prior" if fault else "`exact`, α = 0.001"), found.verdict


def blind_spot(number: int) -> list[tuple[str, str]]:
    """Verdicts on one fault that marginals hide, against two references."""
    source, decided = blind_spots.EVERY[number], []
    for rng in stream(0, source.__name__).spawn(2):
        target = as_target(source(rng, False))
        judge = Judge(target, obtain(target, None, rng), Tolerance())
        for _ in range(SPOT_RUNS // 2):
            decided.append(
                judge.verdict(
                    matched(target, read_for(target, source(rng, True)), rng), rng
                ).verdict
            )
    return [(f"`{source.__name__}`", verdict) for verdict in decided]


def blind_spot_table(pool: ProcessPoolExecutor, quick: bool) -> str:
    """The faults that every run caught stand in one row."""
    rows, always = [], []
    for runs in pool.map(blind_spot, range(1 if quick else len(blind_spots.EVERY))):
        name, counts = runs[0][0], Counter(verdict for _, verdict in runs)
        if counts["differs"] == len(runs):
            always.append(name)
        else:
            rows.append([name, *(counts[word] for word in VERDICTS)])
    header = [f"fault, {SPOT_RUNS} runs each", *(f"`{word}`" for word in VERDICTS)]
    return common.table(header, [[", ".join(always), SPOT_RUNS, 0, 0], *rows])


def main() -> None:
    """Run the study, and write its table."""
    quick = common.is_quick(__doc__)
    names, runs = zip(*product(CASES, range(1 if quick else REFERENCES)), strict=True)
    found: dict[str, list[tuple[str, str]]] = defaultdict(list)
    with ProcessPoolExecutor(2, initializer=threadpool_limits, initargs=(1,)) as pool:
        done = track(pool.map(verdicts, names, runs), total=len(runs), transient=True)
        for name, results in zip(names, done, strict=True):
            for label, verdict in results:
                found[label].append((name, verdict))
        common.publish("accuracy.md", "blind spots", blind_spot_table(pool, quick), quick=quick)
        plan = [(name, fault, 1) for name in CASES[: 1 if quick else 3] for fault in (True, False)]
        for (name, *_), (label, verdict) in zip(
            plan, pool.map(calibrated, *zip(*plan, strict=True)), strict=True
        ):
            found[label].append((name, verdict))
    rows = []
    for label, results in found.items():
        total = Counter(verdict for _, verdict in results)
        shares = [f"{total[v] / total.total():.1%}" for v in VERDICTS]
        by_case = ", ".join(str(results.count((name, "differs"))) for name in CASES)
        rows.append([label, f"{total.total():,}", *shares, by_case])
    header = ["draws", "runs", "`differs`", "`inconclusive`", "`match`", "`differs`, by case"]
    text = f"{common.table(header, rows)}\n\nThe cases, in order: {', '.join(CASES)}."
    common.publish("accuracy.md", "power", text, quick=quick)


if __name__ == "__main__":
    main()
