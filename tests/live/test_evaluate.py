import csv
from pathlib import Path

import numpy as np
import pytest
from jaxbandits.launch.main import main

import jaxbandits as jb
from jaxbandits.data.logged import Logged
from jaxbandits.live.judging import evaluate, judge
from jaxbandits.live.targets import Target
from jaxbandits.live.valuation import Valuation

SIZE = 3000


@pytest.fixture
def save(write):
    def save(columns, name="log.csv"):
        write(name, [list(columns), *zip(*columns.values(), strict=True)])
        return name

    return save


@pytest.fixture
def log():
    """Arm a earns 1, b earns 2 + x, and c earns 0. The logger likes b more where it earns more."""
    random = np.random.default_rng(1)
    x = random.choice([-2.0, 2.0], SIZE)
    shares = np.where(x[:, None] > 0, [0.1, 0.7, 0.2], [0.6, 0.2, 0.2])
    taken = random.multinomial(1, shares) > 0
    means = np.column_stack([np.ones(SIZE), 2 + x, np.zeros(SIZE)])
    return {
        "x": x,
        "arm": np.array(list("abc"))[taken.argmax(axis=1)],
        "propensity": shares[taken].astype(object),
        "reward": (means[taken] + random.normal(size=SIZE)).astype(object),
    }


def assert_near(row, truth):
    """To 4.5 standard errors, which are themselves small."""
    stderr = (row["high"] - row["low"]) / 3.92
    assert abs(row["value"] - truth) < 4.5 * stderr < 0.5


def test_the_named_policies_get_their_true_values(log, save):
    found = evaluate(save(log), context_column="x")
    truths = {"learned": 2.5, "always:b": 2, "logging": 1.75, "always:a": 1, "even_split": 1}
    for name, truth in truths.items():
        assert_near(found[name], truth)
    assert [row["policy"] for row in found.rows][:3] == list(truths)[:3]
    assert found["logging"]["value"] == pytest.approx(log["reward"].mean())
    assert found["learned"]["gain_low"] > 0.5
    weights = (log["arm"] == "b") / log["propensity"]
    assert found["always:b"]["ips"] == pytest.approx(np.mean(weights * log["reward"]))
    assert found["always:b"]["snips"] == pytest.approx(np.average(log["reward"], weights=weights))
    assert found["always:b"]["effective_rows"] == int(weights.sum() ** 2 / (weights**2).sum())


def test_minimizing_in_another_unit_mirrors_the_answer(log, save):
    higher = evaluate(save(log), context_column="x")
    costs = save(log | {"reward": 1e6 - 50 * log["reward"]})
    lower = evaluate(costs, context_column="x", minimize=True)
    for ours, theirs in zip(lower.rows, higher.rows, strict=True):
        assert ours["policy"] == theirs["policy"]
        assert (1e6 - ours["low"]) / 50 == pytest.approx(theirs["high"], abs=1e-4)


def test_every_form_of_ones_own_policy_gives_the_same_value(log, save):
    b = 1.0 * (log["x"] > 0)
    by_arm, choices = {"b": b, "a": 1 - b}, np.where(b, "b", "a")
    extra = {"p_b": b, "p_a": 1 - b, "pick": choices, "same": 1.0 * (choices == log["arm"])}
    forms = {
        "mapping": by_arm,
        "array": np.column_stack([1 - b, b, 0 * b]),
        "arms": choices,
        "function": lambda contexts: np.where(contexts["x"] > 0, "b", "a"),
        "file": Path(save(by_arm, "mine.csv")),
        "columns": "columns:p_",
        "choices": "choices:pick",
    }
    found = evaluate(save(log | extra), forms | {"chance": "chance:same"}, context_column=["x"])
    assert len({round(found[name]["value"], 9) for name in forms}) == 1
    assert found["chance"]["ips"] == pytest.approx(found["array"]["ips"])
    assert_near(found["array"], 2.5)
    assert_near(found["chance"], 2.5)


def test_an_arrays_columns_are_numbered_arms_in_order_of_value(save):
    arms = np.tile([10, 2], 50)
    path = save({"arm": arms, "reward": arms, "propensity": [0.5] * 100})
    assert evaluate(path, {"first": [1.0, 0.0]})["first"]["value"] == pytest.approx(2)


def test_saved_models_are_valued_as_they_would_start(log, save, gaussian_model, beta_model):
    jb.save_model("tasks.safetensors", gaussian_model)
    found = evaluate(save(log), {"tasks": "tasks.safetensors", "items": beta_model})
    for row in found.rows:  # Neither prior tells its arms apart.
        assert_near(row, 1)


@pytest.mark.parametrize(
    "gain",
    [
        lambda x, kind: x[:, 3],
        lambda x, kind: np.abs(x[:, 0]) - 0.7,
        lambda x, kind: np.sign(x[:, 1] * x[:, 2]),
        lambda x, kind: np.where(kind == "web", x[:, 4], -x[:, 4]),
    ],
    ids=["line", "bend", "xor", "by category"],
)
def test_the_learned_policy_finds_most_of_the_gain(gain):
    random = np.random.default_rng(0)
    x, arms = random.normal(size=(6000, 10)), random.integers(2, size=6000)
    kind = random.choice(["web", "shop"], 6000)
    rewards = (2 * arms - 1) * gain(x, kind) + random.normal(size=6000)
    contexts = {f"x{i}": column for i, column in enumerate(x.T)} | {"kind": kind}
    fit = Valuation(Logged(["a", "b"], arms, rewards, np.full(6000, 0.5), contexts), False, 0).fit
    assert np.mean((2 * fit.best - 1) * gain(x, kind)) > 0.8 * np.abs(gain(x, kind)).mean()


