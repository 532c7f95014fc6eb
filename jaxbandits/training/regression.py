"""Training the neural-linear and ensemble baselines to predict items' rates."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxbandits.history import ItemHistory
from jaxbandits.networks.sequence import RateEnsemble
from jaxbandits.priors.regression import EnsemblePrior, NeuralLinear
from jaxbandits.progress import Progress, silent
from jaxbandits.sampling import host_generator
from jaxbandits.training.items import train_on_items
from jaxbandits.training.loop import TrainingConfig, TrainingCurve

# No weight decay: it would shrink the random prior networks, which must stay as they start.
DEFAULT_TRAINING = TrainingConfig(steps=1000, batch_size=100, learning_rate=1e-3)


def fit_ensemble(
    key: jax.Array,
    history: ItemHistory,
    *,
    network: RateEnsemble | None = None,
    config: TrainingConfig = DEFAULT_TRAINING,
    progress: Progress = silent,
) -> tuple[EnsemblePrior, TrainingCurve]:
    """Trains each member on its own bootstrap sample of the groups; a lone member sees them all."""
    model = network or RateEnsemble()
    init_key, bootstrap_key, train_key = jax.random.split(key, 3)
    size = int(history.group.max()) + 1
    draws = host_generator(bootstrap_key).multinomial(size, np.full(size, 1 / size), model.members)
    uses = jnp.asarray(draws.T if model.members > 1 else np.ones((size, 1)))

    def loss(params: Any, key: jax.Array, items: ItemHistory) -> jax.Array:
        losses = optax.sigmoid_binary_cross_entropy(
            model.apply(params, items.features), items.rates[:, None]
        )
        return (uses[items.group] * losses).mean()

    params = jax.jit(model.init)(init_key, history.features[0])
    params, curve = train_on_items(train_key, loss, params, history, config, progress)
    return EnsemblePrior(params, model), curve


def fit_neural_linear(
    key: jax.Array,
    history: ItemHistory,
    *,
    config: TrainingConfig = DEFAULT_TRAINING,
    progress: Progress = silent,
) -> tuple[NeuralLinear, TrainingCurve]:
    """Trains the prior mean g(Z) of E.5."""
    network = RateEnsemble(members=1)
    fitted, curve = fit_ensemble(key, history, network=network, config=config, progress=progress)
    return NeuralLinear(fitted.params, network), curve
