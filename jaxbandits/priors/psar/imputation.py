"""The autoregressive paper's generation as pure functions.

Nothing here knows about networks: a sequence model is any function from counts to the
probability that the next reward is 1. Arrays have any one shape, usually `[K]`.
"""

from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxbandits.core import draws
from jaxbandits.core.compilation import on_cpu, unrolled

NextReward = Callable[[jax.Array, jax.Array], jax.Array]
"""(successes, trials) -> P(the next reward is 1): the paper's p_theta, features bound."""


def generate_successes(
    key: jax.Array,
    model: NextReward,
    successes: jax.Array,
    trials: jax.Array,
    length: ArrayLike,
    most: int | None = None,
) -> jax.Array:
    """Generates `length` rewards in turn, each conditioned on all before it, and counts the 1s.

    Args:
        key: Random key.
        model: See `NextReward`.
        successes: Observed so far.
        trials: Observed so far.
        length: Rewards to generate: a scalar, or one number per arm.
        most: A bound on `length`. An accelerator then takes that many steps, and need not ask
            the host after each whether to go on.
    """
    chex.assert_equal_shape([successes, trials])

    def step(index: jax.Array, generated: jax.Array) -> jax.Array:
        probability = model(successes + generated, trials + index)
        draw = draws.uniform(draws.fold_in(key, index), probability.shape)
        return generated + ((draw < probability) & (index < length))

    none = jnp.zeros(successes.shape)
    if most is None or on_cpu():
        return jax.lax.fori_loop(0, jnp.max(length).astype(jnp.int32), step, none)
    return jax.lax.fori_loop(0, most, step, none, unroll=unrolled())


def truncated_generation(
    key: jax.Array, model: NextReward, successes: jax.Array, trials: jax.Array, length: int
) -> jax.Array:
    """Algorithm 3: the mean of `length` generated rewards (the paper's line 4 lacks the 1/m)."""
    return generate_successes(key, model, successes, trials, length, length) / length


def full_imputation(
    key: jax.Array, model: NextReward, successes: jax.Array, trials: jax.Array, horizon: int
) -> jax.Array:
    """Algorithm 1: the mean over `horizon` rewards, with those not observed generated."""
    missing = jnp.maximum(horizon - trials, 0)
    generated = generate_successes(key, model, successes, trials, missing, horizon)
    return (successes + generated) / (trials + missing)
