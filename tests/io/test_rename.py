"""Pairing the writer's names with the reference's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import pmbayes as pb
from pmbayes.base.errors import InputError
from pmbayes.base.names import renames
from pmbayes.io.draws import read

VALUES = np.random.default_rng(0).normal(size=(5, 4))
FRAME = pd.DataFrame(VALUES, columns=["a", "beta.1", "beta.2", "weight"])
NORMAL = np.random.default_rng(1).normal(size=(2, 2, 4, 1500))
REFERENCE = {"mu": NORMAL[0, 0], "sigma": np.exp(NORMAL[0, 1] / 4)}
MU, SIGMA = NORMAL[1, 0], np.exp(NORMAL[1, 1] / 4)


def only(report):
    (assessment,) = report.samplers.values()
    return assessment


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
    assert_array_equal(stored.draws[0], VALUES)


def test_an_unknown_name_and_a_clash_are_refused():
    with pytest.raises(InputError, match=r'no "alpha"; they have a, beta\.1'):
        read(FRAME, rename="alpha=b")
    with pytest.raises(InputError, match=r'both "a" and "beta\[1\]" would be "beta\[1\]"'):
        read(FRAME.abs(), rename="a=beta[1]")


def test_a_fault_under_another_name_is_found_whichever_side_has_that_name():
    wrong = {"b_mu": MU + 2, "sigma": SIGMA}
    assert "the mean of mu is" in only(pb.judge(REFERENCE, wrong, rename="b_mu=mu")).reason
    assert only(pb.judge(wrong, REFERENCE, rename="b_mu=mu")).verdict == "differs"
    assert only(pb.judge(REFERENCE, wrong, rename="b_mu=mu", var="sigma")).verdict == "match"


def test_a_swap_is_made_in_the_judged_draws_alone():
    swapped, swap = {"mu": SIGMA, "sigma": MU}, ["mu=sigma", "sigma=mu"]
    assert only(pb.judge(REFERENCE, swapped, rename=swap)).verdict == "match"


def test_a_samplers_named_draws_are_renamed():
    def sampler(subject, draws, rng):
        return {"m": rng.normal(size=draws), "sigma": rng.lognormal(0, 0.25, draws)}

    report = pb.validate(REFERENCE, samplers=[sampler], draws=1500, rename="m=mu", seed=1)
    assert only(report).verdict == "match"


def test_a_games_own_reference_is_renamed():
    posterior = pb.Posterior(pb.games.dp_easy(2), [[4, 0], [2, 11]], "dirichlet:1")
    first, second = np.random.default_rng(2).dirichlet([3, 12], size=(2, 4, 2500))
    reference = {"rare": first[..., 0], "share": first[..., 1], "noise": first[..., 0] ** 2}
    options = {"draws_from": {"mine": second}, "reference": reference, "seed": 1}
    report = pb.validate(posterior, rename=["rare=p[1]", "share=p[2]"], **options)
    assert only(report).verdict == "match"


def test_diagnose_chooses_variables_by_their_new_names():
    fit = {"m": MU, "s": SIGMA}
    assert pb.diagnose(fit, rename=["m=mu", "s=sigma"], var="sigma").variables == ["sigma"]


@pytest.mark.parametrize(
    ("rename", "message"),
    [("n=mu", 'no "n"; they have sigma, m$'), ("m=nu", 'unknown variable in --rename "nu"')],
)
def test_a_misspelt_name_on_either_side_is_refused(rename, message):
    with pytest.raises(InputError, match=message):
        pb.judge(REFERENCE, {"m": MU, "sigma": SIGMA}, rename=rename)


@pytest.mark.parametrize(
    ("others", "advice"),
    [
        ({"sd": SIGMA}, "Left unpaired: sd. Pair names with --rename THEIRS=OURS."),
        ({"sigma_log__": np.log(SIGMA)}, "transform it back, and save it as sigma."),
        ({"sigma": np.full(MU.shape, "n/a")}, "They name sigma, but hold no number"),
        ({"deviance": MU**2, "mu_log__": MU}, "add: --var mu"),
    ],
)
def test_var_is_advised_only_if_nothing_could_be_the_missing_variable(others, advice):
    assessment = only(pb.judge(REFERENCE, {"mu": MU} | others))
    assert assessment.verdict == "inconclusive"
    assert advice in assessment.reason
    assert ("--var" in assessment.reason) == ("--var" in advice)


def test_a_missing_variables_logarithm_is_not_taken_for_a_log_density():
    reason = only(pb.judge({"mu": MU, "p": SIGMA}, {"mu": MU, "log_p": np.log(SIGMA)})).reason
    assert "Left unpaired: log_p" in reason


def test_unnamed_columns_are_matched_by_position_with_a_warning_or_else_by_rename():
    by_position = pb.judge(REFERENCE, np.stack([MU, SIGMA], axis=-1))
    assert "matched by position, not by name, to mu, sigma" in by_position.warnings[0]
    named = pb.judge(REFERENCE, np.stack([SIGMA, MU], axis=-1), rename=["x[0]=sigma", "x[1]=mu"])
    assert (only(by_position).verdict, only(named).verdict) == ("match", "match")
    assert not named.warnings
