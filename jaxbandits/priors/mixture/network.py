"""Networks whose output is a mixture over an arm's mean."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.marginals.base import Marginals
from jaxbandits.priors.training.layers import FeatureLayer, Head

_WIDE_SPREADS = 5.0
_IMAGINED_ITEMS = 50


class MixtureNetwork(nn.Module):
    """From an item's features `[..., D]` to a mixture over its mean, `[M + 2, ...]`.

    The last two components are fixed. One ignores the features, and weighs more the shorter the
    history. The other is light and wide, so that an item unlike all others is still learned.

    Attributes:
        centre: Of the history's means; for binary rewards, of their log odds.
        spread: Their standard deviation, likewise.
        history_size: The items that it learns from. Few cannot justify a narrow component.
        components: M.
        width: Units per hidden layer.
    """

    centre: float = 0.0
    spread: float = 1.0
    history_size: int = 1000
    components: int = 3
    width: int = 50

    @nn.compact
    def __call__(self, features: jax.Array, rewards: type[Likelihood]) -> Marginals:
        hidden = FeatureLayer(self.width)(features)
        outputs = Head(depth=2, outputs=3 * self.components + 1)(hidden)
        logits, offset, log_std = jnp.split(outputs[1:], 3)
        # The components start side by side, and one output moves them all together.
        ones = jnp.ones(features.shape[:-1])
        loc = jnp.linspace(-ones, ones, self.components) + offset + outputs[0]
        log_std = jnp.logaddexp(
            4 * jnp.tanh(log_std / 4) - jnp.log(2), jnp.log(3 / self.history_size**0.5)
        )
        learned = jnp.stack([nn.log_softmax(logits, axis=0), loc, log_std])

        doubt = _IMAGINED_ITEMS / (_IMAGINED_ITEMS + self.history_size)
        zeros = jnp.zeros_like(learned[0, :1])
        logits = jnp.concatenate([learned[0] + jnp.log1p(-doubt), zeros + jnp.log(doubt)])
        loc, log_std = (jnp.concatenate([part, zeros]) for part in learned[1:])
        fitted = rewards.family.from_unconstrained(
            logits, self.centre + self.spread * loc, jnp.log(self.spread) + log_std
        )
        wide = rewards.family.vague(self.centre * ones, _WIDE_SPREADS * self.spread)
        return fitted.mixed_with(wide, jnp.log1p(-rewards.novelty), jnp.log(rewards.novelty))
