"""Networks whose output is a mixture over an arm's mean."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxbandits.marginals import BetaMarginals, GaussianMarginals, Marginals, mixture_from
from jaxbandits.networks.sequence import FeatureLayer, Head

_WIDE_SHARE = 0.002
_WIDE_SPREADS = 5.0


class MixtureNetwork(nn.Module):
    """From an item's features `[..., D]` to a mixture over its mean, `[M + 1, ...]`.

    The last component is light, wide and fixed, so that an item unlike any in the history is
    still learned.

    Attributes:
        binary: Betas for binary rewards, or Gaussians.
        centre: Of the history's means; for binary rewards, of their log odds.
        spread: Their standard deviation, likewise.
        components: M.
        width: Units per hidden layer.
    """

    binary: bool = True
    centre: float = 0.0
    spread: float = 1.0
    components: int = 3
    width: int = 50

    @nn.compact
    def __call__(self, features: jax.Array) -> Marginals:
        hidden = FeatureLayer(self.width)(features)
        outputs = Head(depth=2, outputs=3 * self.components + 1)(hidden)
        logits, offset, log_std = jnp.split(outputs[..., 1:], 3, axis=-1)
        # The components start side by side, and one output moves them all together.
        loc = jnp.linspace(-1, 1, self.components) + offset + outputs[..., :1]
        log_std = 4 * jnp.tanh(log_std / 4) + jnp.log(self.spread / 2)
        parts = (jnp.moveaxis(x, -1, 0) for x in (logits, self.centre + self.spread * loc, log_std))
        learned = mixture_from(*parts, binary=self.binary)  # type: ignore[misc]

        ones = jnp.ones(features.shape[:-1])
        wide: Marginals = (
            BetaMarginals.single(ones, ones)
            if self.binary
            else GaussianMarginals.single(
                self.centre * ones, (_WIDE_SPREADS * self.spread) ** 2 * ones
            )
        )
        return learned.mixed_with(wide, jnp.log1p(-_WIDE_SHARE), jnp.log(_WIDE_SHARE))
