"""Exact means for a history that has noise or holes: one draw from their posterior."""

import numpy as np

from jaxbandits.core.history import TaskHistory
from jaxbandits.core.likelihoods.bernoulli import Binary
from jaxbandits.core.sampling import host_generator
from jaxbandits.core.seeds import named_key
from jaxbandits.priors.evidence.fit import EVIDENCE_DIFFUSION, completed
from jaxbandits.priors.evidence.prior import EvidenceDiffusionPrior
from jaxbandits.priors.gaussian.covariance import factored, shrunk_root
from jaxbandits.priors.recipe import Inputs

_STEPS = 8
_ROWS_AT_ONCE = 256


def exact_tasks(inputs: Inputs) -> TaskHistory:
    """The history, completed by the network where that is a default, and otherwise linearly."""
    if inputs.tasks.is_exact:
        return inputs.tasks
    key = named_key(inputs.seed, "complete")
    if isinstance(inputs.likelihood, Binary) or EVIDENCE_DIFFUSION.has_enough(inputs.tasks):
        network = inputs.learn(EVIDENCE_DIFFUSION).prior.prior
        assert isinstance(network, EvidenceDiffusionPrior)
        return completed(key, network, inputs.tasks)
    return completed_linearly(host_generator(key), inputs.tasks, inputs.reward_std)


def completed_linearly(
    random: np.random.Generator, tasks: TaskHistory, noise_std: float
) -> TaskHistory:
    """By stochastic EM on a factor model, in float64. Posterior means would be too alike."""
    if tasks.is_exact:
        return tasks
    values, counts = np.asarray(tasks.means, np.float64), np.asarray(tasks.counts, np.float64)
    weights, is_seen = tasks.weights(), counts > 0
    noise = noise_std**2 / np.maximum(counts, 1e-30)
    levels = np.sum(values, axis=1, keepdims=True) / np.maximum(is_seen.sum(1, keepdims=True), 1)
    offsets = np.sum(is_seen * (values - levels), axis=0) / (is_seen.sum(axis=0) + 1)
    rest = np.std(values - levels - offsets, where=is_seen) * random.normal(size=values.shape)
    means = np.where(is_seen, values, levels + offsets + rest)
    for _ in range(_STEPS):
        loc = np.average(means, axis=0, weights=weights)
        loadings, residual = factored(shrunk_root(means - loc, weights, noise_std))
        for first in range(0, len(means), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            means[rows] = loc + _drawn(random, values[rows] - loc, noise[rows], loadings, residual)
    return tasks.completed_by(np.where(np.isinf(counts), values, means))


def _drawn(
    random: np.random.Generator,
    values: np.ndarray,
    noise: np.ndarray,
    loadings: np.ndarray,
    residual: np.ndarray,
) -> np.ndarray:
    """Matheron's rule: a draw of the prior, moved by what its own noisy values miss. `[N, K]`."""
    factors = random.normal(size=(len(values), loadings.shape[1]))
    own, error = random.normal(size=(2, *values.shape))
    drawn = factors @ loadings.T + np.sqrt(residual) * own
    precision = 1 / (residual + noise)
    missed = values - drawn - np.sqrt(noise) * error
    system = np.eye(loadings.shape[1]) + (precision[:, None] * loadings.T) @ loadings
    shared = (
        np.linalg.solve(system, ((precision * missed) @ loadings)[..., None])[..., 0] @ loadings.T
    )
    return drawn + shared + residual * precision * (missed - shared)
