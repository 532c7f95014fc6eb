"""A problem in which each round brings another visitor."""

import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxbandits.core import draws
from jaxbandits.core.history import ItemHistory
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.problems.base import Task
from jaxbandits.problems.held_out import HeldOutItems


class Visitors(HeldOutItems):
    """Each run plays some of the I `items` on the visitors, in an order of its own.

    No visitor returns before all have come. An item is not offered to one whose cell is a hole.

    Attributes:
        visitors: `[N, X]`.
        cells: Each item's mean for each visitor, `[N, I]`, with NaN for holes.
        strides: Steps that pass through all N rows, `[S]`.
        is_exact: Whether a cell is the reward itself, or else its mean.
    """

    visitors: jax.Array = struct.field(kw_only=True)
    cells: jax.Array = struct.field(kw_only=True)
    strides: jax.Array = struct.field(kw_only=True)
    is_exact: bool = struct.field(kw_only=True, pytree_node=False)

    @classmethod
    def of(
        cls,
        rewards: Likelihood,
        visitors: np.ndarray,
        cells: np.ndarray,
        items: ItemHistory | None = None,
        num_arms: int | None = None,
        is_exact: bool = True,
    ) -> Self:
        """By default the items have no features, and every run plays them all."""
        size, count = cells.shape
        order = np.random.default_rng(0).permutation(size)
        # Their products with a row's number fit in 32 bits.
        strides = [s for s in range(1, min(size + 1, 2**31 // size)) if math.gcd(s, size) == 1]
        return cls(
            rewards,
            ItemHistory.of(np.zeros(count), np.ones(count)) if items is None else items,
            num_arms or count,
            visitors=jnp.asarray(visitors[order], jnp.float32),
            cells=jnp.asarray(cells[order], jnp.float32),
            strides=jnp.asarray(strides, jnp.int32),
            is_exact=is_exact,
        )

    def sample(self, key: jax.Array) -> Task:
        if self.num_arms < len(self.items):
            task = super().sample(key)
        else:  # Runs then differ by chance alone, and not by their items.
            task = self._task_of(jnp.arange(self.num_arms))
            task = task.replace(sources=task.sources[:0])
        return task.replace(arms=task.arms.replace(visitor=self.visitors[0]))

    def for_round(self, key: jax.Array, index: jax.Array, task: Task) -> Task:
        size = len(self.visitors)
        first, stride = (draws.bits(key, (2,)) >> 1).astype(jnp.int32)
        row = (first % size + index % size * self.strides[stride % len(self.strides)]) % size
        means = self.cells[row, task.cells]
        is_known = ~jnp.isnan(means) & task.arms.available
        available = jnp.where(is_known.any(), is_known, task.arms.available)
        return task.replace(
            means=means, arms=task.arms.replace(visitor=self.visitors[row], available=available)
        )

    def pull(
        self, key: jax.Array, task: Task, arm: jax.Array, mean: jax.Array, level: jax.Array | None
    ) -> jax.Array:
        return mean if self.is_exact else self.reward(key, mean)
