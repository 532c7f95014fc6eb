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
from jaxbandits.core.marginals.base import Marginals
from jaxbandits.core.marginals.gaussian import GaussianMarginals
from jaxbandits.core.policy import Arms, State
from jaxbandits.core.prior import JudgedPrior
from jaxbandits.core.pytree import Node
from jaxbandits.priors.gaussian.diagonal import DiagonalGaussian, GaussianPrior, prior_share

# GPUs otherwise multiply in TF32, whose three digits are too few for posterior algebra.
_matmul = partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)


class Factors(Node):
    """The posterior of the shared part of the means, loc + loadings z.

    Attributes:
        mean: `[K]`, with any leading axis of `loc`.
        root: A square root of the covariance of z, `[R, R]`.
        log_evidence: The likelihood of the arms' averages, over that of exactly their own values.
        shared_variance: `[K]`. It is compiled away unless marginals are used.
    """

    mean: jax.Array
    root: jax.Array
    log_evidence: jax.Array
    shared_variance: jax.Array


class FactorPrior(GaussianPrior, JudgedPrior):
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
        return self.start(arms).replace(cache=self.before_rewards(arms))

    def before_rewards(self, arms: Arms) -> Factors:
        """The cache of the prior itself."""
        *parts, _, rank = self.loadings.shape
        root = jnp.broadcast_to(jnp.eye(rank), (*parts, rank, rank))
        return Factors(self.loc, root, 0 * self.loc[..., 0], jnp.sum(self.loadings**2, axis=-1))

    def update_cache(self, state: State, arm: ArrayLike, reward: ArrayLike) -> Factors:
        return self.revised(state.cache, arm, *self.around(state, arm, reward))

    def log_evidence(self, factors: Factors) -> jax.Array:
        """That of `factors`, over any components."""
        return factors.log_evidence

    def judged(self, state: State, rival: Marginals) -> tuple[Marginals, jax.Array]:
        seen, (loc, var) = self.equivalent(state.evidence.seen), rival.component_moments()
        theirs = _terms(seen, loc[0], var[0], self.noise_std)[2].sum()
        return self.marginals(state), self.log_evidence(state.cache) - theirs

    def mean(self, state: State) -> jax.Array:
        return self.marginals(state).mean


def _terms(
    seen: Seen, mean: jax.Array, variance: jax.Array, noise_std: ArrayLike
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Of an arm that varies so about a `mean`: its precision about that, its pull, and its fit."""
    share = prior_share(variance, seen.count, noise_std)
    precision, gap = seen.count * share / jnp.square(noise_std), seen.mean - mean
    return precision, precision * gap, (jnp.log(share) - precision * gap**2) / 2


class FullGaussian(FactorPrior):
    """Correlated arms: the prior of GTS-full. A round costs O(K R), with R at most K.

    The means are loc + loadings z + residual_std e, for standard normal z and e. Only the
    posterior of z is kept, as a square root, so a singular covariance needs no special case and
    rounding cannot make it indefinite.

    Attributes:
        loc: Prior means, `[K]`. The steps below also take N at once, `[N, K]`.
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
        rank, gaps = self.loadings.shape[-1], jnp.atleast_2d(evidence.mean - self.loc).T
        # Given z, an arm's empirical mean has variance residual_std^2 + noise_std^2 / count.
        prior_weight = prior_share(self.residual_std**2, evidence.count, self.noise_std)
        weight = jnp.sqrt(evidence.count * prior_weight)[:, None] / self.noise_std
        # QR of the least-squares system: the normal equations would square its condition number.
        basis, triangle = jnp.linalg.qr(jnp.vstack([weight * self.loadings, jnp.eye(rank)]))
        root = solve_triangular(triangle, jnp.eye(rank))
        factors = _matmul(root, _matmul(basis[:-rank].T, weight * gaps))
        moved = _matmul(self.loadings, factors)
        misfit = jnp.sum((weight * (gaps - moved)) ** 2, axis=0) + jnp.sum(factors**2, axis=0)
        log_evidence = (jnp.log(prior_weight).sum() - misfit) / 2 - jnp.log(
            jnp.abs(jnp.diag(triangle))
        ).sum()
        return Factors(
            mean=self.loc + moved.T.reshape(self.loc.shape),
            root=root,
            log_evidence=log_evidence.reshape(self.loc.shape[:-1]),
            shared_variance=jnp.sum(_matmul(self.loadings, root) ** 2, axis=-1),
        )

    def revised(self, cache: Factors, arm: ArrayLike, before: Seen, after: Seen) -> Factors:
        return self.shifted(cache, arm, self.equivalent(before), self.equivalent(after))

    def shifted(self, factors: Factors, arm: ArrayLike, before: Seen, after: Seen) -> Factors:
        """Potter's rank-one update of the square root. A noisier arm takes precision away."""
        own = factors.mean[..., arm], self.residual_std[arm] ** 2, self.noise_std
        precision, pull, fit = map(
            jnp.subtract, _terms(after, *own), _terms(before, *own), strict=True
        )
        direction = _matmul(self.loadings[arm], factors.root)
        variance, gain = jnp.sum(direction**2), _matmul(factors.root, direction)
        growth, reach = jnp.maximum(1 + precision * variance, 1e-6), _matmul(self.loadings, gain)
        return Factors(
            mean=factors.mean + (pull / growth)[..., None] * reach,
            root=factors.root
            - jnp.outer(gain * precision / (growth + jnp.sqrt(growth)), direction),
            log_evidence=factors.log_evidence
            + fit
            + (variance * pull**2 / growth - jnp.log(growth)) / 2,
            shared_variance=jnp.maximum(factors.shared_variance - precision / growth * reach**2, 0),
        )

    def sample_given(self, key: jax.Array, factors: Factors, seen: Seen) -> jax.Array:
        """`sample`, from the cache and the equivalent rewards."""
        factor_key, residual_key = draws.split(key)
        drawn = _matmul(factors.root, draws.normal(factor_key, (len(factors.root),)))
        shared = factors.mean + _matmul(self.loadings, drawn)
        given = DiagonalGaussian(shared, self.residual_std, self.noise_std).given(seen)
        return given.sample_component(residual_key)[0]

    def marginals_given(self, factors: Factors, seen: Seen) -> GaussianMarginals:
        """`marginals`, likewise."""
        given = DiagonalGaussian(factors.mean, self.residual_std, self.noise_std).given(seen)
        prior_weight = prior_share(self.residual_std**2, seen.count, self.noise_std)
        return given.replace(var=given.var + prior_weight**2 * factors.shared_variance)

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        return self.sample_given(key, state.cache, self.equivalent(state.evidence.seen))

    def marginals(self, state: State) -> GaussianMarginals:
        return self.marginals_given(state.cache, self.equivalent(state.evidence.seen))
