"""`train`, then `decide` and `inspect`, as a user runs them."""

import csv
import json
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from jaxbandits.launch.main import main

import jaxbandits as jb
from jaxbandits.live.log import candidates_and_notes, read_log

COUNTS = "--successes_column=clicks --trials_column=views"


def run(command):
    main(command.split())


def decide(flags):
    run(f"decide --prior=prior --out=next.json --seed=0 {flags}")
    return {row["arm"]: row for row in json.loads(Path("next.json").read_text())["arms"]}


def coverage():
    run("inspect --prior=prior --data=t.csv")
    assert Path("prior.inspect/prior.png").read_bytes().startswith(b"\x89PNG")
    with Path("prior.inspect/prior.csv").open() as file:
        return [float(row["90%"]) for row in csv.DictReader(file)]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_a_wide_table_of_errors_with_holes(write, random):
    errors = random.normal([0.3, 0.2, 0.4], 0.05, (300, 3)).astype(object)
    errors[::3, 0] = ""
    write("t.csv", [["shop", "$x_1$", "007", "NA"], *([f"s{i}", *r] for i, r in enumerate(errors))])
    run("train --data=t.csv --minimize --noise_std=0.05 --model=diagonal_gaussian --out=prior")
    assert decide("--horizon=1")["007"]["next"] == 1
    write("log.csv", "arm,reward\n" + "NA,0.05\nNA,-0.05\n" * 50)
    arms = decide("--log=log.csv")
    assert arms["NA"]["mean"] == pytest.approx(0.4 / 100, abs=0.002)
    assert arms["NA"]["p_best"] > 0.99
    assert coverage() == pytest.approx([0.9] * 3, abs=4 * (0.9 * 0.1 / 100) ** 0.5)
    with pytest.raises(SystemExit, match="holds 300 tasks"):
        decide("--log=t.csv")


def test_a_long_table_of_clicks(write, random):
    clicks = random.binomial(200, random.beta([2, 6, 2], 18, (60, 3)))
    rows = ([task, "abc"[arm], count, 200] for (task, arm), count in np.ndenumerate(clicks))
    write("t.csv", [["site", "ad", "clicks", "views"], *rows])
    run(
        f"train --data=t.csv --task_column=site --arm_column=ad {COUNTS} "
        "--model=diagonal_gaussian --out=prior"
    )
    write("log.csv", "site,ad,clicks,views\nnew,c,6000,10000\nnew,b,0,10000\n")
    arms = decide("--log=log.csv")
    assert arms["c"]["next"] == 1
    assert arms["c"]["mean"] == pytest.approx(0.6, abs=0.005)
    assert arms["b"]["low"] == 0


def test_real_valued_items_with_features(write, random):
    size, kind = random.normal(size=300), random.choice(["NA", "EU"], 300)
    revenue = 50 + 5 * size + 10 * (kind == "NA") + random.normal(size=300)
    write(
        "t.csv",
        [["id", "size", "kind", "revenue", "n"]]
        + [[i, *row, 25] for i, row in enumerate(zip(size, kind, revenue, strict=True))],
    )
    run(
        "train --data=t.csv --arm_column=id --feature_columns=size,kind --reward_column=revenue "
        "--trials_column=n --noise_std=4 --train_steps=200 --out=prior"
    )
    write("new.csv", "Kind;ID;Size\nEU;x;-1,5\nNA;y;1,5\nmars;z;\n")
    write("log.csv", "id,revenue,n\nz,30,10000\n")
    arms = decide("--candidates=new.csv --log=log.csv")
    assert arms["x"]["mean"] + 10 < arms["y"]["mean"]
    assert arms["z"]["mean"] == pytest.approx(30, abs=0.16)

    bandit = jb.Bandit("prior", {"x": {"size": -1.5, "kind": "EU"}})
    bandit.add_items({"y": {"size": 1.5, "kind": "NA"}, "z": {"size": None, "kind": "mars"}})
    bandit.update_totals(["z"], [300_000], [10_000])
    assert [row["mean"] for row in bandit.summary()] == [arms[name]["mean"] for name in "xyz"]
    with pytest.raises(jb.InputError, match="item 'w' needs a value for 'size'"):
        bandit.add_items(["w"])
    with pytest.raises(SystemExit, match="'z' is an unknown item, with no 'size'"):
        decide("--log=log.csv")
    assert len(coverage()) == 3


