"""A horizon-aware index rule: a form of Gutin and Farias's optimistic Gittins index."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxbandits.core.compilation import on_cpu, repeat_while
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.marginals.base import Marginals
from jaxbandits.core.policy import State
from jaxbandits.core.prior import Prior
from jaxbandits.rules.base import Rule, rounds_left

_TOLERANCE = 1e-3  # Of an arm's posterior standard deviation.
_MOST_NEWTON_STEPS = 24  # It takes about the logarithm of the weight.
_Search = tuple[jax.Array, jax.Array]  # Levels, and which are still open.


def gittins_index(
    marginals: Marginals, weight: ArrayLike, floor: ArrayLike = -jnp.inf
) -> jax.Array:
    """Each arm's level x `[K]` at which x - E[m] = weight * E[max(m - x, 0)].

    It is the sure reward for which one would just give up the arm, if one pull revealed its mean
    and `weight` rounds were left to profit from that. An arm whose index is below `floor` gets
    some value below `floor` instead, for one step's work.
    """
    mean = marginals.mean
    tolerance = _TOLERANCE * jnp.sqrt(marginals.variance) + 1e-6 * jnp.abs(mean)

    def newton(carry: _Search) -> _Search:
        level, is_open = carry
        probability, excess = marginals.tail(level)
        step = is_open * (weight * excess - (level - mean)) / (1 + weight * probability)
        return level + step, (step > tolerance) & (level + step >= floor)

    # The equation is convex in x, so from below Newton's method rises straight to the root.
    start = (jnp.maximum(mean, floor), jnp.ones(mean.shape, bool))
    return repeat_while(lambda carry: carry[1].any(), newton, start, _MOST_NEWTON_STEPS)[0]


class Gittins(Rule):
    """Plays the highest `gittins_index`, with a weight of kappa times the rounds left.

    Thompson sampling explores as if the run never ended. This explores only while it can pay.

    Attributes:
        horizon: The rounds expected in all. If it is None, or once it has passed, the run is taken
            to be half over, so that exploration never stops.
        kappa: By default the prior's: mostly 0.5 for binary rewards, and 2 for real-valued ones.
    """

    horizon: float | jax.Array | None = None
    kappa: float | jax.Array | None = None
    needs = ("marginals",)

    def scores(self, key: jax.Array, state: State) -> jax.Array:
        kappa = self.prior.kappa if self.kappa is None else self.kappa
        marginals, weight = self.prior.marginals(state), kappa * rounds_left(state, self.horizon)
        floor: ArrayLike = -jnp.inf
        if on_cpu():  # In most rounds few arms can beat the most played one: solve only for those.
            incumbent = jnp.argmax(jnp.where(state.arms.available, state.evidence.count, -1))
            floor = gittins_index(marginals.of_arm(incumbent), weight)
        return self.unless_stale(key, state, gittins_index(marginals, weight, floor))


def kappa_for(prior: Prior, rewards: Likelihood) -> float:
    """The prior's kappa or, if it only approximates rewards that have a lower one, theirs."""
    return min(float(prior.kappa), rewards.kappa)
