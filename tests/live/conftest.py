"""Small priors over three arms, whose posteriors the tests work out by themselves."""

import csv
import dataclasses

import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.units import RewardUnit
from jaxbandits.data.encoding import Encoding


@pytest.fixture(scope="session")
def beta_model():
    """Items without features, each Beta(20, 80), from a table of `item`, `clicks` and `views`."""
    columns = jb.Columns(arm="item", successes="clicks", trials="views")
    encoding = Encoding(likelihood=BERNOULLI, columns=columns)
    examples = jb.ItemHistory.of([1, 2], [10, 10])
    prior = jb.BetaPrior(20.0, 80.0)
    return jb.Model("beta", prior, encoding, None, np.zeros(0, np.uint64), None, examples)


@pytest.fixture(scope="session")
def gaussian_model(beta_model):
    """Arms a, b and c, each N(10, 2^2), with a noise of 4."""
    return dataclasses.replace(
        beta_model,
        kind="diagonal_gaussian",
        prior=jb.DiagonalGaussian(0.0, 1.0, 2.0),
        encoding=Encoding(RewardUnit(10.0, 2.0), ("a", "b", "c")),
    )


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes text, or rows as CSV, into a fresh working folder."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            if isinstance(content, str):
                file.write(content)
            else:
                csv.writer(file).writerows(content)

    return write
