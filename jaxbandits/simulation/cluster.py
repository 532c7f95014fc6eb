"""What the processes of `jax.distributed` exchange. With one process, nothing happens here.

Every process must make the same calls in the same order.
"""

import jax
import numpy as np
from jax.experimental import multihost_utils


def from_first[T](tree: T) -> T:
    """The first process's values, in a tree that has the same shapes everywhere."""
    if jax.process_count() == 1 or not jax.tree.leaves(tree):
        return tree
    return multihost_utils.broadcast_one_to_all(tree)


def bytes_from_first(content: bytes) -> bytes:
    """The first process's bytes, of any length."""
    size = int(from_first(np.int32(len(content))))
    if jax.process_count() == 1 or size == 0:
        return content[:size]
    return from_first(np.frombuffer(content[:size].ljust(size), np.uint8)).tobytes()


def concatenated[T](tree: T) -> T:
    """Every process's arrays in turn, joined along their first axis."""
    if jax.process_count() == 1:
        return tree

    def gather(leaf: np.ndarray) -> np.ndarray:
        if leaf.size == 0:
            return np.concatenate([leaf] * jax.process_count())
        return multihost_utils.process_allgather(leaf, tiled=True)

    return jax.tree.map(gather, tree)
