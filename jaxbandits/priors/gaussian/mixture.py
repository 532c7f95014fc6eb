"""A mixture of correlated Gaussians, with its exact posterior."""

from typing import Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxbandits.core import draws
from jaxbandits.core.evidence import Seen
from jaxbandits.core.marginals.gaussian import GaussianMarginals
from jaxbandits.core.policy import State
from jaxbandits.priors.gaussian.full import FactorPrior, Factors, FullGaussian


class GaussianMixture(FactorPrior):
    """A mixture of M correlated Gaussians, with its exact posterior.

    Attributes:
        loc: `[M, K]`.
        loadings: `[M, K, R]`.
        residual_std: `[M, K]`.
        noise_std: The assumed standard deviation of a reward.
        log_weights: `[M]`.
    """

    log_weights: jax.Array

    @property
    def _components(self) -> FullGaussian:
        noise_std = jnp.broadcast_to(self.noise_std, self.log_weights.shape)
        return FullGaussian(self.loc, self.loadings, self.residual_std, noise_std)

    def with_wide_components(self, doubt: float = 0.05) -> Self:
        """Adds ever wider components of independent arms, for tasks unlike the history."""
        centre = jnp.exp(self.log_weights) @ self.loc.mean(axis=-1)
        variances = (self.loc - centre) ** 2 + jnp.sum(self.loadings**2, -1) + self.residual_std**2
        widths = jnp.array([1.5, 5.0, 100.0])
        stds = jnp.sqrt(jnp.exp(self.log_weights) @ variances.mean(axis=-1)) * widths
        ones = jnp.ones((len(widths), self.loc.shape[-1]))
        log_weights = jnp.concatenate([self.log_weights, jnp.log(doubt / widths)])
        return self.replace(
            loc=jnp.vstack([self.loc, centre * ones]),
            loadings=jnp.pad(self.loadings, ((0, len(widths)), (0, 0), (0, 0))),
            residual_std=jnp.vstack([self.residual_std, stds[:, None] * ones]),
            log_weights=jax.nn.log_softmax(log_weights),
        )

    def _posterior_log_weights(self, state: State) -> jax.Array:
        return jax.nn.log_softmax(self.log_weights + state.cache.log_evidence)

    def build_cache(self, state: State) -> Factors:
        seen = self.equivalent(state.evidence.seen)
        return jax.vmap(lambda part: part.factors_given(seen))(self._components)

    def revised(self, factors: Factors, arm: ArrayLike, before: Seen, after: Seen) -> Factors:
        revise = jax.vmap(FullGaussian.revised, (0, 0, None, None, None))
        factors = revise(self._components, factors, arm, before, after)
        # Only differences matter, and a total that grew with the rounds would swamp them.
        return factors.replace(log_evidence=factors.log_evidence - factors.log_evidence.max())

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        component_key, draw_key = draws.split(key)
        chosen = jax.random.categorical(component_key, self._posterior_log_weights(state))
        part, cache = jax.tree.map(lambda leaf: leaf[chosen], (self._components, state.cache))
        return part.sample_given(draw_key, cache, self.equivalent(state.evidence.seen))

    def marginals(self, state: State) -> GaussianMarginals:
        seen = self.equivalent(state.evidence.seen)
        parts = jax.vmap(FullGaussian.marginals_given, (0, 0, None))(
            self._components, state.cache, seen
        )
        loc, var = parts.loc[:, 0], parts.var[:, 0]
        return GaussianMarginals(
            jnp.broadcast_to(self._posterior_log_weights(state)[:, None], loc.shape), loc, var
        )

    def mean(self, state: State) -> jax.Array:
        return self.marginals(state).mean
