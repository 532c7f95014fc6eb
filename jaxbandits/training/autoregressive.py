"""Pretraining a sequence model on past items (Algorithm 2 of the autoregressive paper)."""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxbandits.errors import InputError
from jaxbandits.history import ItemHistory
from jaxbandits.networks.sequence import FlexibleNN, SequenceModel
from jaxbandits.priors.autoregressive import AutoregressivePrior
from jaxbandits.progress import Progress, silent
from jaxbandits.training.loop import TrainingConfig, TrainingCurve, train

Resampling = Literal["shuffle", "bootstrap"]

DEFAULT_TRAINING = TrainingConfig(
    steps=4000, batch_size=256, learning_rate=3e-3, weight_decay=0.01, steps_per_check=200
)

_LONGEST_DEFAULT_LENGTH = 2000
_SCORED_POSITIONS = 16


class Sequences(NamedTuple):
    """One resampled reward sequence per item. All are `[T, N]`.

    Attributes:
        successes: The 1s before each position.
        probability: The chance that the position's own reward is 1, given the item's counts.
        valid: False past the end of an item's sequence.
    """

    successes: jax.Array
    probability: jax.Array
    valid: jax.Array


def resample_sequences(
    key: jax.Array, items: ItemHistory, length: int, resampling: Resampling = "shuffle"
) -> Sequences:
    """Draws `length` rewards in turn from each item's observed ones.

    "bootstrap" draws with replacement (line 3 of Algorithm 2). That adds an item's sampling noise
    to its rate, and so widens the learned prior when items have few trials. "shuffle" draws
    without replacement and stops when the trials run out, which has no such bias.
    """
    if resampling not in ("shuffle", "bootstrap"):
        raise InputError(f'resampling must be "shuffle" or "bootstrap", not {resampling!r}')

    def draw(seen: jax.Array, inputs: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, Sequences]:
        position, uniform = inputs
        if resampling == "bootstrap":
            probability, valid = items.rates, jnp.ones(seen.shape, bool)
        else:
            left = items.trials - position
            probability, valid = (items.successes - seen) / jnp.maximum(left, 1), left > 0
        return seen + (uniform < probability), Sequences(seen, probability, valid)

    uniforms = jax.random.uniform(key, (length, len(items)))
    return jax.lax.scan(draw, jnp.zeros(len(items)), (jnp.arange(length), uniforms))[1]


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

    A step scores a few positions of each sequence, log-uniformly spaced because the early ones
    say most about the prior, against the next reward's probability instead of its draw. Neither
    changes the best model; both cut the gradient's cost and noise.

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
    split_key, init_key, train_key = jax.random.split(key, 3)
    training, validation = history.split(split_key, config.validation_fraction)

    def loss(params: Any, key: jax.Array, items: ItemHistory) -> jax.Array:
        sequence_key, position_key = jax.random.split(key)
        spacing = jax.random.uniform(position_key, (_SCORED_POSITIONS, len(items)))
        trials = jnp.minimum(((length + 1) ** spacing - 1).astype(jnp.int32), length - 1)
        scored = jax.tree.map(
            lambda column: jnp.take_along_axis(column, trials, axis=0),
            resample_sequences(sequence_key, items, length, resampling),
        )
        logit = model.apply(params, items.features, scored.successes, trials.astype(jnp.float32))
        losses = optax.sigmoid_binary_cross_entropy(logit, scored.probability)
        return jnp.sum(losses * scored.valid) / jnp.maximum(scored.valid.sum(), 1)

    first = training.take(np.arange(1))
    params = jax.jit(model.init)(init_key, first.features, first.successes, first.trials)
    params, curve = train(train_key, loss, params, training, validation, config, progress=progress)
    return AutoregressivePrior(params, model), curve
