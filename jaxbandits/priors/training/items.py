"""What training has in common for every network that reads items' features."""

import jax

from jaxbandits.core.history import ItemHistory
from jaxbandits.core.progress import Progress
from jaxbandits.core.pytree import Params
from jaxbandits.priors.training.loop import Loss, TrainingConfig, TrainingCurve, train

_NOISE_PER_FEATURE = 4.0
_NEGLIGIBLE_NOISE = 0.01


def train_on_items(
    key: jax.Array,
    loss: Loss[ItemHistory],
    params: Params,
    history: ItemHistory,
    config: TrainingConfig,
    progress: Progress,
) -> tuple[Params, TrainingCurve]:
    """`train`, with noise on the features that grows with their number per item.

    For a linear model that is ridge regression. Without it, a network memorises 768 text features
    long before it has learned how to weigh rewards.
    """
    items, features = history.features.shape
    noise_share = _NOISE_PER_FEATURE * features / items
    noise_std = history.features.std(axis=0) * min(noise_share, 1) ** 0.5

    def noisy_loss(params: Params, key: jax.Array, batch: ItemHistory) -> jax.Array:
        noise_key, loss_key = jax.random.split(key)
        noise = noise_std * jax.random.normal(noise_key, batch.features.shape)
        return loss(params, loss_key, batch.replace(features=batch.features + noise))

    fitted = loss if noise_share < _NEGLIGIBLE_NOISE else noisy_loss
    return train(key, fitted, params, history, config, validation_loss=loss, progress=progress)[:2]
