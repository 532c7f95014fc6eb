"""A denoiser that reads each arm's own evidence, and gives each arm a mixture."""

import flax.linen as nn
import jax
import jax.numpy as jnp


class EvidenceNetwork(nn.Module):
    """A trunk over all arms, then a small head that every arm shares.

    Everything is in standard units. An arm's evidence arrives as what it does to a Gaussian fitted
    to that arm alone: the `shift` of its mean and the `share` of its variance removed. Both are 0
    for an arm never pulled.

    Attributes:
        num_arms: K.
        width: Of the trunk.
        passes: Of the trunk. Each reads what the last one left unexplained, as a solver would.
        components: M.
        head_width: Of the head.
    """

    num_arms: int
    width: int = 128
    passes: int = 3
    components: int = 5
    head_width: int = 24

    def setup(self) -> None:
        arms, width = self.num_arms, self.width
        normal = nn.initializers.normal
        self.read_share = nn.Dense(width, kernel_init=normal(0.1))
        self.read_residual = nn.Dense(width, use_bias=False, kernel_init=normal(0.3))
        self.predict = nn.Dense(arms, use_bias=False, kernel_init=nn.initializers.zeros)
        self.blocks = [
            nn.Sequential([nn.Dense(width), nn.silu, nn.Dense(width, kernel_init=normal(0.03))])
            for _ in range(self.passes)
        ]
        self.arm_kernel = self.param("arm_kernel", normal(0.01), (arms, 2, width))
        self.arm_bias = self.param("arm_bias", normal(0.01), (arms, self.head_width))
        self.task_layer = nn.Dense(self.head_width, kernel_init=normal(0.01))
        self.head_input = nn.Dense(self.head_width, use_bias=False)
        self.head = nn.Sequential(
            [
                nn.relu,
                nn.Dense(self.head_width),
                nn.relu,
                nn.Dense(3 * self.components, kernel_init=normal(0.01)),
            ]
        )
        self.follows = self.param("follows", nn.initializers.constant(0.5), (self.components,))

    def __call__(
        self,
        shift: jax.Array,
        share: jax.Array,
        loc: jax.Array,
        std: jax.Array,
        arms: jax.Array | slice,
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The (logits, loc, log std) of the factors of some `arms` `[A]`, each `[M, A]`.

        Args:
            shift: `[K]`.
            share: `[K]`.
            loc: Each arm's mean over the history, `[K]`.
            std: And its standard deviation, `[K]`.
            arms: Indices.
        """
        shift = 5 * jnp.tanh(shift / 5)
        seen = share.sum()
        # Dense evidence would otherwise give inputs tens of times those of sparse evidence.
        damping = jax.lax.rsqrt(1 + seen / 8)
        coverage = self.read_share(share * damping) + jnp.log1p(seen) / 4
        hidden, predicted = jnp.zeros(self.width), jnp.zeros_like(shift)
        for block in self.blocks:
            residual = self.read_residual((shift - share * predicted) * damping)
            hidden = hidden + block(jnp.concatenate([hidden, residual, coverage]))
            predicted = self.predict(hidden) / 4

        expected = (loc + predicted)[arms]
        local = [
            expected,
            shift[arms],
            share[arms],
            (shift - share * predicted)[arms],
            loc[arms],
            std[arms],
        ]
        inputs = jnp.column_stack([*local, self.arm_kernel[arms] @ hidden])
        outputs = self.head(self.head_input(inputs) + self.arm_bias[arms] + self.task_layer(hidden))
        logits, offset, log_std = jnp.split(outputs.T, 3)
        # A component may follow the prediction, or stay put on a value that many tasks share.
        centres = (
            jnp.outer(self.follows, expected)
            + jnp.linspace(-1, 1, self.components)[:, None]
            + offset
        )
        # Bounded, so that enough of an arm's own rewards always overrule its factor.
        return 10 * jnp.tanh(logits / 5), centres, 2.75 * jnp.tanh(log_std + 0.5) - 2.25
