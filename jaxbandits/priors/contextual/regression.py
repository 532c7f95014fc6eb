"""Bayesian linear regression for each arm, one reward at a time.

Variances are in units of the noise's. A covariance is kept as its root R, with P = R'R, so that
float32 cannot make it indefinite (Potter's update).
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


class Prediction(NamedTuple):
    """Of one set of d weights, at some features f.

    Attributes:
        mean: Of the weighted sum.
        loadings: R f, its loadings on d unit normals.
        reach: P f, its covariance with each weight.
    """

    mean: jax.Array
    loadings: jax.Array
    reach: jax.Array

    @property
    def var(self) -> jax.Array:
        """Of the weighted sum."""
        return jnp.sum(self.loadings**2)

    def change(self, error: ArrayLike, noise: ArrayLike = 1.0) -> Weights:
        """What to add to the weights, once a value with this noise has missed by `error`."""
        variance = noise + self.var
        gain = (self.reach / variance).astype(jnp.float32)
        shrink = self.loadings / (1 + jnp.sqrt(noise / variance))
        return Weights(gain * jnp.float32(error), -jnp.outer(shrink.astype(jnp.float32), gain))


class Weights(NamedTuple):
    """Gaussian beliefs over d weights: `mean` `[..., d]` and `root` `[..., d, d]`."""

    mean: jax.Array
    root: jax.Array

    @classmethod
    def independent(cls, std: jax.Array) -> Self:
        """Around 0, with these standard deviations `[..., d]`."""
        std = std.astype(jnp.float32)
        return cls(0 * std, std[..., None] * jnp.eye(std.shape[-1], dtype=jnp.float32))

    def at(self, features: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The means `[...]` and the loadings `[..., d]` of every set, at features `[d]`."""
        with jax.default_matmul_precision("highest"):
            return self.mean @ features, self.root @ features

    def predict(self, features: jax.Array, arm: ArrayLike | tuple = ()) -> Prediction:
        """By the only set, or by one arm's."""
        own = Weights(self.mean[arm], self.root[arm])
        mean, loadings = own.at(features)
        return Prediction(mean, loadings, jnp.matmul(loadings, own.root, precision="highest"))

    def plus(self, change: Weights, arm: ArrayLike | tuple = ()) -> Self:
        """With a change to the only set, or to one arm's."""
        return jax.tree.map(lambda old, more: old.at[arm].add(more), self, change)
