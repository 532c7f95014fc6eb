"""A causal transformer over one item's (context, reward) outcomes, with a key-value cache."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxbandits.priors.training.layers import FeatureLayer


class Memory(NamedTuple):
    """One layer's keys and values, each `[heads, head size, slots]`."""

    keys: jax.Array
    values: jax.Array


class _Block(nn.Module):
    """Pre-norm attention and MLP, split so that the caller decides what is attended to."""

    width: int
    heads: int

    def setup(self) -> None:
        self.attention_norm, self.mlp_norm = nn.LayerNorm(), nn.LayerNorm()
        self.projection = nn.Dense(3 * self.width)
        self.mixer = nn.Dense(self.width)
        self.mlp = nn.Sequential([nn.Dense(2 * self.width), nn.relu, nn.Dense(self.width)])

    def project(self, hidden: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Scaled queries, keys and values, each `[..., heads, head size]`."""
        projected = self.projection(self.attention_norm(hidden))
        query, key, value = (
            part.reshape(*hidden.shape[:-1], self.heads, -1) for part in jnp.split(projected, 3, -1)
        )
        return query / query.shape[-1] ** 0.5, key, value

    def finish(self, hidden: jax.Array, attended: jax.Array) -> jax.Array:
        hidden = hidden + self.mixer(attended.reshape(hidden.shape))
        return hidden + self.mlp(self.mlp_norm(hidden))


class OutcomeTransformer(nn.Module):
    """Reads an item's features, then its outcomes, and predicts the next reward in each context.

    There is no positional embedding: outcomes are exchangeable, and the share of attention left
    for the features' token tells how many have been seen. A cache slot is therefore just a place
    to keep a token, and slots may be filled in any order.

    Attributes:
        num_contexts: C; 1 gives a sequence model without contexts.
        width: Of the residual stream.
        depth: Layers.
        heads: Per layer.
    """

    num_contexts: int = 1
    width: int = 32
    depth: int = 2
    heads: int = 2

    def setup(self) -> None:
        self.feature_layer = FeatureLayer(self.width)
        self.embed = nn.Embed(2 * self.num_contexts, self.width)
        self.blocks = [_Block(self.width, self.heads) for _ in range(self.depth)]
        self.readout = nn.Sequential([nn.LayerNorm(), nn.Dense(self.num_contexts)])

    def __call__(self, features: jax.Array, outcomes: jax.Array) -> jax.Array:
        """Logits `[T + 1, C]` after the features `[D]` and after each of the outcomes `[T]`."""
        hidden = jnp.vstack([self.feature_layer(features), self.embed(outcomes)])
        causal = jnp.tri(len(hidden), dtype=bool)
        for block in self.blocks:
            query, key, value = block.project(hidden)
            weights = nn.softmax(
                jnp.where(causal, jnp.einsum("qhd,khd->hqk", query, key), -jnp.inf)
            )
            hidden = block.finish(hidden, jnp.einsum("hqk,khd->qhd", weights, value))
        return self.readout(hidden)

    def start(self, features: jax.Array, slots: int) -> tuple[jax.Array, tuple[Memory, ...]]:
        """The logits `[C]` before any outcome, and a cache with the features in slot 0."""
        empty = jnp.zeros((self.heads, self.width // self.heads, slots))
        memories = (Memory(empty, empty),) * self.depth
        return self._read(self.feature_layer(features), memories, jnp.zeros(slots, bool), 0)

    def extend(
        self, outcome: jax.Array, memories: tuple[Memory, ...], filled: jax.Array, slot: jax.Array
    ) -> tuple[jax.Array, tuple[Memory, ...]]:
        """The logits `[C]` and cache after one more outcome, which attends to the `filled` slots.

        The outcome is kept in `slot`, unless that is already filled.
        """
        return self._read(self.embed(outcome), memories, filled, slot)

    def _read(
        self,
        hidden: jax.Array,
        memories: tuple[Memory, ...],
        filled: jax.Array,
        slot: jax.Array | int,
    ) -> tuple[jax.Array, tuple[Memory, ...]]:
        visible = filled | (jnp.arange(len(filled)) == slot)

        def keep(stored: jax.Array, new: jax.Array) -> jax.Array:
            kept = jnp.where(filled[slot], stored[..., slot], new)
            return jax.lax.dynamic_update_index_in_dim(stored, kept, slot, axis=-1)

        updated = []
        for block, memory in zip(self.blocks, memories, strict=True):
            query, key, value = block.project(hidden)
            memory = Memory(keep(memory.keys, key), keep(memory.values, value))
            scores = jnp.einsum("hd,hdk->hk", query, memory.keys)
            weights = nn.softmax(jnp.where(visible, scores, -jnp.inf))
            hidden = block.finish(hidden, jnp.einsum("hk,hdk->hd", weights, memory.values))
            updated.append(memory)
        return self.readout(hidden), tuple(updated)
