"""The diffusion paper's equations as pure functions of one task's K arms.

A *level* is the paper's index l: 0 is the clean sample and L is pure noise. A step at `level`
takes x_level to x_(level - 1). Nothing here knows about networks: a denoiser is any function.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple, Self

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxbandits.core import draws
from jaxbandits.core.compilation import unrolled
from jaxbandits.core.pytree import Node

Denoiser = Callable[[jax.Array, jax.Array], jax.Array]
"""(x_level `[K]`, level) -> the predicted clean sample `[K]`: the paper's h_theta."""

Approach = Literal[1, 2, "either"]
"""A sampler of Appendix B, or one of the two at random for each draw. They err in opposite ways:
1 carries too little of a reward over to other arms, and 2 so much that it can rule out the best."""


class Schedule(Node):
    """The variances of the forward process, each `[L + 1]` and indexed by level.

    Attributes:
        beta: 1 - alpha; 0 at level 0.
        alpha_bar: The signal's share of the variance.
        noise_share: 1 - alpha_bar, kept apart because float32 cannot subtract it near level 0.
    """

    beta: jax.Array
    alpha_bar: jax.Array
    noise_share: jax.Array

    @classmethod
    def linear(cls, levels: int = 100, first: float = 1e-4, last: float = 0.1) -> Self:
        """Evenly spaced betas. The defaults are the paper's (Appendix C)."""
        beta = np.concatenate([[0], np.linspace(first, last, levels)])
        alpha_bar = np.cumprod(1 - beta)
        return cls(*(jnp.asarray(column) for column in (beta, alpha_bar, 1 - alpha_bar)))

    @property
    def levels(self) -> int:
        """The number of steps, L."""
        return self.beta.shape[-1] - 1


class Observations(NamedTuple):
    """The paper's y_0, in the denoiser's units.

    Attributes:
        mean: Each arm's empirical mean, `[K]`; any finite value for an arm never pulled.
        precision: Pulls / sigma^2, `[K]`.
    """

    mean: jax.Array
    precision: jax.Array


class Gaussian(NamedTuple):
    """Independent normals, one per arm."""

    mean: jax.Array
    variance: jax.Array

    def sample(self, key: jax.Array) -> jax.Array:
        """One draw, `[K]`."""
        return self.mean + jnp.sqrt(self.variance) * draws.normal(key, self.mean.shape)

    def times(self, mean: jax.Array, precision: jax.Array) -> Gaussian:
        """The normalised product with N(mean, 1 / precision). Sound when either side is 0."""
        kept = 1 / (1 + self.variance * precision)
        return Gaussian(mean + kept * (self.mean - mean), kept * self.variance)


def forward_diffusion(
    key: jax.Array, schedule: Schedule, clean: jax.Array, level: ArrayLike
) -> jax.Array:
    """A draw of x_level `[K]` from q(x_level | x_0 = clean) (Section 2.1)."""
    alpha_bar, noise_share = schedule.alpha_bar[level], schedule.noise_share[level]
    return Gaussian(jnp.sqrt(alpha_bar) * clean, noise_share).sample(key)


def noise_from_clean(
    schedule: Schedule, noisy: jax.Array, clean: jax.Array, level: ArrayLike
) -> jax.Array:
    """The noise z_bar that takes `clean` to `noisy` (footnote 2)."""
    signal = jnp.sqrt(schedule.alpha_bar[level]) * clean
    return (noisy - signal) / jnp.sqrt(schedule.noise_share[level])


def clean_from_noise(
    schedule: Schedule, noisy: jax.Array, noise: jax.Array, level: ArrayLike
) -> jax.Array:
    """The inverse of `noise_from_clean`, for networks that predict the noise."""
    signal = noisy - jnp.sqrt(schedule.noise_share[level]) * noise
    return signal / jnp.sqrt(schedule.alpha_bar[level])


def reverse_kernel(
    schedule: Schedule, noisy: jax.Array, clean: Gaussian, level: jax.Array | int
) -> Gaussian:
    """Equation 2: the law of x_(level - 1) given x_level, when x_0 is believed to follow `clean`.

    With variance 0 in `clean` this is the uncalibrated kernel of Equation 1.
    """
    chex.assert_equal_shape([noisy, clean.mean])
    beta, noise_share = schedule.beta[level], schedule.noise_share[level]
    noise_ratio = schedule.noise_share[level - 1] / noise_share
    clean_weight = jnp.sqrt(schedule.alpha_bar[level - 1]) * beta / noise_share
    noisy_weight = jnp.sqrt(1 - beta) * noise_ratio
    return Gaussian(
        mean=clean_weight * clean.mean + noisy_weight * noisy,
        variance=noise_ratio * beta + clean_weight**2 * clean.variance,
    )


