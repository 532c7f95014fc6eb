"""Training a mixture network by the exact marginal likelihood of each item's rewards."""

import math
from functools import partial

import jax

from jaxbandits.core.evidence import Seen
from jaxbandits.core.history import Form, ItemHistory
from jaxbandits.core.kinds import ITEMS, Kind
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI, Binary
from jaxbandits.core.likelihoods.gaussian import gaussian_or
from jaxbandits.core.prior import Prior
from jaxbandits.core.progress import Progress, silent
from jaxbandits.core.pytree import Params
from jaxbandits.priors.beta import fit_beta_prior
from jaxbandits.priors.gaussian.diagonal import fit_item_gaussian
from jaxbandits.priors.mixture.network import MixtureNetwork
from jaxbandits.priors.mixture.prior import MixturePrior
from jaxbandits.priors.mixture.shared_level import SharedLevel, with_shared_level
from jaxbandits.priors.recipe import Fitted, Inputs, PriorRecipe, on_items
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
    likelihood: Likelihood = BERNOULLI,
    config: TrainingConfig = DEFAULT_TRAINING,
    progress: Progress = silent,
) -> tuple[MixturePrior, TrainingCurve]:
    """Learns a mixture for rewards of this `likelihood` or, given `noise_std`, Gaussian ones."""
    likelihood = gaussian_or(likelihood, noise_std)
    network = MixtureNetwork(
        *_centre_and_spread(history, likelihood), round(history.weights().sum())
    )
    init_key, train_key = jax.random.split(key)

    def loss(params: Params, key: jax.Array, items: ItemHistory) -> jax.Array:
        prior = MixturePrior(params, network, likelihood).before_rewards(items.features)
        return -likelihood.posterior(prior, Seen(items.rates, items.trials))[1].mean()

    params = jax.jit(network.init, static_argnums=2)(
        init_key, history.features[:1], type(likelihood)
    )
    params, curve = train_on_items(train_key, loss, params, history, config, progress)
    return MixturePrior(params, network, likelihood), curve


def _centre_and_spread(history: ItemHistory, likelihood: Likelihood) -> tuple[float, float]:
    """Of the best single component of the likelihood's family, on its unconstrained scale."""
    if isinstance(likelihood, Binary):
        single = fit_beta_prior(history, likelihood)
        return math.log(single.alpha / single.beta), math.sqrt(1 / single.alpha + 1 / single.beta)
    normal = fit_item_gaussian(history, history.reward_std(likelihood))
    return float(normal.loc), float(normal.scale)


def _fit(inputs: Inputs) -> Fitted[Prior]:
    fitted = on_items(partial(fit_mixture_prior, likelihood=inputs.likelihood))(inputs)
    return Fitted(with_shared_level(fitted.prior, inputs.items), fitted.curve)


MIXTURE_NN = PriorRecipe(
    "mixture_nn",
    ITEMS,
    _fit,
    (MixturePrior, MixtureNetwork, SharedLevel),
    DEFAULT_TRAINING,
    default_for=Kind(Form.ITEMS),
)
