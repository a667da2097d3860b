import json
from pathlib import Path

import numpy as np
import pandas
import pytest

import pmbayes as pb
from tests.support import INPUTS, Z, gap_between, rng
from validation import common, policies

GAME = pb.games.pricing([5, 10, 20])


def play(agent, valuations):
    prices = []
    for value in valuations:
        prices.append(agent.choose())
        agent.observe(prices[-1], value >= float(prices[-1]))
    return prices


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prior": "dirichlet:0.3"},
        {"sampler": "mcmc", "prior": "dirichlet:1,2,3,4"},
        {"policy": "ids", "memory": 20},
        {"memory": 30, "prior": "dirichlet:0.3"},
        {"policy": "mario"},
        {"horizon": 60},
        {"policy": "horizon-ucb", "horizon": 5, "memory": 30},
    ],
    ids=str,
)
def test_a_resumed_agent_plays_as_an_unbroken_one(tmp_path, options):
    valuations = rng().uniform(0, 25, 100)
    unbroken, first = (pb.Agent(GAME, seed=7, **options) for _ in range(2))
    prices = play(first, valuations[:10])
    first.save(tmp_path / "agent.json")
    prices += play(pb.Agent.load(tmp_path / "agent.json"), valuations[10:])
    assert prices == play(unbroken, valuations)
    assert len(set(prices[10:])) > 1


def undecided(**options):
    """An agent for which 10 earns most so far, while 20 has hardly been tried."""
    return pb.Agent(pb.Posterior(GAME, [[90, 10], [70, 30], [0, 2]]), seed=1, **options)


def test_it_explores_until_its_horizon_is_near_and_again_past_it(tmp_path):
    agent = undecided(horizon=1000)
    assert agent.choose() == "20"
    agent.choose(998)
    agent.save(tmp_path / "agent.json")
    for same in (agent, pb.Agent.load(tmp_path / "agent.json")):
        assert [same.choose(), same.choose()] == ["10", "20"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": "horizon-ucb"}, "needs horizon=N"),
        ({"policy": "thompson", "horizon": 9}, "takes no horizon"),
        ({"horizon": 0}, "horizon"),
        ({"horizon": 2.5}, "horizon"),
        ({"policy": "hindsight"}, "unknown policy"),
    ],
    ids=str,
)
def test_a_horizon_that_does_not_fit_is_refused(options, message):
    with pytest.raises(pb.InputError, match=message):
        pb.Agent(GAME, **options)


@pytest.mark.parametrize(
    ("options", "version"), [({}, 1), ({"policy": "ids"}, 2), ({"horizon": 9}, 3)], ids=str
)
def test_a_file_takes_the_oldest_version_that_holds_it(tmp_path, options, version):
    pb.Agent(GAME, **options).save(tmp_path / "agent.json")
    assert json.loads((tmp_path / "agent.json").read_text())["format_version"] == version


def test_a_batch_follows_the_chances_of_being_best():
    survey = pb.load_problem("kristrom")
    agent = pb.Agent(survey.game, seed=1)
    known = np.array(common.expected("kristrom")["prob_best"])

    def gap():
        batch = agent.choose(20_000)
        shares = np.array([batch.count(action) for action in survey.game.actions]) / 20_000
        return (np.abs(shares - known) / np.sqrt((known + 1e-4) * 1.05 / 20_000)).max()

    assert gap() > Z
    agent.observe_many(common.ROOT.parent / "models/problems/kristrom/log.csv")
    assert gap() < Z


def test_feedback_in_any_order_or_in_bulk():
    rows = [(5, "yes"), ("20.0", "Not bought", 3), (10.0, True), (5, 1)]
    agents = [pb.Agent(GAME, seed=1) for _ in range(3)]
    agents[0].observe_many(rows)
    for row in reversed(rows):
        agents[1].observe(*row)
    agents[2].observe_many(
        pandas.DataFrame({"price": [5, 10, 20], "bought": [1, 1, 0], "count": [2, 1, 3]})
    )
    assert all(agent.posterior.counts.tolist() == [[2, 0], [1, 0], [0, 3]] for agent in agents)
    assert agents[0].choose(50) == agents[1].choose(50) == agents[2].choose(50)


