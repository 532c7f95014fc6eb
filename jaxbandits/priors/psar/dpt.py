"""The decision-pretrained transformer, on the network and the random histories of E.6."""

import jax
import jax.numpy as jnp
import optax
from flax import struct

from jaxbandits.core.evidence import Evidence
from jaxbandits.core.history import ItemHistory
from jaxbandits.core.kinds import BINARY_ITEMS
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.policy import Arms, Policy, State
from jaxbandits.core.progress import Progress, silent
from jaxbandits.core.pytree import Params
from jaxbandits.priors.psar.networks import FlexibleNN, SequenceModel
from jaxbandits.priors.recipe import PriorRecipe, on_items
from jaxbandits.priors.training.items import train_on_items
from jaxbandits.priors.training.loop import TrainingConfig, TrainingCurve

DEFAULT_TRAINING = TrainingConfig(
    steps=4000, batch_size=1000, learning_rate=3e-3, weight_decay=0.01, steps_per_check=200
)


class DPT(Policy):
    """Samples the arm from a softmax that was trained to predict the best one.

    Attributes:
        params: The network's variables.
        network: Gives each arm's logit from its own features and counts.
    """

    params: Params
    network: SequenceModel = struct.field(pytree_node=False)

    @property
    def likelihood(self) -> Likelihood:
        return BERNOULLI

    def init(self, arms: Arms, evidence: Evidence | None = None) -> State:
        encoding = self.network.bind(self.params).encode(arms.features)
        return super().init(arms, evidence).replace(cache=encoding)

    def estimates(self, key: jax.Array, state: State) -> jax.Array:
        """The logits of being the best arm."""
        counts = state.evidence.total, state.evidence.count
        return self.network.bind(self.params).next_logit(state.cache, *counts)

    def scores(self, key: jax.Array, state: State) -> jax.Array:
        return self.estimates(key, state) + jax.random.gumbel(key, (state.arms.size,))


def random_history(key: jax.Array, rates: jax.Array, length: int) -> tuple[jax.Array, jax.Array]:
    """(successes, trials), both `[K]`, after a uniformly random number of rounds below `length`.

    Arms are drawn from (1 - w) Dirichlet(1) + w one-hot, with w uniform on {0, 0.1, ..., 1}.
    """
    keys = jax.random.split(key, 5)
    arms = jnp.arange(len(rates))
    spread = jax.random.exponential(keys[0], rates.shape)
    favourite = arms == jax.random.randint(keys[1], (), 0, len(rates))
    weight = jax.random.randint(keys[2], (), 0, 11) / 10
    shares = (1 - weight) * spread / spread.sum() + weight * favourite
    # One uniform per round settles both the arm (its stretch) and the reward (its place in it).
    uniforms = jax.random.uniform(keys[3], (length,))
    uniforms = jnp.where(
        jnp.arange(length) < jax.random.randint(keys[4], (), 0, length), uniforms, 2
    )
    place = uniforms - (jnp.cumsum(shares) - shares)[:, None]
    successes, trials = (
        jnp.sum((place >= 0) & (place < end[:, None]), axis=-1, dtype=jnp.float32)
        for end in (shares * rates, shares)
    )
    return successes, trials


def fit_dpt(
    key: jax.Array,
    history: ItemHistory,
    *,
    network: SequenceModel | None = None,
    num_arms: int = 10,
    training_length: int = 500,
    config: TrainingConfig = DEFAULT_TRAINING,
    progress: Progress = silent,
) -> tuple[DPT, TrainingCurve]:
    """Deals each batch of items into tasks, and learns to predict the highest observed rate."""
    model = network or FlexibleNN(anchored=False)
    init_key, train_key = jax.random.split(key)

    def loss(params: Params, key: jax.Array, items: ItemHistory) -> jax.Array:
        size = min(num_arms, len(items))
        count = len(items) // size
        rates, features = (
            column[: count * size].reshape(count, size, *column.shape[1:])
            for column in (items.rates, items.features)
        )
        keys = jax.random.split(key, count)
        counts = jax.vmap(random_history, (0, 0, None))(keys, rates, training_length)
        best = rates == rates.max(axis=-1, keepdims=True)
        logits = model.apply(params, features, *counts)
        return optax.softmax_cross_entropy(logits, best / best.sum(axis=-1, keepdims=True)).mean()

    params = jax.jit(model.init)(init_key, history.features[0], jnp.zeros(()), jnp.zeros(()))
    params, curve = train_on_items(train_key, loss, params, history, config, progress)
    return DPT(params, model), curve


DPT_NETWORK = PriorRecipe(
    "dpt", BINARY_ITEMS, on_items(fit_dpt), (DPT, FlexibleNN), DEFAULT_TRAINING
)
