"""Correlated Gaussian arms, updated one reward at a time."""

from functools import partial
from typing import Self

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jax.typing import ArrayLike

from jaxbandits.core import draws
from jaxbandits.core.evidence import Evidence, Seen
from jaxbandits.core.marginals.gaussian import GaussianMarginals
from jaxbandits.core.policy import Arms, State
from jaxbandits.core.pytree import Node
from jaxbandits.priors.gaussian.diagonal import DiagonalGaussian, GaussianPrior, prior_share

# GPUs otherwise multiply in TF32, whose three digits are too few for posterior algebra.
_matmul = partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)


class Factors(Node):
    """The posterior N(mean, root root^T) of the R shared factors, and the evidence's likelihood.

    The likelihood leaves out terms that are equal for all priors with the same noise.
    `shared_variance` `[K]` is that of loadings z; it is compiled away unless marginals are used.
    """

    mean: jax.Array
    root: jax.Array
    log_evidence: jax.Array
    shared_variance: jax.Array


class FactorPrior(GaussianPrior):
    """Base of the priors whose cache is `Factors`, with any leading axes of `loadings`."""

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
        factors = Factors(
            0 * root[..., 0], root, jnp.zeros(parts), jnp.sum(self.loadings**2, axis=-1)
        )
        return self.start(arms).replace(cache=factors)

    def update_cache(self, state: State, arm: ArrayLike, reward: ArrayLike) -> Factors:
        added = state.evidence.add(arm, reward, self.likelihood.statistics(reward))
        before, after = (self.equivalent(e.seen.of_arms(arm)) for e in (state.evidence, added))
        return self.revised(state.cache, arm, before, after)

    def revised(self, factors: Factors, arm: ArrayLike, before: Seen, after: Seen) -> Factors:
        """The factors once one arm's equivalent rewards have changed."""
        raise NotImplementedError


class FullGaussian(FactorPrior):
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

    def build_cache(self, state: State) -> Factors:
        return self.factors_given(self.equivalent(state.evidence.seen))

    def factors_given(self, evidence: Seen) -> Factors:
        """From scratch, for rewards of exactly `noise_std`."""
        rank = self.loadings.shape[-1]
        # Given z, an arm's empirical mean has variance residual_std^2 + noise_std^2 / count.
        prior_weight = prior_share(self.residual_std**2, evidence.count, self.noise_std)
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
        return Factors(_matmul(root, triangle[:rank, rank]), root, log_evidence, shared_variance)

    def revised(self, factors: Factors, arm: ArrayLike, before: Seen, after: Seen) -> Factors:
        """Potter's rank-one update of the square root. A noisier arm takes precision away."""
        shared_mean = self.loc[arm] + _matmul(self.loadings[arm], factors.mean)

        def terms(seen: Seen) -> jax.Array:
            """The arm's precision about its shared mean, its pull on that, and its likelihood."""
            share = prior_share(self.residual_std[arm] ** 2, seen.count, self.noise_std)
            precision, gap = seen.count * share / self.noise_std**2, seen.mean - shared_mean
            return jnp.stack(
                [precision, precision * gap, (jnp.log(share) - precision * gap**2) / 2]
            )

        precision, pull, fit = terms(after) - terms(before)
        direction = _matmul(self.loadings[arm], factors.root)
        variance, gain = jnp.sum(direction**2), _matmul(factors.root, direction)
        growth = jnp.maximum(1 + precision * variance, 1e-6)
        narrowing = precision / growth * _matmul(self.loadings, gain) ** 2
        return Factors(
            mean=factors.mean + gain * pull / growth,
            root=factors.root
            - jnp.outer(gain * precision / (growth + jnp.sqrt(growth)), direction),
            log_evidence=factors.log_evidence
            + fit
            + (variance * pull**2 / growth - jnp.log(growth)) / 2,
            shared_variance=jnp.maximum(factors.shared_variance - narrowing, 0),
        )

    def _given_factors(self, factors: jax.Array, seen: Seen) -> GaussianMarginals:
        shared_mean = self.loc + _matmul(self.loadings, factors)
        return DiagonalGaussian(shared_mean, self.residual_std, self.noise_std).given(seen)

    def sample_given(self, key: jax.Array, factors: Factors, seen: Seen) -> jax.Array:
        """`sample`, from the cache and the equivalent rewards."""
        factor_key, residual_key = draws.split(key)
        drawn = factors.mean + _matmul(factors.root, draws.normal(factor_key, factors.mean.shape))
        return self._given_factors(drawn, seen).sample_component(residual_key)[0]

    def marginals_given(self, factors: Factors, seen: Seen) -> GaussianMarginals:
        """`marginals`, likewise."""
        given = self._given_factors(factors.mean, seen)
        prior_weight = prior_share(self.residual_std**2, seen.count, self.noise_std)
        return given.replace(var=given.var + prior_weight**2 * factors.shared_variance)

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        return self.sample_given(key, state.cache, self.equivalent(state.evidence.seen))

    def marginals(self, state: State) -> GaussianMarginals:
        return self.marginals_given(state.cache, self.equivalent(state.evidence.seen))

    def mean(self, state: State) -> jax.Array:
        return self.marginals(state).loc[0]
