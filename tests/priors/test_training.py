import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxbandits as jb
from jaxbandits.priors.psar.dpt import random_history
from jaxbandits.priors.psar.resampling import resample_sequences
from jaxbandits.priors.ranges import hidden_limits
from jaxbandits.priors.training.loop import train
from jaxbandits.problems import past
from jaxbandits.problems.altered import Altered, Unstructured
from jaxbandits.reproduction.stress import past_logs

KEY = jax.random.key(0)


def squared_error(params, key, tasks):
    return jnp.mean((tasks.means - params) ** 2)


def constant(training, validation, reserves=True):
    history = jb.TaskHistory.of(np.zeros((6, 1)), np.arange(6))
    means = np.where(history.in_validation(), validation, training)[:, None]
    return history.replace(means=jnp.float32(means), reserves_validation=reserves)


def test_training_stops_early_and_keeps_the_best_parameters():
    config = jb.TrainingConfig(
        steps=1000, learning_rate=0.01, cosine_decay=False, steps_per_check=10, patience=3
    )
    params, curve, _ = train(KEY, squared_error, jnp.zeros(()), constant(5, 1), config)
    assert params == pytest.approx(1, abs=0.05)
    assert len(curve.steps) == curve.validation_loss.argmin() + 1 + 3


def test_the_chosen_steps_are_taken_again_on_all_rows():
    config = jb.TrainingConfig(steps=400, batch_size=4096, learning_rate=0.05)
    params, _, trial = train(KEY, squared_error, jnp.zeros(()), constant(1, 7, False), config)
    assert (trial, params) == pytest.approx((1, 2), abs=0.05)


def test_divergence_is_an_error():
    with pytest.raises(jb.InputError, match="diverged"):
        train(
            KEY,
            squared_error,
            jnp.zeros(()),
            constant(5, 1),
            jb.TrainingConfig(learning_rate=1e30),
        )


def test_rows_count_in_proportion_to_their_weights():
    history = jb.TaskHistory.of([[0.0], [1.0]] * 200, np.arange(400) // 2).replace(
        weight=jnp.array([1.0, 3.0] * 200)
    )
    params, *_ = train(
        KEY,
        squared_error,
        jnp.zeros(()),
        history,
        jb.TrainingConfig(steps=500, learning_rate=0.02),
    )
    assert params == pytest.approx(0.75, abs=0.02)
    assert jb.fit_diagonal_gaussian(history, 0.1).loc[0] == pytest.approx(0.75, abs=0.01)


