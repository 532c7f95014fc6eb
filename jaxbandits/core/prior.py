"""What a prior is."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxbandits.core.evidence import Evidence
from jaxbandits.core.marginals.base import Marginals
from jaxbandits.core.policy import Arms, Policy, State
from jaxbandits.core.pytree import Node

_DRAWS_AT_ONCE = 25


class Prior(Node):
    """Base of every prior over the arms' means. A subclass needs only `sample`.

    The posterior is the pair of a prior and a `State`. Weights stay in the prior, so a batch of
    states does not copy them.
    """

    @property
    def is_binary(self) -> bool:
        """Whether it is for rewards of 0 or 1. A `noise_std` of None says so."""
        return getattr(self, "noise_std", True) is None

    def condition(self, arms: Arms, evidence: Evidence | None = None) -> State:
        """The posterior's state after `evidence`; with none, the prior's own."""
        state = Policy().init(arms, evidence)
        return state.replace(cache=self.build_cache(state))

    def update(self, state: State, arm: ArrayLike, reward: ArrayLike) -> State:
        """The posterior's state after one more reward, or unchanged if it cannot be one.

        Compiled code cannot raise, and a NaN, or 0.5 in a binary model, must not spoil the rest.
        """
        is_valid = ((reward == 0) | (reward == 1)) if self.is_binary else jnp.isfinite(reward)
        cache = jax.tree.map(
            lambda new, old: old if new is old else jnp.where(is_valid, new, old),
            self.update_cache(state, arm, reward),
            state.cache,
        )
        return state.replace(
            evidence=state.evidence.add(arm, jnp.where(is_valid, reward, jnp.nan)), cache=cache
        )

    def build_cache(self, state: State) -> Any:
        """Work worth keeping between rounds, from the arms and evidence of `state`."""
        return None

    def update_cache(self, state: State, arm: ArrayLike, reward: ArrayLike) -> Any:
        """The cache after a reward that the evidence of `state` does not hold yet."""
        return state.cache

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        """One joint draw of the arms' means from the posterior, `[K]`."""
        raise NotImplementedError

    def draw(self, key: jax.Array, state: State, count: int) -> jax.Array:
        """`count` samples, `[count, K]`, made a few at a time so that memory stays bounded."""
        # A divisor, since a remainder would be compiled separately.
        batch = max(size for size in range(1, _DRAWS_AT_ONCE + 1) if count % size == 0)
        return jax.lax.map(
            lambda key: self.sample(key, state), jax.random.split(key, count), batch_size=batch
        )

    def mean(self, state: State) -> jax.Array:
        """The posterior means, `[K]`. Only priors that have them without sampling define this."""
        raise NotImplementedError

    def marginals(self, state: State) -> Marginals:
        """Each arm's own posterior, `[M, K]`. Optional, like `mean`."""
        raise NotImplementedError

    @classmethod
    def provides(cls, method: str) -> bool:
        """Whether this kind of prior defines an optional method, such as "mean"."""
        return getattr(cls, method, None) is not getattr(Prior, method, None)


class BinaryPrior(Prior):
    """Base of the priors that only suit rewards of 0 or 1."""

    @property
    def is_binary(self) -> bool:
        return True
