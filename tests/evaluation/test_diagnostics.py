import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits.problems.altered import Unstructured

KEY = jax.random.key(0)
PROBLEM = Unstructured(noise_std=0.5, spread=1.0, num_arms=4)
TRUE = jb.DiagonalGaussian(0.0, 1.0, 0.5)


def test_the_true_prior_covers_at_the_nominal_level(assert_mean):
    covered, width = jb.interval_coverage(KEY, TRUE, PROBLEM, pulls=(0, 3), tasks=1000, draws=100)
    assert_mean(covered, [[0.5, 0.8, 0.95]] * 2, slack=0.002)
    assert_mean(width[:, 1, 0], 2 * stats.norm.ppf(0.75) / 13**0.5, slack=0.005)
    assert_mean(
        jb.coverage_in_runs(KEY, jb.Gittins(TRUE, 50), PROBLEM, rounds=(0, 10), tasks=1000), 0.9
    )


def test_log_loss_matches_the_predictive_entropy(assert_mean):
    losses = jb.log_loss(KEY, TRUE, PROBLEM, rounds=8, tasks=400, draws=500)
    assert_mean(losses, stats.norm.entropy(scale=np.sqrt([1.25, 0.45])).mean(), slack=0.01)
    np.testing.assert_allclose(
        jb.log_loss(KEY, jb.BetaPrior(), jb.MixtureBeta(), rounds=10, tasks=3), np.log(2), rtol=1e-6
    )


class LastReward(jb.BetaPrior):
    """Expects the last reward again, four times in five."""

    def build_cache(self, state):
        return jnp.full(state.arms.size, 0.3)

    def update_cache(self, state, arm, reward):
        return state.cache.at[arm].set(0.2 + 0.6 * reward)

    def mean(self, state):
        return state.cache


@pytest.mark.parametrize(
    ("prior", "gap"), [(jb.MixtureBeta().true_prior(), 0), (LastReward(), np.log(7 / 3))]
)
def test_the_exchangeability_gap(prior, gap):
    np.testing.assert_allclose(
        jb.exchangeability_gap(KEY, prior, jb.MixtureBeta(), pulls=(0, 5), tasks=8), gap, atol=1e-4
    )


class Coins(jb.BernoulliProblem):
    def sample(self, key):
        return jb.Task.of(jnp.array([0.5, 0.5]))


def test_finite_population_regret_counts_luck(assert_mean):
    results = jb.simulate(KEY, jb.EvenSplit(), Coins(), horizon=2, runs=4000)
    assert not results.regret.any()
    # The larger of two Binomial(2, 1/2) averages 11/8.
    assert_mean(jb.finite_population_regret(KEY, Coins(), results), 3 / 8)


def test_the_bound_of_proposition_1():
    assert jb.regret_bound(10, 500, 0.0) == pytest.approx(75.87, abs=0.01)
    assert jb.regret_bound(10, 500, 1e-4) == pytest.approx(75.87 + 250, abs=0.01)
