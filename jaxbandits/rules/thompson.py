"""Thompson sampling."""

import jax

from jaxbandits.core.policy import State
from jaxbandits.rules.base import Rule


class Thompson(Rule):
    """Plays the best arm of one posterior draw.

    On a `DiffusionPrior` this is DiffTS; on an `AutoregressivePrior` it is PS-AR.
    """

    needs = ("sample",)

    def scores(self, key: jax.Array, state: State) -> jax.Array:
        return self.prior.sample(key, state)
