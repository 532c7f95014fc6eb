"""Fitting Gaussian priors to past tasks, in float64 on the host."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxbandits.history import ItemHistory, TaskHistory
from jaxbandits.priors.gaussian import DiagonalGaussian, FullGaussian

_SHRINKAGES = np.geomspace(1e-4, 1, 25)
_DECONVOLUTION_STEPS = 30


def unweighted_means(history: TaskHistory) -> np.ndarray:
    """Exact means `[N, K]`, with rows repeated or dropped in place of their weights."""
    return history.exact_means()[history.representative_rows(round(history.weights().sum()))]


def _variances(means: np.ndarray, noise_std: float) -> np.ndarray:
    """Each arm's variance, `[K]`, with one imagined task of the pooled spread added.

    An arm that happened to be constant then keeps some spread, and can still be learned.
    """
    pooled = means.var() or noise_std**2
    return (len(means) * means.var(axis=0) + pooled) / len(means)


def _deconvolve(
    values: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
    noise_std: float,
    imagined: tuple[float, float],
) -> tuple[np.ndarray, np.ndarray]:
    """By EM, the mean and variance of the true values behind each column of noisy ones.

    One imagined row with this (mean, variance) is added, so that a column that happens to be
    constant, or empty, keeps some spread and can still be learned.
    """
    seen = counts > 0
    noise = noise_std**2 / np.where(seen, counts, 1)
    size = weights @ seen + 1
    mean, variance = imagined
    for _ in range(_DECONVOLUTION_STEPS if np.any(noise * seen) else 1):
        kept = noise / (noise + variance)
        posterior = values + kept * (mean - values)
        doubt = kept * variance
        mean = (weights @ (seen * posterior) + imagined[0]) / size
        variance = (weights @ (seen * ((posterior - mean) ** 2 + doubt)) + imagined[1]) / size
    return np.asarray(mean), np.asarray(variance)


def _fit_independent(
    values: Any, counts: Any, weights: np.ndarray, noise_std: float
) -> DiagonalGaussian:
    values, counts = np.asarray(values, np.float64), np.asarray(counts, np.float64)
    seen = values[counts > 0]
    loc, variance = _deconvolve(
        values, counts, weights, noise_std, (seen.mean(), seen.var() or noise_std**2)
    )
    return DiagonalGaussian(jnp.asarray(loc), jnp.asarray(np.sqrt(variance)), noise_std)


def fit_diagonal_gaussian(history: TaskHistory, noise_std: float) -> DiagonalGaussian:
    """Each arm's mean and variance over the past tasks, with the rewards' noise taken out."""
    return _fit_independent(history.means, history.counts, history.weights(), noise_std)


def fit_item_gaussian(history: ItemHistory, noise_std: float) -> DiagonalGaussian:
    """One Gaussian for all items with real-valued rewards; features are ignored."""
    return _fit_independent(history.rates, history.trials, history.weights(), noise_std)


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
