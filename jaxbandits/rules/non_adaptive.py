"""The things that people do instead of running a bandit."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.history import TaskHistory
from jaxbandits.core.policy import Policy, State
from jaxbandits.rules.base import Rule


class EvenSplit(Policy):
    """An A/B test: plays the least played arm."""

    def scores(self, key: jax.Array, state: State) -> jax.Array:
        return -state.started


class HistoricalBest(Rule):
    """Always plays the arm with the highest prior mean, whatever rewards it sees."""

    needs = ("mean",)

    def scores(self, key: jax.Array, state: State) -> jax.Array:
        return self.prior.mean(self.prior.condition(state.arms))

    def estimates(self, key: jax.Array, state: State) -> jax.Array:
        return self.scores(key, state)


class Portfolio(Policy):
    """Tries the arms in one fixed order, then again, and keeps the best so far.

    Attributes:
        place: Each arm's in that order, `[K]`.
    """

    place: jax.Array

    @classmethod
    def of(cls, tasks: TaskHistory, length: int) -> Self:
        """Each of the first `length` arms adds most to the best so far, over these exact tasks."""
        means, weights = tasks.exact_means(), tasks.weights()
        best, average = np.full((len(means), 1), means.min()), weights @ means
        place = length + np.argsort(np.argsort(-average))
        for step in range(min(length, len(place))):
            gains = np.where(place < length, -1, weights @ np.maximum(means - best, 0))
            arm = np.lexsort((average, gains))[-1]
            place[arm], best = step, np.maximum(best, means[:, arm, None])
        return cls(jnp.asarray(np.argsort(np.argsort(place)), jnp.float32))

    def scores(self, key: jax.Array, state: State) -> jax.Array:
        return -state.started - self.place / len(self.place)
