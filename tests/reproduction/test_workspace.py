import importlib
import inspect
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jaxbandits.launch.main import main

import jaxbandits as jb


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


@pytest.mark.parametrize("edited", ["jaxbandits/core/draws.py", "work.py"])
def test_a_piece_made_by_other_code_is_not_reused(edited, tmp_path):
    shutil.copytree(Path(jb.__file__).parent, tmp_path / "jaxbandits")
    (tmp_path / "work.py").write_text(
        "import pathlib, time\nHERE = pathlib.Path()\ndef now(): return time.time()\n"
    )
    script = "import work, jaxbandits as jb; print(jb.Workspace(work.HERE).piece('', work.now))"

    def call():
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)

    first = call()
    assert call() == first
    with (tmp_path / edited).open("a") as file:
        file.write("CHANGED = True\n")
    assert call() != first


def test_the_function_is_not_hidden_by_the_package_of_experiments():
    importlib.import_module("jaxbandits.reproduction.named")
    assert all(not inspect.ismodule(getattr(jb, name)) for name in jb.__all__)
