"""Random draws that policies need and `jax.random` lacks, or makes slowly under vmap."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxbandits.core import draws
from jaxbandits.core.compilation import repeat_while

_MOST_PROPOSALS = 6  # Each is accepted with probability 0.95 or more.
_Triple = tuple[jax.Array, jax.Array, jax.Array]


def host_generator(key: jax.Array) -> np.random.Generator:
    """A NumPy generator seeded by `key`, for one-off draws that are not worth compiling."""
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


def fair_argmax(key: jax.Array, scores: jax.Array, allowed: ArrayLike = True) -> jax.Array:
    """The index of the highest allowed score, uniform among ties. NaN ranks lowest.

    Args:
        key: Random key.
        scores: `[K]`.
        allowed: `[K]` booleans, at least one of them true.
    """
    scores = jnp.where(allowed & ~jnp.isnan(scores), scores, -jnp.inf)
    tied = allowed & (scores == scores.max())
    # Integer tickets, since noise small enough to keep the order vanishes in float32.
    arms = jnp.arange(len(scores), dtype=jnp.int32)
    tickets = _scramble(draws.bits(key) + _scramble(arms.astype(jnp.uint32))).astype(jnp.int32)
    # Plain maxima, since a CPU does not vectorise `argmax`.
    winner = jnp.where(tied, tickets, np.iinfo(np.int32).min).max()
    return jnp.where(tickets == winner, arms, 0).max()


def _scramble(words: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser: one to one, so no two arms get the same ticket."""
    words = (words ^ words >> 16) * np.uint32(0x85EBCA6B)
    words = (words ^ words >> 13) * np.uint32(0xC2B2AE35)
    return words ^ words >> 16


def sample_index(key: jax.Array, log_weights: jax.Array) -> jax.Array:
    """A draw of an index into `log_weights` `[N]`, which need not be normalised."""
    return jnp.argmax(log_weights - jnp.log(draws.exponential(key, log_weights.shape)))


def sample_one_hot(key: jax.Array, log_weights: jax.Array) -> jax.Array:
    """One-hot draws `[M, ...]` along the first axis of normalised `log_weights`."""
    passed = jnp.cumsum(jnp.exp(log_weights[:-1]), axis=0) <= draws.uniform(
        key, log_weights.shape[1:]
    )
    return jax.nn.one_hot(passed.sum(axis=0), len(log_weights), dtype=bool, axis=0)


def sample_beta(key: jax.Array, alpha: jax.Array, beta: jax.Array) -> jax.Array:
    """Exact draws from Beta(alpha, beta), for two arrays of one shape."""
    gamma_key, boost_key = draws.split(key)
    shape = jnp.stack([alpha, beta])
    # Gamma(a) = Gamma(a + 1) U^(1/a), kept in logs because small shapes underflow.
    gamma = _sample_gamma(gamma_key, shape + 1)
    log_boost = -draws.exponential(boost_key, shape.shape) / shape
    return jax.nn.sigmoid(jnp.log(gamma[0] / gamma[1]) + log_boost[0] - log_boost[1])


def _sample_gamma(key: jax.Array, shape: jax.Array) -> jax.Array:
    """Marsaglia and Tsang's method for shapes of 1 or more, in one loop over the whole array."""
    d = shape - 1 / 3

    def propose(carry: _Triple) -> _Triple:
        key, drawn, pending = carry
        key, normal_key, accept_key = draws.split(key, 3)
        x = draws.normal(normal_key, shape.shape) / jnp.sqrt(9 * d)
        # The log acceptance ratio is 3d times this remainder of log1p's series, which
        # cancels to noise for the small x of large shapes unless summed directly.
        remainder = jnp.where(
            jnp.abs(x) < 0.1,
            x**4 * (-1 / 4 + x * (1 / 5 + x * (-1 / 6 + x / 7))),
            jnp.log1p(jnp.maximum(x, -1)) - x + x**2 / 2 - x**3 / 3,
        )
        # Written as a rejection so that a NaN shape ends the loop.
        rejected = -draws.exponential(accept_key, shape.shape) > 3 * d * remainder
        return key, jnp.where(pending, d * (1 + x) ** 3, drawn), pending & rejected

    start = (key, d, jnp.ones(shape.shape, bool))
    return repeat_while(lambda carry: carry[2].any(), propose, start, _MOST_PROPOSALS)[1]
