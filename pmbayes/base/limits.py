"""Sizes past which input is refused, before anything is allocated. docs/limits.md lists them."""

import os
import secrets
from numbers import Integral

from pmbayes.base.errors import InputError

ACTIONS = 1_000
OUTCOMES = 1_024
VARIABLES = 5_000  # columns of draws that are judged
MODEL_VARIABLES = 100_000  # scalars of a model, and columns of draws that are diagnosed
REFERENCE_VARIABLES = 2_000  # scalars that a reference of a model holds
DERIVED = 500  # of those, the transformed ones that are held without being asked for
JSON_BYTES = 250_000_000  # of draws; they are parsed whole, at several times this in memory
SIGNAL_ENTRIES = 20_000_000  # (action, symbol) pairs times outcomes
COUNT = 10**10  # of one symbol under one action; keeps rounding in a log density under 1e-5
LOSS = 1e100
DRAWS = 10_000_000
DRAWN_VALUES = 200_000_000  # draws times the larger of outcomes and actions
JUDGED_VALUES = 40_000_000  # the same, for draws that are judged
DIAGNOSED_VALUES = 400_000_000  # draws times columns: 4,000 draws of the largest model
GRADIENTS = 10**12
HORIZON = 10**9
TRIALS = 10_000
SIMULATIONS = 100_000
JOBS = 256
CHAINS = 4_096
POLICIES = 64  # or models, in one run
OBSERVATIONS = 40_000  # of models that are compared, which leaves 1,000 draws of each
PROBLEMS = 1_000  # in one suite
REPEATS = 1_000
SUITE_CELLS = 64_000  # problems times samplers, budgets and repeats
CELLS = 120  # games and truths in one experiment
GAME_FILE_BYTES = 50_000_000
SHEET_CELLS = 20_000_000  # from A1 to the last that is filled; a sheet is held whole
PEOPLE = 2_000_000  # whose answers stand in several rows, so that each must be remembered
SEGMENTS = 24
GROUPS = 2_000  # values of a column within which prices are compared: five years of days
GEOMETRY_ACTIONS = 128
BOUND_SIZE = 12_000_000  # rival actions times (rows and outcomes) times outcomes
CURVE_VALUES = 20_000_000  # that a simulation keeps; beyond it, it keeps fewer rounds
TRUTH_VALUES = 2_000_000  # trials times outcomes, where each trial has its own truth
ALLOCATIONS = 10_010_000  # thresholds times the observations allocated among them, at 24 bytes


def whole(name: str, value: object, low: int, high: int) -> int:
    """`value` as an int, if it is a whole number from `low` to `high`."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}")
    if int(value) < low:
        raise InputError(f"{name} must be at least {low:,}, not {int(value):,}")
    if int(value) > high:
        raise InputError(f"{name} is {int(value):,}, over the limit of {high:,}")
    return int(value)


def draws(value: object, width: int, *, most: int = DRAWN_VALUES, name: str = "draws") -> int:
    """`value` as a number of draws, if so many rows of `width` values are within the limits."""
    return whole(name, value, 1, min(DRAWS, most // width))


def seed(value: int | None) -> int:
    """The seed given, or a fresh one that results can record."""
    return secrets.randbits(32) if value is None else whole("seed", value, 0, 2**63 - 1)


def cores() -> int:
    """The number of cores that this process may use."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, JOBS)
