"""Trials that reveal an arm's mean."""

from typing import Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxbandits.core.likelihoods.base import Reports
from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood
from jaxbandits.core.units import RewardUnit

_RESOLUTION = 1e-4  # Of the spread of the means. The algebra needs some noise.


class ExactTrials(GaussianLikelihood):
    """A reward is its arm's mean, as when a benchmark always gives the same score."""

    description = "exact trials"

    def recognises(self, reports: Reports) -> bool:
        return False  # Only the user can know.

    def sample(self, key: jax.Array, mean: ArrayLike) -> jax.Array:
        return jnp.asarray(mean)

    def sample_total(self, key: jax.Array, means: jax.Array, count: jax.Array) -> jax.Array:
        return count * means

    def in_unit(self, unit: RewardUnit) -> Self:
        return self.replace(noise_std=_RESOLUTION)
