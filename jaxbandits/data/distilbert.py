"""DistilBERT (Sanh et al., 2019), without dropout.

Fields and layers keep the names that they have in published checkpoints, so a parameter's path
here is its name there.
"""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "gelu": functools.partial(nn.gelu, approximate=False),
    "relu": nn.relu,
}

_LayerNorm = functools.partial(nn.LayerNorm, epsilon=1e-12, use_fast_variance=False)


class DistilBert(nn.Module):
    """Encodes a text as the last layer's output at its first token.

    Attributes:
        vocab_size: The number of token ids.
        max_position_embeddings: The most tokens in a text.
        dim: H, the width of the output.
        hidden_dim: The width inside each feed-forward block.
        n_layers: The number of transformer layers.
        n_heads: Attention heads per layer.
        activation: A key of `ACTIVATIONS`.
    """

    vocab_size: int = 30522
    max_position_embeddings: int = 512
    dim: int = 768
    hidden_dim: int = 3072
    n_layers: int = 6
    n_heads: int = 12
    activation: str = "gelu"

    @nn.compact
    def __call__(self, token_ids: jax.Array, mask: jax.Array) -> jax.Array:
        """`token_ids` `[B, T]` and `mask` `[B, T]`, false on the trailing padding -> `[B, H]`."""
        embed = functools.partial(nn.Embed, features=self.dim)
        words = embed(self.vocab_size, name="embeddings.word_embeddings")
        positions = embed(self.max_position_embeddings, name="embeddings.position_embeddings")
        states = words(token_ids) + positions(jnp.arange(token_ids.shape[1]))
        states = _LayerNorm(name="embeddings.LayerNorm")(states)
        for index in range(self.n_layers):
            # Nothing reads the last layer's other tokens, so it skips them.
            queries = states[:, :1] if index == self.n_layers - 1 else states
            states = _Layer(
                self.n_heads, self.hidden_dim, self.activation, name=f"transformer.layer.{index}"
            )(queries, states, mask)
        return states[:, 0]


class _Layer(nn.Module):
    """Attention, then a feed-forward block; each is normalised after its residual sum."""

    n_heads: int
    hidden_dim: int
    activation: str

    @nn.compact
    def __call__(self, queries: jax.Array, states: jax.Array, mask: jax.Array) -> jax.Array:
        """`queries` `[B, Q, H]` attend to `states` `[B, T, H]` under `mask` -> `[B, Q, H]`."""
        dim = states.shape[-1]

        def heads(name: str, inputs: jax.Array) -> jax.Array:
            projected = nn.Dense(dim, name=f"attention.{name}")(inputs)
            return projected.reshape(*inputs.shape[:2], self.n_heads, dim // self.n_heads)

        attended = nn.dot_product_attention(
            heads("q_lin", queries),
            heads("k_lin", states),
            heads("v_lin", states),
            mask=mask[:, None, None, :],
        )
        attended = nn.Dense(dim, name="attention.out_lin")(attended.reshape(queries.shape))
        mixed = _LayerNorm(name="sa_layer_norm")(queries + attended)
        hidden = ACTIVATIONS[self.activation](nn.Dense(self.hidden_dim, name="ffn.lin1")(mixed))
        return _LayerNorm(name="output_layer_norm")(mixed + nn.Dense(dim, name="ffn.lin2")(hidden))
