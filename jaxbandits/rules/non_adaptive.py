"""The two things that people do instead of running a bandit."""

import jax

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
