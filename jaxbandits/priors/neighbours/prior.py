"""A mixture about past tasks, at several widths, with its posterior."""

from functools import partial

import jax
import jax.numpy as jnp

from jaxbandits.core.marginals.gaussian import GaussianMarginals
from jaxbandits.core.policy import Arms, State
from jaxbandits.priors.gaussian.full import Factors
from jaxbandits.priors.gaussian.mixture import FactorMixture
from jaxbandits.priors.neighbours.hints import Hints

_ROOM = 4.0  # Standard deviations below a ceiling.
_OVERSHOOT = 0.8  # Of that ceiling, in standard deviations before the squeeze.
_TEMPERING, _EVEN_SHARE, _GAUSSIAN_SHARE = 0.4, 0.05, 0.05  # See `improvement`.

# Products, which a CPU makes three times as fast as such sums.
_weighted = partial(jnp.einsum, "...n,...nk->...k", precision=jax.lax.Precision.HIGHEST)


class Neighbours(FactorMixture):
    """A task is one of N past ones, drawn towards their average, plus a Gaussian difference.

    That difference has one of S widths. All components of a width share a covariance, so one
    Kalman gain updates them all, and a round costs O(S K (N + R)).

    The index chases upper tails, where Gaussians are at their worst. So the spread of an arm never
    pulled is stretched by its `reach`, and squeezed under its `ceiling`, in draws and marginals.

    Attributes:
        loc: The average task, `[K]`.
        loadings: Of each width's difference, `[S, K, R]`.
        residual_std: Likewise, `[S, K]`.
        noise_std: The assumed standard deviation of a reward.
        centres: Past tasks, or the averages of similar ones, less `loc`: `[N, K]`.
        kept: How much of a centre each width keeps, `[S]`.
        log_weights: `[S, N]`.
        ceiling: The most that each arm's mean could have been, `[K]`.
        reach: How much further each arm's surprises go upwards than a Gaussian's would, `[K]`.
        hints: What a task's features say of it, if they say anything.
    """

    centres: jax.Array
    kept: jax.Array
    log_weights: jax.Array
    ceiling: jax.Array
    reach: jax.Array
    hints: Hints | None = None

    @property
    def kappa(self) -> float:
        return 1.0  # Its wide components already make the index explore.

    def before_rewards(self, arms: Arms) -> Factors:
        means, log_weights = self.kept[:, None, None] * self.centres, self.log_weights
        if self.hints is not None and arms.about is not None:
            log_weights = self.hints.reweighted(
                arms.about, means, log_weights, self.loadings, self.residual_std
            )
            # A wide width hardly heeds the features by its weights, so it follows the narrowest.
            averages = _weighted(jax.nn.softmax(log_weights), means)[:, None]
            means += averages[0] - averages
        return super().before_rewards(arms).replace(mean=self.loc + means, log_evidence=log_weights)

    def _halves(self, state: State) -> tuple[jax.Array, GaussianMarginals, GaussianMarginals]:
        """Each width's average `[S, K]`, and Gaussians `[2, S, K]` for its parts above and below.

        The first have the mixture's exact means and variances, and the second are reshaped. One
        Gaussian would turn an arm's long lower tail into an upper one.
        """
        cache, seen = state.cache, self.equivalent(state.evidence.seen)
        by_width = jax.nn.logsumexp(cache.log_evidence, axis=1, keepdims=True)
        weighted = partial(_weighted, jax.nn.softmax(cache.log_evidence))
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
        parts = self.components(self.loc).replace(noise_std=self.noise_std)
        loc, var = (x[0] for x in parts.marginals_given(halves, seen).component_moments())

        log_weights = jax.nn.log_softmax(by_width, axis=0) + jnp.log(shares)
        std = jnp.sqrt(spreads + self.reach**2 * jnp.maximum(var - spreads, 0))
        # Each half narrows towards its outer edge, one standard deviation out, so intervals hold.
        side, is_new = jnp.array([1, -1])[:, None, None], seen.count == 0
        edge = jnp.minimum(jnp.minimum(loc, self.ceiling) + side * std, self.ceiling)
        std = jnp.minimum(std, (self.ceiling - edge + _OVERSHOOT * std) / (_ROOM - side))
        reshaped = jnp.where(is_new, edge - side * std, loc), jnp.where(is_new, std**2, var)
        return (
            average,
            GaussianMarginals(log_weights, loc, var),
            GaussianMarginals(log_weights, *reshaped),
        )

    def marginals(self, state: State) -> GaussianMarginals:
        return jax.tree.map(lambda x: x.reshape(-1, state.arms.size), self._halves(state)[2])

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        width, centre, drawn = self.sample_with_component(key, state)
        average, *halves = self._halves(state)
        exact, reshaped = jax.tree.map(
            lambda x: jnp.where(centre > average[width], *x[:, width]), halves
        )
        return reshaped.loc + (drawn - exact.loc) * jnp.sqrt(reshaped.var / (exact.var + 1e-30))

    def improvement(self, state: State, level: jax.Array) -> jax.Array:
        """Mostly by the past tasks themselves, moved to fit this one, and weighed more evenly.

        A few exact trials make the posterior too sure of its nearest tasks, and what beats a good
        arm is what did so before, which no Gaussian knows.
        """
        weights = jnp.exp(self.log_weights).sum(axis=0)
        fits = jax.nn.logsumexp(state.cache.log_evidence, axis=0) - jnp.log(weights + 1e-37)
        tempered = jax.nn.softmax(jnp.log(weights) + _TEMPERING * fits)
        excess = jnp.maximum(state.cache.mean[len(self.kept) // 2] - level, 0)
        seen_before = _weighted(tempered + _EVEN_SHARE * (weights - tempered), excess)
        return seen_before + _GAUSSIAN_SHARE * (super().improvement(state, level) - seen_before)
