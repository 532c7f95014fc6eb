"""From one seed to independent random streams."""

import zlib

import jax

from jaxbandits.core.errors import InputError


def named_key(seed: int, name: str) -> jax.Array:
    """The random stream of one named purpose, independent of all other names."""
    if not 0 <= seed < 2**32:
        raise InputError(f"`seed` must be between 0 and 2^32 - 1, not {seed}")
    return jax.random.fold_in(jax.random.key(seed), zlib.crc32(name.encode()))
