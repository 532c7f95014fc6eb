import csv
import dataclasses
import io
import json
import re
from pathlib import Path

import pytest
from jaxbandits.launch.main import main

import jaxbandits as jb

COUNTS = "item,clicks,views\n"
LOG = COUNTS + "a,30,100\nb,5,100\nc,,50\n"
BY_COUNTS, BY_REWARDS = "--prior=items", "--prior=tasks"


@pytest.fixture
def decide(write, capsys, beta_model, gaussian_model):
    jb.save_model("items", beta_model)
    jb.save_model("tasks", gaussian_model)

    def decide(*flags, form="json", **files):
        for name, content in files.items():
            write(f"{name}.csv", content)
        main(["decide", f"--format={form}", *(f"--{name}={name}.csv" for name in files), *flags])
        printed = capsys.readouterr().out
        return json.loads(printed) if form == "json" else printed

    return decide


def tallies(decision):
    return {
        row["arm"]: (row["pulls"], row["pending"], round(row["mean"], 4))
        for row in decision["arms"]
    }


@pytest.mark.parametrize(
    "log",
    [
        LOG,
        LOG.replace("\n", "\r\n", 2),
        LOG + "Total,35,250\n",
        "\ufeff" + LOG.replace(",", ";").replace("\n", "\r\n"),
        "My log\n\n Views ,ITEM,Clicks,note\n50,c,NA,\n\n60,a,20,x\n100,b,5,\n40,a,10,\n",
    ],
)
def test_a_log_of_counts_gives_the_posterior_however_it_is_saved(decide, log):
    decision = decide(BY_COUNTS, "--horizon=251", log=log)
    assert tallies(decision) == {"a": (100, 0, 0.25), "b": (100, 0, 0.125), "c": (0, 50, 0.2)}
    assert (decision["rule"], decision["next"]) == ("gittins", {"a": 1})


@pytest.mark.parametrize(
    ("log", "flags"),
    [
        ("arm,reward\nc,5\na,14\na,12\n", []),
        ("arm;reward\nc;5\na;13,5\na;12,5\n", []),
        ("c,a\n5,14\n,12\n", []),
        ("task,arm,reward\nx,c,5\ny,b,99\ny,b,\nx,a,14\nx,a,12\n", ["--task=x"]),
        ("id,c,a\nx,5,14\ny,1,1\nx,,12\n", ["--task=x", "--task_column=id"]),
        ("arm,mean,n\nc,5,1\na,13,2\n", ["--reward_column=mean", "--trials_column=n"]),
    ],
)
def test_every_form_of_log_gives_the_same_posterior(decide, log, flags):
    expected = {"a": (2, 0, 11), "b": (0, 0, 10), "c": (1, 0, 9)}
    assert tallies(decide(BY_REWARDS, *flags, log=log)) == expected


def test_single_rewards_suit_a_prior_from_counts(decide):
    log = "item,click\na,true\na,false\nb,\nc,\nc,\n"
    decision = decide(BY_COUNTS, "--reward_column=click", log=log)
    assert tallies(decision) == {"a": (2, 0, 0.2059), "b": (0, 1, 0.2), "c": (0, 2, 0.2)}


def test_renaming_the_reward_keeps_the_trials_until_they_are_dropped(decide, gaussian_model):
    columns = jb.Columns(task="shop", arm="arm", reward="mean", trials="n")
    encoding = dataclasses.replace(gaussian_model.encoding, columns=columns)
    jb.save_model("tasks", dataclasses.replace(gaussian_model, encoding=encoding))
    flags, log = (BY_REWARDS, "--reward_column=r"), "arm,r,n\na,15,4\nb,,\n"
    assert tallies(decide(*flags, log=log)) == {"a": (4, 0, 12.5), "b": (0, 1, 10), "c": (0, 0, 10)}
    assert tallies(decide(*flags, "--trials_column=", log=log))["a"] == (1, 0, 11)


@pytest.mark.parametrize("log", ["arm,reward\n", "arm,reward", "a,b,c\n\n"])
def test_a_log_may_be_only_a_header(decide, log):
    assert tallies(decide(BY_REWARDS, log=log)) == dict.fromkeys("abc", (0, 0, 10))


def test_a_task_with_no_rows_says_so(decide):
    text = decide(BY_REWARDS, "--task=typo", form="text", log="task,arm,reward\nx,a,1\n")
    assert "No arm on offer has a reward yet" in text


def test_a_half_life_is_in_days(decide):
    log = (
        "item,clicks,views,day\n"
        "a,0,50,2024-01-08\na,50,100,2024-01-01\nb,,,2024-01-09\nc,0,0,2024-01-01\n"
    )
    decision = decide(BY_COUNTS, "--half_life=7", "--time_column=day", log=log)
    assert tallies(decision)["a"] == (150, 0, 0.225)


def test_candidates_are_the_only_arms_chosen(decide):
    decision = decide(BY_COUNTS, "--top_k=2", log=LOG, candidates="item\nc\nb\n")
    assert (set(decision["next"]), decision["not_offered"]) == ({"b", "c"}, ["a"])
    assert decide(BY_REWARDS, candidates="arm\nb\n")["next"] == {"b": 1}


