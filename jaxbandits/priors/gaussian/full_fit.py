"""Fitting a full covariance to past tasks, in float64 on the host."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxbandits.core.history import TaskHistory
from jaxbandits.core.kinds import TASKS
from jaxbandits.priors.completion import exact_tasks
from jaxbandits.priors.gaussian.full import FullGaussian
from jaxbandits.priors.recipe import Fitted, PriorRecipe

_SHRINKAGES = np.geomspace(1e-4, 1, 25)


def unweighted_means(history: TaskHistory) -> np.ndarray:
    """Exact means `[N, K]`, with rows repeated or dropped in place of their weights."""
    return history.exact_means()[history.representative_rows(round(history.weights().sum()))]


def _variances(means: np.ndarray, noise_std: float) -> np.ndarray:
    """Each arm's variance, `[K]`, with one imagined task of the pooled spread added.

    An arm that happened to be constant then keeps some spread, and can still be learned.
    """
    pooled = means.var() or noise_std**2
    return (len(means) * means.var(axis=0) + pooled) / len(means)


class Spectrum(NamedTuple):
    """The sample correlation matrix in its eigenbasis, `directions` `[K, R]`."""

    loc: np.ndarray
    scale: np.ndarray
    variances: np.ndarray
    directions: np.ndarray


def spectrum(means: np.ndarray, noise_std: float) -> Spectrum:
    """See `Spectrum`."""
    loc, scale = means.mean(axis=0), np.sqrt(_variances(means, noise_std))
    _, singular_values, directions = np.linalg.svd((means - loc) / scale, full_matrices=False)
    return Spectrum(loc, scale, singular_values**2 / len(means), directions.T)


def fit_full_gaussian(history: TaskHistory, noise_std: float) -> FullGaussian:
    """The sample covariance, shrunk towards its diagonal as far as held-out tasks ask.

    With fewer tasks than arms the sample covariance is singular, and would rule out every task
    that is not a combination of past ones. With many tasks the shrinkage is slight.
    """
    training, validation = map(unweighted_means, history.split())
    trial = spectrum(training, noise_std)
    held_out = (validation - trial.loc) / trial.scale
    along = np.mean((held_out @ trial.directions) ** 2, axis=0)
    across, hidden_rank = (
        np.mean(held_out**2, axis=0).sum() - along.sum(),
        len(trial.loc) - len(along),
    )

    def held_out_loss(shrinkage: float) -> float:
        variances = (1 - shrinkage) * trial.variances + shrinkage
        outside = hidden_rank * np.log(shrinkage) + across / shrinkage
        return np.sum(np.log(variances) + along / variances) + outside

    shrinkage = min(_SHRINKAGES, key=held_out_loss)
    loc, scale, variances, directions = spectrum(unweighted_means(history), noise_std)
    loadings = scale[:, None] * directions * np.sqrt((1 - shrinkage) * variances)
    residual_std = scale * np.sqrt(shrinkage)
    return FullGaussian(
        jnp.asarray(loc), jnp.asarray(loadings), jnp.asarray(residual_std), noise_std
    )


FULL_GAUSSIAN = PriorRecipe(
    "full_gaussian",
    TASKS,
    lambda inputs: Fitted(fit_full_gaussian(exact_tasks(inputs), inputs.reward_std)),
    (FullGaussian,),
)
