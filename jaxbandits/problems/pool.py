"""Real rewards to resample."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core import draws
from jaxbandits.core.pytree import Node

_FEWEST_REWARDS = 20  # Fewer would understate an arm's noise.


class Pool(Node):
    """The single rewards of C arms: `values`, where each has its `starts` and `sizes`, `[C]`."""

    values: jax.Array
    starts: jax.Array
    sizes: jax.Array

    @classmethod
    def of(cls, owner: np.ndarray, rewards: np.ndarray, count: int) -> Self | None:
        """From rewards and their arms, both `[N]`; None if no arm has enough."""
        sizes = np.bincount(owner, minlength=count)
        if sizes.max() < _FEWEST_REWARDS:
            return None
        columns = rewards[np.lexsort((rewards, owner))], np.cumsum(sizes) - sizes, sizes
        return cls(*map(jnp.asarray, columns))

    def draw(self, key: jax.Array, cell: jax.Array) -> tuple[jax.Array, jax.Array]:
        """One of an arm's rewards, and whether it has enough for that to stand for a new one."""
        size = self.sizes[cell]
        place = draws.bits(key) % jnp.maximum(size, 1).astype(jnp.uint32)
        return self.values[self.starts[cell] + place.astype(size.dtype)], size >= _FEWEST_REWARDS
