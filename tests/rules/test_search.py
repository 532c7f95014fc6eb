"""Looking for the best arm in a few trials."""

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

import jaxbandits as jb
from jaxbandits.rules.search import kept_arm_scores, trial_gains

KEY = jax.random.key(0)
ARMS = jb.Arms.plain(4)
LOC, SCALE = np.array([0.0, 0.5, -1.0, 0.2]), np.array([1.0, 0.1, 3.0, 0.5])


def exact_prior():
    return jb.DiagonalGaussian(jnp.array(LOC), jnp.array(SCALE), 1.0).assuming(jb.ExactTrials(1e-4))


def test_the_gain_of_an_exact_trial_is_its_expected_improvement():
    prior = exact_prior()
    gains = trial_gains(prior, prior.update(prior.condition(ARMS), 1, 0.6))
    z = (LOC - 0.6) / SCALE
    expected = SCALE * (stats.norm.pdf(z) + z * stats.norm.cdf(z)) * [1, 0, 1, 1]
    assert_allclose(gains, expected, atol=1e-4)


def test_the_gain_of_a_noisy_trial_is_what_simulating_it_gives(assert_mean):
    prior = jb.DiagonalGaussian(jnp.array(LOC), jnp.array(SCALE), 0.7)
    state = prior.condition(ARMS, jb.Evidence.of([2, 1, 0, 0], [0.8, 0.5, 0, 0]))

    def gain(key, arm):
        truth_key, noise_key = jax.random.split(key)
        reward = prior.sample(truth_key, state)[arm] + 0.7 * jax.random.normal(noise_key)
        after = prior.update(state, arm, reward)
        return kept_arm_scores(prior.mean(after), after).max() - prior.mean(state)[1]

    gains = jax.jit(jax.vmap(jax.vmap(gain, (None, 0)), (0, None)))
    assert_mean(
        gains(jax.random.split(KEY, 20_000), jnp.arange(4)), trial_gains(prior, state), 1e-4
    )


def test_exact_trials_start_with_the_likeliest_and_are_never_repeated():
    policy, truth, tried = jb.Search(exact_prior(), 6), [0.3, 0.4, -5.0, 0.35], []
    state = policy.init(ARMS)
    for _ in range(5):
        tried.append(int(jax.jit(jb.Search.choose)(policy, KEY, state)))
        state = policy.update(state, tried[-1], truth[tried[-1]])
    assert tried == [1, 2, 0, 3, 1]
    assert policy.recommend(KEY, state) == 1


def test_a_portfolio_takes_the_arm_that_adds_most_and_not_the_second_best():
    means = np.array([[1.0, 0.9, 0.0, 0.1]] * 3 + [[0.0, 0.0, 1.0, 0.1]] * 2)
    assert jb.Portfolio.of(jb.TaskHistory.of(means), 2).place.tolist() == [0, 2, 1, 3]
