"""The goal "best", stated noise, penalties and a task's features, on a live problem."""

import dataclasses
import json

import numpy as np
import pytest
from jaxbandits.launch.main import main
from scipy import stats

import jaxbandits as jb
from jaxbandits.core.units import RewardUnit


def by_arm(rows, name):
    return {row["arm"]: row[name] for row in rows}


def improvement(mean, std, best):
    z = (mean - best) / std
    return std * (z * stats.norm.cdf(z) + stats.norm.pdf(z))


@pytest.mark.parametrize("sign", [1, -1])
def test_exact_trials_gain_the_expected_improvement_in_the_users_unit(gaussian_model, sign):
    encoding = dataclasses.replace(gaussian_model.encoding, unit=RewardUnit(10.0, 2.0, sign < 0))
    bandit = jb.Bandit(dataclasses.replace(gaussian_model, encoding=encoding), noise_std=0)
    bandit.update("b", 10 - sign)  # Worse than an untried arm is expected to be.
    rows, expected = bandit.summary(), improvement(10, 2, 9)
    assert (bandit.goal, bandit.rule, bandit.recommend()) == ("best", "search", "b")
    assert by_arm(rows, "gain") == pytest.approx({"a": expected, "b": 0, "c": expected}, rel=1e-3)
    assert by_arm(rows, "keep") == {"a": False, "b": True, "c": False}


def test_stated_noise_replaces_the_models(gaussian_model):
    bandit = jb.Bandit(gaussian_model, noise_std=2.0, goal="best")
    bandit.update("a", 14)
    rows = bandit.summary()
    assert rows[0]["mean"] == pytest.approx(12)
    # One noisy trial moves b's mean by a normal of standard deviation 2 / sqrt(2).
    assert rows[1]["gain"] == pytest.approx(improvement(10, 2**0.5, 12), rel=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_exact_trials_are_never_repeated(gaussian_model, seed):
    names, random = tuple("abcdefghi"), np.random.default_rng(seed)
    encoding = dataclasses.replace(gaussian_model.encoding, arm_names=names)
    bandit = jb.Bandit(dataclasses.replace(gaussian_model, encoding=encoding), noise_std=0)
    ways = [lambda: [bandit.choose()], lambda: bandit.choose_top(2), lambda: bandit.choose_batch(3)]
    tried, values = [], {}
    while not bandit.is_exhausted():
        for arm in ways[random.integers(3)]():
            tried.append(arm)
            if (fate := random.integers(3)) == 0 or not values:
                values[arm] = random.normal(10, 2)
                bandit.update(arm, values[arm])
            elif fate == 1:
                bandit.fail(arm)
    assert sorted(tried) == list(names)
    assert bandit.recommend() == max(values, key=values.get)
    for way in ways:
        with pytest.raises(jb.InputError, match="has been tried"):
            way()


def test_the_command_says_what_to_keep_and_when_all_is_tried(write, capsys, gaussian_model):
    jb.save_model("prior", gaussian_model)

    def decide(log, *flags):
        write("log.csv", "arm,reward\n" + log)
        main(["decide", "--prior=prior", "--log=log.csv", "--noise_std=0", *flags])
        return capsys.readouterr().out

    record = json.loads(decide("a,11\nb,failed\n", "--format=json", "--batch_size=50"))
    assert (record["next"], record["keep"]) == ({"c": 1}, "a")
    assert record["gain"] == pytest.approx(improvement(10, 2, 11), rel=1e-3)
    assert "Keep so far: a\nOne trial of c is expected to better that by 0.396" in decide(
        "a,11\nb,3\n"
    )
    text = decide("a,11\nb,12\nc,\n")
    assert all(part in text for part in ("has been tried", "No next arm", "Keep: b"))
    assert decide("a,11\n", "--format=csv").splitlines()[0].endswith(",gain,keep")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goal": "most"}, "total or best"),
        ({"goal": "best", "rule": "thompson"}, "`rule` is for"),
        ({"noise_std": -1}, "not negative"),
        ({"noise_std": 0, "half_life": 3}, "do not fade"),
        ({"task_features": {"x": 1}}, "trained without"),
    ],
)
def test_options_that_do_not_fit_are_refused(gaussian_model, options, message):
    with pytest.raises(jb.InputError, match=message):
        jb.Bandit(gaussian_model, **options)


@pytest.mark.parametrize("penalty", [1e6, 1e30])
def test_a_penalty_counts_as_the_floor(write, gaussian_model, penalty):
    unit = RewardUnit(10.0, 2.0, minimize=True, floor=-10.0)
    encoding = dataclasses.replace(gaussian_model.encoding, unit=unit)
    model = dataclasses.replace(gaussian_model, encoding=encoding)
    write("log.csv", f"arm,reward\na,{penalty}\nb,30\nc,45\n")
    decision, bandit = jb.decide(jb.Bandit(model), log_file="log.csv"), jb.Bandit(model)
    bandit.update("a", penalty)
    assert by_arm(decision.rows, "mean") == pytest.approx({"a": 14, "b": 14, "c": 17})
    assert bandit.summary()[0]["mean"] == pytest.approx(14)
    assert any("count as 30: 1 in the log" in note for note in decision.notes)


@pytest.fixture(scope="module")
def described_model(tmp_path_factory):
    """Arm `up` earns a task's size, and `down` the opposite."""
    folder, random = tmp_path_factory.mktemp("described"), np.random.default_rng(0)
    rows = list(enumerate(zip(random.normal(size=80), random.normal(0, 0.1, 80), strict=True)))
    (folder / "t.csv").write_text(
        "task,up,down\n" + "".join(f"t{i},{x + e},{e - x}\n" for i, (x, e) in rows)
    )
    (folder / "f.csv").write_text("task,size\n" + "".join(f"t{i},{x}\n" for i, (x, _) in rows))
    table = jb.read_table(folder / "t.csv", jb.Columns(task="task"))
    return jb.fit(table, "neighbours", noise_std=0.5, task_features=folder / "f.csv")


def test_a_tasks_features_are_found_by_its_id(write, described_model):
    write("many.csv", "task,size\nbig,1.5\nsmall,-1.5\n")
    write("one.csv", "task,size\nsmall,-1.5\n")
    write("named.csv", "task,arm,reward\nSmall,up,\n")
    write("plain.csv", "arm,reward\nup,\n")

    def decide(**arguments):
        return jb.decide(jb.Bandit(described_model), **arguments)

    small = by_arm(jb.Bandit(described_model, task_features={"size": -1.5}).summary(), "mean")
    # A quarter of the weight stays on the average task, in case the features mislead.
    assert small == pytest.approx({"up": -1.5 * 0.75, "down": 1.5 * 0.75}, abs=0.25)
    for arguments in [
        {"task_features": "many.csv", "task": "small"},
        {"task_features": "many.csv", "task": "small", "log_file": "plain.csv"},
        {"task_features": "many.csv", "log_file": "named.csv"},
        {"task_features": "one.csv"},
        {"task_features": {"Size": np.float32(-1.5)}},
    ]:
        assert by_arm(decide(**arguments).rows, "mean") == pytest.approx(small)
    average = decide()
    assert "average task" in average.notes[-1]
    assert by_arm(average.rows, "mean") == pytest.approx({"up": 0, "down": 0}, abs=0.3)
    for arguments, message in [
        ({"task_features": "many.csv"}, "pick one"),
        ({"task_features": "one.csv", "task": "big"}, "no row for the task 'big'"),
        ({"task_features": {"width": 1}}, "needs a value for 'size'"),
    ]:
        with pytest.raises(jb.InputError, match=message):
            decide(**arguments)
