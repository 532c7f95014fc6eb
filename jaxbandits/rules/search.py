"""Looking for the best arm in a few trials, when only the arm that is kept counts."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxbandits.core.likelihoods.exact import ExactTrials
from jaxbandits.core.policy import State
from jaxbandits.core.prior import Prior
from jaxbandits.rules.base import Rule, rounds_left

_LOOKAHEAD = 0.25  # The share of the rounds left that an arm is imagined to get.


def kept_arm_scores(means: jax.Array, state: State) -> jax.Array:
    """`means` `[K]`, with arms never tried ruled out once any on offer has been."""
    is_tried = state.arms.available & (state.evidence.count > 0)
    return jnp.where(is_tried | (state.arms.available & ~is_tried.any()), means, -jnp.inf)


def trial_gains(prior: Prior, state: State, trials: ArrayLike = 1) -> jax.Array:
    """By how much so many `trials` of each arm `[K]` are expected to raise the kept arm's mean.

    It is the knowledge gradient (Frazier et al., 2008) among the arms tried. For exact trials that
    is the prior's expected `improvement`.
    """
    marginals = prior.marginals(state)
    mean, variance = marginals.mean, marginals.variance
    kept = kept_arm_scores(mean, state)
    if isinstance(prior.likelihood, ExactTrials):
        return jnp.where(state.evidence.count > 0, 0, prior.improvement(state, kept.max()))
    is_leader = jnp.arange(state.arms.size) == kept.argmax()
    second, any_other = (
        jnp.where(is_leader | ~state.arms.available, -jnp.inf, values).max()
        for values in (kept, mean)
    )
    second = jnp.where(second > -jnp.inf, second, jnp.maximum(any_other, mean.min()))
    rival = jnp.where(is_leader, second, kept.max())
    noise = jnp.square(prior.likelihood.normal(state.evidence.seen)[1])
    noise = jnp.where(state.evidence.count > 0, noise, jnp.square(prior.likelihood.std(mean)))
    # The trials move the posterior mean by this share of the distance to the truth.
    moved = jnp.sqrt(variance / (variance + noise / trials)) + 1e-9
    gains = moved * marginals.tail(mean + (rival - mean) / moved)[1]
    return jnp.maximum(gains - is_leader * jnp.maximum(mean - rival, 0), 0)


class Search(Rule):
    """Starts with the arm expected to be best, and goes on with the highest `trial_gains`.

    Attributes:
        horizon: The trials expected in all, if known.
    """

    horizon: float | jax.Array | None = None
    needs = ("marginals",)

    def scores(self, key: jax.Array, state: State) -> jax.Array:
        trials = jnp.maximum(_LOOKAHEAD * rounds_left(state, self.horizon), 1)
        mean, gains = self.prior.mean(state), trial_gains(self.prior, state, trials)
        scores = jnp.where(state.evidence.count.any(), gains, mean)
        if not isinstance(self.likelihood, ExactTrials):
            return self.unless_stale(key, state, scores)
        is_new = state.arms.available & (state.started == 0)
        return jnp.where(is_new.any(), jnp.where(is_new, scores, -jnp.inf), mean)

    def estimates(self, key: jax.Array, state: State) -> jax.Array:
        return kept_arm_scores(self.prior.mean(state), state)
