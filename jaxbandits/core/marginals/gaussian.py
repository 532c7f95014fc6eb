"""Mixtures of Gaussians over each arm's mean."""

import functools
from typing import Self

import jax
import jax.numpy as jnp

from jaxbandits.core import draws
from jaxbandits.core.marginals.base import Marginals, log_total

# A rational fit of 1 / (Mills' ratio) - z from 0 to 14, to a relative error of 6e-7.
_NUMERATOR = (0.014100038, 0.11592293, 0.4299204, 0.79788414)
_DENOMINATOR = (0.014104353, 0.11573329, 0.46159899, 0.99423434, 1.0)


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
        lead = self.loc - level
        _, far_side, beyond = normal_tail(jnp.abs(lead / std))
        return jnp.where(lead > 0, 1 - far_side, far_side), std * beyond + jnp.maximum(lead, 0)

    def sample_component(self, key: jax.Array) -> jax.Array:
        return self.loc + jnp.sqrt(self.var) * draws.normal(key, self.loc.shape)


def normal_tail(z: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """A standard normal's density at `z` >= 0, P(Z > z) and E[max(Z - z, 0)].

    The index spends its time here. All three share one exponential, and nothing cancels.
    """
    z = jnp.minimum(z, 20)
    above, below = (
        functools.reduce(lambda total, term: total * z + term, terms, 0 * z)
        for terms in (_NUMERATOR, _DENOMINATOR)
    )
    density = jnp.exp(-z * z / 2) * (2 * jnp.pi) ** -0.5
    common = density / (z * below + above)
    return density, common * below, common * above
