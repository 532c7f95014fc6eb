"""The live index, which starts from its last bounds, against a root found in float64."""

import jax
import numpy as np
import pytest
from scipy import optimize, stats

from jaxbandits.core.marginals.gaussian import GaussianMarginals
from jaxbandits.live.leaders import leaders, leading_index

ARMS = 12
solve = jax.jit(leading_index)


def exact_index(mean, std, weight):
    def gap(z):
        return z - weight * (stats.norm.pdf(z) - z * stats.norm.sf(z))

    return mean + std * optimize.brentq(gap, 0, 10)


@pytest.mark.parametrize("seed", range(5))
def test_any_last_bounds_give_the_same_leaders(seed):
    random = np.random.default_rng(seed)
    for _ in range(40):
        kinds = random.integers(8, size=ARMS)  # Some arms are alike, and must tie.
        mean, std = (x[kinds].astype("f") for x in (random.normal(size=8), random.random(8) + 0.01))
        available = (random.random(ARMS) < random.random()) | (np.arange(ARMS) == ARMS - 1)
        weight = np.float32(10 ** random.uniform(-1, 5))
        exact = np.where(available, exact_index(mean, std, weight), -np.inf)
        marginals = GaussianMarginals(*np.array([0 * mean, mean, std**2])[:, None])
        wild = random.choice([-np.inf, -5, 0, 3, 1e4], ARMS)
        for last in (exact, exact + random.normal(size=ARMS), wild, np.full(ARMS, -np.inf)):
            index = np.asarray(solve(marginals, weight, available, last.astype("f")))
            assert np.array_equal(leaders(index), exact == exact.max())
            assert np.all(index <= exact + 1e-3)
