import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbandits as jb
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.periods import find_levels, period_width

NOISE = jb.GaussianLikelihood(1.0)


def levels_of(counts, totals, likelihood=NOISE):
    seen = jb.Seen(totals.sum(axis=0) / counts.sum(axis=0), counts.sum(axis=0))
    return find_levels(likelihood, seen, counts, totals), seen


def table(seed, swing):
    random = np.random.default_rng(seed)
    counts = random.integers(0, 400, (12, 2)) * random.integers(0, 2, (12, 2)) + 5.0
    means = swing * random.normal(size=(12, 1)) + [0, 0.2]
    return counts, counts * means + np.sqrt(counts) * random.normal(size=counts.shape)


@pytest.mark.parametrize("seed", range(5))
def test_under_large_swings_it_is_the_stratified_estimate(seed):
    counts, totals = table(seed, 30)
    (_, luck, trust), seen = levels_of(counts, totals)
    weights, gaps = 1 / (1 / counts).sum(axis=1), np.diff(totals / counts)[:, 0]
    assert np.diff(seen.mean - luck)[0] == pytest.approx(
        np.average(gaps, weights=weights), abs=0.01
    )
    assert np.sum(1 / (trust * seen.count)) == pytest.approx(1 / weights.sum(), rel=0.01)


def test_a_still_level_is_seldom_taken_to_move():
    moves = [levels_of(*table(seed, 0))[0].levels.any() for seed in range(300)]
    assert np.mean(moves) < 0.03 + 4.5 * (0.03 / 300) ** 0.5


def test_arms_that_never_met_are_pooled():
    found, _ = levels_of(np.diag([1e9, 1e9]), np.diag([1e8, 9e8]), BERNOULLI)
    assert (found.luck.tolist(), found.trust.tolist()) == ([0, 0], [1, 1])


def test_a_simulation_finds_what_the_host_does():
    counts, totals = table(0, 1)
    traced = jax.jit(lambda *cells: levels_of(*cells)[0])(counts, totals)
    for ours, theirs in zip(traced, levels_of(counts, totals)[0], strict=True):
        assert_allclose(ours, theirs, atol=5e-3)


def test_periods_are_whole_days_or_their_halves():
    assert period_width(np.arange(0, 30, 0.01), 96) == 0.5
    assert period_width(np.r_[np.arange(90.0), 1e6], 96) < 1
