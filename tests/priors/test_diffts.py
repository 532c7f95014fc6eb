from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbandits as jb
from jaxbandits.reproduction import sampler_bias
from jaxbandits.reproduction.sampler_bias import NOISE_STD, OBSERVED_MEAN, PRIOR_STD, PULLS

SCHEDULE = jb.Schedule.linear()
ALPHA = 1 - np.r_[0, np.linspace(1e-4, 0.1, 100)]
ALPHA_BAR = np.cumprod(ALPHA)


def paper_step(x, predicted, tau, level, mean, pulls, sigma, approach):
    """One arm's step in float64, as Appendix B writes it. Returns (mean, variance)."""
    alpha, now, before = ALPHA[level], ALPHA_BAR[level], ALPHA_BAR[level - 1]
    pi1 = np.sqrt(before) * (1 - alpha) / (1 - now)
    pi2 = np.sqrt(alpha) * (1 - before) / (1 - now)
    base = (1 - before) * (1 - alpha) / (1 - now)
    prior = pi1 * predicted + pi2 * x, base + pi1**2 * tau**2
    if pulls == 0:
        return prior
    sigma_t2 = sigma**2 / pulls
    if approach == 1:
        variance = 1 / (1 / sigma_t2 + 1 / tau**2)
        clean = variance * (mean / sigma_t2 + predicted / tau**2)
        return pi1 * clean + pi2 * x, base + pi1**2 * variance
    rho = now * (1 - before) / (before * (1 - now))
    noise = (x - np.sqrt(now) * predicted) / np.sqrt(1 - now)
    diffused = np.sqrt(before) * mean + np.sqrt(1 - before) * noise
    spread = before * (sigma_t2 + rho * tau**2)
    variance = 1 / (1 / prior[1] + 1 / spread)
    return variance * (prior[0] / prior[1] + diffused / spread), variance


@pytest.mark.parametrize("approach", [1, 2])
@pytest.mark.parametrize("level", [1, 2, 37, 100])
def test_guided_step_matches_a_float64_transcription(approach, level):
    x, predicted, mean = np.random.default_rng(level).normal(size=(3, 5))
    tau, pulls = np.array([0.3, 0.01, 0.1, 0.5, 0.09]), np.array([0, 1, 7, 1000, 1e6])
    step = jb.guided_kernel(
        SCHEDULE,
        jnp.asarray(x),
        jb.Gaussian(jnp.asarray(predicted), jnp.asarray(tau**2)),
        level,
        jb.Observations(jnp.asarray(mean), jnp.asarray(pulls / 0.1**2)),
        approach=approach,
    )
    expected = np.array(
        [
            paper_step(x[a], predicted[a], tau[a], level, mean[a], pulls[a], 0.1, approach)
            for a in range(5)
        ]
    )
    assert_allclose(step.mean, expected[:, 0], rtol=1e-4, atol=1e-5)
    assert_allclose(step.variance, expected[:, 1], rtol=1e-4)


def test_forward_diffusion_has_the_closed_form_moments(assert_mean):
    draws = jb.forward_diffusion(jax.random.key(0), SCHEDULE, jnp.full(50_000, 0.8), 30)
    mean = 0.8 * np.sqrt(ALPHA_BAR[30])
    assert_mean(draws, mean)
    assert_mean((draws - mean) ** 2, 1 - ALPHA_BAR[30])


def exact_sampler_moments(pulls, approach, calibrated):
    """Under a linear denoiser every step is affine, so the output's moments follow exactly."""
    mean, variance, prior = 0.0, 1.0, PRIOR_STD**2
    for level in range(100, 0, -1):
        total = ALPHA_BAR[level] * prior + 1 - ALPHA_BAR[level]
        slope = np.sqrt(ALPHA_BAR[level]) * prior / total
        tau = np.sqrt(prior * (1 - ALPHA_BAR[level]) / total) if calibrated else 1e-12
        (at_0, added), (at_1, _) = (
            paper_step(x, slope * x, tau, level, OBSERVED_MEAN, pulls, NOISE_STD, approach)
            for x in (0, 1)
        )
        mean, variance = at_0 + (at_1 - at_0) * mean, (at_1 - at_0) ** 2 * variance + added
    return mean, variance


@pytest.mark.parametrize(("approach", "calibrated"), [(1, True), (2, True), (2, False)])
def test_samplers_from_no_pulls_to_a_million(approach, calibrated, assert_mean):
    draws = sampler_bias.gaussian_prior_draws(jax.random.key(1), 10_000, approach, calibrated, 1.0)
    mean, variance = np.transpose([exact_sampler_moments(n, approach, calibrated) for n in PULLS])
    assert_mean(draws, mean)
    assert_mean((np.float64(draws) - mean) ** 2, variance)

    true_variance = 1 / (PRIOR_STD**-2 + PULLS / NOISE_STD**2)
    bias = (mean - OBSERVED_MEAN * PULLS / NOISE_STD**2 * true_variance) / np.sqrt(true_variance)
    if approach == 1:  # Exact for a Gaussian prior.
        assert_allclose(bias, 0, atol=0.01)
        assert_allclose(variance, true_variance, rtol=0.01)
    elif calibrated:  # Leans towards the first observations.
        assert mean[1] == pytest.approx(0.31, abs=0.01)
        assert np.abs(bias).max() < 0.5
        assert_allclose(np.sqrt(variance / true_variance), 1, atol=0.2)


