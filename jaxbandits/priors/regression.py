"""The autoregressive paper's baselines that start from a regression of rates on features."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxbandits.networks.sequence import RateEnsemble
from jaxbandits.policy import State
from jaxbandits.priors.base import BinaryPrior
from jaxbandits.priors.gaussian import DiagonalGaussian


class _Regression(BinaryPrior):
    """Base of the priors whose cache is each member's predicted log odds, `[K, M]`."""

    params: Any
    network: RateEnsemble = struct.field(pytree_node=False)

    def build_cache(self, state: State) -> Any:
        return self.network.apply(self.params, state.arms.features)


class NeuralLinear(_Regression):
    """E.5: a Gaussian prior around the predicted rate. The defaults are the paper's.

    Attributes:
        scale: The prior's standard deviation, sigma.
        noise_std: That of a reward, s.
    """

    scale: float | jax.Array = 1.0
    noise_std: float | jax.Array = 0.5

    def _gaussian(self, state: State) -> DiagonalGaussian:
        return DiagonalGaussian(jax.nn.sigmoid(state.cache).mean(-1), self.scale, self.noise_std)

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        return self._gaussian(state).sample(key, state)

    def mean(self, state: State) -> jax.Array:
        return self._gaussian(state).mean(state)


class EnsemblePrior(_Regression):
    """E.4: an arm's rate is one member's prediction. Rewards reweight the members."""

    def _log_weights(self, state: State) -> jax.Array:
        successes, trials = state.evidence.total[:, None], state.evidence.count[:, None]
        return successes * state.cache + trials * jax.nn.log_sigmoid(-state.cache)

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        member = jax.random.categorical(key, self._log_weights(state))
        return jax.nn.sigmoid(state.cache[jnp.arange(state.arms.size), member])

    def mean(self, state: State) -> jax.Array:
        weights = jax.nn.softmax(self._log_weights(state))
        return jnp.sum(weights * jax.nn.sigmoid(state.cache), axis=-1)
