"""The default prior for tasks, when a task is not as the history had it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbandits as jb
from jaxbandits.priors.ranges import usual_best
from jaxbandits.problems.altered import Altered

KEY = jax.random.key(0)
SIZE = 24
ARMS = jb.Arms.plain(SIZE)


class OnePerfectArm(jb.GaussianProblem):
    """One of four groups is good, with one arm at exactly 1. The other groups are near 0."""

    def sample(self, key):
        group_key, noise_key = jax.random.split(key)
        is_good = jnp.arange(SIZE) // 6 == jax.random.randint(group_key, (), 0, 4)
        means = is_good + 0.1 * jax.random.normal(noise_key, (SIZE,))
        return jb.Task.of(jnp.maximum(means / means.max(), 0))


def fitted(history, noise_std, steps):
    config = jb.TrainingConfig(steps=steps, batch_size=64, learning_rate=1e-2, clip_norm=1.0)
    network = jb.EvidenceNetwork(history.means.shape[1], 16)
    prior, _ = jb.fit_evidence_diffusion_prior(
        KEY, history, noise_std, network=network, config=config
    )
    return prior


@pytest.fixture(scope="module")
def prior():
    return fitted(jb.past_tasks(KEY, OnePerfectArm(0.1), 1000), 0.1, 600)


def known(means):
    """Evidence that leaves no doubt about the means of the first few arms."""
    count = 1e4 * (np.arange(SIZE) < len(means))
    return jb.Evidence.of(count, count * np.pad(means, (0, SIZE - len(means))))


def chances_above(prior, evidence, level):
    return jax.jit(lambda: prior.marginals(prior.condition(ARMS, evidence)).tail(level)[0])()


def test_par_counts_tasks_by_their_weights():
    history = jb.TaskHistory.of(np.column_stack([np.zeros(100), np.arange(100) + 1]))
    assert usual_best(history.replace(weight=jnp.r_[jnp.full(50, 0.01), jnp.ones(50)])) == 53
    assert usual_best(history.take(np.arange(90))) == 5


def test_a_better_arm_is_expected_while_none_has_reached_par(prior):
    assert prior.prior.par == pytest.approx(1)
    evidence, level = known([0.9, 0.85, 0.9, 0.8, 0.88]), 1 - 2 * prior.prior.blur
    # Every past task had a perfect arm, and only one is left that can be it.
    chances = chances_above(prior, evidence, level)
    assert chances[5] > 0.5 > chances[6:].sum()


def test_an_arm_above_its_ceiling_does_not_pass_for_the_best(prior):
    evidence = known([1.05, 1.0, 1.02])
    assert np.all(chances_above(prior, evidence, 1.06)[3:6] > 0.1)
    draws = jax.jit(lambda: prior.draw(KEY, prior.condition(ARMS, evidence), 200))()
    assert np.mean(draws.argmax(axis=1) > 2) > 0.1


def test_a_rate_that_was_always_zero_is_learned():
    rates = np.random.default_rng(0).uniform(0.1, 0.2, (300, 3)) * [1, 1, 0]
    prior = fitted(jb.TaskHistory.of(rates), None, 20)
    state = prior.condition(jb.Arms.plain(3), jb.Evidence.of([0, 0, 1e5], [0, 0, 3e4]))
    assert_allclose(jax.jit(prior.mean)(state)[2], 0.3, atol=0.005)


def test_draws_that_are_lifted_to_par_match_the_marginals(prior, assert_mean):
    state = prior.condition(ARMS, known([0.9, 0.85, 0.9, 0.8, 0.88]))
    draws = jax.jit(lambda: prior.draw(KEY, state, 2000))()
    assert_mean(draws[:, 5] > 0.9, chances_above(prior, state.evidence, 0.9)[5], slack=0.05)


def test_arms_that_agree_do_not_rule_out_a_task_unlike_the_history(prior):
    """Shifted by 1, a poor group looks like the good one, and the good one is at 2."""
    evidence = known([1.0, 0.95, 0.9, 0.92, 0.85, 0.9])
    state = prior.condition(ARMS, evidence)
    assert jax.jit(jb.Gittins(prior, 1e6).choose)(KEY, state) >= 6


def regrets(prior, is_permuted=False, shift=0.0, noise_std=0.1):
    """The curves of `gittins` and of a UCB that never stops exploring."""
    order = jax.random.permutation(KEY, SIZE) if is_permuted else jnp.arange(SIZE)
    problem = Altered(noise_std, OnePerfectArm(0.1), order, shift)
    return [
        jb.simulate(KEY, policy, problem, horizon=5000, runs=32).regret
        for policy in (jb.Gittins(prior, 5000), jb.LogUCB(0.1))
    ]


def assert_no_steeper_in_the_last_fifth(ours, theirs):
    steeper = (ours[:, -1] - ours[:, -41]) - (theirs[:, -1] - theirs[:, -41])
    # The second bound is because a few runs that stay on a poor arm also inflate the error.
    assert steeper.mean() < min(3 * steeper.std() / len(steeper) ** 0.5, theirs[:, -1].mean() / 10)


@pytest.mark.parametrize(
    "change", [{"is_permuted": True}, {"shift": 0.15}, {"shift": -1.0}, {"noise_std": 0.2}], ids=str
)
def test_regret_flattens_within_twice_that_of_ucb(prior, change):
    ours, ucb = regrets(prior, **change)
    assert ours[:, -1].mean() < 2 * ucb[:, -1].mean()
    assert_no_steeper_in_the_last_fifth(ours, ucb)


def test_regret_flattens_when_poor_arms_land_on_the_old_ceiling(prior):
    assert_no_steeper_in_the_last_fifth(*regrets(prior, shift=1.0))