def test_a_draw_by_either_approach_is_one_approachs_whole_draw(assert_mean):
    seen, tau = jb.Observations(jnp.ones(2), jnp.array([9.0, 0])), jnp.full((100, 2), 0.5)

    def draw(key):
        sample = partial(jb.reverse_diffusion, key, SCHEDULE, lambda x, _: x[::-1] / 2, tau, seen)
        return [sample(approach=approach) for approach in ("either", 1, 2)]

    either, *each = jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(0), 400))
    is_first, is_second = (np.abs(either - one).max(axis=1) < 1e-5 for one in each)
    assert np.all(is_first | is_second)
    assert_mean(is_first, 0.5)


def test_calibration_finds_the_error_of_a_known_denoiser():
    tasks = jnp.array([0.5, 2.0]) * jax.random.normal(jax.random.key(0), (20_000, 2))
    tau = jb.calibrate(jax.random.key(1), SCHEDULE, lambda x, level: x, tasks)
    shrink = (1 - np.sqrt(ALPHA_BAR[1:, None])) ** 2
    expected = np.sqrt(shrink * np.array([0.25, 4]) + 1 - ALPHA_BAR[1:, None])
    assert_allclose(tau, expected, rtol=5 / np.sqrt(2 * 20_000))


def test_the_unet_has_only_the_papers_gates_between_its_dense_layers():
    def operations(network):
        return str(jax.make_jaxpr(network.init_with_output)(jax.random.key(0), jnp.ones(3), 1))

    assert "relu" not in operations(jb.UNetDenoiser())
    assert "relu" in operations(jb.UNetDenoiser(rectified=True))


@pytest.fixture(scope="module", params=["clean", "noise"])
def prior(request, two_kinds):
    options = {
        "network": jb.MLPDenoiser(32, 1),
        "config": jb.TrainingConfig(steps=600, learning_rate=5e-3),
    }
    return jb.fit_diffusion_prior(
        jax.random.key(0), two_kinds.history, 0.1, predicts=request.param, **options
    )[0]


def test_one_arm_tells_a_trained_prior_about_the_others(prior):
    state = prior.condition(
        jb.Arms.plain(6), jb.Evidence.of([9, 0, 0, 0, 0, 0], [6.3, 0, 0, 0, 0, 0])
    )
    mean = prior.draw(jax.random.key(0), state, 200).mean(axis=0)
    assert mean[1:3].min() > 0.55
    assert mean[3:].max() < 0.35


def test_only_approach_2_can_do_without_calibration(prior):
    assert (prior.approach, prior.uncalibrated().approach) == ("either", 2)


def test_samples_stay_finite_and_follow_heavy_evidence(prior):
    def draw(pulls, mean):
        count = pulls * (jnp.arange(6) < 2)
        return prior.sample(
            jax.random.key(0),
            prior.condition(jb.Arms.plain(6), jb.Evidence.of(count, count * mean)),
        )

    pulls, means = (x.ravel() for x in np.meshgrid([0, 1, 1e3, 1e6, 1e9], [-100, 0.5, 3, 1e4]))
    draws = jax.jit(jax.vmap(draw))(pulls, means)
    assert np.isfinite(draws).all()
    assert_allclose(draws[pulls == 1e9, 0], means[pulls == 1e9], rtol=1e-3, atol=1e-3)


def test_too_low_an_assumed_noise_does_not_refute_the_prior(prior):
    lucky = jb.Evidence.of(np.ones(6), prior.high.max() + 3.5 * 0.1 * np.ones(6))
    assert not prior.replace(noise_std=0.05).is_refuted(lucky)
    assert prior.is_refuted(jb.Evidence.of(np.full(6, 100), 100 * lucky.total))


class Moved(jb.GaussianProblem):
    means: jax.Array

    def sample(self, key):
        return jb.Task.of(jax.random.permutation(key, self.means))


@pytest.mark.parametrize("shift", [-3.0, 1.0, 30.0])
def test_the_best_arm_is_found_outside_the_training_range(prior, shift):
    problem = Moved(0.1, shift + jnp.linspace(0.2, 1.2, 6))
    results = jb.simulate(jax.random.key(0), jb.Thompson(prior), problem, horizon=150, runs=12)
    assert not results.simple_regret.any()
    assert results.regret[:, -1].mean() < 25  # An even split loses 75.
