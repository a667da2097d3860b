"""A program written against a release keeps working in every later one."""

import json

import pytest

from tests import surface
from tests.support import ROOT

pytestmark = pytest.mark.thorough

RELEASES = {
    path.stem: json.loads(path.read_text())
    for path in sorted((ROOT / "tests/stored/releases").glob("*.json"))
}
each_release = pytest.mark.parametrize("release", RELEASES.values(), ids=RELEASES)


def as_upgraded(command, name, default):
    """A release's default, or the one that replaces it. Both choose the same reference."""
    if command in ("validate", "suite") and name in ("reference", "--reference"):
        return {"pymc": None, "'pymc'": "None"}[default]
    return default


def serves(now, then):
    """Whether every call that fitted the signature `then` means the same under `now`."""
    placed = [one for one in then if one[1].startswith("POSITIONAL")]
    added = [one for one in now if one not in then]
    return (
        now[: len(placed)] == placed
        and all(one in now for one in then)
        and all(default is not None or kind.startswith("VAR") for _, kind, default in added)
    )


def test_the_rule_for_signatures_can_fail():
    first, second = ["a", "POSITIONAL_OR_KEYWORD", None], ["b", "POSITIONAL_OR_KEYWORD", "1"]
    assert serves([first, second], [first])
    for now, then in [([first], [first, second]), ([second, first], [first]), ([first], [])]:
        assert not serves(now, then)


@each_release
def test_names_and_signatures(release):
    now = surface.signatures()
    for name, then in release["signatures"].items():
        command = name.rpartition(".")[2]
        upgraded = [[key, kind, as_upgraded(command, key, default)] for key, kind, default in then]
        assert serves(now[name], upgraded), name


@each_release
def test_commands_and_flags(release):
    now = surface.flags()
    for name, then in release["flags"].items():
        kept = len(then["arguments"])
        assert now[name]["arguments"][:kept] == then["arguments"], name
        assert not any(required for required, _ in now[name]["arguments"][kept:]), name
        for flag, (released, repeatable) in then["flags"].items():
            default = as_upgraded(name, flag, released)
            made_repeatable = [] if repeatable else [[[default], True]]
            assert now[name]["flags"][flag] in [[default, repeatable], *made_repeatable], flag


@each_release
def test_attributes_figures_and_json_keys(release, exxon_report):
    now = surface.members(exxon_report)
    lost = {name: sorted(set(then) - set(now[name])) for name, then in release["members"].items()}
    assert {name: keys for name, keys in lost.items() if keys} == {}
