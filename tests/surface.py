"""All that a program can rely on: names, signatures, flags, results' attributes and JSON keys.

`python -m tests.surface > tests/stored/releases/COMMIT.json` pins a release.
"""

import importlib
import inspect
import json
import tempfile
from pathlib import Path

import numpy as np

import pmbayes as pb
from pmbayes.base.records import Record
from pmbayes.cli import program as commands
from tests.support import INPUTS

MODELS = ("advi", "gaussian", "linear", "multinomial", "valuations")
RETURNED = (Exception, Record, pb.Reference, pb.Finding)  # never made by users: `members` has them
EXPERIMENT = 'games = ["dp-easy:3"]\npolicies = ["exact", "random"]\nhorizon = 10\ntrials = 2\n'


def signature(function):
    """Each parameter's name, kind and default. A default that is a function counts as optional."""
    return [
        [
            one.name,
            one.kind.name,
            None
            if one.default is one.empty
            else "..."
            if callable(one.default)
            else repr(one.default),
        ]
        for one in inspect.signature(function).parameters.values()
    ]


def signatures():
    found = {}
    for module in (pb, pb.games, pb.testing):
        found |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    for name in MODELS:
        module = importlib.import_module(f"pmbayes.models.{name}")
        for key, value in inspect.getmembers(module, inspect.isfunction):
            if value.__module__ == module.__name__ and not key.startswith("_"):
                found[f"{module.__name__}.{key}"] = value
    for name, value in list(found.items()):
        returned = inspect.isclass(value) and issubclass(value, RETURNED)
        if inspect.ismodule(value) or returned:
            found[name] = lambda: None
        elif inspect.isclass(value):
            methods = inspect.getmembers(value, inspect.isroutine)
            found |= {f"{name}.{key}": one for key, one in methods if not key.startswith("_")}
    del found["pmbayes.Policy"]  # a protocol is never called
    return {name: signature(value) for name, value in found.items()}


def flags():
    """Each command's arguments in order, and each flag's default."""
    found = {}
    for name, command in commands.commands.items():
        described = [one.to_info_dict() for one in command.params]
        found[name] = {
            "arguments": [
                [one["required"], one["default"]]
                for one in described
                if not one["opts"][0].startswith("-")
            ],
            "flags": {
                flag: [one["default"], one["multiple"]]
                for one in described
                for flag in one["opts"]
                if flag.startswith("-")
            },
        }
    return found


def objects(report):
    """One of each thing that the API returns. `report` is the main job's."""
    posterior, game = report.posterior, pb.games.dp_easy(3)
    costed = pb.validate(
        posterior, ["tspm"], reference=report.reference, regret_horizon=50, regret_trials=2, seed=1
    )
    calibration = pb.calibrate(game, simulations=10, rounds=2, seed=1)
    arms = pb.games.linear_bandit([[1, 0], [0, 1]])
    suite = pb.suite(["pricing-3-empty"], ["laplace"], reference="exact", jobs=1, seed=1)
    normal = np.random.default_rng(1).normal(size=(2, 4, 1000))
    judged = pb.judge({"x": normal[0]}, {"x": normal[1] + 1}, seed=1)
    offers = pb.Posterior.from_offers(INPUTS / "offers.csv")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "grid.toml").write_text(EXPERIMENT)
        experiment = pb.experiment(Path(folder, "grid.toml"), seed=1)
    return {
        "judge": judged,
        "finding": judged.samplers["draws"].findings[0],
        "suite": suite,
        "cell": suite.results[0],
        "experiment": experiment,
        "summarize offers": pb.summarize(offers, 100, seed=1),
        "simulate offers": pb.simulate(offers, horizon=10, trials=2, seed=1),
        "validate": report,
        "validate with regret": costed,
        "reference": report.reference,
        "reference statistics": report.reference.statistics,
        "verdict": report.samplers["gaussian"],
        "summarize": pb.summarize(pb.load_problem("crime"), 100, seed=1),
        "summarize prices": pb.summarize(posterior, 100, seed=1),
        "simulate": pb.simulate(game, horizon=10, trials=2, seed=1),
        "calibrate": calibration,
        "calibrated": calibration.samplers["exact"],
        "audit": pb.audit(game, samplers=["exact"], horizon=20, checkpoints=1, seed=1),
        "compare": pb.compare(posterior, ["multinomial", "dirichlet:2"], seed=1),
        "analyze": pb.analyze(game),
        "game": game,
        "linear game": arms,
        "posterior": posterior,
        "prior": posterior.prior,
        "linear posterior": pb.LinearPosterior(arms),
        "agent": pb.Agent(game),
    }


def paths(value, path=""):
    """Every key at every depth, with the type of what it holds."""
    if isinstance(value, dict):
        return {found for key, one in value.items() for found in paths(one, f"{path}/{key}")}
    if isinstance(value, list) and value:
        return {found for one in value for found in paths(one, f"{path}[]")}
    return {f"{path}: {type(value).__name__}"}


def members(report):
    found = {}
    for name, one in objects(report).items():
        known = {f".{key}" for key in dir(one) if not key.startswith("_")}
        if hasattr(one, "figures"):
            known |= paths(one.to_dict()) | {f"figure {key}" for key in one.figures()}
        for key in ("policies", "models", "details"):
            if hasattr(one, key):
                known |= paths(
                    json.loads(json.dumps(getattr(one, key), default=lambda array: array.tolist())),
                    key,
                )
        found[name] = sorted(known)
    return found


if __name__ == "__main__":
    main_job = pb.validate(pb.load_problem("exxon-valdez"), seed=1)
    parts = {"signatures": signatures(), "flags": flags(), "members": members(main_job)}
    print(json.dumps(parts).replace('], "', '],\n"'))