def test_items_with_text(write, random, monkeypatch):
    def embed(texts, encoder, progress):
        return np.array([["cats" in t, zlib.crc32(t.encode()) % 7] for t in texts], np.float32)

    encoder = SimpleNamespace(identity="first", revision=None)
    monkeypatch.setattr("jaxbandits.data.encoding.embed_texts", embed)
    monkeypatch.setattr("jaxbandits.data.encoding.load_encoder", lambda *_: encoder)
    topics = {"cats": 0.3, "tax": 0.1}
    rows = (
        [f"{i} facts on {topic}", random.binomial(500, rate), 500]
        for i in range(100)
        for topic, rate in topics.items()
    )
    write("t.csv", [["headline", "clicks", "views"], *rows])
    run(f"train --data=t.csv --text_column=headline {COUNTS} --train_steps=200 --out=prior")
    write("new.csv", 'headline\nNew tax\n"Yes, cats"\n')
    write("log.csv", "headline,clicks,views\nOld cats,1,10\n")
    arms = decide("--candidates=new.csv --log=log.csv")
    assert list(arms) == ["Yes, cats", "New tax"]
    assert arms["Yes, cats"]["mean"] > arms["New tax"]["mean"] + 0.1
    encoder.identity = "second"
    with pytest.raises(jb.InputError, match="not the encoder"):
        jb.Bandit("prior", ["New tax"])


def pulls(bandit):
    return {row["arm"]: (row["pulls"], round(row["mean"], 3)) for row in bandit.summary()}


@pytest.mark.parametrize(
    "log",
    [
        "arm,reward\nA,$14\na ,$12\nC,$5\nTotal,$31\n",
        "A,C,Sum\n14,5,19\n12,,12\n",
        pd.DataFrame({"Arm": ["a", "A", "c"], "reward": [14, 12, 5]}),
    ],
)
def test_every_reward_of_a_log_reaches_its_arm(write, gaussian_model, log):
    if isinstance(log, str):
        write("log.csv", log)
        log = "log.csv"
    notes = read_log(bandit := jb.Bandit(gaussian_model), log, jb.Columns())
    assert pulls(bandit) == {"a": (2, 11), "b": (0, 10), "c": (1, 9)}
    assert notes[0].startswith(("Read log.csv as text", "Read a frame from pandas"))


def test_candidates_and_their_log_are_matched_across_exports(write, beta_model):
    write("new.csv", "item,stock\n1,412\n2,530\n3,77\nYhteensä,1019\n")
    write("log.csv", "item,clicks,views\n1.0,30,100\n2.0,5,100\n")
    bandit = jb.Bandit(beta_model)
    names, notes = candidates_and_notes(bandit, "new.csv", jb.Columns())
    assert (names, "Yhteensä" in notes[0]) == (["1", "2", "3"], True)
    read_log(bandit, "log.csv", jb.Columns())
    assert pulls(bandit) == {"1": (100, 0.25), "2": (100, 0.125), "3": (0, 0.2)}


def test_a_mistyped_year_erases_no_evidence(write, gaussian_model):
    found = []
    for year in (2024, 2042):
        write("log.csv", "arm,reward,d\n" + "a,14,20241230\n" * 50 + f"b,9,{year}1231\n")
        read_log(bandit := jb.Bandit(gaussian_model, half_life=30), "log.csv", jb.Columns())
        found.append(pulls(bandit))
    assert found[0] == found[1]
    assert found[0]["a"][1] > 13.5
