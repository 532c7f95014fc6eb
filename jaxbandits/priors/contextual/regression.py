"""Bayesian linear regression for each arm, one reward at a time.

Variances are in units of the noise's. A covariance is kept as its root R, with P = R'R, so that
float32 cannot make it indefinite (Potter's update).
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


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
        """The prediction `[...]` for features `[d]`, and its loadings on unit normals `[..., d]`."""
        with jax.default_matmul_precision("highest"):
            return self.mean @ features, self.root @ features

    def after(self, features: jax.Array, value: ArrayLike, noise: ArrayLike = 1.0) -> Self:
        """One set of weights after seeing `value` at `features`, with this variance of noise."""
        predicted, loadings = self.at(features)
        variance = noise + jnp.sum(loadings**2)
        gain = jnp.matmul(loadings, self.root, precision="highest") / variance
        shrink = jnp.outer(loadings, gain) / (1 + jnp.sqrt(noise / variance))
        return type(self)(self.mean + gain * (value - predicted), self.root - shrink)

    def of_arm(self, arm: ArrayLike) -> Self:
        """One of K sets."""
        return type(self)(self.mean[arm], self.root[arm])

    def after_pull(self, arm: ArrayLike, features: jax.Array, value: ArrayLike) -> Self:
        """K sets of weights after one arm's reward. Features of 0 leave them as they are."""
        new = self.of_arm(arm).after(features, value)
        return jax.tree.map(lambda old, row: old.at[arm].set(row.astype(old.dtype)), self, new)
