"""The compiled steps of a live decision.

Counts are arguments and not shapes, so that a batch of another size compiles nothing.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxbandits.core.evidence import Evidence
from jaxbandits.core.policy import Arms, Policy, State
from jaxbandits.live.leaders import leaders, leading_index
from jaxbandits.live.programs import program
from jaxbandits.rules.base import Rule, is_stale, rounds_after
from jaxbandits.rules.gittins import Gittins

MOST_LOTS = 2000  # A larger batch is assigned in this many equal lots.
_NEAR = 0.2  # Of the rounds left.
_HEAD = 8  # The words of a message before its rows.
_Probe = tuple[jax.Array, jax.Array, jax.Array, jax.Array]
_Pair = tuple[jax.Array, jax.Array]
Changes = list[jax.Array | None]
_Outcome = tuple[jax.Array, Changes, jax.Array]  # Arms, the changes to `last`, and `index`.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Packed[T]:
    """A pytree that is flat already. To flatten one in Python takes longer than a choice does."""

    leaves: list[jax.Array]
    tree: Any = dataclasses.field(metadata={"static": True})

    @staticmethod
    def of(value: T) -> Packed[T]:
        """The inverse of `opened`."""
        return Packed(*jax.tree.flatten(value))

    def opened(self) -> T:
        """The pytree."""
        return jax.tree.unflatten(self.tree, self.leaves)

    def changes_to(self, value: T) -> Changes:
        """Its leaves, or None for those that are these. A step would copy any that it returns."""
        pairs = zip(self.tree.flatten_up_to(value), self.leaves, strict=True)
        return [None if new is old else new for new, old in pairs]

    def changed(self, changes: Changes) -> Packed[T]:
        """The inverse of `changes_to`."""
        pairs = zip(changes, self.leaves, strict=True)
        return Packed([old if new is None else new for new, old in pairs], self.tree)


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
    """What a choice depends on besides the rule and the evidence of its last state.

    Attributes:
        seed: Two words. The choices that follow in the same call count up the second.
        horizon: Or 0.
        arms: Their number, without padding.
        arm: That of a reward which the last state still lacks.
        reward: That reward, or NaN.
        choices: How many are wanted.
        lot: The pulls that each stands for.
        available: `[K]`.
        pending: `[K]`.
    """

    seed: Any
    horizon: Any
    arms: Any
    arm: Any
    reward: Any
    choices: Any
    lot: Any
    available: Any
    pending: Any

    def message(self, places: int) -> np.ndarray:
        """All of it in one array, with padding: each array that is sent to a step has a price."""
        message, rows = np.zeros(_HEAD + 2 * places, np.float32), (_HEAD, _HEAD + places)
        message[2:_HEAD] = self[1:-2]
        for start, row in zip(rows, self[-2:], strict=True):
            message[start : start + len(row)] = row
        words = message.view(np.uint32)
        words[:2] = self.seed
        return words

    @classmethod
    def of(cls, message: jax.Array) -> Turn:
        """The inverse of `message`."""
        floats = jax.lax.bitcast_convert_type(message, jnp.float32)
        horizon, arms, arm, reward, choices, lot = floats[2:_HEAD]
        available, pending = floats[_HEAD:].reshape(2, -1)
        arm, choices = arm.astype(jnp.int32), choices.astype(jnp.int32)
        return cls(message[:2], horizon, arms, arm, reward, choices, lot, available > 0, pending)

    def begun(self, packed: Packed[Rule], last: Packed[State]) -> tuple[Rule, State, Changes]:
        """The rule, the state to choose in, and what the next turn is to find changed."""
        rule = packed.opened()
        state = rule.update(last.opened(), self.arm, self.reward)
        arms = state.arms.replace(available=self.available)
        return rule, state.replace(arms=arms, pending=self.pending), last.changes_to(state)

    def left(self, state: State, later: ArrayLike = 0) -> jax.Array:
        """The rounds left, so many pulls `later`. A rule would count the padding as arms."""
        return rounds_after(state.started.sum() + later, self.horizon, self.arms)

    def choose(self, rule: Rule, state: State, later: ArrayLike = 0) -> jax.Array:
        """The rule's choice, with the random key of so many choices `later`."""
        if hasattr(rule, "horizon"):
            rule = rule.replace(horizon=state.started.sum() + 1 + self.left(state))
        return rule.choose(key_of(self.seed + jnp.array([0, later], jnp.uint32)), state)


