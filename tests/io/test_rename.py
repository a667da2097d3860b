"""Pairing the writer's names with the reference's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pmbayes.errors import InputError
from pmbayes.io.draws import read
from pmbayes.names import renames

VALUES = np.random.default_rng(0).normal(size=(5, 4))
FRAME = pd.DataFrame(VALUES, columns=["a", "beta.1", "beta.2", "weight"])


def test_renames_come_from_strings_or_a_mapping():
    assert renames(None) == {}
    assert renames("a=b") == renames({"a": "b"}) == renames(["a = b", "a=b"]) == {"a": "b"}
    assert renames(["w[k=1]=v[k=2]"]) == {"w[k=1]": "v[k=2]"}


@pytest.mark.parametrize("spec", ["a", "a=", "a=b=c", ["a=b", "a=c"], {"a": ""}])
def test_a_malformed_rename_is_refused(spec):
    with pytest.raises(InputError, match="--rename"):
        renames(spec)


@pytest.mark.parametrize(
    ("rename", "expected"),
    [
        ({"beta": "b"}, ["a", "b[1]", "b[2]"]),
        ({"beta": "b", "beta[2]": "c"}, ["a", "b[1]", "c"]),
        ({"a": "beta.2", "beta.2": "a"}, ["beta[2]", "beta[1]", "a"]),
    ],
)
def test_columns_and_whole_variables_are_renamed_at_once(rename, expected):
    stored = read(FRAME, rename=rename | {"weight": "w"})
    assert [column.spelled for column in stored.columns] == [*expected, "w"]
    assert_array_equal(stored.values[0], VALUES)


def test_an_unknown_name_and_a_clash_are_refused():
    with pytest.raises(InputError, match=r'no "alpha"; they have a, beta\.1'):
        read(FRAME.abs(), rename="alpha=b")
    with pytest.raises(InputError, match=r'both "a" and "beta\[1\]" would be "beta\[1\]"'):
        read(FRAME.abs(), rename="a=beta[1]")
