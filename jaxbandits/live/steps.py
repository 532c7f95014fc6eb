"""The compiled steps of a live decision. Each can start from the evidence alone."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.evidence import Evidence
from jaxbandits.core.policy import Arms, Policy, State
from jaxbandits.core.prior import Prior
from jaxbandits.rules.thompson import Thompson


class Snapshot(NamedTuple):
    """A live problem as arrays: see `State`.

    Attributes:
        arms: On offer.
        sums: The count, the total and any further statistics, `[2 + S, K]`.
        pending: `[K]`, or None.
        cache: The prior's for this evidence, or None if it is to be built afresh.
    """

    arms: Arms
    sums: np.ndarray
    pending: np.ndarray | None
    cache: object = None

    def state(self, policy: Policy) -> State:
        """The state that the policy would have reached."""
        evidence = Evidence.of(self.sums[0], self.sums[1], self.sums[2:])
        if self.cache is None:
            return policy.init(self.arms, evidence).replace(pending=self.pending)
        return Policy().init(self.arms, evidence).replace(pending=self.pending, cache=self.cache)


@jax.jit
def cache_after(prior: Prior, snapshot: Snapshot, arm: jax.Array, reward: jax.Array) -> object:
    """The prior's cache after one more reward, which for some costs far less than building it."""
    return prior.update(snapshot.state(Thompson(prior)), arm, reward).cache


@jax.jit
def choose(seed: jax.Array, policy: Policy, snapshot: Snapshot) -> jax.Array:
    """One arm."""
    return policy.choose(key_of(seed), snapshot.state(policy))


@jax.jit
def split(seed: jax.Array, policy: Policy, snapshot: Snapshot, lots: jax.Array) -> jax.Array:
    """An arm for each of the `lots` `[L]` of pulls, each chosen with those before it pending."""
    state = snapshot.state(policy)

    def assign(
        pending: jax.Array, inputs: tuple[jax.Array, jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        key, lot = inputs
        arm = policy.choose(key, state.replace(pending=pending))
        return pending.at[arm].add(lot), arm

    pending = jnp.zeros_like(state.evidence.count) if state.pending is None else state.pending
    return jax.lax.scan(assign, pending, (jax.random.split(key_of(seed), len(lots)), lots))[1]


@partial(jax.jit, static_argnames="count")
def rank(seed: jax.Array, policy: Policy, snapshot: Snapshot, count: int) -> jax.Array:
    """`count` different arms: the policy's choice, then its choice among the rest, and so on."""
    state, key = snapshot.state(policy), key_of(seed)

    def take(available: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        # One key throughout, so that Thompson sampling ranks a single draw.
        arm = policy.choose(key, state.replace(arms=state.arms.replace(available=available)))
        return available.at[arm].set(False), arm

    return jax.lax.scan(take, state.arms.available, length=count)[1]


def key_of(seed: jax.Array) -> jax.Array:
    """The random key with this data."""
    return jax.random.wrap_key_data(seed, impl="threefry2x32")
