"""The decision-pretrained transformer's rule, on the network that E.6 gives it."""

from typing import Any

import jax
from flax import struct

from jaxbandits.evidence import Evidence
from jaxbandits.networks.sequence import SequenceModel
from jaxbandits.policy import Arms, Policy, State


class DPT(Policy):
    """Samples the arm from a softmax that was trained to predict the best one.

    Attributes:
        params: The network's variables.
        network: Gives each arm's logit from its own features and counts.
    """

    params: Any
    network: SequenceModel = struct.field(pytree_node=False)

    def init(self, arms: Arms, evidence: Evidence | None = None) -> State:
        encoding = self.network.apply(self.params, arms.features, method="encode")
        return super().init(arms, evidence).replace(cache=encoding)

    def estimates(self, key: jax.Array, state: State) -> jax.Array:
        """The logits of being the best arm."""
        counts = state.evidence.total, state.evidence.count
        logits: Any = self.network.apply(self.params, state.cache, *counts, method="next_logit")
        return logits

    def scores(self, key: jax.Array, state: State) -> jax.Array:
        return self.estimates(key, state) + jax.random.gumbel(key, (state.arms.size,))
