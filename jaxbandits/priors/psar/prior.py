"""A trained sequence model as a prior: Thompson sampling on it is PS-AR."""

import chex
import jax
from flax import struct

from jaxbandits.core.policy import State
from jaxbandits.core.prior import BinaryPrior
from jaxbandits.core.pytree import Params
from jaxbandits.priors.psar import imputation
from jaxbandits.priors.psar.networks import SequenceModel


class AutoregressivePrior(BinaryPrior):
    """Draws each arm's mean by generating its missing rewards.

    Attributes:
        params: The network's variables.
        network: The sequence model.
        length: The paper's m, the rewards generated per arm and round (Algorithm 3).
        horizon: If set, imputes each arm's rewards up to this round instead (Algorithm 1).
    """

    params: Params
    network: SequenceModel = struct.field(pytree_node=False)
    length: int = struct.field(pytree_node=False, default=500)
    horizon: int | None = struct.field(pytree_node=False, default=None)

    def build_cache(self, state: State) -> object:
        chex.assert_rank(state.arms.features, 2)
        return self.network.bind(self.params).encode(state.arms.features)

    def next_reward(self, state: State) -> imputation.NextReward:
        """The sequence model with these arms' features bound."""

        def probability(successes: jax.Array, trials: jax.Array) -> jax.Array:
            logit = self.network.bind(self.params).next_logit(state.cache, successes, trials)
            return jax.nn.sigmoid(logit)

        return probability

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        known = self.next_reward(state), state.evidence.total, state.evidence.count
        if self.horizon is None:
            return imputation.truncated_generation(key, *known, self.length)
        return imputation.full_imputation(key, *known, self.horizon)

    def mean(self, state: State) -> jax.Array:
        """The probability that the next reward is 1."""
        return self.next_reward(state)(state.evidence.total, state.evidence.count)
