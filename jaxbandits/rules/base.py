"""A policy made of a prior and a way to act on its posterior."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxbandits.core.errors import InputError
from jaxbandits.core.evidence import Evidence
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.policy import Arms, Policy, State
from jaxbandits.core.prior import Method, Prior

_DRAWS_PER_ESTIMATE = 32
_TRUSTED_PENDING_SHARE = 0.25


class Rule(Policy):
    """Base of the policies that act on a prior. A subclass sets `needs` and defines `scores`."""

    prior: Prior
    needs: ClassVar[tuple[Method, ...]] = ()
    """The methods of the prior that `scores` calls."""

    def __post_init__(self) -> None:
        # JAX rebuilds pytrees around placeholders, such as vmap's axes: those are not checked.
        if isinstance(self.prior, Prior):
            for method in self.needs:
                if not self.prior.provides(method):
                    raise InputError(
                        f"{type(self).__name__} needs a prior with {method}(), "
                        f"which {type(self.prior).__name__} lacks"
                    )

    @property
    def likelihood(self) -> Likelihood:
        return self.prior.likelihood

    def init(self, arms: Arms, evidence: Evidence | None = None) -> State:
        return self.prior.condition(arms, evidence)

    def update(self, state: State, arm: ArrayLike, reward: ArrayLike) -> State:
        return self.prior.update(state, arm, reward)

    def unless_stale(self, key: jax.Array, state: State, scores: jax.Array) -> jax.Array:
        """Deterministic `scores` or, once their leader has many pulls pending, a posterior draw.

        Such scores cannot move until rewards return, so they would give a whole batch to one arm.
        """
        if state.pending is None:
            return scores
        return jnp.where(is_stale(state, scores), self.prior.sample(key, state), scores)

    def estimates(self, key: jax.Array, state: State) -> jax.Array:
        """The posterior means, `[K]`: exact where the prior has them, else from samples."""
        if self.prior.provides("mean"):
            return self.prior.mean(state)
        keys = jax.random.split(key, _DRAWS_PER_ESTIMATE)
        return jax.lax.map(lambda key: self.prior.sample(key, state), keys).mean(axis=0)


def is_stale(state: State, scores: jax.Array) -> jax.Array:
    """Whether the leader of these `scores` `[K]` has many pulls pending, beside those answered."""
    assert state.pending is not None
    leader = jnp.argmax(jnp.where(state.arms.available, scores, -jnp.inf))
    return state.pending[leader] > _TRUSTED_PENDING_SHARE * state.evidence.count[leader]


def rounds_left(state: State, horizon: ArrayLike | None) -> jax.Array:
    """After this one. With no `horizon`, or past it, the run is taken to be half over."""
    return rounds_after(state.started.sum(), 0 if horizon is None else horizon, state.arms.size)


def rounds_after(played: jax.Array, horizon: ArrayLike, arms: ArrayLike) -> jax.Array:
    """`rounds_left` once so many are `played`, where a `horizon` of 0 is none."""
    return jnp.where(played < horizon, horizon - played - 1, played + arms)
