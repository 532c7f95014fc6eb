"""Training a mixture network by the exact marginal likelihood of each item's rewards."""

from typing import Any

import jax
import numpy as np

from jaxbandits.core.history import ItemHistory
from jaxbandits.core.progress import Progress, silent
from jaxbandits.priors.beta import fit_beta_prior
from jaxbandits.priors.gaussian.diagonal import fit_item_gaussian
from jaxbandits.priors.mixture.network import MixtureNetwork
from jaxbandits.priors.mixture.prior import MixturePrior
from jaxbandits.priors.training.items import train_on_items
from jaxbandits.priors.training.loop import TrainingConfig, TrainingCurve

DEFAULT_TRAINING = TrainingConfig(
    steps=2000,
    batch_size=256,
    learning_rate=3e-3,
    weight_decay=0.01,
    steps_per_check=25,
    patience=20,
)


def fit_mixture_prior(
    key: jax.Array,
    history: ItemHistory,
    noise_std: float | None = None,
    *,
    config: TrainingConfig = DEFAULT_TRAINING,
    progress: Progress = silent,
) -> tuple[MixturePrior, TrainingCurve]:
    """Learns a mixture of Betas or, given `noise_std`, of Gaussians for real-valued rewards."""
    if noise_std is None:
        single = fit_beta_prior(history)
        shapes = np.array([single.alpha, single.beta])
        centre, spread = np.log(shapes[0] / shapes[1]), np.sqrt(np.sum(1 / shapes))
    else:
        normal = fit_item_gaussian(history, noise_std)
        centre, spread = normal.loc, normal.scale
    network = MixtureNetwork(
        noise_std is None, float(centre), float(spread), round(history.weights().sum())
    )
    init_key, train_key = jax.random.split(key)

    def loss(params: Any, key: jax.Array, items: ItemHistory) -> jax.Array:
        prior: Any = network.apply(params, items.features)
        return -prior.given(items.rates, items.trials, noise_std)[1].mean()

    params = jax.jit(network.init)(init_key, history.features[:1])
    params, curve = train_on_items(train_key, loss, params, history, config, progress)
    return MixturePrior(params, network, noise_std), curve
