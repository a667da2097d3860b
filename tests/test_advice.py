"""Advice can be followed: no message names a flag that its command lacks, or was given."""

import ast
import re

import numpy as np
import pytest

import pmbayes as pb
from pmbayes.base.errors import without_flags
from pmbayes.cli import program
from tests.support import ROOT

FLAG = re.compile(r"(?<![^\s(])--[a-z][a-z0-9-]*")
FLAGS = {
    name: {flag for option in command.params for flag in option.opts + option.secondary_opts}
    for name, command in program.commands.items()
}
EVERY = set().union(*FLAGS.values())
STANC = {"--info", "--auto-format", "--canonicalize", "--version", "--include-paths", "--help"}


def messages():
    """Each string in the source that names a flag, with X for what is filled in."""
    for path in sorted((ROOT / "pmbayes").rglob("*.py")):
        tree, skipped = ast.parse(path.read_text(encoding="utf-8")), set()
        for node in ast.walk(tree):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                skipped.add(node.value)  # a docstring
            elif isinstance(node, ast.JoinedStr):
                skipped.update(node.values)
                text = "".join(x.value if isinstance(x, ast.Constant) else "X" for x in node.values)
                yield path, text
            elif isinstance(node, ast.Constant) and node not in skipped:
                yield path, str(node.value)


NAMING = [(path, text) for path, text in messages() if set(FLAG.findall(text)) - STANC]


def test_every_flag_that_a_message_names_exists():
    assert len(NAMING) > 80
    named = {flag for _, text in NAMING for flag in FLAG.findall(text) if not flag.endswith("-")}
    assert named - STANC <= EVERY


@pytest.mark.parametrize("command", FLAGS)
def test_every_message_loses_the_advice_that_a_command_cannot_follow(command):
    """What is left of a flag is the cause itself, such as a bad value of it, or another command."""
    lacked = EVERY - FLAGS[command]
    for _, text in NAMING:
        cause = re.split(r"(?<=[.;]) ", text)[0]
        kept = without_flags(text, lacked)
        assert kept.startswith(cause.rstrip(".;"))
        for clause in re.split(r"(?<=[.;]) ", kept)[1:]:
            if named := set(FLAG.findall(clause)) & lacked:
                assert named <= FLAGS[re.search(r"[Rr]un (\w+)", clause)[1]], text


def test_the_rest_of_a_message_stays_whole():
    message = "It is slow. Use exact; or raise --budget. Or use --var."
    assert without_flags(message, ["--budget"]) == "It is slow. Use exact. Or use --var."
    assert without_flags(message, ["--bud", "--sort"]) == message
    assert without_flags('No "--var". Rename "--var".', ["--var"]) == 'No "--var". Rename "--var".'


@pytest.mark.parametrize(
    ("words", "advised"),
    [(["sample", "pricing"], True), (["suite", "pricing"], False)],
)
def test_an_error_advises_a_flag_only_where_the_command_has_it(cli, words, advised):
    with open("log.csv", "w") as log:
        log.write("price,bought\n5,yes\n10,don't know\n")
    done = cli(*words, "log.csv")
    assert done.status == 2 and "row 3" in done.err
    assert ("--skip-unanswered" in done.err) == advised
    assert set(FLAG.findall(done.err)) <= FLAGS[words[0]]


def test_a_reference_advises_no_flag_that_was_given():
    mu = np.random.default_rng(1).normal([0, 8], 1, size=(4, 1000, 2))
    mu[2] = mu[2, :, ::-1]
    draws = {"mu": mu, "nu": mu + 1}
    assert "--sort" in pb.judge(draws, draws, seed=1).reference.remedy
    remedy = pb.judge(draws, draws, sort="mu", var=["mu", "nu"], seed=1).reference.remedy
    assert "--sort" not in remedy


def test_a_failed_samplers_fields_are_none():
    def broken(posterior, draws, rng):
        raise ValueError

    report = pb.validate(pb.load_problem("crime"), [broken, "mcmc"], reference="exact", seed=1)
    failed, keys = report.samplers["broken"], report.to_dict()["samplers"]
    for key in ("wasserstein", "mmd_if_correct", "rhat", "mean", "seconds", "gradients"):
        assert getattr(failed, key) is None and keys["broken"][key] is None
        assert key in keys["mcmc"]
    with pytest.raises(AttributeError):
        _ = failed.wasserstien


def test_a_function_cannot_match_a_reference_that_it_drew():
    def normal(_, draws, rng):
        return rng.normal(size=(draws, 1))

    def twin(_, draws, rng):
        return rng.normal(size=(draws, 1))

    density = pb.Density(lambda x: -(x**2).sum(axis=-1) / 2, 1)
    judged = pb.validate(density, [normal, twin], reference=normal, seed=1).samplers
    assert (judged["normal"].verdict, judged["twin"].verdict) == ("inconclusive", "match")
    assert "drew the reference too" in judged["normal"].reason
