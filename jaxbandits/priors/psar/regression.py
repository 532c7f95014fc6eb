"""The paper's baselines that start from a regression of rates on features (E.4 and E.5)."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct

from jaxbandits.core.history import ItemHistory
from jaxbandits.core.kinds import BINARY_ITEMS
from jaxbandits.core.policy import State
from jaxbandits.core.prior import BinaryPrior
from jaxbandits.core.progress import Progress, silent
from jaxbandits.core.pytree import Params
from jaxbandits.core.sampling import host_generator
from jaxbandits.priors.gaussian.diagonal import DiagonalGaussian
from jaxbandits.priors.recipe import ItemFit, PriorRecipe, on_items
from jaxbandits.priors.training.items import train_on_items
from jaxbandits.priors.training.layers import FeatureLayer, Head, Layer
from jaxbandits.priors.training.loop import TrainingConfig, TrainingCurve

# No weight decay: it would shrink the random prior networks, which must stay as they start.
DEFAULT_TRAINING = TrainingConfig(steps=1000, batch_size=100, learning_rate=1e-3)


class RateEnsemble(nn.Module):
    """MLPs that each predict an item's log odds from its features alone: `[..., D]` to `[..., M]`.

    Attributes:
        members: M.
        width: Units per hidden layer.
        prior_scale: The weight of an untrained random network added to each member (Osband et
            al., 2018); 0 adds none.
    """

    members: int = 50
    width: int = 50
    prior_scale: float = 0.0

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        def member(module: nn.Module, features: jax.Array) -> jax.Array:
            logit = Head(depth=2)(FeatureLayer(self.width)(features))
            if self.prior_scale:
                random = Layer(1)(nn.relu(FeatureLayer(self.width)(features)))
                logit += self.prior_scale * jax.lax.stop_gradient(random)
            return logit[0]

        return nn.vmap(
            member,
            variable_axes={"params": 0},
            split_rngs={"params": True},
            in_axes=None,
            out_axes=-1,
            axis_size=self.members,
        )(self, features)


class _Regression(BinaryPrior):
    """Base of the priors whose cache is each member's predicted log odds, `[K, M]`."""

    params: Params
    network: RateEnsemble = struct.field(pytree_node=False)

    def build_cache(self, state: State) -> jax.Array:
        return self.network.bind(self.params)(state.arms.features)


class NeuralLinear(_Regression):
    """E.5: a Gaussian prior around the predicted rate. The defaults are the paper's.

    Attributes:
        scale: The prior's standard deviation, sigma.
        noise_std: That of a reward, s.
    """

    scale: float | jax.Array = 1.0
    noise_std: float | jax.Array = 0.5

    def _gaussian(self, state: State) -> DiagonalGaussian:
        return DiagonalGaussian(jax.nn.sigmoid(state.cache).mean(-1), self.scale, self.noise_std)

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        return self._gaussian(state).sample(key, state)

    def mean(self, state: State) -> jax.Array:
        return self._gaussian(state).mean(state)


class EnsemblePrior(_Regression):
    """E.4: an arm's rate is one member's prediction. Rewards reweight the members."""

    def _log_weights(self, state: State) -> jax.Array:
        successes, trials = state.evidence.total[:, None], state.evidence.count[:, None]
        return successes * state.cache + trials * jax.nn.log_sigmoid(-state.cache)

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        member = jax.random.categorical(key, self._log_weights(state))
        return jax.nn.sigmoid(state.cache[jnp.arange(state.arms.size), member])

    def mean(self, state: State) -> jax.Array:
        weights = jax.nn.softmax(self._log_weights(state))
        return jnp.sum(weights * jax.nn.sigmoid(state.cache), axis=-1)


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

    def loss(params: Params, key: jax.Array, items: ItemHistory) -> jax.Array:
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


def _recipe(name: str, fit: ItemFit[_Regression]) -> PriorRecipe[_Regression]:
    types = NeuralLinear, EnsemblePrior, RateEnsemble
    return PriorRecipe(name, BINARY_ITEMS, on_items(fit), types, DEFAULT_TRAINING)


NEURAL_LINEAR = _recipe("neural_linear", fit_neural_linear)
ENSEMBLE = _recipe("ensemble", fit_ensemble)
RANDOMIZED_ENSEMBLE = _recipe(
    "randomized_ensemble", partial(fit_ensemble, network=RateEnsemble(prior_scale=1.0))
)
