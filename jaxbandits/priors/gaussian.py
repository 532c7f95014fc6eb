"""Gaussian priors for rewards with Gaussian noise: diagonal, full covariance and mixtures."""

from functools import partial
from typing import Self

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.scipy.linalg import solve_triangular
from jax.scipy.stats import norm
from jax.typing import ArrayLike

from jaxbandits.evidence import Evidence
from jaxbandits.policy import State
from jaxbandits.priors.base import Prior

# GPUs otherwise multiply in TF32, whose three digits are too few for posterior algebra.
_matmul = partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)


def conjugate_update(
    mean: ArrayLike, variance: ArrayLike, evidence: Evidence, noise_std: ArrayLike
) -> tuple[jax.Array, jax.Array]:
    """Each arm's posterior mean and variance, both `[K]`, under the prior N(mean, variance)."""
    prior_weight = _prior_weight(variance, evidence.count, noise_std)
    return evidence.mean + prior_weight * (mean - evidence.mean), prior_weight * variance


def _prior_weight(variance: ArrayLike, count: jax.Array, noise_std: ArrayLike) -> jax.Array:
    return 1 / (1 + count * variance / jnp.square(noise_std))


class DiagonalGaussian(Prior):
    """Independent arms, N(loc, scale^2): the prior of GTS-diag.

    Attributes:
        loc: Prior means, `[K]` or a scalar.
        scale: Prior standard deviations, `[K]` or a scalar.
        noise_std: The assumed standard deviation of a reward.
    """

    loc: float | jax.Array
    scale: float | jax.Array
    noise_std: float | jax.Array

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        mean, variance = conjugate_update(self.loc, self.scale**2, state.evidence, self.noise_std)
        return mean + jnp.sqrt(variance) * jax.random.normal(key, mean.shape)

    def mean(self, state: State) -> jax.Array:
        return conjugate_update(self.loc, self.scale**2, state.evidence, self.noise_std)[0]


class _Factors(struct.PyTreeNode):
    """The posterior N(mean, root root^T) of the R shared factors, and the evidence's likelihood.

    The likelihood leaves out terms that are equal for all priors with the same noise.
    """

    mean: jax.Array
    root: jax.Array
    log_evidence: jax.Array