def guided_kernel(
    schedule: Schedule,
    noisy: jax.Array,
    clean: Gaussian,
    level: jax.Array | int,
    observations: Observations,
    *,
    approach: int = 2,
) -> Gaussian:
    """The DiffTS step: the law of x_(level - 1) given x_level and the rewards (Appendix B).

    Args:
        schedule: The forward process.
        noisy: x_level, `[K]`.
        clean: The denoiser's prediction from x_level, with its calibrated variance tau^2.
        level: From L down to 1.
        observations: The rewards. An arm with precision 0 follows `reverse_kernel`.
        approach: 1 conditions the predicted clean sample (Equation 4); 2 conditions the next
            state on a diffused observation (Equation 5, and lines 5 to 9 of Algorithm 2).
    """
    if approach == 1:
        return reverse_kernel(schedule, noisy, clean.times(*observations), level)
    if approach != 2:
        raise ValueError(f"approach must be 1 or 2, not {approach}")
    alpha_bar, noise_share = schedule.alpha_bar[level - 1], schedule.noise_share[level - 1]
    rho = (1 - schedule.beta[level]) * noise_share / schedule.noise_share[level]
    noise = noise_from_clean(schedule, noisy, clean.mean, level)
    diffused = jnp.sqrt(alpha_bar) * observations.mean + jnp.sqrt(noise_share) * noise
    # 1 / (alpha_bar (sigma_t^2 + rho tau^2)), in a form that allows an arm never pulled.
    precision = observations.precision / (
        alpha_bar * (1 + observations.precision * rho * clean.variance)
    )
    return reverse_kernel(schedule, noisy, clean, level).times(diffused, precision)


def reverse_diffusion(
    key: jax.Array,
    schedule: Schedule,
    denoiser: Denoiser,
    tau: jax.Array,
    observations: Observations | None = None,
    *,
    approach: Approach = 2,
) -> jax.Array:
    """A draw of x_0 `[K]` from the prior or, given `observations`, the posterior (Algorithm 2).

    Args:
        key: Random key.
        schedule: The forward process.
        denoiser: See `Denoiser`.
        tau: Calibrated errors `[L, K]`, level 1 first; zeros give the uncalibrated sampler.
        observations: The rewards so far.
        approach: See `Approach`.
    """
    chex.assert_shape(tau, (schedule.levels, None))
    keys = jax.random.split(key, schedule.levels + 1)
    is_first = draws.uniform(draws.fold_in(key, len(keys))) < 0.5

    def step(noisy: jax.Array, inputs: tuple[jax.Array, ...]) -> tuple[jax.Array, None]:
        key, level, error = inputs
        clean = Gaussian(denoiser(noisy, level), error**2)
        guided = partial(guided_kernel, schedule, noisy, clean, level)
        if observations is None:
            kernel = reverse_kernel(schedule, noisy, clean, level)
        elif approach == "either":
            both = guided(observations, approach=1), guided(observations, approach=2)
            kernel = jax.tree.map(partial(jnp.where, is_first), *both)
        else:
            kernel = guided(observations, approach=approach)
        return kernel.sample(key).astype(noisy.dtype), None

    start = draws.normal(keys[0], tau.shape[1:])
    levels = jnp.arange(1, schedule.levels + 1)
    return jax.lax.scan(step, start, (keys[1:], levels, tau), reverse=True, unroll=unrolled())[0]


def calibrate(
    key: jax.Array, schedule: Schedule, denoiser: Denoiser, tasks: jax.Array
) -> jax.Array:
    """Section 3.1: the root mean squared error tau `[L, K]` of the denoiser, per level and arm.

    Args:
        key: Random key.
        schedule: The forward process.
        denoiser: See `Denoiser`.
        tasks: Clean samples `[N, K]` that the denoiser was not trained on.
    """

    def error_at(level: jax.Array) -> jax.Array:
        noisy = forward_diffusion(jax.random.fold_in(key, level), schedule, tasks, level)
        predicted = jax.vmap(denoiser, (0, None))(noisy, level)
        return jnp.sqrt(jnp.mean((predicted - tasks) ** 2, axis=0))

    return jax.lax.map(error_at, jnp.arange(1, schedule.levels + 1))
