"""Fitting a mixture of factor analysers to past tasks, in float64 on the host."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from jaxbandits.core.history import TaskHistory
from jaxbandits.core.kinds import TASKS
from jaxbandits.core.sampling import host_generator
from jaxbandits.priors.completion import exact_tasks
from jaxbandits.priors.gaussian.full_fit import Spectrum, spectrum, unweighted_means
from jaxbandits.priors.gaussian.mixture import GaussianMixture
from jaxbandits.priors.recipe import Fitted, Inputs, PriorRecipe
from jaxbandits.priors.robust import Robust

_MIXTURE_SIZES = (1, 4, 10)
_MIXTURE_RANKS = (1, 4, 16, 64)
_EM_STEPS = 10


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
    training, validation = map(unweighted_means, history.split())
    rng, overall = host_generator(key), spectrum(training, noise_std)
    ranks = sorted({min(rank, training.shape[1] - 1, len(training)) for rank in _MIXTURE_RANKS})
    sizes = [size for size in _MIXTURE_SIZES if size == 1 or 10 * size <= len(training)]

    def score(mixture: list[_Component]) -> float:
        densities = [part.infer(validation)[0] for part in mixture]
        return scipy.special.logsumexp(densities, axis=0).mean()

    def from_random_rows(size: int, rank: int) -> list[_Component]:
        member_of = scipy.cluster.vq.vq(training, rng.choice(training, size, replace=False))[0]
        return _run_em(training, overall, member_of, rank)

    best = max(itertools.starmap(from_random_rows, itertools.product(sizes, ranks)), key=score)
    if not history.reserves_validation:
        means = unweighted_means(history)
        member_of = np.argmax([part.infer(means)[0] for part in best], axis=0)
        best = _run_em(means, spectrum(means, noise_std), member_of, best[0].loadings.shape[1])
    weights, loc, loadings, residual = (
        jnp.asarray(np.array(column)) for column in zip(*best, strict=True)
    )
    return GaussianMixture(loc, loadings, jnp.sqrt(residual), noise_std, jnp.log(weights))


def _run_em(
    means: np.ndarray, overall: Spectrum, member_of: np.ndarray, rank: int
) -> list[_Component]:
    """Hard-assignment EM. Each component also sees a few average tasks, so none collapses."""
    loadings = overall.scale[:, None] * (overall.directions * np.sqrt(overall.variances))[:, :rank]
    residual = overall.scale**2 - np.sum(loadings**2, axis=1)
    mixture = [_Component(1, overall.loc, loadings, residual)] * (member_of.max() + 1)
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
    return _Component(
        count / total, loc, fitted, (squares - np.sum(fitted * cross, axis=1)) / (count + rank)
    )


def _fit_robust(inputs: Inputs) -> Fitted[Robust]:
    tasks = exact_tasks(inputs)
    prior = fit_gaussian_mixture(inputs.key, tasks, inputs.reward_std)
    return Fitted(Robust.for_tasks(prior, tasks.learnable()))


GAUSSIAN_MIXTURE = PriorRecipe("gaussian_mixture", TASKS, _fit_robust, (Robust, GaussianMixture))
