"""Fitting Gaussian priors to past tasks, in float64 on the host."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special
from scipy.cluster.vq import vq

from jaxbandits.history import TaskHistory
from jaxbandits.priors.gaussian import DiagonalGaussian, FullGaussian, GaussianMixture

_VALIDATION_FRACTION = 1 / 6
_SHRINKAGES = np.geomspace(1e-4, 1, 25)
_MIXTURE_SIZES = (1, 4, 10, 25)
_MIXTURE_RANKS = (8, 32, 64)
_EM_STEPS = 15


def _variances(means: np.ndarray, noise_std: float) -> np.ndarray:
    """Each arm's variance, `[K]`, with one imagined task of the pooled spread added.

    An arm that happened to be constant then keeps some spread, and can still be learned.
    """
    pooled = means.var() or noise_std**2
    return (len(means) * means.var(axis=0) + pooled) / len(means)


def fit_diagonal_gaussian(history: TaskHistory, noise_std: float) -> DiagonalGaussian:
    """Each arm's mean and variance over the past tasks."""
    means = np.asarray(history.means, np.float64)
    scale = np.sqrt(_variances(means, noise_std))
    return DiagonalGaussian(jnp.asarray(means.mean(axis=0)), jnp.asarray(scale), noise_std)


class _Spectrum(NamedTuple):
    """The sample correlation matrix in its eigenbasis, `directions` `[K, R]`."""

    loc: np.ndarray
    scale: np.ndarray
    variances: np.ndarray
    directions: np.ndarray


def _spectrum(means: np.ndarray, noise_std: float) -> _Spectrum:
    loc, scale = means.mean(axis=0), np.sqrt(_variances(means, noise_std))
    _, singular_values, directions = np.linalg.svd((means - loc) / scale, full_matrices=False)
    return _Spectrum(loc, scale, singular_values**2 / len(means), directions.T)


def fit_full_gaussian(key: jax.Array, history: TaskHistory, noise_std: float) -> FullGaussian:
    """The sample covariance, shrunk towards its diagonal as far as held-out tasks ask.

    With fewer tasks than arms the sample covariance is singular, and would rule out every task
    that is not a combination of past ones. With many tasks the shrinkage is slight.
    """
    training, validation = (
        np.asarray(part.means, np.float64) for part in history.split(key, _VALIDATION_FRACTION)
    )
    trial = _spectrum(training, noise_std)
    held_out = (validation - trial.loc) / trial.scale
    along = np.mean((held_out @ trial.directions) ** 2, axis=0)
    across, hidden_rank = np.mean(held_out**2, axis=0).sum() - along.sum(), len(trial.loc) - len(along)

    def held_out_loss(shrinkage: float) -> float:
        variances = (1 - shrinkage) * trial.variances + shrinkage
        outside = hidden_rank * np.log(shrinkage) + across / shrinkage
        return np.sum(np.log(variances) + along / variances) + outside

    shrinkage = min(_SHRINKAGES, key=held_out_loss)
    loc, scale, variances, directions = _spectrum(np.asarray(history.means, np.float64), noise_std)
    loadings = scale[:, None] * directions * np.sqrt((1 - shrinkage) * variances)
    residual_std = scale * np.sqrt(shrinkage)
    return FullGaussian(*(jnp.asarray(x) for x in (loc, loadings, residual_std)), noise_std)


class _Component(NamedTuple):
    """A factor analyser: N(loc, loadings loadings^T + diag(residual))."""

    weight: float
    loc: np.ndarray
    loadings: np.ndarray
    residual: np.ndarray

    def infer(self, means: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's log joint density `[N]`, and its factors' mean `[N, R]` and covariance."""
        weighted = self.loadings / self.residual[:, None]
        covariance = np.linalg.inv(np.eye(weighted.shape[1]) + self.loadings.T @ weighted)
        centred = means - self.loc
        projected = centred @ weighted
        factors = projected @ covariance
        distance = centred**2 @ (1 / self.residual) - np.sum(projected * factors, axis=1)
        log_determinant = np.log(self.residual).sum() - np.linalg.slogdet(covariance)[1]
        return np.log(self.weight) - (distance + log_determinant) / 2, factors, covariance


def fit_gaussian_mixture(key: jax.Array, history: TaskHistory, noise_std: float) -> GaussianMixture:
    """A mixture of factor analysers by EM; held-out likelihood picks its size and its rank."""
    training, validation = (
        np.asarray(part.means, np.float64) for part in history.split(key, _VALIDATION_FRACTION)
    )
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    ranks = sorted({min(rank, training.shape[1] - 1, len(training)) for rank in _MIXTURE_RANKS})
    sizes = [size for size in _MIXTURE_SIZES if size == 1 or 10 * size <= len(training)]

    def score(mixture: list[_Component]) -> float:
        return special.logsumexp([part.infer(validation)[0] for part in mixture], axis=0).mean()

    candidates = itertools.product(sizes, ranks)
    best = max((_run_em(rng, training, noise_std, *shape) for shape in candidates), key=score)
    weights, loc, loadings, residual = map(np.array, zip(*best, strict=True))
    leaves = (np.log(weights), loc, loadings, np.sqrt(residual))
    return GaussianMixture(*(jnp.asarray(leaf) for leaf in leaves), noise_std)  # type: ignore[call-arg]


def _run_em(
    rng: np.random.Generator, means: np.ndarray, noise_std: float, size: int, rank: int
) -> list[_Component]:
    """Hard-assignment EM. Each component also sees a few average tasks, so none collapses."""
    overall = _spectrum(means, noise_std)
    loadings = overall.scale[:, None] * (overall.directions * np.sqrt(overall.variances))[:, :rank]
    residual = overall.scale**2 - np.sum(loadings**2, axis=1)
    mixture = [_Component(1 / size, overall.loc, loadings, residual)] * size
    member_of = vq(means, rng.choice(means, size, replace=False))[0]
    for _ in range(_EM_STEPS):
        mixture = [
            _refit(part, means[member_of == index], len(means), loadings, residual)
            for index, part in enumerate(mixture)
            if np.any(member_of == index)
        ]
        member_of = np.argmax([part.infer(means)[0] for part in mixture], axis=0)
    return mixture


def _refit(
    part: _Component, members: np.ndarray, total: int, loadings: np.ndarray, residual: np.ndarray
) -> _Component:
    """One EM step of factor analysis, drawn towards the overall `loadings` and `residual`."""
    count, rank = len(members), loadings.shape[1]
    loc = members.mean(axis=0)
    _, factors, covariance = part._replace(loc=loc).infer(members)
    cross = (members - loc).T @ factors + rank * loadings
    moment = count * covariance + factors.T @ factors + rank * np.eye(rank)
    fitted = np.linalg.solve(moment, cross.T).T
    squares = np.sum((members - loc) ** 2, axis=0) + rank * (np.sum(loadings**2, axis=1) + residual)
    return _Component(count / total, loc, fitted, (squares - np.sum(fitted * cross, axis=1)) / (count + rank))
