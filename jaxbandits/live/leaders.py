"""The arms with the highest Gittins index, found from where the indexes last stood."""

import jax
import jax.numpy as jnp

from jaxbandits.core.marginals.base import Marginals
from jaxbandits.rules.gittins import gittins_index

_FAVOURITES = 4
_OUT_OF_REACH = 1e12  # As a floor, it spares an arm all steps but one.


def leading_index(
    marginals: Marginals, weight: jax.Array, available: jax.Array, last: jax.Array
) -> jax.Array:
    """Lower bounds `[K]` on `gittins_index`, which are highest for the same `available` arms.

    Any `last` `[K]` gives those arms. With the previous bounds, a few favourites nearly always
    set a floor that rules all others out in one of Newton's steps, where it would take about ten.
    """

    def solve(arms: Marginals, is_offered: jax.Array, floor: jax.Array) -> jax.Array:
        index = gittins_index(arms, weight, jnp.where(is_offered, floor, _OUT_OF_REACH))
        return jnp.where(is_offered, index, -jnp.inf).astype(last.dtype)

    # Arms on offer come first, even with no bound yet.
    last = jnp.where(available, jnp.fmax(last, -_OUT_OF_REACH), -jnp.inf)
    favourites = jax.lax.top_k(last, min(_FAVOURITES, len(last)))[1]
    floor = solve(marginals.of_arm(favourites), available[favourites], last[favourites].min()).max()
    return solve(marginals, available, floor)


def leaders(index: jax.Array) -> jax.Array:
    """Marks the arms `[K]` whose `leading_index` is the highest."""
    return index == index.max()
