"""Keys and basic draws for the inner loops, in a form that XLA fuses and vectorises.

On a CPU `jax.random` hashes in a loop of its own, and makes normals by an inverse error function.
These take and give the same keys, and all but `normal` give the same bits.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

Shape = tuple[int, ...]

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = np.uint32(0x1BD11BDA)
_SINE_SERIES = [(-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(6))]


@jax.jit
def _threefry(key: jax.Array, counter: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Two random words for each counter: Threefry-2x32-20 (Salmon et al., 2011)."""
    data = jax.random.key_data(key)
    words = (data[0], data[1], data[0] ^ data[1] ^ _KEY_PARITY)
    high, low = words[0], counter + words[1]
    for block in range(1, 6):
        for rotation in _ROTATIONS[1 - block % 2]:
            high += low
            low = high ^ (low << rotation | low >> 32 - rotation)
        high, low = high + words[block % 3], low + (words[(block + 1) % 3] + block)
    return high, low


def _words(key: jax.Array, shape: Shape) -> tuple[jax.Array, jax.Array]:
    return _threefry(key, jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape))


def fold_in(key: jax.Array, number: ArrayLike) -> jax.Array:
    """The key's numbered child."""
    words = _threefry(key, jnp.asarray(number, jnp.uint32))
    return jax.random.wrap_key_data(jnp.stack(words), impl="threefry2x32")


def split(key: jax.Array, count: int = 2) -> list[jax.Array]:
    """A few children, each computed only if it is used."""
    return [fold_in(key, number) for number in range(count)]


def bits(key: jax.Array, shape: Shape = ()) -> jax.Array:
    """Uniform 32-bit integers."""
    return jnp.bitwise_xor(*_words(key, shape))


def uniform(key: jax.Array, shape: Shape = ()) -> jax.Array:
    """Uniform on [0, 1)."""
    return (bits(key, shape) >> 9).astype(jnp.int32).astype(jnp.float32) * 2.0**-23


def exponential(key: jax.Array, shape: Shape = ()) -> jax.Array:
    """Exponential with mean 1."""
    return _exponential(bits(key, shape))


def normal(key: jax.Array, shape: Shape = ()) -> jax.Array:
    """Standard normal, by Box and Muller's method. It reaches 6.6 standard deviations."""
    for_radius, for_angle = _words(key, shape)
    angle = for_angle.astype(jnp.int32).astype(jnp.float32) * (math.pi * 2.0**-32)
    # Within a quarter turn of 0, this series is the sine to float32's precision.
    sine = _SINE_SERIES[0] * jnp.ones_like(angle)
    for coefficient in _SINE_SERIES[1:]:
        sine = sine * angle**2 + coefficient
    return jnp.sqrt(2 * _exponential(for_radius)) * sine * angle


def _exponential(word: jax.Array) -> jax.Array:
    return -jnp.log(((word >> 1).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-31)