@pytest.mark.parametrize(
    "bad", [(7, "yes"), (5, "maybe"), (5, "yes", -1), (5, "yes", 0.5), (5,), 5, (5, "yes", 10**10)]
)
def test_a_refused_observation_changes_nothing(bad):
    agent = pb.Agent(GAME, seed=1)
    with pytest.raises(pb.InputError):
        agent.observe_many([(5, "yes"), bad])
    assert agent.posterior.observations == 0
    assert agent.choose(30) == pb.Agent(GAME, seed=1).choose(30)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: json.dumps({**json.loads(text), "format_version": 4}), "upgrade"),
        (lambda text: json.dumps({**json.loads(text), "sampler": "code.py:run"}), "built-in"),
        (lambda text: json.dumps({**json.loads(text), "counts": None}), "not a whole saved agent"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, damage, message):
    path = tmp_path / "agent.json"
    pb.Agent(GAME).save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(pb.InputError, match=message):
        pb.Agent.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def half(path, text, **options):
        path.write_bytes(text[:20].encode())
        raise OSError(28, "No space left on device")

    agent, path = pb.Agent(GAME), tmp_path / "agent.json"
    agent.save(path)
    before = path.read_bytes()
    monkeypatch.setattr(Path, "write_text", half)
    with pytest.raises(pb.InputError, match="No space"):
        agent.save(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_a_mapping_gives_counts():
    agent = pb.Agent(pb.games.pricing([5, 10]))
    agent.observe_many({(5, "yes"): 30, (10, "no"): 20})
    assert agent.posterior.counts.tolist() == [[30, 0], [0, 20]]


def test_saving_keeps_a_files_mode_and_its_link(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    real.touch(0o600)
    link.symlink_to(real)
    pb.Agent(pb.games.pricing([5])).save(link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    assert pb.Agent.load(real).choose() == "5"


def test_a_users_sampler_is_played_and_never_stored(tmp_path):
    def rich(posterior, draws, rng):
        return rng.dirichlet([1, 1, 1, 500], draws)

    for policy in ("thompson", "ids"):
        agent = pb.Agent(GAME, sampler=rich, policy=policy, seed=1)
        agent.save(tmp_path / "agent.json")
        with pytest.raises(pb.InputError, match="pass it again"):
            pb.Agent.load(tmp_path / "agent.json")
        assert pb.Agent.load(tmp_path / "agent.json", rich).choose(9) == ["20"] * 9


@pytest.mark.parametrize("log", ["bid-table.csv", "intervals.csv"])
def test_it_starts_from_a_posterior_and_keeps_it_under_a_new_price(tmp_path, log):
    start = pb.Posterior.from_offers(INPUTS / log, "dirichlet:1")
    agent = pb.Agent(start, seed=1)
    assert (agent.posterior.counts == start.counts).all()
    agent.add_price(45)
    assert agent.posterior.observations == start.observations
    old, new = (
        pb.sample(x, 20_000, seed=1).posterior["p"].values[0] for x in (start, agent.posterior)
    )
    place = list(agent.posterior.game.edges).index(45)
    merged = np.delete(new, place + 1, axis=1)
    assert gap_between(old[:, place, None], merged[:, place, None]) > Z
    merged[:, place] += new[:, place + 1]
    assert gap_between(old, merged) < Z
    agent.observe(45, "yes", 3)
    agent.save(tmp_path / "agent.json")
    chosen = pb.Agent.load(tmp_path / "agent.json").choose(200)
    assert chosen == agent.choose(200)
    assert {float(one) for one in chosen} <= set(agent.posterior.game.edges)


@pytest.mark.parametrize(("game", "price"), [(GAME, 10), (GAME, -1), (pb.games.dp_hard(3), 9)])
def test_a_price_that_cannot_be_added(game, price):
    with pytest.raises(pb.InputError):
        pb.Agent(game).add_price(price)


def test_about_the_last_so_many_observations_count():
    agent = pb.Agent(GAME, memory=100)
    agent.observe(5, "yes", 10_000)
    for _ in range(100):
        agent.observe(10, "no")
    assert agent.posterior.counts.tolist() == [[37, 0], [0, 63], [0, 0]]  # 100/e remain


@pytest.mark.parametrize(("memory", "recovers"), [(1500, True), (None, False)])
def test_an_agent_that_forgets_follows_demand(memory, recovers):
    shares = [policies.recovery("demand rises", "thompson", memory, k, 50)[-1] for k in range(5)]
    assert (np.median(shares) >= 0.9) == recovers
