"""The past that priors are learned from, as arrays.

A row's `group` says which rows are not independent of it (duplicates, variants of one test).
Validation sets take whole groups.
"""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from numpy.typing import ArrayLike

from jaxbandits.errors import InputError


class History(struct.PyTreeNode):
    """Base of the histories: every leaf has one row per past task or item.

    Attributes:
        group: `[N]` integer labels.
    """

    group: jax.Array

    def __len__(self) -> int:
        return len(self.group)

    def take(self, rows: np.ndarray) -> Self:
        """The history of these rows only."""
        return jax.tree.map(lambda column: jnp.asarray(np.asarray(column)[rows]), self)

    def split(self, key: jax.Array, fraction: float) -> tuple[Self, Self]:
        """(training, validation), with a random `fraction` of the groups in the second."""
        labels, group = np.unique(np.asarray(self.group), return_inverse=True)
        if len(labels) < 2:
            raise InputError("too little history: learning needs at least 2 independent rows")
        held_out = np.clip(round(fraction * len(labels)), 1, len(labels) - 1)
        order = np.random.default_rng(np.asarray(jax.random.key_data(key))).permutation(len(labels))
        in_validation = order[group] < held_out
        return self.take(~in_validation), self.take(in_validation)


class TaskHistory(History):
    """Past tasks over the same K arms.

    Attributes:
        means: `[N, K]`, higher is better.
    """

    means: jax.Array

    @classmethod
    def of(cls, means: ArrayLike, group: ArrayLike | None = None) -> Self:
        """Checks and wraps `means` `[N, K]`. By default only equal rows share a group."""
        means = _finite("means", means, rank=2)
        if group is None:
            group = np.unique(means, axis=0, return_inverse=True)[1]
        return cls(_group_codes(group, len(means)), jnp.asarray(means))


class ItemHistory(History):
    """Past items with binary outcomes.

    Attributes:
        features: `[N, D]`; D may be 0.
        successes: `[N]`.
        trials: `[N]`, each at least 1.
    """

    features: jax.Array
    successes: jax.Array
    trials: jax.Array

    @classmethod
    def of(
        cls,
        successes: ArrayLike,
        trials: ArrayLike,
        features: ArrayLike | None = None,
        group: ArrayLike | None = None,
    ) -> Self:
        """Checks and wraps the arrays. By default each item is its own group."""
        successes, trials = _finite("successes", successes, 1), _finite("trials", trials, 1)
        size = len(trials)
        features = np.zeros((size, 0)) if features is None else _finite("features", features, 2)
        if not len(successes) == len(features) == size:
            raise InputError("successes, trials and features must have one row per item")
        if np.any((successes < 0) | (successes > trials) | (trials < 1)):
            raise InputError("each item needs at least 1 trial, and 0 <= successes <= trials")
        group = _group_codes(np.arange(size) if group is None else group, size)
        return cls(group, jnp.asarray(features), jnp.asarray(successes), jnp.asarray(trials))

    @property
    def rates(self) -> jax.Array:
        """Each item's observed success rate, `[N]`."""
        return self.successes / self.trials


def _finite(name: str, values: ArrayLike, rank: int) -> np.ndarray:
    array = np.asarray(values, np.float32)
    if array.ndim != rank:
        raise InputError(f"{name} must have {rank} dimensions, not shape {array.shape}")
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise InputError(f"{name} is NaN or infinite in row {row}")
    return array


def _group_codes(group: ArrayLike, size: int) -> jax.Array:
    if np.shape(group) != (size,):
        raise InputError(f"group must have one label for each of the {size} rows")
    return jnp.asarray(np.unique(np.asarray(group), return_inverse=True)[1])