@pytest.mark.parametrize("names", [["=1+1", "007", "7"], ["NA", "$x_1$", 'a "b";\nc, d']])
def test_names_stay_text(decide, names):
    files = {
        "candidates": [["item"], *zip(names)],
        "log": [["item", "clicks", "views"], *([name, 0, i + 1] for i, name in enumerate(names))],
    }
    pulls = {row["arm"]: row["pulls"] for row in decide(BY_COUNTS, **files)["arms"]}
    assert pulls == dict(zip(names, [1, 2, 3], strict=True))
    rows = csv.DictReader(io.StringIO(decide(BY_COUNTS, form="csv", **files)))
    assert {row["arm"] for row in rows} == {name.replace("=", "'=") for name in names}


def test_an_arm_may_be_named_like_a_row_of_totals(decide, gaussian_model):
    encoding = dataclasses.replace(gaussian_model.encoding, arm_names=("min", "max", "average"))
    jb.save_model("tasks", dataclasses.replace(gaussian_model, encoding=encoding))
    assert tallies(decide(BY_REWARDS, log="arm,reward\naverage,15\n"))["average"] == (1, 0, 11)


def test_each_call_draws_afresh_unless_it_is_seeded(decide):
    flags = (BY_COUNTS, "--batch_size=1000000000", "--propensities")
    first, second, seeded, again = (
        decide(*flags, *seed, log=LOG) for seed in ([], [], ["--seed=1"], ["--seed=1"])
    )
    assert first["next"] != second["next"]
    assert seeded == again
    assert seeded["rule"] == "thompson"
    assert sum(row["propensity"] for row in seeded["arms"]) == pytest.approx(1)
    assert sum(row["next"] for row in seeded["arms"]) == 10**9


def test_the_name_of_the_output_file_sets_its_format(decide):
    for name in ("next.csv", "next.json", "next.txt"):
        main(["decide", BY_REWARDS, f"--out={name}"])
    assert (
        Path("next.csv")
        .read_text()
        .startswith("arm,next,pulls,pending,mean,low,high,p_best,loss\n")
    )
    assert len(json.loads(Path("next.json").read_text())["arms"]) == 3
    assert Path("next.txt").read_text().startswith("Next arm: ")


@pytest.mark.parametrize(
    ("flags", "files", "message"),
    [
        (BY_COUNTS, {"log": LOG + "a,3,2\n"}, "log.csv: row 5, column 'clicks': '3' is more than"),
        (BY_COUNTS, {"log": LOG + "a,-1,2\n"}, "negative count"),
        (BY_COUNTS, {"log": "item,clicks\n"}, "--trials_column: no columns are named 'views'"),
        (f"{BY_COUNTS} --reward_column=r", {"log": "item,r\na,0.5\n"}, "'0.5' is impossible"),
        (f"{BY_COUNTS} --reward_column=r", {"log": "item,r\na,-1\n"}, "'-1' is impossible"),
        (BY_COUNTS, {}, "list them with --candidates"),
        (BY_COUNTS, {"candidates": "item\n"}, "lists no arms"),
        (BY_COUNTS, {"candidates": "a\nb\n"}, "no columns are named 'item'"),
        (BY_COUNTS, {"candidates": "item\na\nb\na\n"}, "row 4, column 'item': 'a' is listed twice"),
        (BY_REWARDS, {"log": "arm,reward\na,inf\n"}, "'inf' is not a finite number"),
        (BY_REWARDS, {"log": "arm,reward\na,1e30\n"}, "times the history's spread"),
        (BY_REWARDS, {"log": "arm,reward\nd,1\n"}, "'d' is not an arm that the prior knows"),
        (BY_REWARDS, {"log": "a,d\n1,2\n"}, "column 'd' is not an arm"),
        (BY_REWARDS, {"log": "task,arm,reward\nx,a,1\ny,a,2\n"}, "pick one with --task"),
        (f"{BY_REWARDS} --task_column=typo", {"log": "arm,reward\n"}, "named 'typo'"),
        (f"{BY_REWARDS} --task=x", {"log": "arm,reward\na,1\n"}, "needs a column of tasks"),
        (f"{BY_REWARDS} --successes_column=s", {"log": "arm,s\n"}, "goes with --trials_column"),
        (f"{BY_REWARDS} --half_life=7", {"log": "arm,reward\n"}, "needs --time_column"),
        (f"{BY_REWARDS} --top_k=2 --batch_size=5", {}, "cannot be combined"),
        (f"{BY_REWARDS} --propensities --rule=gittins", {}, "randomised rule"),
        (f"{BY_REWARDS} --out=log.csv", {"log": "arm,reward\n"}, "would overwrite an input"),
        (f"{BY_REWARDS} --log=absent.csv", {}, "no such file"),
        ("--prior=log.csv", {"log": LOG}, "not a model file"),
    ],
)
def test_a_fault_stops_with_its_cause(decide, flags, files, message):
    with pytest.raises(SystemExit, match=f"^error: .*{re.escape(message)}"):
        decide(*flags.split(), **files)


def test_a_truncated_or_newer_model_file_is_refused(decide, monkeypatch, beta_model):
    Path("tasks").write_bytes(Path("tasks").read_bytes()[:-8])
    with pytest.raises(SystemExit, match="truncated"):
        decide(BY_REWARDS)
    with monkeypatch.context() as patch:
        patch.setattr("jaxbandits.storage.model_file.FORMAT_VERSION", 99)
        jb.save_model("items", beta_model)
    with pytest.raises(SystemExit, match="newer"):
        decide(BY_COUNTS)
