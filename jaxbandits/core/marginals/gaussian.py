"""Mixtures of Gaussians over each arm's mean."""

from typing import Self

import jax
import jax.numpy as jnp
from jax.scipy.stats import norm

from jaxbandits.core import draws
from jaxbandits.core.marginals.base import Marginals, log_total


class GaussianMarginals(Marginals):
    """For means on the whole line."""

    loc: jax.Array
    var: jax.Array

    @classmethod
    def single(cls, loc: jax.Array, var: jax.Array) -> Self:
        """One Gaussian for each arm, from two arrays `[...]`."""
        loc, var = (x[None] for x in jnp.broadcast_arrays(loc, var))
        return cls(jnp.zeros_like(loc), loc, var)

    @classmethod
    def from_unconstrained(cls, logits: jax.Array, loc: jax.Array, log_std: jax.Array) -> Self:
        return cls(logits - log_total(logits), loc, jnp.exp(2 * log_std))

    @classmethod
    def vague(cls, loc: jax.Array, std: float) -> Self:
        return cls.single(loc, jnp.full_like(loc, std**2))

    def component_moments(self) -> tuple[jax.Array, jax.Array]:
        return self.loc, self.var

    def unconstrained(self) -> tuple[jax.Array, jax.Array]:
        return self.loc, self.var

    def component_tails(self, level: jax.Array) -> tuple[jax.Array, jax.Array]:
        std = jnp.sqrt(self.var) + 1e-15
        z = (self.loc - level) / std
        probability = normal_tail(-z)
        return probability, std * (norm.pdf(z) + z * probability)

    def sample_component(self, key: jax.Array) -> jax.Array:
        return self.loc + jnp.sqrt(self.var) * draws.normal(key, self.loc.shape)


def normal_tail(z: jax.Array) -> jax.Array:
    """P(a standard normal > z)."""
    return jax.lax.erfc(z * 0.5**0.5) / 2
