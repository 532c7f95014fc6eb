"""Beta priors for binary rewards."""

from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

from jaxbandits.marginals import BetaMarginals
from jaxbandits.policy import State
from jaxbandits.priors.base import BinaryPrior
from jaxbandits.sampling import sample_beta


class _ConjugateBeta(BinaryPrior):
    """Independent Betas, whose parameters a subclass puts in the cache."""

    def posterior(self, state: State) -> tuple[jax.Array, jax.Array]:
        """Each arm's posterior (alpha, beta), both `[K]`."""
        alpha, beta = state.cache
        evidence = state.evidence
        return alpha + evidence.total, beta + (evidence.count - evidence.total)

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        return sample_beta(key, *self.posterior(state))

    def mean(self, state: State) -> jax.Array:
        """Equation 20 of the autoregressive paper."""
        alpha, beta = self.posterior(state)
        return alpha / (alpha + beta)

    def marginals(self, state: State) -> BetaMarginals:
        return BetaMarginals.single(*self.posterior(state))


class BetaPrior(_ConjugateBeta):
    """Beta(alpha, beta) for every arm: scalars, or `[K]`. Uniform by default (Algorithm 6)."""

    alpha: float | jax.Array = 1.0
    beta: float | jax.Array = 1.0

    def build_cache(self, state: State) -> tuple[jax.Array, jax.Array]:
        return jnp.asarray(self.alpha, jnp.float32), jnp.asarray(self.beta, jnp.float32)


class NeuralBetaPrior(_ConjugateBeta):
    """The Beta-Bernoulli NN (E.1) in closed form: each arm's Beta comes from its features.

    Attributes:
        params: The network's variables.
        network: Its `encode` maps features `[K, D]` to (alpha `[K]`, beta `[K]`).
    """

    params: Any
    network: nn.Module = struct.field(pytree_node=False)

    def build_cache(self, state: State) -> Any:
        chex.assert_rank(state.arms.features, 2)
        return self.network.apply(self.params, state.arms.features, method="encode")
