"""Sequence models over binary rewards that read an item's features and its counts (E.1).

Each splits into `encode`, which depends only on the features and runs once per task, and
`next_logit`, which runs for every generated reward.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxbandits.core.compilation import narrow_product
from jaxbandits.priors.training.layers import FeatureLayer, Head, broadcastable


class SequenceModel(nn.Module):
    """Base of the models that PS-AR generates from."""

    def encode(self, features: jax.Array) -> Any:  # Each model has its own form.
        """All that `next_logit` needs of the features `[..., D]`."""
        raise NotImplementedError

    def next_logit(self, encoding: Any, successes: jax.Array, trials: jax.Array) -> jax.Array:
        """The log odds `[...]` that the next reward is 1."""
        raise NotImplementedError

    def __call__(self, features: jax.Array, successes: jax.Array, trials: jax.Array) -> jax.Array:
        return self.next_logit(self.encode(features), successes, trials)


class FlexibleNN(SequenceModel):
    """An MLP of the features and the summary (mean reward, 1 / (1 + trials)).

    Attributes:
        width: Units per hidden layer.
        depth: Hidden layers.
        summary_repeats: The paper feeds in this many copies of the summary. The copies' weights
            get equal gradients, so under Adam that is one copy scaled by their number.
        anchored: The MLP gives two pseudo-counts to add to the successes and failures, so its
            errors fade as trials grow. The paper's gives the log odds itself, and any small bias
            in them makes long generated sequences drift.
    """

    width: int = 50
    depth: int = 3
    summary_repeats: int = 10
    anchored: bool = True

    def setup(self) -> None:
        self.feature_layer = FeatureLayer(self.width)
        init = nn.initializers.normal(1 / self.summary_repeats)
        self.summary_kernel = self.param("summary_kernel", init, (self.width, 2))
        self.head = Head(self.depth, outputs=2 if self.anchored else 1)

    def encode(self, features: jax.Array) -> jax.Array:
        return self.feature_layer(features)

    def next_logit(self, encoding: jax.Array, successes: jax.Array, trials: jax.Array) -> jax.Array:
        mean = jnp.where(trials > 0, successes / jnp.where(trials > 0, trials, 1), 0.5)
        summary = jnp.stack([mean, 1 / (1 + trials)])
        hidden = narrow_product(self.summary_repeats * self.summary_kernel, summary)
        output = self.head(broadcastable(encoding, hidden.ndim) + hidden)
        if not self.anchored:
            return output[0]
        return _predictive_logit(jnp.exp(output[0]), jnp.exp(output[1]), successes, trials)


class BetaBernoulliNN(SequenceModel):
    """The posterior predictive of a Beta prior whose parameters are MLPs of the features.

    The paper ends each MLP with a ReLU, which can reach the invalid value 0 and is slow to reach
    the hundreds that rare clicks need. Here they give the log of a factor on `base`.

    Attributes:
        width: Units per hidden layer.
        depth: Hidden layers.
        base: The (alpha, beta) of the untrained network.
    """

    width: int = 50
    depth: int = 3
    base: tuple[float, float] = (1.0, 1.0)

    @nn.compact
    def encode(self, features: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Each item's (alpha, beta), both `[...]`."""
        log_odds, log_strength = (
            Head(self.depth)(FeatureLayer(self.width)(features))[0] for _ in range(2)
        )
        alpha, beta = self.base
        return alpha * jnp.exp(log_strength + log_odds), beta * jnp.exp(log_strength - log_odds)

    def next_logit(
        self, encoding: tuple[jax.Array, jax.Array], successes: jax.Array, trials: jax.Array
    ) -> jax.Array:
        return _predictive_logit(encoding[0], encoding[1], successes, trials)


def _predictive_logit(
    alpha: jax.Array, beta: jax.Array, successes: jax.Array, trials: jax.Array
) -> jax.Array:
    """Equation 20, as log odds."""
    return jnp.log((alpha + successes) / (beta + (trials - successes)))
