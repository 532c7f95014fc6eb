import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxbandits as jb
from jaxbandits.benchmark.baselines import plain_psar
from jaxbandits.core.compilation import on_cpu
from jaxbandits.core.lanes import map_lanes


def beta_bernoulli(successes, trials):
    return (2 + successes) / (2 + 3 + trials)


def assert_follows(counts, law):
    observed = np.bincount(np.rint(counts).astype(int), minlength=len(law))
    assert (
        stats.chisquare(observed, len(counts) * np.float64(law) / np.float64(law).sum()).pvalue
        > 1e-5
    )


def test_generation_follows_the_beta_binomial_law():
    def draw(key):
        return jb.truncated_generation(
            key, beta_bernoulli, jnp.array([0.0, 4]), jnp.array([0.0, 6]), 10
        )

    means = jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(0), 20_000))
    assert_follows(10 * means[:, 0], stats.betabinom.pmf(np.arange(11), 10, 2, 3))
    assert_follows(10 * means[:, 1], stats.betabinom.pmf(np.arange(11), 10, 6, 5))


def test_full_imputation_keeps_what_was_observed():
    def draw(key):
        return jb.full_imputation(
            key, beta_bernoulli, jnp.array([4.0, 3, 9]), jnp.array([6.0, 10, 12]), 10
        )

    means = jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(0), 20_000))
    assert_follows(10 * means[:, 0] - 4, stats.betabinom.pmf(np.arange(5), 4, 6, 5))
    assert_allclose(means[:, 1:], np.broadcast_to([0.3, 0.75], (20_000, 2)))


def test_the_beta_bernoulli_network_generates_what_its_closed_form_says():
    network, arms = jb.BetaBernoulliNN(base=(2.0, 3.0)), jb.Arms.plain(1)
    params = network.init(jax.random.key(0), arms.features, method="encode")
    generating, closed = (
        jb.AutoregressivePrior(params, network, 10),
        jb.NeuralBetaPrior(params, network),
    )
    evidence = jb.Evidence.of([6], [4])
    draws = generating.draw(jax.random.key(0), generating.condition(arms, evidence), 20_000)
    assert_follows(10 * draws[:, 0], stats.betabinom.pmf(np.arange(11), 10, 6, 5))
    assert closed.mean(closed.condition(arms, evidence)) == pytest.approx(6 / 11)


def test_generation_in_lanes_and_plain_generation_follow_one_exact_law():
    network, length, random = jb.FlexibleNN(width=8), 12, np.random.default_rng(0)
    arms, seen = jb.Arms.described_by(np.float32([[0.3, -1]])), jb.Evidence.of([3], [2])
    params = network.init(jax.random.key(0), arms.features, seen.total, seen.count)
    params = jax.tree.map(lambda leaf: np.float32(random.normal(0, 0.4, leaf.shape)), params)
    prior = jb.AutoregressivePrior(params, network, length)
    state = prior.condition(arms, seen)

    law, counts = np.eye(length + 1)[0], np.arange(length + 1.0)[:, None]
    for step in range(length):
        chance = prior.next_reward(state)(2 + counts.clip(max=step), 0 * counts + 3 + step)[:, 0]
        law = law + np.roll(law * chance, 1) - law * chance

    def plain(key):
        return plain_psar.generate(
            key, params["params"], arms.features, seen.total, seen.count, length
        )

    keys = jax.random.split(jax.random.key(1), 20_000)
    assert_follows(length * jax.jit(map_lanes(lambda key: prior.sample(key, state)))(keys)[0], law)
    assert_follows(jax.jit(jax.vmap(plain))(keys)[:, 0], law)


@pytest.fixture(scope="module")
def transformer():
    network = jb.OutcomeTransformer(num_contexts=2, width=8)
    params = network.init(jax.random.key(0), jnp.ones(3), jnp.zeros(1, int))
    return jb.TransformerPrior(params, jnp.array([0.25, 0.75]), network, horizon=4)


ARMS = jb.Arms.described_by(np.float32([[1, 0, 2], [0, 1, -1]]))


def after(prior, rounds):
    state, update = prior.condition(ARMS), jax.jit(prior.update)
    for context, arm, reward in rounds:
        state = update(state.replace(context=jnp.array(context)), arm, float(reward))
    return state.replace(context=jnp.array(0))


def next_probability(prior, arm, outcomes, context):
    logits = prior.network.apply(prior.params, ARMS.features[arm], jnp.array(outcomes, int))
    return float(jax.nn.sigmoid(logits[-1, context]))


def test_the_key_value_cache_gives_the_full_forward_pass(transformer):
    state = after(transformer, [(1, 0, 1), (0, 1, 0), (0, 0, 1), (1, 0, 0)])
    expected = [
        next_probability(transformer, 0, [3, 1, 2], 0),
        next_probability(transformer, 1, [0], 0),
    ]
    assert_allclose(transformer.mean(state), expected, rtol=1e-5 if on_cpu() else 5e-3)  # TF32.


def test_contextual_imputation_matches_an_enumeration_of_algorithm_5(transformer, assert_mean):
    state = after(transformer, [(0, 0, 1), (1, 1, 0)])

    def expected_sum(arm, outcomes, contexts):
        """Of the rewards in context 0, among those still to be generated."""
        if not contexts:
            return 0.0
        p = next_probability(transformer, arm, outcomes, contexts[0])
        return sum(
            chance
            * (
                reward * (contexts[0] == 0)
                + expected_sum(arm, [*outcomes, 2 * contexts[0] + reward], contexts[1:])
            )
            for reward, chance in ((0, 1 - p), (1, p))
        )

    # Round 3 has context 0, and round 4 has it with probability 1/4.
    expected = sum(
        share
        * np.array([1 + expected_sum(0, [1], [1, 0, last]), expected_sum(1, [2], [0, 0, last])])
        / (3 - last)
        for last, share in ((0, 0.25), (1, 0.75))
    )
    assert_mean(transformer.draw(jax.random.key(0), state, 20_000), expected)
