"""The compiled steps of a live decision.

Counts are arguments and not shapes, so that a batch of another size compiles nothing.
"""

import dataclasses
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxbandits.core.evidence import Evidence
from jaxbandits.core.policy import Arms, Policy, State
from jaxbandits.core.prior import Prior
from jaxbandits.rules.base import Rule
from jaxbandits.rules.gittins import Gittins

MOST_LOTS = 2000  # A larger batch is assigned in this many equal lots.
_NEAR = 0.2  # Of the rounds left.
_Probe = tuple[jax.Array, jax.Array, jax.Array, jax.Array]
_Pair = tuple[jax.Array, jax.Array]
_Outcome = tuple[jax.Array, "Packed[State]"]
T = TypeVar("T")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Packed(Generic[T]):
    """A pytree that is flat already. To flatten one in Python takes longer than a choice does."""

    leaves: list[jax.Array]
    tree: Any = dataclasses.field(metadata={"static": True})

    @staticmethod
    def of(value: T) -> "Packed[T]":
        """The inverse of `opened`."""
        return Packed(*jax.tree.flatten(value))

    def opened(self) -> T:
        """The pytree."""
        return jax.tree.unflatten(self.tree, self.leaves)


class Snapshot(NamedTuple):
    """A live problem as arrays. The last arms may be padding, never on offer.

    Attributes:
        arms: On offer.
        sums: The count, the total and any further statistics, `[2 + S, K]`.
    """

    arms: Arms
    sums: np.ndarray

    def state(self, policy: Policy) -> State:
        """The state that the policy would have reached."""
        return policy.init(self.arms, Evidence.of(self.sums[0], self.sums[1], self.sums[2:]))


class Turn(NamedTuple):
    """What a choice depends on besides the rule and its last state, in few arrays.

    Attributes:
        seed: Two words. The choices that follow in the same call count up the second.
        numbers: The horizon or 0; the number of arms without padding; and an arm with its reward
            that the state still lacks, or NaN.
        offer: Whether each arm is available and, if any pulls are pending, those: `[1 or 2, K]`.
    """

    seed: np.ndarray
    numbers: np.ndarray
    offer: np.ndarray

    def begun(self, packed: Packed[Rule], last: Packed[State]) -> tuple[Rule, State, Packed[State]]:
        """The rule, the state to choose in, and that state as the next turn is to find it."""
        rule, (arm, reward) = packed.opened(), self.numbers[2:]
        state = rule.update(last.opened(), arm.astype(jnp.int32), reward)
        arms = state.arms.replace(available=self.offer[0] > 0)
        pending = self.offer[1] if len(self.offer) > 1 else None
        return rule, state.replace(arms=arms, pending=pending), Packed.of(state)

    def left(self, played: jax.Array) -> jax.Array:
        """The rounds after this one. Left to itself, a rule would count the padding as arms."""
        horizon, arms = self.numbers[:2]
        return jnp.where(played < horizon, horizon - played - 1, played + arms)

    def timed(self, rule: Rule, state: State, later: ArrayLike = 0) -> Rule:
        """The rule, which in this state looks as far ahead as it would so many pulls `later`."""
        if not hasattr(rule, "horizon"):
            return rule
        played = state.started.sum()
        return rule.replace(horizon=played + 1 + self.left(played + later))

    def choose(self, rule: Rule, state: State, later: ArrayLike = 0) -> jax.Array:
        """The rule's choice, with the random key of so many choices `later`."""
        key = key_of(self.seed + jnp.array([0, later], jnp.uint32))
        return self.timed(rule, state).choose(key, state)


class _Undrawn(Prior):
    """Shows where a rule would use a draw, without the cost of one."""

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        return jnp.full(state.arms.size, jnp.nan)


def is_stale(key: jax.Array, state: State, scores: jax.Array) -> jax.Array:
    """Whether a rule would use a draw in place of these deterministic `scores`."""
    return jnp.isnan(Rule(_Undrawn()).unless_stale(key, state, scores)[0])


