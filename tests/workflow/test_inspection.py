"""Inspecting a model that holds none of its table's rows, and opening a damaged one."""

import csv

import numpy as np
import pytest
from jaxbandits.launch.main import main

import jaxbandits as jb
from jaxbandits.storage import archive


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    means = np.random.default_rng(0).normal([10, 20], 1, (200, 2))
    np.savetxt("past.csv", means, delimiter=",", header="low,high", comments="")
    jb.save_model("prior", jb.fit(jb.read_table("past.csv"), "diagonal_gaussian", noise_std=1.0))
    return tmp_path


def inspected(folder, *flags):
    main(["inspect", "--prior=prior", "--out=out", *flags])
    return list(csv.DictReader((folder / "out" / "prior.csv").read_text().splitlines()))


def test_without_data_it_shows_what_the_prior_generates(folder):
    means = {row["arm"]: float(row["mean"]) for row in inspected(folder)}
    assert means == pytest.approx({"low": 10, "high": 20}, abs=4 * (1 / 200 + 1 / 500) ** 0.5)


def test_coverage_is_of_the_table_that_is_given(folder):
    np.savetxt(
        "moved.csv",
        np.random.default_rng(1).normal(50, 1, (20, 2)),
        "%f",
        ",",
        header="high,low",
        comments="",
    )
    assert float(inspected(folder, "--data=past.csv")[0]["90%"]) > 0.9 - 4 * (0.09 / 80) ** 0.5
    assert float(inspected(folder, "--data=moved.csv")[0]["90%"]) == 0


def test_any_damage_to_a_model_is_one_error(folder):
    path, random = folder / "prior", np.random.default_rng(0)
    content = path.read_bytes()
    for place in random.integers(len(content), size=300):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        with pytest.raises(jb.InputError):
            jb.load_model(path)
    for tree in ("[", "3", '{"type": "Model", "fields": {}}'):
        archive.Format("jaxbandits", 2, "model").write(path, tree, {})
        with pytest.raises(jb.InputError, match="damaged"):
            jb.load_model(path)