class _Solved(Rule):
    """`Gittins` with its `index` `[K]` known. It draws only once that is stale."""

    index: jax.Array

    def scores(self, key: jax.Array, state: State) -> jax.Array:
        if state.pending is None:
            return self.index
        return jax.lax.cond(
            is_stale(state, self.index),
            lambda: self.prior.sample(key, state).astype(self.index.dtype),
            lambda: self.index,
        )


def _solver(rule: Gittins, turn: Turn, state: State) -> Callable[[ArrayLike, jax.Array], jax.Array]:
    """The `leading_index` so many pulls later, given the last one."""
    marginals, kappa = rule.prior.marginals(state), rule.kappa
    assert kappa is not None
    return lambda later, last: leading_index(
        marginals, kappa * turn.left(state, later), turn.available, last
    )


def _lasting_index(rule: Gittins, turn: Turn, state: State, last: jax.Array) -> _Pair:
    """The index, and for how many of the turn's choices it holds.

    Pending pulls move the index only through the rounds left. Where those change little, and the
    same arms lead at both ends, no other can lead in between by as much as the solver's tolerance.
    """
    solve = _solver(rule, turn, state)

    def probe(carry: _Probe) -> _Probe:
        first, count, is_first, _ = carry
        index = solve(jnp.where(is_first, 0, count - 1) * turn.lot, first)
        holds = ~is_first & jnp.all(leaders(index) == leaders(first))
        count = jnp.where(is_first | holds, count, count // 2)
        return jnp.where(is_first, index, first), count, jnp.array(False), holds | (count == 1)

    count = jnp.minimum(turn.choices, 1 + _NEAR * turn.left(state) / turn.lot).astype(jnp.int32)
    start = last, count, jnp.array(True), jnp.array(False)
    return jax.lax.while_loop(lambda carry: ~carry[3], probe, start)[:2]


@program
def condition(rule: Packed[Rule], snapshot: Snapshot) -> Packed[State]:
    """The state from the evidence alone. For some priors, to follow one reward costs far less."""
    return Packed.of(snapshot.state(rule.opened()))


@program
def choose(
    packed: Packed[Rule], last: Packed[State], index: jax.Array, sent: jax.Array
) -> _Outcome:
    """One arm, while no pull is pending. Here and below, `sent` is a `Turn.message`."""
    turn = Turn.of(sent)
    rule, state, changes = turn.begun(packed, last)
    state = state.replace(pending=None)
    if isinstance(rule, Gittins):
        index = _solver(rule, turn, state)(0, index)
        rule = _Solved(rule.prior, index)
    return turn.choose(rule, state), changes, index


@program
def split(packed: Packed[Rule], last: Packed[State], index: jax.Array, sent: jax.Array) -> _Outcome:
    """Arms for the first one or more lots, each chosen with those before it pending.

    They are `[MOST_LOTS]`, and end with -1s.
    """
    turn = Turn.of(sent)
    (rule, state, changes), count = turn.begun(packed, last), turn.choices
    if isinstance(rule, Gittins):
        index, count = _lasting_index(rule, turn, state, index)
        rule = _Solved(rule.prior, index)

    def assign(number: jax.Array, carry: _Pair) -> _Pair:
        pending, arms = carry
        arm = turn.choose(rule, state.replace(pending=pending), number)
        return pending + turn.lot * (jnp.arange(len(pending)) == arm), arms.at[number].set(arm)

    start = turn.pending, jnp.full(MOST_LOTS, -1, jnp.int32)
    return jax.lax.fori_loop(0, count, assign, start)[1], changes, index


@program
def rank(packed: Packed[Rule], last: Packed[State], index: jax.Array, sent: jax.Array) -> _Outcome:
    """`[K]`, of which the first are the rule's choice, its choice among the rest, and so on."""
    turn = Turn.of(sent)
    rule, state, changes = turn.begun(packed, last)

    def take(place: jax.Array, carry: _Pair) -> _Pair:
        available, arms = carry
        # One key throughout, so that Thompson sampling ranks a single draw.
        arm = turn.choose(rule, state.replace(arms=state.arms.replace(available=available)))
        return available.at[arm].set(False), arms.at[place].set(arm)

    start = turn.available, jnp.zeros(state.arms.size, jnp.int32)
    return jax.lax.fori_loop(0, turn.choices, take, start)[1], changes, index


def key_of(seed: ArrayLike) -> jax.Array:
    """The random key with this data."""
    return jax.random.wrap_key_data(jnp.asarray(seed), impl="threefry2x32")