class FullGaussian(Prior):
    """Correlated arms: the prior of GTS-full. A round costs O(K R), with R at most K.

    The means are loc + loadings z + residual_std e, for standard normal z and e. Only the
    posterior of z is kept, as a square root, so a singular covariance needs no special case and
    rounding cannot make it indefinite.

    Attributes:
        loc: Prior means, `[K]`.
        loadings: `[K, R]`.
        residual_std: Each arm's independent spread, `[K]`; may be 0.
        noise_std: The assumed standard deviation of a reward.
    """

    loc: jax.Array
    loadings: jax.Array
    residual_std: jax.Array
    noise_std: float | jax.Array

    @classmethod
    def from_covariance(cls, loc: ArrayLike, covariance: ArrayLike, noise_std: float) -> Self:
        """The prior N(loc `[K]`, covariance `[K, K]`). Factors in float64, so not under jit."""
        variances, directions = np.linalg.eigh(np.asarray(covariance, np.float64))
        loadings = jnp.asarray(directions * np.sqrt(np.maximum(variances, 0)))
        return cls(jnp.asarray(loc), loadings, jnp.zeros(len(loadings)), noise_std)

    def build_cache(self, state: State) -> _Factors:
        evidence = state.evidence
        chex.assert_equal_shape([self.loc, evidence.count])
        rank = self.loadings.shape[-1]
        # Given z, an arm's empirical mean has variance residual_std^2 + noise_std^2 / count.
        prior_weight = _prior_weight(self.residual_std**2, evidence.count, self.noise_std)
        weight = jnp.sqrt(evidence.count * prior_weight) / self.noise_std
        observed = weight[:, None] * jnp.column_stack([self.loadings, evidence.mean - self.loc])
        # QR of the least-squares system: the normal equations would square its condition number.
        triangle = jnp.linalg.qr(jnp.vstack([observed, jnp.eye(rank, rank + 1)]), mode="r")
        root = solve_triangular(triangle[:rank, :rank], jnp.eye(rank))
        log_evidence = (
            jnp.log(prior_weight).sum() / 2
            - jnp.log(jnp.abs(jnp.diag(triangle)[:rank])).sum()
            - triangle[rank, rank] ** 2 / 2
        )
        return _Factors(_matmul(root, triangle[:rank, rank]), root, log_evidence)

    def update_cache(self, state: State, arm: ArrayLike, reward: ArrayLike) -> _Factors:
        """Potter's rank-one update of the square root."""
        factors = state.cache
        count, seen_mean = state.evidence.count[arm], state.evidence.mean[arm]
        own_variance = self.residual_std[arm] ** 2
        # Given z and this arm's past, the reward is linear in z with Gaussian noise.
        prior_weight = _prior_weight(own_variance, count, self.noise_std)
        noise_variance = prior_weight * own_variance + self.noise_std**2
        shared_mean = self.loc[arm] + _matmul(self.loadings[arm], factors.mean)
        surprise = reward - seen_mean - prior_weight * (shared_mean - seen_mean)
        direction = _matmul(prior_weight * self.loadings[arm], factors.root)
        variance = jnp.sum(direction**2) + noise_variance
        gain = _matmul(factors.root, direction) / variance
        return _Factors(
            mean=factors.mean + gain * surprise,
            root=factors.root
            - jnp.outer(gain / (1 + jnp.sqrt(noise_variance / variance)), direction),
            log_evidence=factors.log_evidence + norm.logpdf(surprise, scale=jnp.sqrt(variance)),
        )

    def _given_factors(self, factors: jax.Array) -> DiagonalGaussian:
        shared_mean = self.loc + _matmul(self.loadings, factors)
        return DiagonalGaussian(shared_mean, self.residual_std, self.noise_std)

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        factor_key, residual_key = jax.random.split(key)
        factors = state.cache
        noise = jax.random.normal(factor_key, factors.mean.shape)
        drawn = factors.mean + _matmul(factors.root, noise)
        return self._given_factors(drawn).sample(residual_key, state)

    def mean(self, state: State) -> jax.Array:
        return self._given_factors(state.cache.mean).mean(state)


class GaussianMixture(Prior):
    """A mixture of M correlated Gaussians, with its exact posterior.

    Attributes:
        log_weights: `[M]`.
        loc: `[M, K]`.
        loadings: `[M, K, R]`.
        residual_std: `[M, K]`.
        noise_std: The assumed standard deviation of a reward.
    """

    log_weights: jax.Array
    loc: jax.Array
    loadings: jax.Array
    residual_std: jax.Array
    noise_std: float | jax.Array

    @property
    def _components(self) -> FullGaussian:
        noise_std = jnp.broadcast_to(self.noise_std, self.log_weights.shape)
        return FullGaussian(self.loc, self.loadings, self.residual_std, noise_std)

    def posterior_weights(self, state: State) -> jax.Array:
        """The probability of each component given the evidence, `[M]`."""
        return jax.nn.softmax(self.log_weights + state.cache.log_evidence)

    def build_cache(self, state: State) -> _Factors:
        return jax.vmap(lambda part: part.build_cache(state))(self._components)

    def update_cache(self, state: State, arm: ArrayLike, reward: ArrayLike) -> _Factors:
        factors = jax.vmap(
            lambda part, cache: part.update_cache(state.replace(cache=cache), arm, reward)
        )(self._components, state.cache)
        # Only differences matter, and a total that grew with the rounds would swamp them.
        return factors.replace(log_evidence=factors.log_evidence - factors.log_evidence.max())

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        component_key, draw_key = jax.random.split(key)
        chosen = jax.random.categorical(component_key, jnp.log(self.posterior_weights(state)))
        part, cache = jax.tree.map(lambda leaf: leaf[chosen], (self._components, state.cache))
        return part.sample(draw_key, state.replace(cache=cache))

    def mean(self, state: State) -> jax.Array:
        means = jax.vmap(lambda part, cache: part.mean(state.replace(cache=cache)))(
            self._components, state.cache
        )
        return _matmul(self.posterior_weights(state), means)
