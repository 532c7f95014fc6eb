"""Reward sequences to pretrain on, drawn from each item's counts."""

import itertools
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jaxbandits.core import draws
from jaxbandits.core.compilation import unrolled
from jaxbandits.core.errors import InputError
from jaxbandits.core.history import ItemHistory

Resampling = Literal["shuffle", "bootstrap"]


class Sequences(NamedTuple):
    """One sequence of T outcomes for each of N items. An outcome is 2 * context + reward.

    Attributes:
        outcomes: `[T, N]`; arbitrary past the end of an item's sequence.
        seen: The count of each of the J outcomes before each position, `[T, J, N]`.
        left: The counts that each position was drawn from, `[T, J, N]`; all 0 past the end.
    """

    outcomes: jax.Array
    seen: jax.Array
    left: jax.Array


def resample_sequences(
    key: jax.Array, items: ItemHistory, length: int, resampling: Resampling = "shuffle"
) -> Sequences:
    """Draws `length` outcomes in turn from each item's observed ones.

    "bootstrap" draws with replacement (line 3 of Algorithms 2 and 4). That adds an item's sampling
    noise to its rate, and so widens the learned prior when items have few trials. "shuffle" draws
    without replacement and stops when the trials run out, which has no such bias.
    """
    if resampling not in ("shuffle", "bootstrap"):
        raise InputError(f'`resampling` must be "shuffle" or "bootstrap", not {resampling!r}')
    counts = items.outcome_counts.T

    def left_after(seen: jax.Array) -> jax.Array:
        return jnp.maximum(counts - seen * (resampling == "shuffle"), 0)

    def outcome_of(seen: jax.Array, uniform: jax.Array) -> jax.Array:
        *bounds, total = itertools.accumulate(left_after(seen))
        return sum((bound <= uniform * total for bound in bounds), jnp.zeros((), jnp.int32))

    def draw(seen: jax.Array, uniform: jax.Array) -> tuple[jax.Array, jax.Array]:
        return seen + (jnp.arange(len(counts))[:, None] == outcome_of(seen, uniform)), seen

    # Only `seen` leaves the loop, so the rest is computed just where it is used.
    uniforms = draws.uniform(key, (length, len(items)))
    seen = jax.lax.scan(draw, jnp.zeros_like(counts), uniforms, unroll=unrolled())[1]
    return Sequences(jax.vmap(outcome_of)(seen, uniforms), seen, left_after(seen))


def next_reward_loss(logit: jax.Array, failures: jax.Array, successes: jax.Array) -> jax.Array:
    """Equations 2 and 7: the mean cross-entropy of a next reward drawn from the counts left.

    Scoring against its probability instead of its draw has the same mean and less noise.
    """
    total = failures + successes
    losses = optax.sigmoid_binary_cross_entropy(logit, successes / jnp.maximum(total, 1))
    return jnp.sum(losses * (total > 0)) / jnp.maximum(jnp.sum(total > 0), 1)
