"""A program that follows a release's manual keeps working in every later release."""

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
# Parameters whose default has become None, which means what the released default did.
NOW_NONE = {
    "pmbayes.validate": {"reference"},
    "pmbayes.suite": {"reference", "samplers"},
    "pmbayes.calibrate": {"samplers"},
    "pmbayes.simulate": {"trials"},
    "pmbayes.Agent": {"policy"},
    "validate": {"--reference"},
    "suite": {"--reference"},
}


@pytest.fixture(scope="module")
def objects(exxon_report):
    return surface.objects(exxon_report)


def serves(now, then):
    """Whether every call that fitted the signature `then` means the same under `now`."""
    required = [name for name, _, default in then if default is None]  # these may gain a default
    now = [[name, kind, None if name in required else default] for name, kind, default in now]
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
    optional = ["a", "POSITIONAL_OR_KEYWORD", "1"]
    assert serves([optional], [first]) and not serves([first], [optional])
    for now, then in [([first], [first, second]), ([second, first], [first]), ([first], [])]:
        assert not serves(now, then)


@each_release
def test_names_and_signatures(release):
    for name, then in release["signatures"].items():
        changed = NOW_NONE.get(name, ())
        upgraded = [[key, kind, "None" if key in changed else old] for key, kind, old in then]
        assert serves(surface.signature(name), upgraded), name


@each_release
def test_commands_and_flags(release):
    now = surface.flags()
    for name, then in release["flags"].items():
        kept = len(then["arguments"])
        assert now[name]["arguments"][:kept] == then["arguments"], name
        assert not any(required for required, _ in now[name]["arguments"][kept:]), name
        for flag, (released, repeatable) in then["flags"].items():
            default = None if flag in NOW_NONE.get(name, ()) else released
            assert now[name]["flags"][flag] in ([default, repeatable], [default, True]), (
                name,
                flag,
            )


@each_release
def test_attributes(release, objects):
    pinned = [(name, key) for name, keys in release["attributes"].items() for key in keys]
    # Pins are found by their words. The manual shows these two for only some of the objects.
    owners = ("posterior", "linear posterior", "prior", "summarize offers", "simulate offers")
    pinned = [x for x in pinned if x[1] not in ("read", "log_density") or x[0] in owners]
    assert [(name, key) for name, key in pinned if not hasattr(objects[name], key)] == []


@each_release
def test_json_keys_and_figures(release, objects):
    for name, then in release["keys"].items():
        assert set(then) - surface.keys_and_figures(objects[name]) == set(), name
