"""Second opinions, and tolerances in Monte Carlo standard errors."""

import json
import os
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import strategies as st
from scipy.special import softmax

import pmbayes as pb
from pmbayes.checking.judging.judge import Judge
from pmbayes.checking.reference.run import Reference, Settings
from pmbayes.io.draws.trace import Trace
from pmbayes.stats.ess import effective_size
from pmbayes.stats.verdict import Tolerance
from pmbayes.workflows.resolve import as_target
from validation import common

ROOT = Path(__file__).parent.parent
INPUTS = ROOT / "tests/io/inputs"
POSTERIORDB = Path(os.environ.get("PMBAYES_POSTERIORDB", ROOT.parent / "shared/posteriordb"))
Z = 4.5  # standard errors; a correct estimate strays further once in 150,000


def rng(seed=1):
    return np.random.default_rng(seed)


def moments(p):
    """Means and variances of (draw, M) or (chain, draw, M), with errors from their ESS."""
    p = np.array(p, ndmin=3)
    series = np.moveaxis(np.concatenate([p, (p - p.mean(axis=(0, 1))) ** 2], axis=-1), -1, 0)
    ess = [effective_size(one) for one in series]
    return series.mean(axis=(1, 2)), series.std(axis=(1, 2)) / np.sqrt(ess)


def gap(p, mean, sd, error=0.0):
    """The largest distance of the draws' means and variances from known ones, in errors."""
    found, own = moments(p)
    return np.abs((found - np.append(mean, np.square(sd))) / np.hypot(own, error)).max()


def gap_between(first, second):
    (a, a_error), (b, b_error) = moments(first), moments(second)
    return np.abs((a - b) / np.hypot(a_error, b_error)).max()


def gap_from_case(p, name):
    """The known variances come from 400,000 draws, with the kurtosis that `p` shows."""
    known, flat = common.expected(name), np.reshape(p, (-1, np.shape(p)[-1]))
    variance_error = ((flat - flat.mean(axis=0)) ** 2).std(axis=0) / 400_000**0.5
    return gap(p, known["mean"], known["sd"], np.append(known["mean_se"], variance_error))


def quadrature(log_density, size):
    """The mean and sd of a density on the simplex of 2 or 3 outcomes, by Gauss and Legendre."""
    nodes, weights = np.polynomial.legendre.leggauss(300)
    u = np.sin(np.pi * (nodes + 1) / 4) ** 2  # takes out a pole of p^(−1/2) at either end
    weights = weights * np.sqrt(u * (1 - u))
    if size == 2:
        p = np.column_stack([u, 1 - u])
    else:
        a, b = (grid.ravel() for grid in np.meshgrid(u, u))
        p = np.column_stack([a, (1 - a) * b, (1 - a) * (1 - b)])
        weights = np.outer(weights, weights).ravel() * (1 - a)
    mass = softmax(log_density(p) + np.log(weights))
    return mass @ p, np.sqrt(mass @ (p - mass @ p) ** 2)


def small_posteriors(prior=None):
    """Skewed posteriors that quadrature can reach: a mirror image of each would fail."""
    overlapping = pb.Game(np.eye(3), [[0, 0, 1], [1, 0, 0], [0, 1, 0]])
    return [
        pb.Posterior(pb.games.dp_easy(2), [[4, 0], [2, 11]], prior),
        pb.Posterior(pb.games.dp_easy(3), [[5, 0], [9, 3], [1, 7]], prior),
        pb.Posterior(overlapping, [[9, 2], [4, 6], [12, 3]], prior),
    ]


@st.composite
def posteriors(draw, priors=("gaussian:0.001", "gaussian:30"), thresholds=False, most=10**9):
    """Random games, with counts of any size that need not fit any p."""
    random = rng(draw(st.integers(0, 2**32)))
    size, actions = draw(st.integers(2, 6)), draw(st.integers(1, 6))
    if thresholds:
        feedback = 1 * (random.permutation(size) < random.integers(size + 1, size=(actions, 1)))
    else:
        feedback = random.integers(3, size=(actions, size))
    game = pb.Game(random.normal(size=(actions, size)), feedback)
    scale = min(most, draw(st.sampled_from([0, 3, 30, 1000, 10**6, 10**9])))
    counts = random.integers(scale + 1, size=game.shows.shape) * game.shows
    counts *= random.random(counts.shape) < 0.8
    return pb.Posterior(game, counts, draw(st.sampled_from(priors)))


def judge_for(posterior, reference, tolerance=None):
    """A function from draws of p and a generator to their judgement. `reference` may be draws."""
    target = as_target(posterior)
    if not isinstance(reference, Reference):
        calm = np.zeros(reference.shape[:2], bool)
        reference = Reference(reference, None, calm, "exact", Settings(), 1.0, 0)
    judge = Judge(target, reference, tolerance or Tolerance())
    return lambda p, random: judge.verdict(Trace.of(target.variables, p), random)


def published(name):
    """posteriordb's draws of a posterior, as (chain, draw) arrays by name."""
    optional(POSTERIORDB.is_dir(), f"posteriordb's files in {POSTERIORDB}")
    with zipfile.ZipFile(POSTERIORDB / name / "draws.json.zip") as archive:
        chains = json.loads(archive.read(archive.namelist()[0]))
    return {key: np.array([chain[key] for chain in chains]) for key in chains[0]}


def needs_stan():
    import cmdstanpy

    try:
        home = cmdstanpy.cmdstan_path()
    except ValueError:
        home = None
    optional(home, "CmdStan")


def optional(found, what):
    """Skip without a program that pip cannot install, unless every test is meant to run."""
    if not found:
        (pytest.fail if os.environ.get("PMBAYES_TEST_ALL") else pytest.skip)(f"needs {what}")


def python(*words, cwd, **options):
    """Run a fresh interpreter, which must succeed. Returns what it printed."""
    done = subprocess.run(
        [sys.executable, *words], cwd=cwd, capture_output=True, text=True, timeout=600, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def start(words, cwd, **options):
    """Start a command, and leave it running."""
    return subprocess.Popen(
        [sys.executable, "-m", "pmbayes", *words.split()],
        cwd=cwd,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background jobs inherit an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    )


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
