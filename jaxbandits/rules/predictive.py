"""Rules that act on each arm's predicted next reward, and so ignore how uncertain it is."""

import jax
import jax.numpy as jnp

from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.policy import State
from jaxbandits.rules.base import Rule


class Greedy(Rule):
    """Plays the highest posterior mean (E.2 of the autoregressive paper)."""

    needs = ("mean",)

    def scores(self, key: jax.Array, state: State) -> jax.Array:
        return self.unless_stale(key, state, self.prior.mean(state))


class IndependentRewards(Rule):
    """Generates binary rewards that do not condition on each other, and plays the best mean (E.2).

    Attributes:
        count: Rewards per arm. 1 is the paper's "generate one reward".
    """

    count: int | jax.Array = 500
    needs = ("mean",)

    @property
    def likelihood(self) -> Likelihood:
        return BERNOULLI

    def scores(self, key: jax.Array, state: State) -> jax.Array:
        return jax.random.binomial(key, self.count, self.prior.mean(state)) / self.count


class SquareCB(Rule):
    """Inverse gap weighting (Foster and Rakhlin, 2020) at the rate gamma t^rho (E.5)."""

    gamma: float | jax.Array = 100.0
    rho: float | jax.Array = 0.5
    needs = ("mean",)

    def probabilities(self, state: State) -> jax.Array:
        """The chance of playing each arm, `[K]`. Arms tied for best share what the rest leave."""
        available = state.arms.available
        predicted = jnp.where(available, self.prior.mean(state), -jnp.inf)
        gaps = predicted.max() - predicted
        rate = self.gamma * (state.started.sum() + 1) ** self.rho
        others = jnp.where(available & (gaps > 0), 1 / (available.sum() + rate * gaps), 0)
        return jnp.where(gaps == 0, (1 - others.sum()) / jnp.sum(gaps == 0), others)

    def scores(self, key: jax.Array, state: State) -> jax.Array:
        return jnp.log(self.probabilities(state)) + jax.random.gumbel(key, (state.arms.size,))
