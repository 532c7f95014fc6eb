"""Dense layers for the networks that read items' features."""

import flax.linen as nn
import jax
import jax.numpy as jnp


class Layer(nn.Module):
    """A dense layer from `[inputs, ...]` to `[width, ...]`; with no inputs, only its bias.

    Units come first here, since a CPU multiplies narrow layers twice as fast with the long batch
    innermost.
    """

    width: int
    starts_at_zero: bool = False

    @nn.compact
    def __call__(self, inputs: jax.Array) -> jax.Array:
        if len(inputs) == 0:
            bias = self.param("bias", nn.initializers.normal(0.1), (self.width,))
            return broadcastable(bias, inputs.ndim) + jnp.zeros(inputs.shape[1:])
        random = nn.initializers.lecun_normal(in_axis=-1, out_axis=-2)
        init = nn.initializers.zeros if self.starts_at_zero else random
        kernel = self.param("kernel", init, (self.width, len(inputs)))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        return flat_product(kernel, inputs) + broadcastable(bias, inputs.ndim)


def flat_product(kernel: jax.Array, inputs: jax.Array) -> jax.Array:
    """Over a flat batch, or XLA would copy the inputs into another layout for the gradient."""
    return (kernel @ inputs.reshape(len(inputs), -1)).reshape(-1, *inputs.shape[1:])


def broadcastable(units: jax.Array, rank: int) -> jax.Array:
    """`[width, ...]` with new axes after the first, to broadcast against an array of this rank."""
    return jnp.expand_dims(units, range(1, 1 + rank - units.ndim))


class FeatureLayer(Layer):
    """From features `[..., D]` to `[width, ...]`. D may be 0."""

    def __call__(self, features: jax.Array) -> jax.Array:
        return super().__call__(jnp.moveaxis(features, -1, 0))


class Head(nn.Module):
    """The rest of an MLP after its first linear layer: `[width, ...]` to `[outputs, ...]`.

    The output starts at 0, so a network starts at whatever base value is added to it.
    """

    depth: int
    outputs: int = 1

    @nn.compact
    def __call__(self, hidden: jax.Array) -> jax.Array:
        for _ in range(self.depth - 1):
            hidden = Layer(len(hidden))(nn.relu(hidden))
        return Layer(self.outputs, starts_at_zero=True)(nn.relu(hidden))
