"""Mixtures of Gaussians over each arm's mean."""

from typing import Self

import jax
import jax.numpy as jnp
from jax.scipy.stats import norm
from jax.typing import ArrayLike

from jaxbandits.core import draws
from jaxbandits.core.marginals.base import Marginals, NoiseStd


class GaussianMarginals(Marginals):
    """For rewards with Gaussian noise."""

    loc: jax.Array
    var: jax.Array

    @classmethod
    def single(cls, loc: jax.Array, var: jax.Array) -> Self:
        """One Gaussian for each arm, from two arrays `[...]`."""
        loc, var = (x[None] for x in jnp.broadcast_arrays(loc, var))
        return cls(jnp.zeros_like(loc), loc, var)

    def component_moments(self) -> tuple[jax.Array, jax.Array]:
        return self.loc, self.var

    def unconstrained(self) -> tuple[jax.Array, jax.Array]:
        return self.loc, self.var

    @staticmethod
    def to_unconstrained(means: jax.Array) -> jax.Array:
        return means

    @staticmethod
    def raised(means: jax.Array, amount: jax.Array) -> jax.Array:
        return means + amount

    def component_tails(self, level: jax.Array) -> tuple[jax.Array, jax.Array]:
        std = jnp.sqrt(self.var) + 1e-15
        z = (self.loc - level) / std
        probability = normal_tail(-z)
        return probability, std * (norm.pdf(z) + z * probability)

    def component_update(
        self, mean: jax.Array, count: jax.Array, noise_std: NoiseStd
    ) -> tuple[Self, jax.Array]:
        seen = count > 0
        spread = self.var + jnp.square(noise_std) / jnp.where(seen, count, 1)
        kept = 1 / (1 + count * self.var / jnp.square(noise_std))
        posterior = self.replace(loc=mean + kept * (self.loc - mean), var=kept * self.var)
        likelihood = -((mean - self.loc) ** 2 / spread + jnp.log(2 * jnp.pi * spread)) / 2
        return posterior, jnp.where(seen, likelihood, 0)

    def component_predictive(self, reward: ArrayLike, noise_std: NoiseStd) -> jax.Array:
        return norm.logpdf(reward, self.loc, jnp.sqrt(self.var + jnp.square(noise_std)))

    def sample_component(self, key: jax.Array) -> jax.Array:
        return self.loc + jnp.sqrt(self.var) * draws.normal(key, self.loc.shape)


def normal_tail(z: jax.Array) -> jax.Array:
    return jax.lax.erfc(z * 0.5**0.5) / 2
