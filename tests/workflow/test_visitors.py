"""From the tables that hold visitors to models and comparisons."""

import csv

import numpy as np
import pytest
from jaxbandits.launch.main import main

import jaxbandits as jb
from jaxbandits.core.history import VisitorHistory

LOG = jb.Columns(arm="arm", reward="reward", context="age, device")


def written(path, **columns):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


def visitors(size):
    """Ages with holes, devices, and the side that each visitor takes."""
    random = np.random.default_rng(0)
    age, device = random.choice([20, 30, 60, 70], size), random.choice(["web", "app"], size)
    side = (age > 45) == (device == "web")
    return {"age": np.where(random.random(size) < 0.02, "", age), "device": device}, side


def log(path, kind="binary", items=12):
    (columns, side), random = visitors(3000), np.random.default_rng(1)
    arm = random.integers(items, size=3000)
    hit = random.random(3000) < np.where(arm % 2 == side, 0.7, 0.1)
    reward = {
        "binary": 1 * hit,
        "revenue": hit * random.lognormal(3, 0.3, 3000),
        "real": 1e6 + hit + 0.1 * random.normal(size=3000),
    }[kind]
    return written(path / "log.csv", arm=[f"item{i}" for i in arm], reward=reward, **columns)


def regrets(folder, *flags):
    main(["compare", *flags, "--runs=4", f"--out={folder}"])
    with (folder / "summary.csv").open() as file:
        return {row["policy"]: float(row["regret"]) for row in csv.DictReader(file)}


def test_labels_are_arms_and_regret_counts_mistakes(tmp_path, capsys):
    columns, side = visitors(400)
    path = written(tmp_path / "labels.csv", kind=np.where(side, "this", "that"), **columns)
    flags = "--label_column=kind", "--horizon=400", "--policies=gittins,even_split"
    regret = regrets(tmp_path, f"--data={path}", *flags)
    assert set(regret) == {"gittins", "even_split"}
    assert regret["even_split"] == pytest.approx(200, abs=4.5 * 10 / 2)
    assert regret["gittins"] < 30
    assert capsys.readouterr().out.startswith(
        jb.read_table(path, jb.Columns(label="kind")).notes[0]
    )


def test_no_label_reaches_the_history(tmp_path):
    columns, side = visitors(50)
    path = written(tmp_path / "labels.csv", kind=np.arange(50) % 9, **columns)
    history = jb.study_of_table(jb.read_table(path, jb.Columns(label="kind"))).history
    assert (len(history), len(history.visits.totals), history.level) == (0, 0, 0.5)
    assert len(history.visits.visitors) == len(side)


def test_a_wide_table_holds_items_out_and_matches_visitors_by_id(tmp_path):
    (columns, side), ids = visitors(60), np.array([f"v{i}" for i in range(60)])
    cells = {f"item{i}": np.where(i % 2 == side, 4, 8) + i / 100 for i in range(24)}
    wide = written(tmp_path / "wide.csv", id=ids, **cells)
    people = written(tmp_path / "who.csv", id=ids[::-1], **{k: v[::-1] for k, v in columns.items()})
    study = jb.study_of_table(jb.read_table(wide), contexts=people, arms=4, minimize=True)
    assert (len(study.history), len(study.problem.items)) == (18, 6)
    assert set(study.history.group.tolist()).isdisjoint(study.problem.items.group.tolist())
    assert np.unique(study.encoding.unit.restore(study.problem.cells).round()).tolist() == [4, 8]
    flags = (
        f"--contexts={people}",
        "--arms=5",
        "--minimize",
        "--horizon=30",
        "--policies=gittins,even_split",
    )
    regret = regrets(tmp_path, f"--data={wide}", *flags)
    assert regret["gittins"] < regret["gittins_simple"] < regret["even_split"]


@pytest.mark.parametrize("kind", ["binary", "revenue", "real"])
def test_a_log_is_compared_by_visitor_for_every_likelihood(tmp_path, kind):
    policies = ["thompson", "even_split"]
    comparison = jb.compare(log(tmp_path, kind, 24), policies, columns=LOG, horizon=200, runs=2)
    regret = {row["policy"]: row["regret"] for row in comparison.summary()}
    gap = 0.6 * (np.exp(3.045) if kind == "revenue" else 1)
    assert regret["even_split"] == pytest.approx(100 * gap, rel=0.4)
    assert regret["thompson"] < regret["even_split"] / 2


def test_a_few_arms_train_and_are_all_played_with_no_history(tmp_path):
    path = log(tmp_path, items=3)
    flags = "--arm_column=arm", "--reward_column=reward", "--context_column=age,device"
    main(["train", f"--data={path}", *flags, f"--out={tmp_path}/model"])
    model = jb.load_model(tmp_path / "model")
    assert (model.kind, model.encoding.visitors.names) == ("contextual_simple", ["age", "device"])
    study = jb.study_of_table(jb.read_table(path, LOG))
    assert (len(study.history), study.num_arms) == (0, 3)


def test_one_discrete_context_is_counted_and_any_other_is_not(tmp_path):
    def history(context):
        columns = jb.Columns(arm="arm", reward="reward", context=context)
        return jb.study_of_table(jb.read_table(log(tmp_path), columns)).history

    assert isinstance(history("device"), jb.ContextualHistory)
    assert isinstance(history(("age",)), VisitorHistory)  # It has holes.


def test_a_discrete_context_trains_a_prior_that_decides(tmp_path):
    rows = [(f"item{i}", device) for i in range(20) for device in ("app", "web")]
    names, devices = zip(*rows, strict=True)
    clicks = [80 if device == "app" else 10 for device in devices]
    path = written(
        tmp_path / "log.csv", name=names, device=devices, clicks=clicks, views=[100] * 40
    )
    columns = jb.Columns(arm="name", context="device", successes="clicks", trials="views")
    model = jb.fit(path, columns=columns)
    bandit, state = jb.Bandit(model, ["new"]), model.prior.condition(jb.Arms.plain(1))
    for context, (device, rate) in enumerate([("app", 0.8), ("web", 0.1)]):
        (row,) = bandit.summary(context={"device": device})
        assert row["mean"] == pytest.approx(rate, abs=0.02)
        assert model.prior.mean(state.replace(context=context)) == pytest.approx(rate, abs=0.02)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (jb.Columns(label="reward", arm="arm"), {}, "cannot be combined"),
        (jb.Columns(label="arm"), {"arms": 3}, "all the labels"),
        (jb.Columns(label="arm", context="arm"), {}, "needs other columns|both name"),
        (jb.Columns(context="age"), {}, "no rewards to compare on"),
        (jb.Columns(arm="arm", reward="reward", context="age,city"), {}, "'city'"),
        (LOG, {"play_groups": True}, "do not apply"),
        (LOG, {"contexts": "who.csv"}, "is for a wide table"),
    ],
)
def test_what_cannot_be_played_is_refused(tmp_path, columns, options, message):
    with pytest.raises(jb.InputError, match=message):
        jb.compare(log(tmp_path), columns=columns, **options)
