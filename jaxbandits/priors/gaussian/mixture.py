"""A mixture of correlated Gaussians, with its exact posterior."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxbandits.core import draws
from jaxbandits.core.evidence import Seen
from jaxbandits.core.marginals.gaussian import GaussianMarginals
from jaxbandits.core.policy import Arms, State
from jaxbandits.core.sampling import sample_index
from jaxbandits.priors.gaussian.full import FactorPrior, Factors, FullGaussian


class FactorMixture(FactorPrior):
    """Base of the mixtures of `FullGaussian`s, whose fields have a leading axis."""

    def components(self, loc: jax.Array) -> FullGaussian:
        """Stacked, about these means."""
        noise_std = jnp.broadcast_to(self.noise_std, len(self.loadings))
        return FullGaussian(loc, self.loadings, self.residual_std, noise_std)

    def build_cache(self, state: State) -> Factors:
        start, seen = self.before_rewards(state.arms), self.equivalent(state.evidence.seen)
        factors = jax.vmap(lambda part: part.factors_given(seen))(self.components(start.mean))
        return factors.replace(log_evidence=factors.log_evidence + start.log_evidence)

    def revised(self, cache: Factors, arm: ArrayLike, before: Seen, after: Seen) -> Factors:
        seen = self.equivalent(before), self.equivalent(after)
        return jax.vmap(lambda part, factors: part.shifted(factors, arm, *seen))(
            self.components(cache.mean), cache
        )

    def log_evidence(self, factors: Factors) -> jax.Array:
        """The cache's own includes each component's prior weight."""
        return jax.nn.logsumexp(factors.log_evidence)

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        return self.sample_with_component(key, state)[2]

    def sample_with_component(
        self, key: jax.Array, state: State
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The covariance that was drawn, the cached mean `[K]` of the component, and the draw."""
        component_key, draw_key = draws.split(key)
        cache, weights = state.cache, state.cache.log_evidence
        flat = sample_index(component_key, weights.ravel())
        chosen = flat // (weights.size // len(weights))
        mean = cache.mean.reshape(weights.size, -1)[flat]
        part, cache = jax.tree.map(lambda leaf: leaf[chosen], (self.components(cache.mean), cache))
        seen = self.equivalent(state.evidence.seen)
        return chosen, mean, part.sample_given(draw_key, cache.replace(mean=mean), seen)


class GaussianMixture(FactorMixture):
    """A mixture of M correlated Gaussians, with its exact posterior.

    Attributes:
        loc: `[M, K]`.
        loadings: `[M, K, R]`.
        residual_std: `[M, K]`.
        noise_std: The assumed standard deviation of a reward.
        log_weights: `[M]`.
    """

    log_weights: jax.Array

    def before_rewards(self, arms: Arms) -> Factors:
        return super().before_rewards(arms).replace(log_evidence=self.log_weights)

    def marginals(self, state: State) -> GaussianMarginals:
        seen, cache = self.equivalent(state.evidence.seen), state.cache
        parts = jax.vmap(FullGaussian.marginals_given, (0, 0, None))(
            self.components(self.loc), cache, seen
        )
        loc, log_weights = parts.loc[:, 0], jax.nn.log_softmax(cache.log_evidence)[:, None]
        return GaussianMarginals(jnp.broadcast_to(log_weights, loc.shape), loc, parts.var[:, 0])
