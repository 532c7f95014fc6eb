"""A denoiser that reads each arm's own evidence, and gives each arm a mixture."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxbandits.core.evidence import ArmIndex

_SMALL = nn.initializers.normal(0.01)


class Summary(NamedTuple):
    """What the trunk makes of the evidence: `factors` and `doubt` are `[W]`, the rest `[K]`."""

    factors: jax.Array
    doubt: jax.Array
    predicted: jax.Array
    shift: jax.Array
    share: jax.Array
    residual: jax.Array


class EvidenceNetwork(nn.Module):
    """A trunk over all arms, then a small head that every arm shares.

    The trunk is an unrolled solver for a factor model's posterior mean, with an MLP correcting each
    pass. Started from the history's principal components it knows the linear structure at once;
    from random weights, training stalled for thousands of steps before finding small groups.

    Everything is in standard units. An arm's evidence arrives as what it does to a Gaussian fitted
    to that arm alone: the `shift` of its mean and the `share` of its variance removed. Both are 0
    for an arm never pulled.

    Attributes:
        num_arms: K.
        width: The trunk's factors, W.
        passes: Of the solver.
        components: M.
        head_width: Of the head.
    """

    num_arms: int
    width: int = 96
    passes: int = 3
    components: int = 6
    head_width: int = 24

    def setup(self) -> None:
        self.loadings = self.param("loadings", _SMALL, (self.num_arms, self.width))
        self.gains = self.param("gains", nn.initializers.constant(0.4), (self.passes, self.width))
        self.corrections = [
            nn.Sequential([nn.Dense(self.width), nn.silu, nn.Dense(self.width, kernel_init=_SMALL)])
            for _ in range(self.passes)
        ]
        self.arm_kernel = self.param("arm_kernel", _SMALL, (self.num_arms, self.width))
        self.arm_bias = self.param("arm_bias", _SMALL, (self.num_arms, self.head_width))
        self.task_layer = nn.Dense(self.head_width, kernel_init=_SMALL)
        self.head_input = nn.Dense(self.head_width, use_bias=False)
        self.head_hidden = nn.Dense(self.head_width)
        self.head_output = nn.Dense(3 * self.components, kernel_init=_SMALL)
        self.follows = self.param("follows", nn.initializers.constant(0.5), (self.components,))

    def __call__(
        self, shift: jax.Array, share: jax.Array, loc: jax.Array, std: jax.Array, top: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """`head` on the `trunk`, for every arm."""
        return self.head(self.trunk(shift, share, std), loc, std, top, slice(None))

    def trunk(self, shift: jax.Array, share: jax.Array, std: jax.Array) -> Summary:
        """Reads every arm's `shift` and `share`, given its `std` over the history; all `[K]`."""
        residual = shift = 5 * jnp.tanh(shift / 5)
        reader = self.loadings / std[:, None] ** 2
        doubt = 1 / (1 + share @ (reader * self.loadings))  # Each factor's variance, roughly.
        factors = jnp.zeros(self.width)
        for gain, correction in zip(self.gains, self.corrections, strict=True):
            step = doubt * (residual @ reader)
            factors = (
                factors + gain * step + correction(jnp.concatenate([factors, step, 1 - doubt]))
            )
            predicted = self.loadings @ factors
            residual = shift - share * predicted
        return Summary(factors, doubt, predicted, shift, share, residual)

    def head(
        self, summary: Summary, loc: jax.Array, std: jax.Array, top: jax.Array, arms: ArmIndex
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The (logits, loc, log std) of the factors of some `arms` `[A]`, each `[M, A]`.

        Args:
            summary: From `trunk`.
            loc: Each arm's mean over the history, `[K]`.
            std: And its standard deviation, `[K]`.
            top: And its ceiling, `[K]`.
            arms: Indices, or a slice.
        """
        factors, doubt, predicted, shift, share, residual = summary
        expected = (loc + predicted)[arms]
        unexplained = self.loadings[arms] ** 2 @ doubt / std[arms] ** 2
        own = [column[arms] for column in (shift, share, residual, loc, std)]
        inputs = jnp.column_stack([expected, unexplained, self.arm_kernel[arms] @ factors, *own])
        task = self.task_layer(jnp.concatenate([factors, 1 - doubt]))
        hidden = nn.relu(self.head_input(inputs) + self.arm_bias[arms] + task)
        logits, offset, log_std = jnp.split(
            self.head_output(nn.relu(self.head_hidden(hidden))).T, 3
        )
        # A component may follow the prediction, or stay put on a value that many tasks share.
        start = jnp.linspace(-1, 1, self.components)[:, None]
        centres = jnp.outer(self.follows, expected) + start + offset
        # The best arm is often at its ceiling, too rarely for a free component to settle there.
        is_top = jnp.arange(self.components)[:, None] == self.components - 1
        centres = jnp.where(is_top, top[arms] + offset / 20, centres)
        logits, log_std = logits - is_top, log_std - 1.5 * is_top
        # Bounded, so that enough of an arm's own rewards always overrule its factor.
        return 10 * jnp.tanh(logits / 5), centres, 2.75 * jnp.tanh(log_std + 0.5) - 2.25
