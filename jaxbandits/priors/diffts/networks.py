"""Denoisers. Any Flax module that maps (x `[K]`, level) to `[K]` can stand in for these."""

import functools
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.compilation import narrow_product, on_cpu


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
        skip: How the input is added to the output. A network narrower than the arms cannot pass
            each arm's own value through, nor take its noise back out, so the gate, which depends
            on the level, matters.
    """

    width: int = 128
    depth: int = 2
    skip: Literal["gated", "ungated", "none"] = "gated"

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
        gate = nn.Dense(1)(embedding) if self.skip == "gated" else float(self.skip == "ungated")
        return output + gate * noisy


class ChannelConv(nn.Module):
    """A zero-padded dilated convolution of `[channels, length]`, as one matrix product.

    With a handful of channels this is several times faster on a CPU than `nn.Conv`, since the
    long axis stays innermost. The bias is a row of ones: added afterwards, it doubles the time.
    """

    features: int
    taps: int = 1
    dilation: int = 1
    use_bias: bool = True

    @nn.compact
    def __call__(self, signal: jax.Array) -> jax.Array:
        length = signal.shape[-1]
        reach = self.dilation * (self.taps // 2)
        padded = jnp.pad(signal, ((0, 0), (reach, reach))) if reach else signal
        shifted = [padded[:, i : i + length] for i in range(0, 2 * reach + 1, self.dilation)]
        parts = shifted + [jnp.ones((1, length))] * self.use_bias
        init = nn.initializers.he_normal(in_axis=-1, out_axis=-2)
        kernel = self.param("kernel", init, (self.features, sum(map(len, parts))))
        if on_cpu():
            return kernel @ jnp.concatenate(parts)
        # Tap by tap, a convolution fuses with its shifts and with the gates after it.
        taps = jnp.split(kernel, np.cumsum([len(part) for part in parts[:-1]], dtype=int), axis=1)
        return functools.reduce(jnp.add, map(narrow_product, taps, parts, strict=True))


class UNetDenoiser(nn.Module):
    """The paper's network (Appendix C), read as a DiffWave-style stack.

    A dense layer to `channels` x `length`, gated residual blocks of dilated convolutions with
    the level's embedding added, and a dense layer from their summed skips back to the arms.

    Attributes:
        channels: Of each block.
        length: Of each channel.
        blocks: Each has twice the dilation of the one before.
        rectified: Puts a ReLU after the first layer and before the last, as files of format 1 have.
    """

    channels: int = 6
    length: int = 128
    blocks: int = 5
    rectified: bool = False

    @nn.compact
    def __call__(self, noisy: jax.Array, level: jax.Array) -> jax.Array:
        embedding = LevelEmbedding(64)(level)
        at_ends = nn.relu if self.rectified else jnp.asarray
        hidden = at_ends(nn.Dense(self.channels * self.length)(noisy)).reshape(self.channels, -1)
        skips = jnp.zeros_like(hidden)
        for block in range(self.blocks):
            shifted = hidden + nn.Dense(self.channels)(embedding)[:, None]
            convolved = ChannelConv(2 * self.channels, taps=3, dilation=2**block)(shifted)
            gate, content = convolved[: self.channels], convolved[self.channels :]
            # The sigmoid, written with tanh, which XLA computes faster.
            gated = (0.5 + 0.5 * jnp.tanh(0.5 * gate)) * jnp.tanh(content)
            # A bias here would only repeat the next block's shift and the last layer's bias.
            mixed = ChannelConv(2 * self.channels, use_bias=False)(gated)
            residual, skip = mixed[: self.channels], mixed[self.channels :]
            hidden, skips = (hidden + residual) / 2**0.5, skips + skip
        hidden = at_ends(ChannelConv(self.channels)(skips / self.blocks**0.5))
        return nn.Dense(len(noisy), kernel_init=nn.initializers.zeros)(hidden.ravel())
