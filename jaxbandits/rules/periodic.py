"""Playing a run whose level moves, as a live bandit would."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from jaxbandits.core.evidence import Evidence
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.periods import find_levels
from jaxbandits.core.policy import Arms, Policy, State


class _Cache(NamedTuple):
    """The wrapped policy's state, and the count and total as each period began, `[2, P, K]`."""

    inner: State
    marks: jax.Array


class Periodic(Policy):
    """At the start of each period, restarts `policy` on evidence with the levels taken out.

    Attributes:
        policy: Any that can start from evidence.
        rewards: Their kind.
        periods: P, in a run.
    """

    policy: Policy
    rewards: Likelihood
    periods: int = struct.field(pytree_node=False)

    @property
    def likelihood(self) -> Likelihood:
        return self.policy.likelihood

    def init(self, arms: Arms, evidence: Evidence | None = None) -> State:
        inner = self.policy.init(arms, evidence)
        return inner.replace(
            cache=_Cache(inner, jnp.zeros((2, self.periods, arms.size), jnp.float32))
        )

    def update(self, state: State, arm: ArrayLike, reward: ArrayLike) -> State:
        inner = self.policy.update(state.cache.inner, arm, reward)
        statistics = self.likelihood.statistics(reward)
        return state.replace(
            evidence=state.evidence.add(arm, reward, statistics),
            cache=state.cache._replace(inner=inner),
        )

    def new_period(self, state: State) -> State:
        evidence, (before, marks) = state.evidence, state.cache
        sums = jnp.stack([evidence.count, evidence.total, *evidence.seen.further])
        marks = jnp.concatenate([marks, sums[:2, None]], axis=1)
        counts, totals = jnp.diff(marks, axis=1)
        sums = find_levels(self.rewards, evidence.seen, counts, totals).applied(sums)
        inner = self.policy.init(state.arms, Evidence.of(sums[0], sums[1], sums[2:]))
        inner = jax.tree.map(lambda new, old: new.astype(old.dtype), inner, before)
        return state.replace(cache=_Cache(inner, marks[:, 1:]))

    def _inner(self, state: State) -> State:
        return state.cache.inner.replace(arms=state.arms, pending=state.pending)

    def scores(self, key: jax.Array, state: State) -> jax.Array:
        return self.policy.scores(key, self._inner(state))

    def estimates(self, key: jax.Array, state: State) -> jax.Array:
        return self.policy.estimates(key, self._inner(self.new_period(state)))
