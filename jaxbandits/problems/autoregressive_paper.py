"""The synthetic problems of the autoregressive paper."""

import jax
import jax.numpy as jnp
from flax import struct

from jaxbandits.problems.base import BernoulliProblem, Task
from jaxbandits.sampling import sample_beta


class MixtureBeta(BernoulliProblem):
    """Mixture Beta-Bernoulli (E.1): each item is poor or good, and features say how much so.

    The paper's Z is uniform on (0, 0.25)^2; the features here are 4 Z, on (0, 1)^2.
    """

    num_arms: int = struct.field(pytree_node=False, default=10)

    @staticmethod
    def components(features: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The (alpha, beta) of the two equally likely Betas, each `[K, 2]`, from `[K, 2]`."""
        z = features / 4
        centre = jnp.stack([z[..., 0], 1 - z[..., 1]], axis=-1)
        return 25 * centre + 1, 25 * (1 - centre) + 1

    def sample(self, key: jax.Array) -> Task:
        feature_key, rate_key, component_key = jax.random.split(key, 3)
        features = jax.random.uniform(feature_key, (self.num_arms, 2))
        rates = sample_beta(rate_key, *self.components(features))
        is_good = jax.random.bernoulli(component_key, shape=(self.num_arms,))
        return Task.of(jnp.where(is_good, rates[:, 1], rates[:, 0]), features)
