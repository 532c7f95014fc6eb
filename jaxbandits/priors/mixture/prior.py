"""A network from an item's features to a mixture, whose posterior is in closed form."""

from typing import Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.marginals.base import Marginals
from jaxbandits.core.policy import State
from jaxbandits.core.prior import Prior
from jaxbandits.core.pytree import Params


class MixturePrior(Prior):
    """Independent items, each with a mixture of its likelihood's family.

    As a sequence model it is exactly exchangeable, so PS-AR's generated rewards collapse to one
    draw from the posterior.

    Attributes:
        params: The network's variables.
        network: Maps features `[K, D]` and a kind of reward to `Marginals` `[M, K]`.
        likelihood: The rewards to assume.
    """

    params: Params
    network: nn.Module = struct.field(pytree_node=False)
    likelihood: Likelihood = BERNOULLI

    def assuming(self, likelihood: Likelihood) -> Self:
        return self.replace(likelihood=likelihood)

    def before_rewards(self, features: jax.Array) -> Marginals:
        """The mixtures `[M, K]` of items with these features `[K, D]`."""
        return self.network.bind(self.params)(features, type(self.likelihood))

    def build_cache(self, state: State) -> tuple[Marginals, jax.Array]:
        """The prior, and the posterior's log weights."""
        prior = self.before_rewards(state.arms.features)
        return prior, self.likelihood.posterior(prior, state.evidence.seen)[0].log_weights

    def update_cache(
        self, state: State, arm: ArrayLike, reward: ArrayLike
    ) -> tuple[Marginals, jax.Array]:
        """Bayes' rule on the pulled arm's weights alone."""
        prior, log_weights = state.cache
        updated = jax.nn.log_softmax(log_weights[:, arm] + self.surprise(prior, state, arm, reward))
        return prior, jnp.where(jnp.arange(state.arms.size) == arm, updated[:, None], log_weights)

    def surprise(
        self, start: Marginals, state: State, arm: ArrayLike, reward: ArrayLike
    ) -> jax.Array:
        """`Likelihood.surprise` of the pulled arm's components, `[M]`."""
        return self.likelihood.surprise(start.of_arm(arm), *self.around(state, arm, reward), reward)

    def marginals(self, state: State) -> Marginals:
        prior, log_weights = state.cache
        return self.likelihood.update(prior, state.evidence.seen)[0].replace(
            log_weights=log_weights
        )

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        return self.marginals(state).sample(key)

    def mean(self, state: State) -> jax.Array:
        return self.marginals(state).mean
