"""Order-free sufficient statistics of the rewards seen so far."""

from typing import Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxbandits.core.pytree import Node


class RunningSum(Node):
    """A float32 sum that carries its rounding error. A plain one stops counting at 2^24."""

    value: jax.Array
    error: jax.Array

    @classmethod
    def of(cls, value: ArrayLike) -> Self:
        """A sum that starts at `value`."""
        start = jnp.asarray(value, jnp.float32)
        return cls(start, jnp.zeros_like(start))

    def add(self, amount: ArrayLike) -> Self:
        """Kahan's compensated addition."""
        corrected = amount + self.error
        moved = (self.value + corrected) - self.value
        return self.replace(value=self.value + moved, error=corrected - moved)


class Evidence(Node):
    """Each arm's pulls and summed rewards. Batches, delays and warm starts are all addition."""

    pulls: RunningSum
    rewards: RunningSum

    @classmethod
    def of(cls, count: ArrayLike, total: ArrayLike) -> Self:
        """Evidence from each arm's number of pulls `[K]` and sum of rewards `[K]`."""
        return cls(RunningSum.of(count), RunningSum.of(total))

    @classmethod
    def empty(cls, num_arms: int) -> Self:
        """No pulls yet."""
        return cls.of(jnp.zeros(num_arms), jnp.zeros(num_arms))

    @property
    def count(self) -> jax.Array:
        """Pulls per arm, `[K]`."""
        return self.pulls.value

    @property
    def total(self) -> jax.Array:
        """Summed reward per arm, `[K]`."""
        return self.rewards.value

    @property
    def mean(self) -> jax.Array:
        """Empirical mean per arm, `[K]`; 0 for an arm never pulled."""
        return self.total / jnp.where(self.count > 0, self.count, 1)

    def add(self, arm: ArrayLike, reward: ArrayLike) -> Self:
        """The evidence after one more reward from `arm`. A NaN or infinite one is no reward."""
        # A mask, not a scatter: under vmap a scatter runs one row at a time.
        pulled = (jnp.arange(self.count.shape[-1]) == arm) & jnp.isfinite(reward)
        return self.replace(
            pulls=self.pulls.add(pulled.astype(jnp.float32)),
            rewards=self.rewards.add(jnp.where(pulled, reward, 0).astype(jnp.float32)),
        )
