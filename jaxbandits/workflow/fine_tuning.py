"""Fine-tuning a text encoder under a Beta-Bernoulli head, each at its own learning rate (E.4)."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxbandits.core.history import ItemHistory
from jaxbandits.core.likelihoods.bernoulli import beta_binomial_log_pmf
from jaxbandits.core.progress import Progress, silent
from jaxbandits.core.pytree import Params
from jaxbandits.priors.psar.beta_nn import fit_neural_beta_prior
from jaxbandits.priors.training.loop import TrainingConfig, train

DEFAULT_TRAINING = TrainingConfig(
    steps=1000, batch_size=32, learning_rate=1e-4, weight_decay=0.01, steps_per_check=50, patience=4
)


def fine_tune_encoder(
    key: jax.Array,
    encoder: nn.Module,
    params: Params,
    tokens: tuple[np.ndarray, np.ndarray],
    history: ItemHistory,
    *,
    encoder_learning_rate: float,
    config: TrainingConfig = DEFAULT_TRAINING,
    progress: Progress = silent,
) -> Params:
    """The encoder's tuned variables. The head is first fitted to the frozen embeddings.

    Args:
        key: Random key.
        encoder: Maps (ids, mask) to embeddings `[B, H]`.
        params: Its pretrained variables.
        tokens: (ids, mask) of the items' texts, both `[N, T]`.
        history: The items, with their frozen embeddings `[N, H]` as features.
        encoder_learning_rate: The head learns at the configuration's rate.
        config: How to train.
        progress: Told of the training steps done.
    """
    head_key, train_key = jax.random.split(key)
    head, _ = fit_neural_beta_prior(
        head_key, history.replace(features=_standardized(history.features))
    )

    def loss(params: Params, key: jax.Array, items: ItemHistory) -> jax.Array:
        embeddings = encoder.bind(params["encoder"])(*jnp.unstack(items.features, axis=1))
        alpha, beta = head.network.bind(params["head"]).encode(_standardized(embeddings))
        return -beta_binomial_log_pmf(alpha, beta, items.successes, items.trials).mean()

    encoder_config = dataclasses.replace(config, learning_rate=encoder_learning_rate)
    optimizer = optax.partition(
        {"encoder": encoder_config.optimizer(), "head": config.optimizer()},
        {"encoder": "encoder", "head": "head"},
    )
    texts = history.replace(features=jnp.stack(tokens, axis=1).astype(jnp.int32))
    start = {"encoder": params, "head": head.params}
    tuned = train(train_key, loss, start, texts, config, optimizer=optimizer, progress=progress)
    return tuned.params["encoder"]


def _standardized(embeddings: jax.Array) -> jax.Array:
    """By the batch's own statistics, since a step can move embeddings more than they differ."""
    variance = embeddings.var(axis=0) + 1e-8
    return (embeddings - embeddings.mean(axis=0)) / jnp.sqrt(variance * embeddings.shape[1])
