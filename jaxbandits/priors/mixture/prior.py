"""A network from an item's features to a mixture, whose posterior is in closed form."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from jaxbandits.core.marginals.base import Marginals
from jaxbandits.core.policy import State
from jaxbandits.core.prior import Prior


class MixturePrior(Prior):
    """Independent items, each with a mixture of Betas, or of Gaussians for real-valued rewards.

    As a sequence model it is exactly exchangeable, so PS-AR's generated rewards collapse to one
    draw from the posterior.

    Attributes:
        params: The network's variables.
        network: Maps features `[K, D]` to `Marginals` `[M, K]`.
        noise_std: The assumed standard deviation of a real-valued reward; None for binary ones.
    """

    params: Any
    network: nn.Module = struct.field(pytree_node=False)
    noise_std: float | jax.Array | None = None

    def build_cache(self, state: State) -> tuple[Marginals, jax.Array]:
        """The prior, and the posterior's log weights."""
        prior: Any = self.network.apply(self.params, state.arms.features)
        posterior, _ = prior.given(state.evidence.mean, state.evidence.count, self.noise_std)
        return prior, posterior.log_weights

    def update_cache(
        self, state: State, arm: ArrayLike, reward: ArrayLike
    ) -> tuple[Marginals, jax.Array]:
        """Bayes' rule on the pulled arm's weights, which needs no gamma functions."""
        prior, log_weights = state.cache
        own = self.marginals(state).of_arm(arm)
        updated = jax.nn.log_softmax(
            own.log_weights + own.component_predictive(reward, self.noise_std)
        )
        return prior, jnp.where(jnp.arange(state.arms.size) == arm, updated[:, None], log_weights)

    def marginals(self, state: State) -> Marginals:
        prior, log_weights = state.cache
        mean, count = state.evidence.mean, state.evidence.count
        return prior.component_update(mean, count, self.noise_std)[0].replace(
            log_weights=log_weights
        )

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        return self.marginals(state).sample(key)

    def mean(self, state: State) -> jax.Array:
        return self.marginals(state).mean
