"""Fitting Beta priors by the exact marginal likelihood of each item's counts (empirical Bayes)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize, special

from jaxbandits.history import ItemHistory
from jaxbandits.marginals import beta_binomial_log_pmf
from jaxbandits.networks.sequence import BetaBernoulliNN
from jaxbandits.priors.beta import BetaPrior, NeuralBetaPrior
from jaxbandits.progress import Progress, silent
from jaxbandits.training.items import train_on_items
from jaxbandits.training.loop import TrainingConfig, TrainingCurve

DEFAULT_TRAINING = TrainingConfig(
    steps=2000, batch_size=256, learning_rate=1e-3, weight_decay=0.01, steps_per_check=25
)


def fit_beta_prior(history: ItemHistory) -> BetaPrior:
    """The one Beta under which the history is most likely; features are ignored."""
    successes = np.asarray(history.successes, np.float64)
    weights = history.weights()
    failures = np.asarray(history.trials, np.float64) - successes

    def loss(log_parameters: np.ndarray) -> float:
        alpha, beta = np.exp(log_parameters)
        evidence = special.betaln(alpha + successes, beta + failures) - special.betaln(alpha, beta)
        # A weak pull towards Beta(1, 1) settles what the data cannot: with one trial per item,
        # or no successes at all, the likelihood alone has no finite optimum.
        return float(-weights @ evidence + 0.05 * np.sum(log_parameters**2))

    alpha, beta = np.exp(optimize.minimize(loss, np.zeros(2), method="Nelder-Mead").x)
    return BetaPrior(float(alpha), float(beta))


def fit_neural_beta_prior(
    key: jax.Array,
    history: ItemHistory,
    *,
    width: int = 50,
    config: TrainingConfig = DEFAULT_TRAINING,
    progress: Progress = silent,
) -> tuple[NeuralBetaPrior, TrainingCurve]:
    """Trains the Beta-Bernoulli NN, starting from the best single Beta.

    The model is exchangeable, so the paper's loss summed over an item's rewards, in any order,
    is the marginal likelihood of its counts. No sequences need be drawn.
    """
    init_key, train_key = jax.random.split(key)
    training, _ = history.split()
    # Without features nothing is left to learn, so nothing need be kept back for validation.
    single = fit_beta_prior(training if history.features.shape[1] else history)
    network = BetaBernoulliNN(width=width, base=(float(single.alpha), float(single.beta)))

    def loss(params: Any, key: jax.Array, items: ItemHistory) -> jax.Array:
        shapes: Any = network.apply(params, items.features, method="encode")
        alpha, beta = shapes
        return -jnp.mean(beta_binomial_log_pmf(alpha, beta, items.successes, items.trials))

    params = network.init(init_key, training.features[:1], method="encode")
    params, curve = train_on_items(train_key, loss, params, history, config, progress)
    return NeuralBetaPrior(params, network), curve
