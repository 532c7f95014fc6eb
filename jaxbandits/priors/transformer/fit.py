"""Pretraining the transformer, with or without contexts (Algorithm 4)."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.history import ContextualHistory, ItemHistory
from jaxbandits.core.kinds import BINARY_ITEMS
from jaxbandits.core.progress import Progress, silent
from jaxbandits.core.pytree import Params
from jaxbandits.priors.psar.resampling import Resampling, next_reward_loss, resample_sequences
from jaxbandits.priors.recipe import PriorRecipe, on_items
from jaxbandits.priors.training.items import train_on_items
from jaxbandits.priors.training.loop import TrainingConfig, TrainingCurve
from jaxbandits.priors.transformer.network import OutcomeTransformer
from jaxbandits.priors.transformer.prior import TransformerPrior

DEFAULT_TRAINING = TrainingConfig(
    steps=2000, batch_size=32, learning_rate=5e-3, weight_decay=0.01, steps_per_check=200
)


def fit_transformer_prior(
    key: jax.Array,
    history: ItemHistory,
    *,
    network: OutcomeTransformer | None = None,
    resampling: Resampling = "shuffle",
    training_length: int = 100,
    config: TrainingConfig = DEFAULT_TRAINING,
    progress: Progress = silent,
) -> tuple[TransformerPrior, TrainingCurve]:
    """Trains by Equation 7, scoring at each position the next reward of every context.

    Args:
        key: Random key.
        history: Past items; a `ContextualHistory` gives a contextual prior.
        network: By default an `OutcomeTransformer` for the history's contexts.
        resampling: See `resample_sequences`.
        training_length: The paper's T_train, and the prior's horizon until it is replaced.
        config: How to train.
        progress: Told of the training steps done.
    """
    shares = history.context_shares if isinstance(history, ContextualHistory) else jnp.ones(1)
    model = network or OutcomeTransformer(num_contexts=len(shares))
    init_key, train_key = jax.random.split(key)

    def loss(params: Params, key: jax.Array, items: ItemHistory) -> jax.Array:
        outcomes, _, left = resample_sequences(key, items, training_length, resampling)
        logits = jax.vmap(lambda *item: model.bind(params)(*item), (0, 1), 2)(
            items.features, outcomes[:-1]
        )
        return next_reward_loss(logits, left[:, 0::2], left[:, 1::2])

    params = jax.jit(model.init)(init_key, history.features[0], np.zeros(1, np.int32))
    params, curve = train_on_items(train_key, loss, params, history, config, progress)
    return TransformerPrior(params, shares, model, training_length), curve


TRANSFORMER = PriorRecipe(
    "transformer",
    BINARY_ITEMS,
    on_items(fit_transformer_prior),
    (TransformerPrior, OutcomeTransformer),
    DEFAULT_TRAINING,
    reads_order=True,
)
