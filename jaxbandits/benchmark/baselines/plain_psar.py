"""PS-AR as one would first write it in JAX: a scan in a scan, vmapped over runs and jitted."""

from functools import partial

import jax
import jax.numpy as jnp

from jaxbandits.core.pytree import Params

_Counts = tuple[jax.Array, jax.Array]  # Successes and trials.
_SUMMARY_REPEATS = 10


def _dense(layer: dict[str, jax.Array], inputs: jax.Array) -> jax.Array:
    return inputs @ layer["kernel"].T + layer["bias"]


def generate(
    key: jax.Array,
    weights: Params,
    features: jax.Array,
    successes: jax.Array,
    trials: jax.Array,
    length: int,
) -> jax.Array:
    """Algorithm 3 with a `FlexibleNN`'s weights: the 1s `[K]` among `length` generated rewards."""
    encoding = _dense(weights["feature_layer"], features)

    def step(counts: _Counts, key: jax.Array) -> tuple[_Counts, None]:
        successes, trials = counts
        mean = jnp.where(trials > 0, successes / jnp.maximum(trials, 1), 0.5)
        summary = _SUMMARY_REPEATS * jnp.column_stack([mean, 1 / (1 + trials)])
        hidden = encoding + summary @ weights["summary_kernel"].T
        for layer in weights["head"].values():
            hidden = _dense(layer, jax.nn.relu(hidden))
        alpha, beta = jnp.exp(hidden).T
        chance = (alpha + successes) / (alpha + beta + trials)
        return (successes + jax.random.bernoulli(key, chance), trials + 1), None

    (total, _), _ = jax.lax.scan(step, (successes, trials), jax.random.split(key, length))
    return total - successes


@partial(jax.jit, static_argnames=("length", "rounds"))
def play(
    weights: Params, means: jax.Array, features: jax.Array, length: int, rounds: int
) -> jax.Array:
    """The arms `[R, T]` played on tasks `[R, K]` with `features` `[R, K, D]`."""

    def run(key: jax.Array, means: jax.Array, features: jax.Array) -> jax.Array:
        def step(counts: _Counts, key: jax.Array) -> tuple[_Counts, jax.Array]:
            generate_key, tie_key, reward_key = jax.random.split(key, 3)
            generated = generate(generate_key, weights, features, *counts, length)
            arm = jnp.argmax(generated + jax.random.uniform(tie_key, means.shape) / 2)
            reward = jax.random.bernoulli(reward_key, means[arm])
            return (counts[0].at[arm].add(reward), counts[1].at[arm].add(1)), arm

        zeros = jnp.zeros_like(means)
        return jax.lax.scan(step, (zeros, zeros), jax.random.split(key, rounds))[1]

    return jax.vmap(run)(jax.random.split(jax.random.key(0), len(means)), means, features)
