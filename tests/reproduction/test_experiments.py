"""Every named experiment, along the route of the committed results but at toy size."""

import csv
import dataclasses
import inspect
from types import SimpleNamespace

import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.reproduction.named import EXPERIMENTS

SMALLEST = {"horizon": 6, "runs": 4, "tasks": 8, "draws": 5, "count": 8, "tests": 3}


class Toy(jb.Workspace):
    def learner(self, study, quick_steps=None, horizon=None):
        learner = super().learner(study, horizon=6)
        learner.train_steps = 2
        return learner

    def piece(self, label, function, *args, **kwargs):
        call = inspect.signature(function).bind(*args, **kwargs)
        call.apply_defaults()
        given = call.arguments
        given |= {name: min(given[name], size) for name, size in SMALLEST.items() if name in given}
        if "rounds" in given:
            given["rounds"] = np.minimum(given["rounds"], 6).tolist()
        if "config" in given:
            given["config"] = dataclasses.replace(given["config"], steps=2)
        return super().piece(label, function, **given)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Made-up tables in the forms of the real ones."""
    folder, random = tmp_path_factory.mktemp("experiments"), np.random.default_rng(0)
    news = [["clickability_test_id", "test_week", "headline", "impressions", "clicks"]]
    news += [[i // 2, 201450, f"Story {i}", 200, random.integers(1, 20)] for i in range(120)]
    emails = [["arm", "recency", "visit", "conversion", "spend"]]
    spent = enumerate([0] * 97 + [30, 50, 200])
    emails += [["ab"[i % 2], i % 7, i % 3 // 2, int(spend > 0), spend] for i, spend in spent]
    points = random.uniform(0, 1.5, (60, 2))
    labelled = [["x", "y", "label"], *([x, y, "abc"[int(x + y)]] for x, y in points)]
    drugs = [["task", "family", *(f"d{i}" for i in range(44))]]
    drugs += [[f"t{i}", i // 2, *random.normal(size=44)] for i in range(36)]
    (folder / "visitors").mkdir()
    (folder / "tasks").mkdir()
    for name, rows in (
        ("tasks/drugs.csv", drugs),
        ("tasks/drugs_features.csv", [["task", "x"], *([row[0], row[2]] for row in drugs[1:])]),
        ("visitors/shuttle.csv", labelled),
        ("visitors/letter.csv", labelled),
        ("upworthy.csv", news),
        ("visitors/emails.csv", emails),
    ):
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    return folder


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_it_runs_and_reports_finite_figures(name, folder, monkeypatch):
    def embed(texts, encoder, progress):
        return np.array([[len(text), ord(text[-1])] for text in texts], np.float32)

    monkeypatch.setattr("jaxbandits.data.encoding.embed_texts", embed)
    monkeypatch.setattr(
        "jaxbandits.data.encoding.load_encoder",
        lambda *_: SimpleNamespace(identity="", revision=None),
    )
    monkeypatch.setattr("jaxbandits.workflow.built_in._PAST_TASKS", 60)
    data = folder / "upworthy.csv" if EXPERIMENTS[name].module == "news" else folder
    report = jb.reproduce(name, Toy(folder / "pieces", "reduced", data=data))
    assert report.files[f"{name}.png"].startswith(b"\x89PNG")
    assert all(file.startswith(name) for file in report.files)
    figures = [value for row in report.rows for value in row.values() if not isinstance(value, str)]
    assert figures
    assert np.isfinite(figures).all()
