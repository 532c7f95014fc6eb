"""A mixture about past tasks, at several widths, with its exact posterior."""

from functools import partial

import jax
import jax.numpy as jnp

from jaxbandits.core.marginals.gaussian import GaussianMarginals
from jaxbandits.core.policy import Arms, State
from jaxbandits.priors.gaussian.full import Factors
from jaxbandits.priors.gaussian.mixture import FactorMixture
from jaxbandits.priors.neighbours.hints import Hints


class Neighbours(FactorMixture):
    """A task is one of N past ones, drawn towards their average, plus a Gaussian difference.

    That difference has one of S widths. All components of a width share a covariance, so one
    Kalman gain updates them all, and a round costs O(S K (N + R)).

    Attributes:
        loc: The average task, `[K]`.
        loadings: Of each width's difference, `[S, K, R]`.
        residual_std: Likewise, `[S, K]`.
        noise_std: The assumed standard deviation of a reward.
        centres: Past tasks, or the averages of similar ones, less `loc`: `[N, K]`.
        kept: How much of a centre each width keeps, `[S]`.
        log_weights: `[S, N]`.
        hints: What a task's features say of it, if they say anything.
    """

    centres: jax.Array
    kept: jax.Array
    log_weights: jax.Array
    hints: Hints | None = None

    @property
    def kappa(self) -> float:
        return 0.5  # Its wide components already make the index explore.

    def before_rewards(self, arms: Arms) -> Factors:
        means, log_weights = self.kept[:, None, None] * self.centres, self.log_weights
        if self.hints is not None and arms.about is not None:
            log_weights = self.hints.reweighted(
                arms.about, means, log_weights, self.loadings, self.residual_std
            )
        return super().before_rewards(arms).replace(mean=self.loc + means, log_evidence=log_weights)

    def marginals(self, state: State) -> GaussianMarginals:
        """Two Gaussians a width, `[2 S, K]`: for its components above their average, and below.

        Means and variances are exact. One Gaussian would turn an arm's long lower tail into an
        upper one, which the index chases.
        """
        cache, seen = state.cache, self.equivalent(state.evidence.seen)
        by_width = jax.nn.logsumexp(cache.log_evidence, axis=1, keepdims=True)
        weights = jnp.exp(cache.log_evidence - by_width)
        weights /= weights.sum(axis=1, keepdims=True)
        # As products, which a CPU makes three times as fast as such sums.
        weighted = partial(jnp.einsum, "sn,snk->sk", weights, precision=jax.lax.Precision.HIGHEST)
        average = weighted(cache.mean)
        gaps = cache.mean - average[:, None]
        above = jnp.maximum(gaps, 0)
        share, first, upper, both = map(weighted, (jnp.sign(above), above, above**2, gaps**2))
        share = jnp.clip(share, 1e-5, 1 - 1e-5)
        shares = jnp.stack([share, 1 - share])
        offsets = jnp.stack([first, -first]) / shares
        spreads = jnp.maximum(jnp.stack([upper, both - upper]) / shares - offsets**2, 0)
        halves = cache.replace(
            mean=average + offsets, shared_variance=cache.shared_variance + spreads
        )
        given = (
            self.components(self.loc)
            .replace(noise_std=self.noise_std)
            .marginals_given(halves, seen)
        )
        log_weights = jax.nn.log_softmax(by_width, axis=0) + jnp.log(shares)
        return GaussianMarginals(
            *(part.reshape(-1, state.arms.size) for part in (log_weights, given.loc, given.var))
        )
