"""Gaussian priors for rewards with Gaussian noise: diagonal, full covariance and mixtures."""

from functools import partial
from typing import Self

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jax.scipy.stats import norm
from jax.typing import ArrayLike

from jaxbandits import draws
from jaxbandits.evidence import Evidence
from jaxbandits.marginals import GaussianMarginals
from jaxbandits.policy import Arms, Policy, State
from jaxbandits.priors.base import Prior
from jaxbandits.pytree import Node

# GPUs otherwise multiply in TF32, whose three digits are too few for posterior algebra.
_matmul = partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)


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

    def marginals(self, state: State) -> GaussianMarginals:
        count, seen_mean = state.evidence.count, state.evidence.mean
        prior_weight = _prior_weight(self.scale**2, count, self.noise_std)
        loc = seen_mean + prior_weight * (self.loc - seen_mean)
        return GaussianMarginals.single(loc, prior_weight * self.scale**2)

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        return self.marginals(state).sample_component(key)[0]

    def mean(self, state: State) -> jax.Array:
        return self.marginals(state).loc[0]


class _Factors(Node):
    """The posterior N(mean, root root^T) of the R shared factors, and the evidence's likelihood.

    The likelihood leaves out terms that are equal for all priors with the same noise.
    `shared_variance` `[K]` is that of loadings z; it is compiled away unless marginals are used.
    """

    mean: jax.Array
    root: jax.Array
    log_evidence: jax.Array
    shared_variance: jax.Array


class _FactorPrior(Prior):
    """Base of the priors whose cache is `_Factors`, with any leading axes of `loadings`."""

    loc: jax.Array
    loadings: jax.Array
    residual_std: jax.Array
    noise_std: float | jax.Array

    def condition(self, arms: Arms, evidence: Evidence | None = None) -> State:
        chex.assert_axis_dimension(self.loc, -1, arms.size)
        if evidence is not None:
            return super().condition(arms, evidence)
        # Before any reward the factors are standard normal, which saves a factorisation.
        *parts, _, rank = self.loadings.shape
        root = jnp.broadcast_to(jnp.eye(rank), (*parts, rank, rank))
        factors = _Factors(
            0 * root[..., 0], root, jnp.zeros(parts), jnp.sum(self.loadings**2, axis=-1)
        )
        return Policy().init(arms).replace(cache=factors)


class FullGaussian(_FactorPrior):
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

    @classmethod
    def from_covariance(cls, loc: ArrayLike, covariance: ArrayLike, noise_std: float) -> Self:
        """The prior N(loc `[K]`, covariance `[K, K]`). Factors in float64, so not under jit."""
        variances, directions = np.linalg.eigh(np.asarray(covariance, np.float64))
        loadings = jnp.asarray(directions * np.sqrt(np.maximum(variances, 0)))
        return cls(jnp.asarray(loc), loadings, jnp.zeros(len(loadings)), noise_std)

    def build_cache(self, state: State) -> _Factors:
        evidence = state.evidence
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
        shared_variance = jnp.sum(_matmul(self.loadings, root) ** 2, axis=-1)
        return _Factors(_matmul(root, triangle[:rank, rank]), root, log_evidence, shared_variance)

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
            shared_variance=jnp.maximum(
                factors.shared_variance - variance * _matmul(self.loadings, gain) ** 2, 0
            ),
        )

    def _given_factors(self, factors: jax.Array) -> DiagonalGaussian:
        shared_mean = self.loc + _matmul(self.loadings, factors)
        return DiagonalGaussian(shared_mean, self.residual_std, self.noise_std)

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        factor_key, residual_key = draws.split(key)
        factors = state.cache
        noise = draws.normal(factor_key, factors.mean.shape)
        drawn = factors.mean + _matmul(factors.root, noise)
        return self._given_factors(drawn).sample(residual_key, state)

    def mean(self, state: State) -> jax.Array:
        return self._given_factors(state.cache.mean).mean(state)

    def marginals(self, state: State) -> GaussianMarginals:
        given = self._given_factors(state.cache.mean).marginals(state)
        prior_weight = _prior_weight(self.residual_std**2, state.evidence.count, self.noise_std)
        return given.replace(var=given.var + prior_weight**2 * state.cache.shared_variance)


class GaussianMixture(_FactorPrior):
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

    def build_cache(self, state: State) -> _Factors:
        return jax.vmap(lambda part: part.build_cache(state))(self._components)

    def update_cache(self, state: State, arm: ArrayLike, reward: ArrayLike) -> _Factors:
        factors = jax.vmap(
            lambda part, cache: part.update_cache(state.replace(cache=cache), arm, reward)
        )(self._components, state.cache)
        # Only differences matter, and a total that grew with the rounds would swamp them.
        return factors.replace(log_evidence=factors.log_evidence - factors.log_evidence.max())

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        component_key, draw_key = draws.split(key)
        chosen = jax.random.categorical(component_key, self._posterior_log_weights(state))
        part, cache = jax.tree.map(lambda leaf: leaf[chosen], (self._components, state.cache))
        return part.sample(draw_key, state.replace(cache=cache))

    def marginals(self, state: State) -> GaussianMarginals:
        parts = jax.vmap(lambda part, cache: part.marginals(state.replace(cache=cache)))(
            self._components, state.cache
        )
        loc, var = parts.loc[:, 0], parts.var[:, 0]
        return GaussianMarginals(
            jnp.broadcast_to(self._posterior_log_weights(state)[:, None], loc.shape), loc, var
        )

    def mean(self, state: State) -> jax.Array:
        return self.marginals(state).mean
