"""The contextual prior against one dense Gaussian process, and what it learns."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import jaxbandits as jb
from jaxbandits.core.history import VisitorHistory, Visits
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.priors.contextual.basis import Basis
from jaxbandits.priors.contextual.fit import contextual_prior, learn_contextual_prior
from jaxbandits.priors.contextual.moments import Moments, beliefs_after
from jaxbandits.problems.visitors import Visitors
from jaxbandits.rules.contextual import ContextualGittins, LinUCB

KEY, NOISE = jax.random.key(0), jb.GaussianLikelihood(0.5)
RANDOM = np.random.default_rng(0)
VISITORS = RANDOM.normal(size=(40, 2)).astype(np.float32)
ARMS, ROWS = RANDOM.integers(3, size=60), RANDOM.integers(39, size=60)
REWARDS = np.float32(0.3 * VISITORS[ROWS, 0] * (ARMS - 1) + 0.5 * RANDOM.normal(size=60))


@jax.jit
def replayed(player, state, rewards):
    def step(state, row):
        return player.update(state.seeing(row[0]), *row[1:]), None

    state = jax.lax.scan(step, state.seeing(VISITORS[0]), (VISITORS[ROWS], ARMS, rewards))[0]
    return state.seeing(VISITORS[39])


@pytest.fixture(scope="module")
def posterior():
    prior = contextual_prior(VISITORS, NOISE, 0.2)
    prior = prior.replace(hypotheses=tuple(h.replace(log_odds=0.0) for h in prior.hypotheses))
    return prior, replayed(prior, prior.condition(jb.Arms.plain(3)), REWARDS)


def dense(prior):
    """For the last visitor: each hypothesis's weight, and its arms' means and covariance."""
    functions = np.float64(prior.basis.of_rows(VISITORS))[[*ROWS, 39, 39, 39]]
    arms, fits, means, covariances = np.r_[ARMS, 0, 1, 2], [], [], []
    for hypothesis in jax.device_get(prior.hypotheses):
        own = functions[:, : len(hypothesis.loading)] * hypothesis.loading
        shared = own[:, : len(hypothesis.shared_std)] * hypothesis.shared_std
        kernel = (own @ own.T) * (arms == arms[:, None]) + shared @ shared.T
        inverse, left = np.linalg.inv(kernel[:60, :60] + np.eye(60)), REWARDS - 0.2
        count = prior.noise_weight + 60
        noise = (prior.noise_weight * 0.25 + left @ inverse @ left) / count
        fits.append((np.linalg.slogdet(inverse)[1] - count * np.log(noise)) / 2)
        means.append(0.2 + kernel[60:, :60] @ inverse @ left)
        covariances.append(
            noise * (kernel[60:, 60:] - kernel[60:, :60] @ inverse @ kernel[:60, 60:])
        )
    return softmax(fits), np.array(means), np.array(covariances)


def test_the_marginals_are_those_of_one_dense_process(posterior):
    prior, state = posterior
    marginals, (weights, means, covariances) = jax.jit(prior.marginals)(state), dense(prior)
    assert np.sum(weights > 0.01) > 1
    assert_allclose(np.exp(marginals.log_weights[:, 0]), weights, atol=1e-3)
    assert_allclose(marginals.loc, means, atol=1e-3)
    assert_allclose(marginals.var, np.diagonal(covariances, 0, 1, 2), rtol=1e-3)


def test_draws_have_its_means_and_covariances(posterior, assert_mean):
    prior, state = posterior
    drawn, (weights, means, covariances) = prior.draw(KEY, state, 20_000), dense(prior)
    assert_mean(drawn, weights @ means)
    second = np.tensordot(weights, covariances + means[:, None] * means[..., None], 1)
    assert_mean(drawn[:, None] * drawn[..., None], second)


def test_sums_give_the_posterior_of_single_updates(posterior):
    prior, state = posterior
    sums = Moments.of(
        prior.basis, Visits(VISITORS, ROWS, ARMS, np.float64(REWARDS), np.ones(60)), NOISE, 3
    )
    summed = state.replace(cache=beliefs_after(prior, sums, np.zeros((3, 0))))
    for ours, theirs in zip(
        *(jax.tree.leaves(jax.jit(prior.marginals)(s)) for s in (summed, state)), strict=True
    ):
        assert_allclose(ours, theirs, rtol=2e-3, atol=2e-3)


def test_without_a_visitor_the_means_are_averages_over_all(posterior):
    prior, state = posterior
    each = jax.jit(jax.vmap(lambda visitor: prior.mean(state.seeing(visitor))))(VISITORS)
    nobody = state.replace(arms=jb.Arms.plain(3))
    assert_allclose(jax.jit(prior.mean)(nobody), each.mean(axis=0), atol=1e-3)


def test_an_impossible_reward_changes_nothing(posterior):
    prior, state = posterior
    after = replayed(prior, state, np.full(60, np.nan, np.float32))
    jax.tree.map(np.testing.assert_array_equal, after, state)


def test_linucb_is_ridge_regression_with_its_bonus():
    policy, features = LinUCB(2, alpha=0.7, ridge=3.0), np.c_[np.ones(40), VISITORS]
    scores = policy.scores(KEY, replayed(policy, policy.init(jb.Arms.plain(3)), REWARDS))
    for arm, score in enumerate(scores):
        seen, new = features[ROWS[arm == ARMS]], features[39]
        inverse = np.linalg.inv(3 * np.eye(3) + seen.T @ seen)
        mean = new @ inverse @ seen.T @ REWARDS[arm == ARMS]
        assert_allclose(score, mean + 0.7 * np.sqrt(new @ inverse @ new), rtol=1e-4)


@pytest.mark.parametrize("columns", [[0, 1], [2], [3], [0, 2, 3]])
def test_the_basis_is_centred_and_bounded_whatever_the_columns(columns):
    visitors = np.c_[VISITORS * [1e4, 1e-3], np.arange(40) < 3, np.ones(40)][:, columns]
    basis = Basis.fit(np.float32(visitors))
    functions = basis.of_rows(np.float32(np.vstack([visitors, 1e30 * np.ones(len(columns))])))
    assert_allclose(functions[:40].mean(axis=0), np.eye(basis.size)[0], atol=1e-3)
    assert_allclose(functions[:40].var(axis=0).sum(), columns != [3], atol=1e-3)
    assert_allclose(functions[:40, 1:].var(axis=0), basis.variances, atol=1e-4)
    assert np.linalg.norm(functions[40]) < 10


def test_it_finds_an_interaction_that_lines_cannot():
    visitors = np.random.default_rng(1).normal(size=(600, 2))
    problem = Visitors.of(BERNOULLI, visitors, np.eye(2)[1 * (visitors.prod(axis=1) > 0)])
    policy = ContextualGittins(contextual_prior(visitors, BERNOULLI), 600)
    mistakes = jb.simulate(KEY, policy, problem, horizon=600, runs=2).regret[:, -1]
    assert np.all(mistakes < 100)  # Lines are right about half of the time.


def test_a_run_meets_every_visitor_once_and_only_the_arms_with_cells():
    cells = np.where(np.arange(3) == np.arange(12)[:, None] % 4, np.nan, np.arange(3.0))
    cells[5] = np.nan
    problem = Visitors.of(NOISE, np.arange(12.0)[:, None], cells)
    task = problem.sample(KEY)
    met = jax.vmap(lambda index: problem.for_round(KEY, index, task))(jnp.arange(12))
    rows = np.int32(met.arms.visitor[:, 0])
    assert sorted(rows) == list(range(12))
    np.testing.assert_array_equal(met.means, cells[rows])

    class Last(jb.Policy):
        def scores(self, key, state):
            return jnp.arange(3.0)

    outcome, state = jb.play(Last(), problem, task, jb.run_keys(KEY, 0), 12, batch_size=2)
    assert state.evidence.count.tolist() == [0, 3, 8]
    assert (outcome.regret[-1], outcome.reward) == (0, 19)


def test_past_items_show_how_a_new_one_depends_on_the_visitor():
    """An item's feature sets its slope, and all items share a curve."""
    random = np.random.default_rng(2)
    slopes, item, visitor = (
        random.normal(size=60),
        np.arange(6000) % 60,
        random.integers(40, size=6000),
    )

    def truth(slope, visitors):
        return slope * visitors[..., 0] + np.abs(visitors[..., 1])

    rewards = truth(slopes[item], VISITORS[visitor]) + 0.5 * random.normal(size=6000)
    items = jb.ItemHistory.of(np.zeros(60), np.ones(60), slopes[:, None])
    visits = Visits(VISITORS, visitor, item, rewards, np.ones(6000))
    prior = learn_contextual_prior(
        VisitorHistory.of_items(items, visits, 0.8), jb.GaussianLikelihood(1.5)
    )
    state = prior.condition(jb.Arms.described_by([[-1.0], [1.5]]))
    means = jax.jit(jax.vmap(lambda visitor: prior.mean(state.seeing(visitor))))(VISITORS)
    true = truth(np.array([-1, 1.5]), VISITORS[:, None])
    assert np.mean((means - true) ** 2) < 0.05 * true.var()
    assert prior.noise_std == pytest.approx(0.5, abs=4.5 * 0.5 / (2 * 4000) ** 0.5)
