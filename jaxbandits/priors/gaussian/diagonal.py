"""Independent Gaussian arms, fitted in float64 on the host."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from jaxbandits.core.evidence import Seen
from jaxbandits.core.history import ItemHistory, TaskHistory
from jaxbandits.core.kinds import REAL_ITEMS, TASKS
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood
from jaxbandits.core.marginals.gaussian import GaussianMarginals
from jaxbandits.core.policy import State
from jaxbandits.core.prior import KnownNoisePrior
from jaxbandits.priors.recipe import Fitted, PriorRecipe

_DECONVOLUTION_STEPS = 30


def prior_share(variance: ArrayLike, count: jax.Array, noise_std: ArrayLike) -> jax.Array:
    """The weight that a posterior mean leaves on the prior's."""
    return 1 / (1 + count * variance / jnp.square(noise_std))


class GaussianPrior(KnownNoisePrior):
    """Base of the Gaussian priors.

    Attributes:
        rewards: If set, it revises `noise_std` for each arm, from the arm's own rewards.
    """

    rewards: GaussianLikelihood | None = struct.field(default=None, kw_only=True)

    @property
    def likelihood(self) -> Likelihood:
        return (self.rewards or GaussianLikelihood()).replace(noise_std=self.noise_std)

    def assuming(self, likelihood: Likelihood) -> Self:
        if isinstance(likelihood, GaussianLikelihood):
            return self.replace(noise_std=likelihood.noise_std, rewards=likelihood)
        return self

    def equivalent(self, seen: Seen) -> Seen:
        """The rewards of exactly `noise_std` that would say as much."""
        if self.rewards is None:
            return seen
        mean, noise = self.likelihood.normal(seen)
        return Seen(jnp.asarray(mean), seen.count * jnp.square(self.noise_std / noise))


class DiagonalGaussian(GaussianPrior):
    """Independent arms, N(loc, scale^2): the prior of GTS-diag.

    Attributes:
        loc: Prior means, `[K]` or a scalar.
        scale: Prior standard deviations, `[K]` or a scalar.
        noise_std: The assumed standard deviation of a reward.
    """

    loc: float | jax.Array
    scale: float | jax.Array
    noise_std: float | jax.Array

    def marginals(self, state: State) -> GaussianMarginals:
        return self.given(self.equivalent(state.evidence.seen))

    def given(self, seen: Seen) -> GaussianMarginals:
        """The posterior after rewards of exactly `noise_std`."""
        prior_weight = prior_share(self.scale**2, seen.count, self.noise_std)
        loc = seen.mean + prior_weight * (self.loc - seen.mean)
        return GaussianMarginals.single(loc, prior_weight * self.scale**2)

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        return self.marginals(state).sample_component(key)[0]

    def mean(self, state: State) -> jax.Array:
        return self.marginals(state).loc[0]


def _deconvolve(
    values: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
    noise_std: float,
    imagined: tuple[float, float],
) -> tuple[np.ndarray, np.ndarray]:
    """By EM, the mean and variance of the true values behind each column of noisy ones.

    One imagined row with this (mean, variance) is added, so that a column that happens to be
    constant, or empty, keeps some spread and can still be learned.
    """
    seen = counts > 0
    noise = noise_std**2 / np.where(seen, counts, 1)
    size = weights @ seen + 1
    mean, variance = imagined
    for _ in range(_DECONVOLUTION_STEPS if np.any(noise * seen) else 1):
        kept = noise / (noise + variance)
        posterior = values + kept * (mean - values)
        doubt = kept * variance
        mean = (weights @ (seen * posterior) + imagined[0]) / size
        variance = (weights @ (seen * ((posterior - mean) ** 2 + doubt)) + imagined[1]) / size
    return np.asarray(mean), np.asarray(variance)


def _fit_independent(
    values: jax.Array, counts: jax.Array, weights: np.ndarray, noise_std: float
) -> DiagonalGaussian:
    means, sizes = np.asarray(values, np.float64), np.asarray(counts, np.float64)
    seen = means[sizes > 0]
    loc, variance = _deconvolve(
        means, sizes, weights, noise_std, (seen.mean(), seen.var() or noise_std**2)
    )
    return DiagonalGaussian(jnp.asarray(loc), jnp.asarray(np.sqrt(variance)), noise_std)


def fit_diagonal_gaussian(history: TaskHistory, noise_std: float) -> DiagonalGaussian:
    """Each arm's mean and variance over the past tasks, with the rewards' noise taken out."""
    return _fit_independent(history.means, history.counts, history.weights(), noise_std)


def fit_item_gaussian(history: ItemHistory, noise_std: float) -> DiagonalGaussian:
    """One Gaussian for all items with real-valued rewards; features are ignored."""
    return _fit_independent(history.rates, history.trials, history.weights(), noise_std)


DIAGONAL_GAUSSIAN = PriorRecipe(
    "diagonal_gaussian",
    TASKS,
    lambda inputs: Fitted(fit_diagonal_gaussian(inputs.tasks, inputs.reward_std)),
    (DiagonalGaussian,),
)
ITEM_GAUSSIAN = PriorRecipe(
    "gaussian",
    REAL_ITEMS,
    lambda inputs: Fitted(fit_item_gaussian(inputs.items, inputs.reward_std)),
    (DiagonalGaussian,),
)
