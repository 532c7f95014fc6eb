import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import jaxbandits as jb
from jaxbandits.core.likelihoods.bernoulli import beta_binomial_log_pmf
from jaxbandits.core.sampling import fair_argmax, sample_beta

SHAPES = np.array([(1, 1), (1, 25), (25, 1), (3, 200), (50, 3000), (40, 60), (1e7, 1e9)])


@pytest.mark.parametrize("shapes", [(0.05, 0.5), (1, 1), (3, 200), (2e7, 1e9)])
def test_beta_draws_follow_the_beta_law(shapes):
    draws = jax.jit(sample_beta)(jax.random.key(0), *jnp.full((20_000, 2), jnp.array(shapes)).T)
    assert stats.kstest(
        np.float64(draws), stats.beta(*shapes).cdf
    ).statistic < 2.5 / 20_000**0.5 + 0.012 * (shapes[0] < 1)


def test_ties_are_fair_and_nan_or_unavailable_arms_never_win(assert_mean):
    scores, allowed = jnp.array([1e9, 1e9, np.nan, 1e9, 2e9]), jnp.arange(5) < 4
    arms = jax.vmap(fair_argmax, (0, None, None))(
        jax.random.split(jax.random.key(0), 9000), scores, allowed
    )
    assert_mean(jax.nn.one_hot(arms, 5), np.array([1, 1, 0, 1, 0]) / 3)


@pytest.mark.parametrize("probability", [0.05, 0.5, 0.95])
def test_beta_quantiles_are_within_a_hundredth_in_probability(probability):
    quantiles = jb.BetaMarginals.single(*jnp.asarray(SHAPES.T)).quantile(probability)
    assert_allclose(stats.beta.cdf(np.float64(quantiles), *SHAPES.T), probability, atol=0.01)


def test_beta_binomial_likelihood_holds_for_a_billion_trials():
    trials = np.array([0, 1, 30, 1e4, 1e9])
    successes = np.floor(0.015 * trials)
    found = beta_binomial_log_pmf(
        jnp.float32(3), jnp.float32(200), jnp.asarray(successes), jnp.asarray(trials)
    )
    assert_allclose(found, stats.betabinom.logpmf(successes, trials, 3, 200), atol=2e-3)


def test_beta_binomial_likelihood_holds_for_rare_events():
    alpha, beta, events, trials = 8.0, 4e7, np.array([0, 200, 15_000]), np.array([1e7, 1e9, 1e11])
    found = beta_binomial_log_pmf(*map(jnp.float32, (alpha, beta, events, trials)))
    assert_allclose(found, stats.nbinom.logpmf(events, alpha, beta / (beta + trials)), atol=0.05)


def test_a_gaussian_mixture_posterior_matches_quadrature():
    weights, loc, std = np.array([[0.7, 0.3], [0.0, 1.0], [0.2, 0.1]])
    prior = jb.GaussianMarginals(*(jnp.asarray(x)[:, None] for x in (np.log(weights), loc, std**2)))
    posterior, likelihood = jb.GaussianLikelihood(0.5).posterior(
        prior, jb.Seen(jnp.array([0.6]), jnp.array([4.0]))
    )
    grid, step = np.linspace(-2, 3, 50_001, retstep=True)
    density = (
        stats.norm.pdf(grid[:, None], loc, std) @ weights * stats.norm.pdf(0.6, grid, 0.25) * step
    )
    assert likelihood[0] == pytest.approx(np.log(density.sum()), abs=1e-5)
    density /= density.sum()
    assert posterior.mean[0] == pytest.approx(density @ grid, abs=1e-5)
    assert_allclose(
        np.ravel(posterior.tail(jnp.array([0.9]))),
        [density[grid > 0.9].sum(), density @ np.maximum(grid - 0.9, 0)],
        atol=2e-4,
    )


def exact_index(mean, excess, weight, high):
    return optimize.brentq(lambda x: x - mean - weight * excess(x), mean, high, xtol=1e-14)


@pytest.mark.parametrize("weight", [0.3, 1500, 3e5, 3e7])
def test_the_index_solves_its_equation(weight):
    def excess(x):
        return stats.norm.pdf(x) - x * stats.norm.sf(x)

    loc, std = jnp.array([0, 5, -3.0]), jnp.array([1, 0.01, 100])
    index = jb.gittins_index(jb.GaussianMarginals.single(loc, std**2), weight)
    assert_allclose((index - loc) / std, exact_index(0, excess, weight, 10), atol=2e-3)


@pytest.mark.parametrize("weight", [3, 150, 3000])
def test_the_index_of_a_beta_is_within_a_third_of_a_standard_deviation(weight):
    found = jb.gittins_index(jb.BetaMarginals.single(*jnp.asarray(SHAPES.T)), weight)
    for index, (a, b) in zip(found, SHAPES, strict=True):
        mean = a / (a + b)

        def excess(x, a=a, b=b, mean=mean):
            return mean * stats.beta.sf(x, a + 1, b) - x * stats.beta.sf(x, a, b)

        assert abs(index - exact_index(mean, excess, weight, 1)) < stats.beta.std(a, b) / 3


def test_the_shortcut_past_weak_arms_picks_the_highest_index():
    random = np.random.default_rng(0)
    policy, arms = jb.Gittins(jb.DiagonalGaussian(0.0, 1.0, 1.0), horizon=1000), jb.Arms.plain(8)

    def both(count, mean):
        state = policy.init(arms, jb.Evidence.of(count, count * mean))
        index = jb.gittins_index(policy.prior.marginals(state), 2 * (999 - count.sum()))
        return index[policy.choose(jax.random.key(0), state)], index.max()

    chosen, highest = jax.vmap(both)(random.integers(0, 30, (300, 8)), random.normal(size=(300, 8)))
    assert_allclose(chosen, highest, atol=2e-3)


def test_gaussian_tails_hold_their_relative_precision_far_out():
    levels = np.linspace(-12, 12, 97)
    probability, excess = jb.GaussianMarginals.single(jnp.zeros(97), 1.0).tail(jnp.asarray(levels))
    assert_allclose(probability, stats.norm.sf(levels), rtol=2e-5)
    assert_allclose(excess, stats.norm.pdf(levels) - levels * stats.norm.sf(levels), rtol=2e-5)