def test_validation_takes_whole_groups():
    history = jb.TaskHistory.of(np.arange(120.0)[:, None], group=np.arange(120) // 4)
    training, validation = history.split()
    assert (len(training), len(validation)) == (100, 20)
    assert not set(training.group.tolist()) & set(validation.group.tolist())


def few_trials(count, trials):
    random = np.random.default_rng(0)
    return jb.ItemHistory.of(
        random.binomial(trials, random.beta(8, 8, count)), np.full(count, trials)
    )


def test_only_the_bootstrap_widens_the_prior(assert_mean):
    items = few_trials(40_000, 4)
    both_ones = 8 * 9 / (16 * 17)
    shuffled = resample_sequences(KEY, items, 6)
    assert_mean(shuffled.outcomes[0] * shuffled.outcomes[1], both_ones)
    assert_allclose(shuffled.seen[4, 1], items.successes)
    assert not shuffled.left[4:].any()
    bootstrapped = resample_sequences(KEY, items, 6, "bootstrap").outcomes
    assert_mean(bootstrapped[4] * bootstrapped[5], 0.75 * both_ones + 0.25 * 0.5)


def test_a_sequence_model_learns_the_true_predictive_from_few_trials():
    config = jb.TrainingConfig(steps=600, batch_size=256, learning_rate=3e-3)
    prior, _ = jb.fit_autoregressive_prior(KEY, few_trials(20_000, 4), config=config)
    state = prior.condition(jb.Arms.plain(3), jb.Evidence.of([0, 2, 2], [0, 0, 2]))
    assert_allclose(
        prior.mean(state), [1 / 2, 8 / 18, 10 / 18], atol=0.03
    )  # A bootstrap gives 0.31 and 0.69.


def test_empirical_bayes_recovers_a_beta():
    random = np.random.default_rng(0)
    trials = random.integers(100, 5000, 5000)
    prior = jb.fit_beta_prior(
        jb.ItemHistory.of(random.binomial(trials, random.beta(3, 200, 5000)), trials)
    )
    assert_allclose([prior.alpha, prior.beta], [3, 200], rtol=0.12)  # About 4.5 standard errors.


def test_the_mixture_network_nearly_reaches_the_true_prior():
    problem = jb.MixtureBeta()
    prior, _ = jb.fit_mixture_prior(
        KEY, jb.past_items(KEY, problem, 2000, 200), config=jb.TrainingConfig(steps=500)
    )
    learned, true, uniform = (
        jb.log_loss(KEY, candidate, problem, rounds=100, tasks=400).mean()
        for candidate in (prior, problem.true_prior(), jb.BetaPrior())
    )
    assert learned - true < 0.1 * (uniform - true)


def test_the_mixture_network_learns_real_valued_rewards_from_features():
    random = np.random.default_rng(0)
    features = random.uniform(-1, 1, (2000, 1))
    totals = 25 * (features[:, 0] + 0.3 * random.normal(size=2000)) + 5 * random.normal(size=2000)
    history = jb.ItemHistory.of(totals, np.full(2000, 25), features, is_binary=False)
    prior, _ = jb.fit_mixture_prior(KEY, history, 1.0, config=jb.TrainingConfig(steps=400))
    marginals = prior.marginals(prior.condition(jb.Arms.described_by([[-0.5], [0.5]])))
    assert_allclose(marginals.quantile(0.5), [-0.5, 0.5], atol=0.08)
    assert_allclose(marginals.quantile(0.841) - marginals.quantile(0.5), 0.3, atol=0.06)


def test_few_items_with_many_features_keep_honest_intervals():
    random = np.random.default_rng(0)
    history = jb.ItemHistory.of(
        random.binomial(2000, random.beta(30, 470, 54)),
        np.full(54, 2000),
        random.normal(size=(54, 300)) / 17,
    )
    prior, _ = jb.fit_mixture_prior(KEY, history)
    marginals = prior.marginals(
        prior.condition(jb.Arms.described_by(random.normal(size=(200, 300)) / 17))
    )
    low, high = stats.beta.cdf([marginals.quantile(0.05), marginals.quantile(0.95)], 30, 470)
    assert np.mean(high - low) > 0.8


def test_dpt_histories_have_the_stated_law(assert_mean):
    rates = jnp.array([0.1, 0.5, 0.9])
    successes, trials = jax.vmap(lambda key: random_history(key, rates, 21))(
        jax.random.split(KEY, 10_000)
    )
    assert_mean(trials, 10 / 3)
    assert_mean(successes - rates * trials, 0)
    assert stats.chisquare(np.bincount(np.int32(trials.sum(axis=1)))).pvalue > 1e-5


def test_full_covariance_is_the_sample_one_for_many_tasks_and_full_rank_for_few():
    random = np.random.default_rng(0)
    many = random.normal(size=(20_000, 3)) @ random.normal(size=(3, 3))
    for means in (many, random.normal(size=(12, 40))):
        prior = jb.fit_full_gaussian(jb.TaskHistory.of(means), 0.1)
        covariance = prior.loadings @ prior.loadings.T + np.diag(prior.residual_std**2)
        if means is many:
            assert_allclose(covariance, np.cov(many.T), atol=0.03)
        else:
            assert np.linalg.eigvalsh(covariance).min() > 0.1


SMALL = {"config": jb.TrainingConfig(steps=500, batch_size=64, learning_rate=1e-2, clip_norm=1.0)}


@pytest.fixture(scope="module")
def learned(two_kinds):
    holed = past.with_noise_and_holes(KEY, two_kinds.history, 0.1, 0.5)
    return jb.fit_evidence_diffusion_prior(
        KEY, holed, 0.1, network=jb.EvidenceNetwork(6, 16), **SMALL
    )[0]


def test_structure_is_learned_through_noise_and_holes(learned, two_kinds):
    mixture = jb.fit_gaussian_mixture(KEY, two_kinds.history, 0.1)
    for prior in (learned, mixture):
        state = prior.condition(
            jb.Arms.plain(6), jb.Evidence.of([9, 0, 0, 0, 0, 0], [6.3, 0, 0, 0, 0, 0])
        )
        assert_allclose(prior.mean(state), [0.7] * 3 + [0.2] * 3, atol=0.1)
    draws = jb.prior_samples(KEY, learned, jb.Arms.plain(6), 1000)
    assert_allclose(np.corrcoef(draws.T)[0, 1:], np.array([1, 1, -1, -1, -1]) * 0.86, atol=0.2)


@pytest.mark.parametrize("shift", [-5.0, 1.0, 50.0])
def test_a_wrong_prior_is_survived(learned, two_kinds, shift):
    problem = Altered(0.1, two_kinds.problem, jnp.array([0, 3, 1, 4, 2, 5]), shift)
    for prior in (learned, jb.train_model(two_kinds, "neighbours").prior):
        results = jb.simulate(KEY, jb.Gittins(prior, 400), problem, horizon=400, runs=40)
        assert results.regret[:, -1].mean() < 10  # An even split loses 130.


def test_a_bandits_log_misleads_hiding_but_not_training():
    """Two independent N(0, 1) arms, logged for 50 rounds of Thompson sampling."""
    problem, logger = Unstructured(1.0, 1.0, 2), jb.Thompson(jb.DiagonalGaussian(0.0, 1.0, 1.0))
    log = past_logs(KEY, problem, logger, 3000, 50)
    truth = jax.vmap(lambda run: problem.sample(jb.run_keys(KEY, run).task).means)(jnp.arange(3000))
    # The second arm's count gives the first arm's mean away.
    assert truth[log.counts[:, 1] <= 5, 0].mean() == pytest.approx(0.9, abs=0.2)
    assert truth[log.counts[:, 1] >= 45, 0].mean() < -0.6

    prior, _ = jb.fit_evidence_diffusion_prior(
        KEY, log, 1.0, network=jb.EvidenceNetwork(2, 16), **SMALL
    )
    for pulls in (3, 48):
        marginals = prior.marginals(
            prior.condition(jb.Arms.plain(2), jb.Evidence.of([0, pulls], [0, 0]))
        )
        assert marginals.quantile(0.5)[0] == pytest.approx(0, abs=0.2)
        assert marginals.quantile(0.841)[0] == pytest.approx(1, abs=0.25)


def test_structure_is_learned_from_binary_rewards(two_kinds):
    clicks = np.random.default_rng(0).binomial(20, np.clip(two_kinds.history.means, 0, 1))
    history = jb.TaskHistory.of(clicks / 20, np.arange(len(clicks)), counts=20)
    prior, _ = jb.fit_evidence_diffusion_prior(
        KEY, history, None, network=jb.EvidenceNetwork(6, 16), **SMALL
    )
    state = prior.condition(
        jb.Arms.plain(6), jb.Evidence.of([100, 0, 0, 0, 0, 0], [70, 0, 0, 0, 0, 0])
    )
    assert_allclose(prior.mean(state), [0.7] * 3 + [0.2] * 3, atol=0.1)


@pytest.mark.parametrize(("top", "lower"), [(1.0, 0.85), (1.0, 1.0), (np.inf, np.inf)])
def test_limits_are_found_behind_noise_only_where_there_are_some(top, lower):
    random, shape = np.random.default_rng(0), (4000, 40)
    limits, levels = np.repeat([[top, lower], [1.0, min(lower, 1.0)]], 20, axis=1)
    is_good = random.uniform(size=shape) < 0.3
    means = np.minimum(np.where(is_good, levels, 0.1) + 0.1 * random.normal(size=shape), limits)
    counts = random.integers(0, 3, shape)
    seen = means + 0.1 * random.normal(size=shape) / np.sqrt(np.maximum(counts, 1))
    found = hidden_limits(
        jb.TaskHistory.of(seen, np.arange(len(seen)), counts), jb.GaussianLikelihood(0.1)
    )
    # A fifth of the noise; the highest values seen are three times the noise above the limit.
    assert found == pytest.approx(limits, abs=0.02)
