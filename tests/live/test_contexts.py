"""Live decisions for visitors, and the logs that they leave."""

import copy
import csv

import jax
import numpy as np
import pytest
from jaxbandits.launch.main import main
from numpy.testing import assert_allclose

import jaxbandits as jb

ARMS = ["a", "b", "c"]
YOUNG, OLD = {"hour": 9, "device": "app"}, {"hour": 21.0, "device": "web"}


def visitors(size, seed=0):
    random = np.random.default_rng(seed)
    return {
        "hour": random.choice([9, 12, 18, 21], size),
        "device": random.choice(["web", "app"], size),
    }


def rewards(arms, contexts, seed=0):
    """The arm a suits the morning, and b the evening."""
    is_right = np.array(arms) == np.where(np.float64(contexts["hour"]) < 15, "a", "b")
    return 1 * (np.random.default_rng(seed).random(len(is_right)) < 0.1 + 0.7 * is_right)


def written(path, columns):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


def read(path):
    with path.open() as file:
        header, *rows = csv.reader(file)
    return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """From visitors alone."""
    path = written(tmp_path_factory.mktemp("model") / "visitors.csv", visitors(200))
    return jb.fit(path, columns=jb.Columns(context="hour,device"))


def taught(model, size=600, **options):
    bandit, contexts, arms = (
        jb.Bandit(model, ARMS, seed=0, **options),
        visitors(size),
        ARMS * (size // 3),
    )
    times = np.zeros(size) if options else None
    bandit.update_totals(arms, rewards(arms, contexts), 1, contexts=contexts, times=times)
    return bandit


def means(bandit, context=YOUNG):
    return [row["mean"] for row in bandit.summary(context=context)]


def test_each_visitor_gets_the_arm_that_suits(model):
    bandit = taught(model)
    assert (bandit.choose(context=YOUNG), bandit.choose(context=OLD)) == ("a", "b")
    assert bandit.choose(["b", "c"], context=OLD) == bandit.recommend(context=OLD) == "b"
    assert bandit.choose_each([OLD, YOUNG] * 6) == ["b", "a"] * 6
    assert bandit.choose_top(2, context=YOUNG)[0] == "a"
    assert sum(row["pending"] for row in bandit.summary(context=OLD)) == 17
    assert bandit.choose_each([]) == []


def test_single_rewards_sums_copies_and_merges_agree(model, tmp_path):
    contexts, arms = visitors(30), ARMS * 10
    single, workers = jb.Bandit(model, ARMS), [jb.Bandit(model, ARMS[::-1]), jb.Bandit(model, ARMS)]
    for row, (arm, reward) in enumerate(zip(arms, rewards(arms, contexts), strict=True)):
        context = {name: column[row] for name, column in contexts.items()}
        single.choose(context=context)  # So that it follows each reward.
        for bandit in (single, workers[row % 2]):
            bandit.update(arm, reward, context=context)
    workers[0].save(tmp_path / "first")
    workers[1].merge(tmp_path / "first", workers[0])
    single.save(tmp_path / "single")
    loaded = jb.Bandit.load(tmp_path / "single", model)
    for bandit in (single, workers[1], loaded, copy.deepcopy(single)):
        assert_allclose(means(bandit), means(taught(model, 30)), atol=1e-3)
    pure = single.policy.prior.mean(
        single.state.seeing(
            model.encoding.visitors.encode({k: [v] for k, v in YOUNG.items()}, 1)[0]
        )
    )
    assert_allclose(jax.numpy.clip(pure, 0, 1), means(single), atol=1e-3)


def test_old_rewards_fade(model):
    bandit = taught(model, half_life=1)
    assert bandit.choose(context=YOUNG) == "a"
    for arm in ARMS * 8:
        bandit.update(arm, arm == "c", context=YOUNG, time=40)
    assert bandit.recommend(context=YOUNG) == "c"


def test_a_batch_without_rewards_is_spread_over_the_arms(model):
    assert set(jb.Bandit(model, ARMS, seed=0).choose_each([YOUNG] * 60)) == set(ARMS)


@pytest.mark.parametrize("count", [1, 2])
def test_propensities_are_the_frequencies(model, count, assert_mean):
    bandit = taught(model, 12)
    stated = bandit.probabilities([YOUNG])
    slates = bandit.choose_slates([YOUNG] * 4000, count, propensities=True)
    assert all(len(set(arms)) == count for arms in slates.arms)
    for arm in ARMS:
        is_there = slates.arms == arm
        assert_allclose(slates.propensities[is_there[:, 0], 0], stated[arm][0])
        assert_mean(is_there[:, -1], slates.propensities[is_there[:, -1], -1][0])
        assert_mean(is_there.any(axis=1), slates.shown[is_there][0])


def test_the_top_has_propensities_without_contexts_too(assert_mean):
    table = jb.ItemTable.from_arrays(np.arange(10) + 5, np.full(10, 20))
    bandit = jb.Bandit(jb.fit(table, "beta"), [*ARMS, "d"], seed=0)
    bandit.update_totals(ARMS, [4, 2, 1], 5)
    arms, chances = copy.deepcopy(bandit).choose_top_with_propensities(2, ARMS)
    assert (len(set(arms)), chances["d"], sum(chances.values())) == (2, 0, pytest.approx(2))
    slates = bandit.choose_slates(4000, 2, ARMS, propensities=True)
    for arm in ARMS:
        assert_mean((slates.arms == arm).any(axis=1), slates.shown[slates.arms == arm][0])
    assert len(bandit.choose_each(50)) == 50
    with pytest.raises(jb.InputError, match="takes no context"):
        bandit.choose(context=YOUNG)


@pytest.mark.parametrize(
    "context",
    [
        {"hour": -1e300, "device": "app"},
        {"hour": -np.inf, "device": "APP "},
        {"Hour": "9", "device": "watch", "more": 1},
        {"hour": np.int8(9), "device": None},
    ],
)
def test_an_odd_visitor_gets_a_sensible_arm(model, context):
    assert taught(model).choose(context=context) == "a"


@pytest.mark.parametrize(
    ("context", "message"),
    [
        (None, "needs a visitor's context"),
        ({"hour": 9}, "needs a value for 'device'"),
        ({"hour": "noon", "device": "app"}, "held numbers in training"),
        ({"hour": [9, 12], "device": "app"}, "one value in each column"),
        ((9, "app"), "maps each column's name"),
    ],
)
def test_a_faulty_context_is_refused_and_nothing_is_kept(model, context, message):
    bandit = jb.Bandit(model, ARMS)
    for call in (bandit.choose, lambda context: bandit.update("a", 1, context=context)):
        with pytest.raises(jb.InputError, match=message):
            call(context=context)
    assert not any(row["pulls"] or row["pending"] for row in bandit.summary(context=OLD))


def test_what_decide_writes_is_a_log_for_decide_and_for_evaluate(model, tmp_path):
    jb.save_model(prior := tmp_path / "prior.safetensors", model)
    people = {
        "id": [f"{i:05}" for i in range(900)],
        "balance": np.arange(900) - 5.5,
        **visitors(900),
    }
    flags = [
        f"--prior={prior}",
        f"--candidates={written(tmp_path / 'arms.csv', {'arm': ARMS})}",
        f"--visitors={written(tmp_path / 'visitors.csv', people)}",
        f"--out={tmp_path / 'next.csv'}",
        "--seed=0",
    ]
    main(["decide", *flags, "--propensities"])
    log = read(tmp_path / "next.csv")
    assert list(log) == [*people, "arm", "propensity"]
    assert (log["id"], log["balance"][0]) == (people["id"], "-5.5")
    path = written(tmp_path / "log.csv", log | {"reward": rewards(log["arm"], log)})

    policies = {"fresh": str(prior), "taught": taught(model).probabilities}
    values = jb.evaluate(path, policies, context_column="hour,device")
    for name, truth in (("fresh", 0.1 + 0.7 / 3), ("taught", 0.8)):
        assert abs(values[name]["value"] - truth) < 1.15 * (
            values[name]["high"] - values[name]["low"]
        )

    main(["decide", *flags, f"--log={path}", "--context_column=device,hour", "--top_k=2"])
    chosen = read(tmp_path / "next.csv")
    assert chosen["rank"][:4] == ["1", "2", "1", "2"]
    assert chosen["arm"][::2] == np.where(people["hour"] < 15, "a", "b").tolist()
    with pytest.raises(SystemExit, match="as in training"):
        main(["decide", *flags, f"--log={path}", "--context_column=hour"])
    written(tmp_path / "visitors.csv", {"hour": [9]})
    with pytest.raises(SystemExit, match="lacks the column 'device'"):
        main(["decide", *flags])
