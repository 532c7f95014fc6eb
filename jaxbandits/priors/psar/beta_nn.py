"""The Beta-Bernoulli NN (E.1) in closed form, trained by each item's exact marginal likelihood."""

import chex
import jax
import jax.numpy as jnp
from flax import struct

from jaxbandits.core.history import ItemHistory
from jaxbandits.core.kinds import BINARY_ITEMS
from jaxbandits.core.likelihoods.bernoulli import beta_binomial_log_pmf
from jaxbandits.core.policy import State
from jaxbandits.core.progress import Progress, silent
from jaxbandits.core.pytree import Params
from jaxbandits.priors.beta import ConjugateBeta, fit_beta_prior
from jaxbandits.priors.psar.networks import BetaBernoulliNN
from jaxbandits.priors.recipe import PriorRecipe, on_items
from jaxbandits.priors.training.items import train_on_items
from jaxbandits.priors.training.loop import TrainingConfig, TrainingCurve

DEFAULT_TRAINING = TrainingConfig(
    steps=2000, batch_size=256, learning_rate=1e-3, weight_decay=0.01, steps_per_check=25
)


class NeuralBetaPrior(ConjugateBeta):
    """The Beta-Bernoulli NN (E.1) in closed form: each arm's Beta comes from its features.

    Attributes:
        params: The network's variables.
        network: Its `encode` maps features `[K, D]` to (alpha `[K]`, beta `[K]`).
    """

    params: Params
    network: BetaBernoulliNN = struct.field(pytree_node=False)

    def build_cache(self, state: State) -> tuple[jax.Array, jax.Array]:
        chex.assert_rank(state.arms.features, 2)
        return self.network.bind(self.params).encode(state.arms.features)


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
    # Without features nothing is left to learn, so nothing need be kept back for validation.
    single = fit_beta_prior(history.learnable() if history.features.shape[1] else history)
    network = BetaBernoulliNN(width=width, base=(float(single.alpha), float(single.beta)))

    def loss(params: Params, key: jax.Array, items: ItemHistory) -> jax.Array:
        alpha, beta = network.bind(params).encode(items.features)
        return -jnp.mean(beta_binomial_log_pmf(alpha, beta, items.successes, items.trials))

    start = network.init(init_key, history.features[:1], method="encode")
    params, curve = train_on_items(train_key, loss, start, history, config, progress)
    return NeuralBetaPrior(params, network), curve


BETA_NN = PriorRecipe(
    "beta_nn",
    BINARY_ITEMS,
    on_items(fit_neural_beta_prior),
    (NeuralBetaPrior, BetaBernoulliNN),
    DEFAULT_TRAINING,
)
