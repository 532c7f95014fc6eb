"""The compiled steps of a live decision. Each can start from the evidence alone."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxbandits.core.evidence import Evidence
from jaxbandits.core.policy import Arms, Policy, State
from jaxbandits.core.prior import Prior
from jaxbandits.rules.thompson import Thompson


class Snapshot(NamedTuple):
    """A live problem as arrays. `pulls`, `total` and `pending` are `[K]`; see `State`.

    `cache` is the prior's for this evidence, or None if it is to be built afresh.
    """

    arms: Arms
    pulls: jax.Array
    total: jax.Array
    pending: jax.Array | None
    cache: Any = None

    @property
    def evidence(self) -> Evidence:
        """The rewards so far."""
        return Evidence.of(self.pulls, self.total)

    def state(self, policy: Policy) -> State:
        """The state that the policy would have reached."""
        if self.cache is None:
            return policy.init(self.arms, self.evidence).replace(pending=self.pending)
        return (
            Policy().init(self.arms, self.evidence).replace(pending=self.pending, cache=self.cache)
        )


class Beliefs(NamedTuple):
    """Each arm's posterior, all `[K]`.

    Attributes:
        mean: Of the arm's mean reward.
        low: The lower end of its central interval.
        high: The upper end.
        best: The probability of being the best available arm.
    """

    mean: jax.Array
    low: jax.Array
    high: jax.Array
    best: jax.Array


@jax.jit
def cache_after(prior: Prior, snapshot: Snapshot, arm: jax.Array, reward: jax.Array) -> Any:
    """The prior's cache after one more reward, which for some costs far less than building it."""
    return prior.update(snapshot.state(Thompson(prior)), arm, reward).cache


@jax.jit
def choose(seed: jax.Array, policy: Policy, snapshot: Snapshot) -> jax.Array:
    """One arm. Here and below, `seed` is the data of a random key."""
    return policy.choose(_key(seed), snapshot.state(policy))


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

    pending = jnp.zeros_like(snapshot.pulls) if state.pending is None else state.pending
    return jax.lax.scan(assign, pending, (jax.random.split(_key(seed), len(lots)), lots))[1]


@partial(jax.jit, static_argnames="count")
def rank(seed: jax.Array, policy: Policy, snapshot: Snapshot, count: int) -> jax.Array:
    """`count` different arms: the policy's choice, then its choice among the rest, and so on."""
    state, key = snapshot.state(policy), _key(seed)

    def take(available: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        # One key throughout, so that Thompson sampling ranks a single draw.
        arm = policy.choose(key, state.replace(arms=state.arms.replace(available=available)))
        return available.at[arm].set(False), arm

    return jax.lax.scan(take, state.arms.available, length=count)[1]


@partial(jax.jit, static_argnames=("draws", "level"))
def beliefs(seed: jax.Array, prior: Prior, snapshot: Snapshot, draws: int, level: float) -> Beliefs:
    """Exact where the prior has marginals; `best`, and the rest otherwise, come from `draws`."""
    state = prior.condition(snapshot.arms, snapshot.evidence)
    samples = prior.draw(_key(seed), state, draws)
    offered = jnp.where(snapshot.arms.available, samples, -jnp.inf)
    wins = offered == offered.max(axis=1, keepdims=True)
    best = jnp.mean(wins / wins.sum(axis=1, keepdims=True), axis=0)
    tails = ((1 - level) / 2, (1 + level) / 2)
    if prior.provides("marginals"):
        marginals = prior.marginals(state)
        return Beliefs(
            marginals.mean, marginals.quantile(tails[0]), marginals.quantile(tails[1]), best
        )
    low, high = jnp.quantile(samples, jnp.array(tails), axis=0)
    return Beliefs(samples.mean(axis=0), low, high, best)


def _key(seed: jax.Array) -> jax.Array:
    return jax.random.wrap_key_data(seed, impl="threefry2x32")
