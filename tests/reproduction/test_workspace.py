import importlib

import jax
import numpy as np
import pytest
from jaxbandits.launch.main import main

import jaxbandits as jb
from jaxbandits.reproduction.named import EXPERIMENTS


def test_pieces_are_computed_once_and_follow_their_arguments(tmp_path):
    calls = []

    def double(key, values, extra=0):
        calls.append(values)
        return {"doubled": 2 * values + extra}

    def piece(seed, values, **options):
        return jb.Workspace(tmp_path).piece(
            "", double, jax.random.key(seed), np.array(values), **options
        )

    assert (
        piece(0, [1, 2])["doubled"].tolist()
        == piece(0, [1, 2], extra=0)["doubled"].tolist()
        == [2, 4]
    )
    assert len(calls) == 1
    piece(1, [1, 2]), piece(0, [1, 3]), piece(0, [1, 2], extra=1)
    assert len(calls) == 4
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:20])
    assert piece(0, [1, 2])["doubled"].tolist() == [2, 4]


def test_a_resumed_experiment_writes_the_same_files(tmp_path, monkeypatch):
    command = ["reproduce", "--experiment=psar_figure9", "--quick", f"--out={tmp_path}"]
    main(command)
    first = (tmp_path / "psar_figure9.csv").read_text()
    errors = [float(line.split(",")[2]) for line in first.splitlines()[1:]]
    assert max(errors) < 0.02  # The learned prior's means and spreads are the true ones.
    monkeypatch.setattr("jaxbandits.priors.training.items.train", None)
    main(command)
    assert (tmp_path / "psar_figure9.csv").read_text() == first


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_experiment_exists(name):
    module, function, _ = EXPERIMENTS[name]
    assert callable(getattr(importlib.import_module(f"jaxbandits.reproduction.{module}"), function))
