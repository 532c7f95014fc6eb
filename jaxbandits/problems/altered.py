"""Problems for stress tests: one that has changed since its history, and one with no structure."""

import jax
import jax.numpy as jnp
from flax import struct

from jaxbandits.problems.base import GaussianProblem, Problem, Task


class Altered(GaussianProblem):
    """The tasks of `original`, with the arms taken in another `order` `[K]` and shifted."""

    original: Problem
    order: jax.Array
    shift: float | jax.Array = 0.0

    def sample(self, key: jax.Array) -> Task:
        return Task.of(self.original.sample(key).means[self.order] + self.shift)


class Unstructured(GaussianProblem):
    """Every mean is an independent standard normal times `spread`: there is nothing to learn."""

    spread: float | jax.Array = 0.2
    num_arms: int = struct.field(pytree_node=False, default=30)

    def sample(self, key: jax.Array) -> Task:
        return Task.of(self.spread * jax.random.normal(key, (self.num_arms,), jnp.float32))
