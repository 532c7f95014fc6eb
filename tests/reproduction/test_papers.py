"""What the papers' experiments measure, and against what."""

from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_allclose

import jaxbandits as jb
from jaxbandits.data.mind import recentre_rates
from jaxbandits.reproduction import headline, news


def test_news_is_judged_at_the_long_run_rates(tmp_path, monkeypatch):
    clicks, ranks = 10 + np.random.default_rng(0).permutation(150), np.arange(150.0)
    table = jb.ItemTable.from_arrays(
        clicks, np.full(150, 200), {"x": ranks}, [f"Story {rank}" for rank in ranks]
    )
    monkeypatch.setattr(news, "_read", lambda path: news._Articles("made up", "plain", table))
    monkeypatch.setattr(
        "jaxbandits.data.encoding.embed_texts",
        lambda texts, *_, progress: np.float32([[float(text.split()[1]), 1] for text in texts]),
    )
    monkeypatch.setattr(
        "jaxbandits.data.encoding.load_encoder",
        lambda *_: SimpleNamespace(identity="", revision=None),
    )
    studies = news._News(jb.Workspace(tmp_path)).studies
    items, rates = studies["plain"].problem.items, recentre_rates(clicks / 200)
    features = studies["plain"].encoding.features.encode({"x": ranks}, 150)
    rows = np.abs(items.features[:, :1] - features[:, 0]).argmin(axis=1)
    assert_allclose(items.rates, rates[rows], rtol=1e-5)
    assert_allclose(studies["text"].problem.items.rates, items.rates)
    assert np.all(studies["plain"].history.successes % 1 == 0)


def test_the_headline_is_against_the_papers_best_setting(tmp_path, monkeypatch):
    def compare(self, study, names, *, horizon, runs, learner=None):
        def results(name):
            level = {"diffts": 100, "diffts_approach2": 90, "diffts_unet": 80, "psar_full": 3}.get(
                name, 5
            )
            regret = np.full((runs, 1), level * (study.noise_std or 1.0))
            others = np.zeros(runs), np.zeros(runs), np.zeros((runs, 0), int)
            return jb.Results(np.array([horizon]), regret, *others, 0.0, 0.0)

        return {name: results(name) for name in names}

    monkeypatch.setattr(jb.Workspace, "compare", compare)
    monkeypatch.setattr("jaxbandits.workflow.built_in._PAST_TASKS", 12)
    rows = headline.headline(jb.Workspace(tmp_path, "reduced")).rows
    simple = {row["problem"]: row for row in rows if row["policy"] == "gittins_simple"}
    assert simple["Labeled Arms"]["rival"] == "diffts_unet, noise 0.05"
    assert simple["Labeled Arms"]["less_rival"] == 5 - 80 * 0.05
    assert simple["Mixture Beta-Bernoulli"]["rival"] == "psar_full"
