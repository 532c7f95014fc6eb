"""Denoisers. Any Flax module that maps (x `[K]`, level) to `[K]` can stand in for these."""

import flax.linen as nn
import jax
import jax.numpy as jnp


class LevelEmbedding(nn.Module):
    """Sinusoids of the level through one hidden layer, `[width]`."""

    width: int

    @nn.compact
    def __call__(self, level: jax.Array) -> jax.Array:
        angles = level * jnp.geomspace(1, 1e-3, 16)
        return nn.silu(nn.Dense(self.width)(jnp.concatenate([jnp.sin(angles), jnp.cos(angles)])))


class MLPDenoiser(nn.Module):
    """A residual MLP.

    Attributes:
        width: Units per layer.
        depth: Residual layers after the first.
        input_skip: Adds the input to the output, by a gate that depends on the level.
    """

    width: int = 128
    depth: int = 2
    input_skip: bool = False

    @nn.compact
    def __call__(self, noisy: jax.Array, level: jax.Array) -> jax.Array:
        embedding = LevelEmbedding(32)(level)

        def modulated(hidden: jax.Array) -> jax.Array:
            scale, shift = jnp.split(
                nn.Dense(2 * self.width, kernel_init=nn.initializers.zeros)(embedding), 2
            )
            return nn.Dense(self.width, use_bias=False)(hidden) * (1 + scale) + shift

        hidden = nn.relu(modulated(noisy))
        for _ in range(self.depth):
            hidden = hidden + nn.relu(modulated(hidden))
        output = nn.Dense(len(noisy), kernel_init=nn.initializers.zeros)(hidden)
        return output + nn.Dense(1)(embedding) * noisy if self.input_skip else output


class ChannelConv(nn.Module):
    """A zero-padded dilated convolution of `[channels, length]`, as one matrix product.

    With a handful of channels this is several times faster on a CPU than `nn.Conv`, since the
    long axis stays innermost.
    """

    features: int
    taps: int = 1
    dilation: int = 1

    @nn.compact
    def __call__(self, signal: jax.Array) -> jax.Array:
        channels, length = signal.shape
        init = nn.initializers.he_normal(in_axis=-1, out_axis=-2)
        kernel = self.param("kernel", init, (self.features, self.taps * channels))
        bias = self.param("bias", nn.initializers.zeros, (self.features, 1))
        reach = self.dilation * (self.taps // 2)
        padded = jnp.pad(signal, ((0, 0), (reach, reach)))
        starts = range(0, 2 * reach + 1, self.dilation)
        return kernel @ jnp.concatenate([padded[:, i : i + length] for i in starts]) + bias


class UNetDenoiser(nn.Module):
    """The paper's network (Appendix C), read as a DiffWave-style stack.

    A dense layer to `channels` x `length`, gated residual blocks of dilated convolutions with
    the level's embedding added, and a dense layer from their summed skips back to the arms.
    """

    channels: int = 6
    length: int = 128
    blocks: int = 5

    @nn.compact
    def __call__(self, noisy: jax.Array, level: jax.Array) -> jax.Array:
        embedding = LevelEmbedding(64)(level)
        hidden = nn.relu(nn.Dense(self.channels * self.length)(noisy)).reshape(self.channels, -1)
        skips = jnp.zeros_like(hidden)
        for block in range(self.blocks):
            shifted = hidden + nn.Dense(self.channels)(embedding)[:, None]
            convolved = ChannelConv(2 * self.channels, taps=3, dilation=2**block)(shifted)
            gate, content = jnp.split(convolved, 2)
            # The sigmoid, written with tanh, which XLA computes faster.
            gated = (0.5 + 0.5 * jnp.tanh(0.5 * gate)) * jnp.tanh(content)
            residual, skip = jnp.split(ChannelConv(2 * self.channels)(gated), 2)
            hidden, skips = (hidden + residual) / 2**0.5, skips + skip
        hidden = nn.relu(ChannelConv(self.channels)(skips / self.blocks**0.5))
        return nn.Dense(len(noisy), kernel_init=nn.initializers.zeros)(hidden.ravel())
