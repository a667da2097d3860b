"""What a release's manual shows a program: names, signatures, flags, attributes and JSON keys.

`python -m tests.surface > tests/stored/releases/COMMIT.json` pins a release.
"""

import inspect
import json
import pkgutil
import re
import tempfile
from pathlib import Path

import numpy as np

import pmbayes as pb
from pmbayes.base.records import Record
from pmbayes.cli import program
from tests.support import INPUTS, ROOT

NOT_CONSTRUCTED = (Exception, Record, pb.Reference, pb.Finding)  # users only receive these
EXPERIMENT = 'games = ["dp-easy:3"]\npolicies = ["exact", "random"]\nhorizon = 10\ntrials = 2\n'


def manual():
    """The text of the pages for users."""
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    return "\n".join(page.read_text("utf-8") for page in pages if page.stem != "contributing")


def documented_members():
    """The API reference's members, and words that stand as `.word`, `word` or `word(...)`."""
    code = "\n".join(re.findall(r"```python.*?```|`[^`\n]+`", manual(), re.S))
    listed = re.findall(r"\w+", " ".join(re.findall(r"members: \[(.*?)\]", manual(), re.S)))
    return {*re.findall(r"\.([a-z]\w*)", code), *re.findall(r"`([a-z]\w*)[`(]", code), *listed}


def signature(name):
    """Each parameter's name, kind and default. A default that is a function counts as optional."""
    value = pkgutil.resolve_name(name)
    if value is pb.Policy or (inspect.isclass(value) and issubclass(value, NOT_CONSTRUCTED)):
        return []
    found = []
    for parameter in inspect.signature(value).parameters.values():
        default = "..." if callable(parameter.default) else repr(parameter.default)
        is_required = parameter.default is parameter.empty
        found.append([parameter.name, parameter.kind.name, None if is_required else default])
    return found


def signatures():
    """Those of the names in the API reference, and of their methods that the manual shows."""
    names = re.findall(r"^::: (\S+)", manual(), re.M)
    names += re.findall(r"`(pmbayes\.models\.[\w.]+)\(", manual())
    words = sorted(documented_members())
    for name in list(names):
        if inspect.isclass(owner := pkgutil.resolve_name(name)):
            names += [f"{name}.{x}" for x in words if callable(getattr(owner, x, None))]
    return {name: signature(name) for name in names}


def flags():
    """Each command's arguments in order, and each flag's default."""
    found = {}
    for name, command in program.commands.items():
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
        "diagnose": pb.diagnose({"x": normal[0] + np.arange(4)[:, None]}),
        "equivalent": pb.equivalent("banana", "banana", seed=1),
        "density": pb.density(pb.Density(lambda x: -(x**2).sum(axis=-1) / 2, 2)),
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
    if isinstance(value, list):
        return {f"{path}: list", *(found for one in value for found in paths(one, f"{path}[]"))}
    return {f"{path}: {type(value).__name__}"}


def keys_and_figures(result):
    """Every JSON key of a result, and the name of each of its figures."""
    return paths(result.to_dict()) | {f"figure {name}" for name in result.figures()}


def pinned():
    made = objects(pb.validate(pb.load_problem("exxon-valdez"), seed=1))
    words = sorted(documented_members())
    results = {name: value for name, value in made.items() if hasattr(value, "figures")}
    return {
        "signatures": signatures(),
        "flags": flags(),
        "attributes": {name: [x for x in words if hasattr(made[name], x)] for name in made},
        "keys": {name: sorted(keys_and_figures(result)) for name, result in results.items()},
    }


if __name__ == "__main__":
    print(json.dumps(pinned()).replace('], "', '],\n"'))