@pytest.mark.parametrize("rates", [(0.1, 0.15, 0.2), (0.3, 0.3, 0.3)])
@pytest.mark.parametrize("adapts", [True, False])
def test_intervals_cover_under_thompson_sampling_and_drift(rates, adapts, assert_mean):
    random, logs, rates = np.random.default_rng(0), 250, np.array(rates)
    wins, pulls, batches = np.zeros((logs, 3)), np.zeros((logs, 3)), []
    for level in np.linspace(-0.08, 0.08, 15):
        draws = random.beta(1 + adapts * wins, 1 + adapts * (pulls - wins), (50, logs, 3))
        shares = 0.03 + 0.91 * np.eye(3)[draws.argmax(axis=2)].mean(axis=0)
        shares = shares if adapts else np.full((logs, 3), 1 / 3)
        taken = random.multinomial(1, shares, (100, logs))
        won = random.random((100, logs)) < taken @ rates + level
        wins, pulls = wins + (taken * won[..., None]).sum(axis=0), pulls + taken.sum(axis=0)
        batches.append((taken.argmax(axis=2), 1.0 * won, (taken * shares).sum(axis=2)))
    targets = {"a": Target("arms", np.eye(3)[:1]), "learned": Target("learned")}
    covered, errors = [], []
    for columns in zip(
        *(np.concatenate(part).T for part in zip(*batches, strict=True)), strict=True
    ):
        valuation = Valuation(Logged(list("abc"), *columns, {}), False, 0)
        rows = judge(valuation, targets, Target("logging"))
        truths = rates[0], rates[valuation.fit.best].mean()
        covered.append([r["low"] <= t <= r["high"] for r, t in zip(rows, truths, strict=True)])
        errors.append([r["value"] - t for r, t in zip(rows, truths, strict=True)])
    assert np.all(np.mean(covered, axis=0) > 0.95 - 3.5 * (0.95 * 0.05 / logs) ** 0.5)
    assert_mean(errors, 0)


@pytest.mark.parametrize("bad", ["", 0, -0.1, 1.5])
def test_a_bad_propensity_stops_only_the_policies_that_need_it(log, save, bad):
    row = np.flatnonzero(log["arm"] == "c")[3]
    log["propensity"][row] = bad
    found = evaluate(save(log))
    for name in ("always:c", "even_split"):
        assert f"data row {row + 1} has" in found[name]["reason"]
        assert found[name]["value"] is found[name]["ips"] is None
    assert_near(found["always:a"], 1)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda log: log.pop("propensity"), "missing or impossible"),
        (lambda log: log["propensity"].fill(1), "covers only"),
        (lambda log: log["propensity"].fill(0.01), "too small"),
        (lambda log: np.put(log["propensity"], np.argmax(log["arm"] == "b"), 1e-9), "1 effective"),
        (lambda log: np.putmask(log["reward"], log["arm"] == "b", ""), "no reward yet"),
        (lambda log: np.putmask(log["arm"], log["arm"] == "b", "d"), "never tried"),
        (lambda log: log.update(reward=np.where(log["x"] > 0, "1", "")), "only successes"),
        (lambda log: log["reward"].fill(""), "only 0 rows"),
    ],
)
def test_a_reason_stands_in_place_of_a_number(log, save, change, reason):
    change(log)
    found = evaluate(save(log), ["always:b", "learned"])
    assert reason in found["always:b"]["reason"]
    assert found["always:b"]["value"] is None
    assert reason in found.text()


def test_rows_without_a_reward_are_reported_and_cost_their_arm_nothing(log, save):
    is_late = (log["arm"] == "b") & (np.arange(SIZE) % 2 == 0)
    log["reward"][is_late] = ""
    found = evaluate(save(log))
    assert f"{is_late.sum():,} rows have no reward" in found.text()
    assert_near(found["always:b"], 2)
    assert_near(found["even_split"], 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"context_column": "x,reward"}, "both name 'reward'"),
        ({"context_column": "y"}, "no columns are named 'y'"),
        ({"policies": "evensplit"}, "is no file, and none of"),
        ({"policies": {"mine": {"a": 0.5}}}, "sum to 0.5"),
        ({"policies": {"mine": {"a": 1.5, "b": -0.5}}}, "not a probability"),
        ({"policies": {"mine": np.ones((7, 3)) / 3}}, "7 probabilities for 3,000 rows"),
        ({"policies": {"mine": [0.5, 0.5]}}, "a column for each of"),
        ({"policies": [np.ones(3) / 3]}, "needs a name"),
        ({"control": "z"}, "must be one of"),
    ],
)
def test_bad_requests_are_refused(log, save, arguments, message):
    with pytest.raises(jb.InputError, match=message):
        evaluate(save(log), **arguments)


def test_the_command_writes_its_table_and_plot(log, save, capsys):
    flags = "--context_column=x --policies=each_arm,learned,always:z --control=always:b --out=out"
    main(["evaluate", f"--log={save(log)}", *flags.split()])
    lines = Path("out/summary.csv").read_text().splitlines()
    assert lines[0].startswith("policy,value,low,high,")
    best, *_, untried = csv.DictReader(lines)
    assert float(best["gain_low"]) < 0.5 < float(best["gain_high"])
    assert (untried["value"], untried["reason"]) == ("", "arm 'z' was never tried")
    assert Path("out/values.png").read_bytes().startswith(b"\x89PNG")
    assert "No value for always:z" in capsys.readouterr().out
