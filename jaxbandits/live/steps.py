"""The compiled steps of a live decision. Each can start from the evidence alone.

Counts are arguments and not shapes, so that a batch of another size compiles nothing.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxbandits.core.evidence import Evidence
from jaxbandits.core.policy import Arms, Policy, State
from jaxbandits.core.prior import Prior
from jaxbandits.rules.base import Rule
from jaxbandits.rules.thompson import Thompson

MOST_LOTS = 2000  # A larger batch is assigned in this many equal lots.
_Pair = tuple[jax.Array, jax.Array]


class Snapshot(NamedTuple):
    """A live problem as arrays: see `State`. The last arms may be padding, never on offer.

    Attributes:
        arms: On offer.
        sums: The count, the total and any further statistics, `[2 + S, K]`.
        pending: `[K]`, or None.
        cache: The prior's for this evidence, or None if it is to be built afresh.
    """

    arms: Arms
    sums: np.ndarray
    pending: np.ndarray | None = None
    cache: object = None

    def state(self, policy: Policy) -> State:
        """The state that the policy would have reached."""
        evidence = Evidence.of(self.sums[0], self.sums[1], self.sums[2:])
        if self.cache is None:
            return policy.init(self.arms, evidence).replace(pending=self.pending)
        return Policy().init(self.arms, evidence).replace(pending=self.pending, cache=self.cache)


class Turn(NamedTuple):
    """What a choice depends on, besides the rule and the evidence.

    Attributes:
        seed: Two words. The choices that follow in the same call count up the second.
        run: The horizon, or 0 for none, and the number of arms without padding.
    """

    seed: np.ndarray
    run: np.ndarray

    def choose(self, rule: Rule, state: State, later: ArrayLike = 0) -> jax.Array:
        """The rule's choice, with the random key of so many choices `later`."""
        if hasattr(rule, "horizon"):  # Left to itself, a rule would count the padding as arms.
            played, (horizon, arms) = state.started.sum(), self.run
            rule = rule.replace(horizon=jnp.where(played < horizon, horizon, 2 * played + arms + 1))
        return rule.choose(key_of(self.seed + jnp.array([0, later], jnp.uint32)), state)


@jax.jit
def cache_after(prior: Prior, snapshot: Snapshot, arm: jax.Array, reward: jax.Array) -> object:
    """The prior's cache after one more reward, which for some costs far less than building it."""
    return prior.update(snapshot.state(Thompson(prior)), arm, reward).cache


@jax.jit
def choose(rule: Rule, turn: Turn, snapshot: Snapshot) -> jax.Array:
    """One arm."""
    return turn.choose(rule, snapshot.state(rule))


@jax.jit
def split(rule: Rule, turn: Turn, snapshot: Snapshot, lots: jax.Array) -> jax.Array:
    """An arm for each of the `lots` of pulls, each chosen with those before it pending.

    Both are `[MOST_LOTS]`, and end at the first lot of 0.
    """
    state = snapshot.state(rule)

    def assign(index: jax.Array, carry: _Pair) -> _Pair:
        pending, arms = carry
        arm = turn.choose(rule, state.replace(pending=pending), index)
        return pending + lots[index] * (jnp.arange(len(pending)) == arm), arms.at[index].set(arm)

    start = state.pending, jnp.zeros(len(lots), jnp.int32)
    return jax.lax.fori_loop(0, jnp.count_nonzero(lots), assign, start)[1]


@jax.jit
def rank(rule: Rule, turn: Turn, snapshot: Snapshot, count: jax.Array) -> jax.Array:
    """`[K]`, of which the first `count` are the rule's choice, its choice among the rest, ..."""
    state = snapshot.state(rule)

    def take(index: jax.Array, carry: _Pair) -> _Pair:
        available, arms = carry
        # One key throughout, so that Thompson sampling ranks a single draw.
        arm = turn.choose(rule, state.replace(arms=state.arms.replace(available=available)))
        return available.at[arm].set(False), arms.at[index].set(arm)

    start = state.arms.available, jnp.zeros(state.arms.size, jnp.int32)
    return jax.lax.fori_loop(0, count, take, start)[1]


def key_of(seed: jax.Array) -> jax.Array:
    """The random key with this data."""
    return jax.random.wrap_key_data(seed, impl="threefry2x32")