class _Solved(Rule):
    """`Gittins` with its `index` `[K]` known. It draws only once that is stale."""

    index: jax.Array

    def scores(self, key: jax.Array, state: State) -> jax.Array:
        is_due = is_stale(key, state, self.index)
        return jax.lax.cond(
            is_due,
            lambda: self.prior.sample(key, state).astype(self.index.dtype),
            lambda: self.index,
        )


def _solved(rule: Gittins, turn: Turn, state: State, lots: jax.Array) -> tuple[Rule, jax.Array]:
    """The rule with its index solved once, and for how many of the `lots` that holds.

    Pending pulls move the index only through the rounds left. Where those change little, and the
    same arms lead at both ends, no other can lead in between by as much as the solver's tolerance.
    """
    still = state.replace(pending=None)
    waiting = state.started.sum() - still.started.sum() + jnp.cumsum(lots) - lots
    left = turn.left(still.started.sum() + waiting)
    is_near = (lots > 0) & (jnp.abs(left - left[0]) <= _NEAR * left[0])

    def leaders(index: jax.Array) -> jax.Array:
        index = jnp.where(state.arms.available, index, -jnp.inf)
        return index == index.max()

    def probe(carry: _Probe) -> _Probe:
        first, count, is_first, _ = carry
        timed = turn.timed(rule, still, waiting[jnp.where(is_first, 0, count - 1)])
        index = timed.scores(key_of(turn.seed), still).astype(first.dtype)
        holds = ~is_first & jnp.all(leaders(index) == leaders(first))
        count = jnp.where(is_first | holds, count, count // 2)
        return jnp.where(is_first, index, first), count, jnp.array(False), holds | (count == 1)

    count = jnp.argmin(jnp.append(is_near, False))
    start = jnp.zeros_like(state.evidence.count), count, jnp.array(True), jnp.array(False)
    index, count, _, _ = jax.lax.while_loop(lambda carry: ~carry[3], probe, start)
    return _Solved(rule.prior, index), count


@jax.jit
def condition(rule: Packed[Rule], snapshot: Snapshot) -> Packed[State]:
    """The state from the evidence alone. For some priors, to follow one reward costs far less."""
    return Packed.of(snapshot.state(rule.opened()))


@jax.jit
def choose(packed: Packed[Rule], last: Packed[State], turn: Turn) -> _Outcome:
    """One arm."""
    rule, state, kept = turn.begun(packed, last)
    return turn.choose(rule, state), kept


@jax.jit
def split(packed: Packed[Rule], last: Packed[State], turn: Turn, lots: jax.Array) -> _Outcome:
    """Arms for the first one or more `lots` of pulls, each chosen with those before it pending.

    Both are `[MOST_LOTS]`. The lots end with 0s, and the arms with -1s.
    """
    (rule, state, kept), count = turn.begun(packed, last), jnp.count_nonzero(lots)
    if isinstance(rule, Gittins):
        rule, count = _solved(rule, turn, state, lots)

    def assign(index: jax.Array, carry: _Pair) -> _Pair:
        pending, arms = carry
        arm = turn.choose(rule, state.replace(pending=pending), index)
        return pending + lots[index] * (jnp.arange(len(pending)) == arm), arms.at[index].set(arm)

    start = state.pending, jnp.full(len(lots), -1, jnp.int32)
    return jax.lax.fori_loop(0, count, assign, start)[1], kept


@jax.jit
def rank(packed: Packed[Rule], last: Packed[State], turn: Turn, count: jax.Array) -> _Outcome:
    """`[K]`, of which the first `count` are the rule's choice, its choice among the rest, ..."""
    rule, state, kept = turn.begun(packed, last)

    def take(index: jax.Array, carry: _Pair) -> _Pair:
        available, arms = carry
        # One key throughout, so that Thompson sampling ranks a single draw.
        arm = turn.choose(rule, state.replace(arms=state.arms.replace(available=available)))
        return available.at[arm].set(False), arms.at[index].set(arm)

    start = state.arms.available, jnp.zeros(state.arms.size, jnp.int32)
    return jax.lax.fori_loop(0, count, take, start)[1], kept


def key_of(seed: ArrayLike) -> jax.Array:
    """The random key with this data."""
    return jax.random.wrap_key_data(jnp.asarray(seed), impl="threefry2x32")
