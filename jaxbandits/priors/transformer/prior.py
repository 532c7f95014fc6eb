"""A transformer as a prior: Thompson sampling on it is PS-AR with contexts (Algorithm 5)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from jaxbandits.core.errors import InputError
from jaxbandits.core.evidence import Evidence
from jaxbandits.core.policy import Arms, State
from jaxbandits.core.prior import BinaryPrior
from jaxbandits.core.pytree import Params
from jaxbandits.priors.transformer.network import Memory, OutcomeTransformer


class _Row(NamedTuple):
    """One arm's row of the table of rewards. Slot 0 holds its features and slot t round t.

    Attributes:
        logits: For the next reward in each context, `[C]`.
        memories: The key-value cache.
        filled: Which slots hold a token, `[T + 1]`.
        successes: Per context, over the filled slots, `[C]`.
    """

    logits: jax.Array
    memories: tuple[Memory, ...]
    filled: jax.Array
    successes: jax.Array


class _Table(NamedTuple):
    """Every arm's row, and the context of each round so far, `[T + 1]`."""

    rows: _Row
    contexts: jax.Array


class TransformerPrior(BinaryPrior):
    """Imputes every reward that an arm is missing up to the horizon, by cached generation.

    Attributes:
        params: The network's variables.
        context_shares: `[C]`, the law that the contexts of future rounds are drawn from.
        network: The sequence model.
        horizon: T. Rewards of later rounds are not read.
    """

    params: Params
    context_shares: jax.Array
    network: OutcomeTransformer = struct.field(pytree_node=False)
    horizon: int = struct.field(pytree_node=False, default=100)

    def condition(self, arms: Arms, evidence: Evidence | None = None) -> State:
        """Evidence has no order, so it is replayed with each arm's successes evenly spread."""
        state = super().condition(arms)
        if evidence is None:
            return state
        if self.network.num_contexts > 1:
            raise InputError("evidence has no contexts: replay the rewards through `update`")
        ends = jnp.cumsum(evidence.count)

        def replay(index: jax.Array, state: State) -> State:
            arm = jnp.searchsorted(ends, index, side="right")
            due = (state.evidence.count[arm] + 1) * evidence.mean[arm]
            return self.update(state, arm, due - state.evidence.total[arm] >= 0.5)

        rounds = jnp.minimum(ends[-1], self.horizon).astype(jnp.int32)
        return jax.lax.fori_loop(0, rounds, replay, state).replace(evidence=evidence)

    def build_cache(self, state: State) -> _Table:
        slots = self.horizon + 1

        def start(features: jax.Array) -> _Row:
            logits, memories = self.network.bind(self.params).start(features, slots)
            return _Row(logits, memories, jnp.arange(slots) == 0, jnp.zeros_like(logits))

        return _Table(jax.vmap(start)(state.arms.features), jnp.zeros(slots, jnp.int32))

    def _fill(self, row: _Row, slot: jax.Array, context: jax.Array, reward: ArrayLike) -> _Row:
        """The row with this reward in `slot`, unless the slot already has one."""
        outcome = 2 * context + jnp.asarray(reward, jnp.int32)
        logits, memories = self.network.bind(self.params).extend(
            outcome, row.memories, row.filled, slot
        )
        is_new = ~row.filled[slot]
        return _Row(
            logits=jnp.where(is_new, logits, row.logits),
            memories=memories,
            filled=row.filled | (jnp.arange(len(row.filled)) == slot),
            successes=row.successes + is_new * reward * jax.nn.one_hot(context, len(logits)),
        )

    def update_cache(self, state: State, arm: ArrayLike, reward: ArrayLike) -> _Table:
        rows, contexts = state.cache
        this_round = state.evidence.count.sum().astype(jnp.int32) + 1
        row = self._fill(
            jax.tree.map(lambda leaf: leaf[arm], rows), this_round, state.context, reward
        )
        # An index past the end is dropped, which is how rounds past the horizon go unread.
        target = jnp.where(this_round <= self.horizon, arm, state.arms.size)
        rows = jax.tree.map(lambda old, new: old.at[target].set(new, mode="drop"), rows, row)
        return _Table(rows, contexts.at[this_round].set(state.context, mode="drop"))

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        """Lines 4 to 9: each arm's mean over the rounds that have the current context."""
        context_key, reward_key = jax.random.split(key)
        rows, past = state.cache
        slots = jnp.arange(self.horizon + 1)
        this_round = state.evidence.count.sum() + 1
        future = jax.random.categorical(
            context_key, jnp.log(self.context_shares), shape=slots.shape
        )
        contexts = jnp.select(
            [slots < this_round, slots == this_round], [past, state.context], future
        )

        def impute(rows: _Row, inputs: tuple[jax.Array, ...]) -> tuple[_Row, None]:
            slot, context, uniforms = inputs
            rewards = uniforms < jax.nn.sigmoid(rows.logits[:, context])
            return jax.vmap(self._fill, (0, None, None, 0))(rows, slot, context, rewards), None

        uniforms = jax.random.uniform(reward_key, (self.horizon, state.arms.size))
        imputed, _ = jax.lax.scan(impute, rows, (slots[1:], contexts[1:], uniforms))
        return imputed.successes[:, state.context] / jnp.sum(contexts[1:] == state.context)

    def mean(self, state: State) -> jax.Array:
        """The probability that the next reward is 1, in the current context."""
        return jax.nn.sigmoid(state.cache.rows.logits[:, state.context])
