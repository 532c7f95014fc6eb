"""The neighbours, their completion of a history, and the guard around them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jaxbandits as jb
from jaxbandits.core.likelihoods.exact import ExactTrials
from jaxbandits.priors.completion import completed_linearly

KEY = jax.random.key(0)
ARMS = jb.Arms.plain(5)
NOISE = 0.3


def skewed_tasks(count, seed=0):
    random = np.random.default_rng(seed)
    return (
        random.normal(size=(count, 1))
        - random.exponential(size=(count, 2))
        @ [
            [1, 1, 0, 0, 0.2],
            [0, 0, 2, 1, 0.2],
        ]
        + random.normal(0, 0.1, (count, 5))
    )


@pytest.fixture(scope="module")
def prior():
    return jb.fit_neighbours(jb.TaskHistory.of(skewed_tasks(40)), NOISE)


def dense_posterior(prior, count, mean):
    """Every component by the textbook formulas, in float64: (log evidence, mean, variance)."""
    seen, logs, means, variances = count > 0, [], [], []
    for width, loadings in enumerate(np.float64(prior.loadings)):
        covariance = loadings @ loadings.T + np.diag(np.float64(prior.residual_std[width]) ** 2)
        observed = covariance[np.ix_(seen, seen)] + np.diag(NOISE**2 / count[seen])
        gain = covariance[:, seen] @ np.linalg.inv(observed)
        centres = np.float64(prior.loc + prior.kept[width] * prior.centres)
        gaps = mean[seen] - centres[:, seen]
        logs += [
            np.float64(prior.log_weights[width])
            + stats.multivariate_normal(cov=observed).logpdf(gaps)
        ]
        means += [centres + gaps @ gain.T]
        variances += [np.diag(covariance - gain @ covariance[seen]) + 0 * centres]
    weights, means = special.softmax(np.concatenate(logs)), np.vstack(means)
    spread = np.vstack(variances) + (means - weights @ means) ** 2
    return special.logsumexp(logs), weights @ means, weights @ spread


@pytest.mark.parametrize("is_followed", [True, False])
def test_the_posterior_is_that_of_the_dense_formulas(prior, is_followed):
    arms, rewards = np.array([0, 2, 2, 4, 0, 2]), np.array([-0.5, -2.0, -1.6, 0.3, -0.9, -2.2])
    count, total = np.bincount(arms), np.bincount(arms, rewards)
    prior = prior.replace(ceiling=jnp.full(5, 99.0), reach=jnp.ones(5))

    @jax.jit
    def judged():
        state = prior.condition(ARMS, None if is_followed else jb.Evidence.of(count, total))
        if is_followed:
            state = jax.lax.scan(lambda s, x: (prior.update(s, *x), 0), state, (arms, rewards))[0]
        return prior.judged(state, jb.GaussianMarginals.single(jnp.zeros(5), 4.0))

    (marginals, support), mean = judged(), total / np.maximum(count, 1)
    evidence, expected, variance = dense_posterior(prior, count, mean)
    rival = stats.norm(0, np.sqrt(4 + NOISE**2 / count[count > 0])).logpdf(mean[count > 0])
    assert_allclose(marginals.mean, expected, atol=1e-4)
    assert_allclose(marginals.variance, variance, rtol=1e-3)
    assert_allclose(support, evidence - rival.sum(), atol=1e-3)


def test_a_new_arm_stays_under_its_ceiling_in_draws_and_marginals_alike(prior, assert_mean):
    state = prior.condition(ARMS, jb.Evidence.of([9, 0, 0, 0, 0], [9, 0, 0, 0, 0]))
    free, capped = (prior.replace(ceiling=jnp.full(5, top)) for top in (99.0, 1.0))
    chances = jax.jit(lambda prior: prior.marginals(state).tail(jnp.float32(1.5))[0][1:])
    assert np.all(chances(capped) < chances(free) / 5)
    marginals, draws = jax.jit(lambda: (capped.marginals(state), capped.draw(KEY, state, 4000)))()
    assert_mean(draws, marginals.mean)
    assert_mean((draws - marginals.mean) ** 2, marginals.variance)


def test_intervals_hold_tasks_that_crowd_under_a_perfect_score():
    random = np.random.default_rng(0)
    means = 1 - random.beta(0.7, 2, (2300, 1)) * random.lognormal(0, 0.7, (2300, 5))
    prior, new = jb.fit_neighbours(jb.TaskHistory.of(means[:300]), NOISE), means[300:]
    above = jax.jit(jax.vmap(lambda task: prior.marginals(prior.condition(ARMS)).tail(task)[0]))
    covered = np.abs(above(new) - 0.5) <= 0.45
    # The 300 past tasks place the intervals, and so set the standard error.
    assert covered.mean() > 0.9 - 3 * np.sqrt(0.9 * 0.1 / 300)


def test_reach_follows_the_skew_of_an_arms_own_surprises():
    random = np.random.default_rng(0)
    own = random.normal(size=(2000, 12))
    own[:, :2] = random.exponential(size=(2000, 2)) * [1, -1]
    tasks = jb.TaskHistory.of(3 * random.normal(size=(2000, 1)) + own)
    up, down, *even = jb.fit_neighbours(tasks, NOISE).reach.tolist()
    assert down < 0.9 * min(even) < 1.1 * max(even) < up
    assert_allclose(even, 1, atol=0.1)


def test_a_search_tries_what_beat_a_good_arm_before_and_not_what_only_varies():
    random = np.random.default_rng(0)
    fails = -5.0 * random.exponential(size=400) ** 2
    means = np.column_stack([np.zeros(400), fails - 0.01, random.normal(-0.2, 0.2, 400)])
    search = jb.Search(
        jb.fit_neighbours(jb.TaskHistory.of(means), 1e-4).assuming(ExactTrials(1e-4))
    )
    state = search.update(search.init(jb.Arms.plain(3)), 0, 0.0)
    assert jax.jit(search.choose)(KEY, state) == 2


def test_many_tasks_become_few_centres_with_their_weights():
    means = skewed_tasks(1000)
    weight = np.float32(np.exp(means[:, 0] / 2))
    prior = jb.fit_neighbours(jb.TaskHistory.of(means).replace(weight=weight), NOISE)
    assert len(prior.centres) == 256
    mean = prior.loc + np.exp(prior.log_weights).sum(axis=0) @ prior.centres
    assert_allclose(mean, np.average(means, axis=0, weights=weight), atol=1e-4)


def test_completion_recovers_the_spread_behind_noise_and_holes():
    random = np.random.default_rng(0)
    truth = random.normal(size=(3000, 1)) * [1, 1, -1, 0.5] + random.normal(0, 0.5, (3000, 4))
    seen = np.where(
        random.uniform(size=truth.shape) < 0.3, np.nan, truth + random.normal(0, 0.5, truth.shape)
    )
    drawn = completed_linearly(random, jb.TaskHistory.of(seen, counts=1), 0.5).exact_means()
    # A covariance of 1.25 has a standard error of 1.25 * sqrt(2 / 2100) = 0.04.
    assert_allclose(np.cov(drawn.T), np.cov(truth.T), atol=4.5 * 0.04)
    assert np.mean((drawn - truth) ** 2) < truth.var()  # Unrelated draws would give twice that.


def with_features(means, features):
    return jb.TaskHistory.of(means).replace(features=jnp.float32(features))


def test_useless_features_change_nothing():
    tasks = [
        with_features(
            skewed_tasks(200, seed), np.random.default_rng(99 + seed).normal(size=(200, 20))
        )
        for seed in range(10)
    ]
    assert sum(jb.fit_neighbours(history, NOISE).hints is not None for history in tasks) <= 1


def test_features_tell_which_kind_a_task_is():
    random = np.random.default_rng(0)
    side = random.choice([-1, 1], (300, 1))
    means = side * [1, 1, 0, -1, -1] + random.normal(0, 0.2, (300, 5))
    prior = jb.fit_neighbours(with_features(means, side + random.normal(0, 0.3, (300, 2))), NOISE)
    mean = jax.jit(lambda about: prior.mean(prior.condition(ARMS.replace(about=about))))
    for sign in (-1.0, 1.0):
        assert np.all(
            sign * np.asarray(mean(jnp.full(2, sign))) * np.array([1, 1, 0, -1, -1])
            >= [0.4, 0.4, 0, 0.4, 0.4]
        )


@pytest.mark.parametrize("kind", ["neighbours", "gaussian_mixture"])
def test_rewards_overrule_an_arm_that_was_constant(kind):
    means = np.random.default_rng(0).normal(11, 0.7, (80, 4))
    means[:, 0] = 10
    model = jb.fit(jb.TaskTable.from_arrays(means, list("abcd")), kind, noise_std=1)
    bandit = jb.Bandit(model, seed=0)
    bandit.update_totals(["a"], [15 * 200], [200])
    row = bandit.summary()[0]
    assert row["mean"] == pytest.approx(15, abs=0.07)
    assert row["p_best"] > 0.5
    assert bandit.choose() == "a"


@pytest.mark.parametrize("is_followed", [True, False])
def test_a_terrible_arm_says_nothing_of_the_others(prior, is_followed):
    guarded = jb.Robust.for_tasks(prior, jb.TaskHistory.of(skewed_tasks(40)))

    @jax.jit
    def mean(crash):
        state = guarded.update(guarded.update(guarded.condition(ARMS), 0, -0.5), 2, -2.0)
        state = guarded.update(state, 4, crash)
        return guarded.mean(state if is_followed else guarded.condition(ARMS, state.evidence))

    assert_allclose(mean(-1e6)[:4], mean(np.nan)[:4], atol=0.02)
    assert mean(-1e6)[4] == pytest.approx(-1e6, rel=0.05)
