import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jaxbandits as jb

NOISE = 0.3
ARMS = jb.Arms.plain(5)


def random_prior(seed, rank, residual):
    random = np.random.default_rng(seed)
    parts = random.normal(size=5), random.normal(size=(5, rank)), residual * random.uniform(size=5)
    return jb.FullGaussian(*map(jnp.asarray, parts), NOISE)


def textbook(prior, pulled, rewards):
    """(mean, covariance, log likelihood), by conditioning the joint Gaussian in float64."""
    loc, loadings = np.float64(prior.loc), np.float64(prior.loadings)
    covariance = loadings @ loadings.T + np.diag(np.float64(prior.residual_std) ** 2)
    seen = covariance[np.ix_(pulled, pulled)] + NOISE**2 * np.eye(len(pulled))
    gain = np.linalg.solve(seen, covariance[pulled]).T
    likelihood = stats.multivariate_normal.logpdf(rewards, loc[pulled], seen)
    return loc + gain @ (rewards - loc[pulled]), covariance - gain @ covariance[pulled], likelihood


def both_ways(prior, arms, pulled, rewards):
    """The state from one update a reward, and from the summed evidence."""
    stepped, _ = jax.lax.scan(
        lambda state, x: (prior.update(state, *x), None),
        prior.condition(arms),
        (pulled, jnp.float32(rewards)),
    )
    size = arms.size
    return stepped, prior.condition(
        arms,
        jb.Evidence.of(np.bincount(pulled, minlength=size), np.bincount(pulled, rewards, size)),
    )


@pytest.mark.parametrize(("rank", "residual"), [(5, 0), (2, 0), (2, 1)])
def test_full_gaussian_matches_the_textbook_even_when_singular(rank, residual, assert_mean):
    prior, random = random_prior(rank, rank, residual), np.random.default_rng(1)
    pulled, rewards = random.integers(0, 4, 30), random.normal(size=30)
    mean, covariance, _ = textbook(prior, pulled, rewards)
    for state in both_ways(prior, ARMS, pulled, rewards):
        assert_allclose(prior.mean(state), mean, atol=1e-4)
        assert_allclose(prior.marginals(state).variance, np.diag(covariance), atol=1e-5)
    deviations = prior.draw(jax.random.key(0), state, 20_000) - mean
    assert_mean(deviations[:, :, None] * deviations[:, None], covariance)


def test_mixture_weights_follow_the_marginal_likelihood():
    parts = [random_prior(seed, 2, 1) for seed in (0, 1)]
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *parts)
    prior = jb.GaussianMixture(
        stacked.loc, stacked.loadings, stacked.residual_std, NOISE, jnp.log(jnp.array([0.4, 0.6]))
    )
    pulled, rewards = np.array([0, 1, 1, 3]), np.array([0.3, 0.1, 0.5, -0.4])
    means, _, likelihoods = zip(*(textbook(part, pulled, rewards) for part in parts), strict=True)
    expected = special.softmax(np.log([0.4, 0.6]) + likelihoods) @ np.array(means)
    for state in both_ways(prior, ARMS, pulled, rewards):
        assert_allclose(prior.mean(state), expected, atol=1e-4)


def test_the_true_mixture_prior_matches_quadrature(assert_mean):
    prior, features = jb.MixtureBeta().true_prior(), np.array([[0.2, 0.8], [1.0, 1.0]])
    grid = np.linspace(0, 1, 20_001)
    expected = []
    for (z1, z2), successes, failures in zip(features / 4, (2, 0), (1, 1), strict=True):
        density = stats.beta.pdf(grid, 25 * z1 + 1, 25 * (1 - z1) + 1) + stats.beta.pdf(
            grid, 25 * (1 - z2) + 1, 25 * z2 + 1
        )
        expected.append(
            np.average(grid, weights=density * grid**successes * (1 - grid) ** failures)
        )
    for state in both_ways(
        prior, jb.Arms.described_by(features), np.array([0, 0, 1, 0]), np.array([1.0, 0, 0, 1])
    ):
        assert_allclose(prior.mean(state), expected, atol=1e-4)
    assert_mean(prior.draw(jax.random.key(0), state, 20_000), expected)


def test_evidence_keeps_counting_past_float32():
    start = jb.Evidence.of([1e9], [2.5e8])
    end = jax.lax.fori_loop(0, 64_000, lambda i, evidence: evidence.add(0, 0.5), start)
    assert (float(end.count[0]), float(end.total[0])) == (1e9 + 64_000, 2.5e8 + 32_000)


@pytest.mark.parametrize(
    ("prior", "reward"),
    [
        (random_prior(0, 2, 1), np.nan),
        (random_prior(0, 2, 1), np.inf),
        (jb.BetaPrior(), 0.5),
        (jb.BetaPrior(), -1.0),
    ],
)
def test_an_impossible_reward_changes_nothing(prior, reward):
    state = prior.update(prior.condition(ARMS), 1, 1.0)
    jax.tree.map(assert_allclose, jax.jit(prior.update)(state, 1, reward), state)


def test_under_a_learned_noise_each_arm_has_its_own_in_the_textbook_posterior():
    prior, random = random_prior(0, 2, 1).assuming(jb.LearnedNoise(NOISE)), np.random.default_rng(0)
    pulled = random.integers(0, 4, 60)
    rewards = random.normal(size=60) * np.array([0.05, 0.3, 1, 4])[pulled]
    own = [rewards[pulled == arm] for arm in range(4)]
    count, total, squares = np.array([[len(x), x.sum(), x @ x] for x in own], float).T
    seen = jb.Seen(total / count, count, (count, count, total, squares))
    noise = jb.LearnedNoise(NOISE).normal(seen)[1] ** 2
    assert noise[0] < NOISE**2 / 4 < noise[3] / 40
    loadings = np.float64(prior.loadings)
    covariance = loadings @ loadings.T + np.diag(np.float64(prior.residual_std) ** 2)
    gain = np.linalg.solve(
        covariance[np.ix_(pulled, pulled)] + np.diag(noise[pulled]), covariance[pulled]
    ).T
    state, _ = both_ways(prior, ARMS, pulled, rewards)
    for each in (state, prior.condition(ARMS, state.evidence)):
        assert_allclose(
            prior.mean(each), prior.loc + gain @ (rewards - prior.loc[pulled]), atol=1e-3
        )
        assert_allclose(
            prior.marginals(each).variance,
            np.diag(covariance - gain @ covariance[pulled]),
            rtol=0.01,
        )
