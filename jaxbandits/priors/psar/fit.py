"""Pretraining a sequence model on past items (Algorithm 2 of the autoregressive paper)."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.history import ItemHistory
from jaxbandits.core.kinds import BINARY_ITEMS
from jaxbandits.core.progress import Progress, silent
from jaxbandits.core.pytree import Params
from jaxbandits.priors.psar.networks import FlexibleNN, SequenceModel
from jaxbandits.priors.psar.prior import AutoregressivePrior
from jaxbandits.priors.psar.resampling import Resampling, next_reward_loss, resample_sequences
from jaxbandits.priors.recipe import PriorRecipe, on_items
from jaxbandits.priors.training.items import train_on_items
from jaxbandits.priors.training.loop import TrainingConfig, TrainingCurve

DEFAULT_TRAINING = TrainingConfig(
    steps=4000, batch_size=256, learning_rate=3e-3, weight_decay=0.01, steps_per_check=200
)

_LONGEST_DEFAULT_LENGTH = 2000
_SCORED_POSITIONS = 16


def fit_autoregressive_prior(
    key: jax.Array,
    history: ItemHistory,
    *,
    network: SequenceModel | None = None,
    resampling: Resampling = "shuffle",
    training_length: int | None = None,
    config: TrainingConfig = DEFAULT_TRAINING,
    progress: Progress = silent,
) -> tuple[AutoregressivePrior, TrainingCurve]:
    """Trains a sequence model by the cross-entropy of each next reward.

    A step scores only a few positions of each sequence, log-uniformly spaced because the early
    ones say most about the prior. That changes the cost, not the best model.

    Args:
        key: Random key.
        history: Past items; their trials may differ.
        network: A `FlexibleNN` by default.
        resampling: See `resample_sequences`.
        training_length: The paper's T_train. By default the most trials of any item, up to 2,000.
        config: How to train.
        progress: Told of the training steps done.
    """
    model = network or FlexibleNN()
    length = training_length or int(min(np.max(history.trials), _LONGEST_DEFAULT_LENGTH))
    init_key, train_key = jax.random.split(key)
    history = history.pooled()

    def loss(params: Params, key: jax.Array, items: ItemHistory) -> jax.Array:
        sequence_key, position_key = jax.random.split(key)
        spacing = jax.random.uniform(position_key, (_SCORED_POSITIONS, len(items)))
        trials = jnp.minimum(((length + 1) ** spacing - 1).astype(jnp.int32), length - 1)
        sequences = resample_sequences(sequence_key, items, length, resampling)
        seen, left = (
            jnp.take_along_axis(counts, trials[:, None], axis=0)
            for counts in (sequences.seen, sequences.left)
        )
        logit = model.bind(params)(items.features, seen[:, 1], trials.astype(jnp.float32))
        return next_reward_loss(logit, left[:, 0], left[:, 1])

    first = history.take(np.arange(1))
    params = jax.jit(model.init)(init_key, first.features, first.successes, first.trials)
    params, curve = train_on_items(train_key, loss, params, history, config, progress)
    return AutoregressivePrior(params, model), curve


FLEXIBLE_NN = PriorRecipe(
    "flexible_nn",
    BINARY_ITEMS,
    on_items(fit_autoregressive_prior),
    (AutoregressivePrior, FlexibleNN),
    DEFAULT_TRAINING,
)
