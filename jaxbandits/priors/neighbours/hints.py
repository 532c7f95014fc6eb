"""What a task's features say about its means."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.history import TaskHistory
from jaxbandits.core.pytree import Node
from jaxbandits.priors.gaussian.covariance import Root, compact

_DIRECTIONS = 16
_FOLDS = 5
_RIDGES = np.geomspace(0.3, 1e4, 10)


class Hints(Node):
    """Features predict a task along J directions. Each prediction is a noisy reading of the truth.

    Attributes:
        directions: Orthonormal, `[J, K]`.
        weights: From features to readings, `[F, J]`.
        offsets: `[J]`.
        noise: The readings' variances, `[J]`.
        doubt: The share of tasks whose features say nothing.
    """

    directions: jax.Array
    weights: jax.Array
    offsets: jax.Array
    noise: jax.Array
    doubt: float | jax.Array = 0.25

    def reweighted(
        self,
        features: jax.Array,
        means: jax.Array,
        log_weights: jax.Array,
        loadings: jax.Array,
        residual_std: jax.Array,
    ) -> jax.Array:
        """The `log_weights` `[S, N]` of `Neighbours` about these `means`, after the readings.

        Weight moves only within a width, and none narrows. Features of a new family may be
        far off, and must not cost the wide components that would put that right.
        """
        within = (
            jnp.sum((self.directions @ loadings) ** 2, -1) + residual_std**2 @ self.directions.T**2
        )
        gaps = features @ self.weights + self.offsets - means @ self.directions.T
        fits = log_weights - jnp.sum(gaps**2 / (within + self.noise)[:, None], axis=-1) / 2
        read = jax.nn.log_softmax(fits) + jax.nn.logsumexp(log_weights, axis=1, keepdims=True)
        return jnp.logaddexp(read + jnp.log1p(-self.doubt), log_weights + jnp.log(self.doubt))


def fit_hints(tasks: TaskHistory, deviations: np.ndarray) -> Hints | None:
    """Ridge regression on each principal direction of `deviations` `[N, K]`.

    A direction is kept only if groups that were left out are clearly predicted in it, so useless
    features change nothing.
    """
    group = np.unique(tasks.group, return_inverse=True)[1]
    if tasks.features is None or group.max() + 1 < _FOLDS:
        return None
    features, weights = np.asarray(tasks.features, np.float64), tasks.weights()
    directions = compact(Root(deviations, 0 * deviations[0])).rows[:_DIRECTIONS]
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-30
    targets = deviations @ directions.T
    fold = np.random.default_rng(0).permutation(group.max() + 1)[group] % _FOLDS
    predicted, averages = np.zeros((len(_RIDGES), *targets.shape)), np.zeros_like(targets)
    for held_out in fold == np.arange(_FOLDS)[:, None]:
        slopes, offsets = _ridge(features, targets, weights * ~held_out)
        predicted[:, held_out] = features[held_out] @ slopes + offsets[:, None]
        averages[held_out] = np.average(targets, axis=0, weights=weights * ~held_out)
    gains = weights[:, None] * ((targets - averages) ** 2 - (targets - predicted) ** 2)
    best, columns = gains.sum(axis=1).argmax(axis=0), np.arange(len(directions))
    by_group = np.array([np.bincount(group, gain) for gain in gains[best, :, columns]])
    predicted = predicted[best, :, columns].T
    scale = weights @ (predicted * targets) / (weights @ targets**2 + 1e-30)
    is_kept = (by_group.mean(axis=1) * by_group.shape[1] ** 0.5 > 2 * by_group.std(axis=1)) & (
        scale > 0
    )
    if not is_kept.any():
        return None
    best, columns, scale = best[is_kept], columns[is_kept], scale[is_kept]
    slopes, offsets = _ridge(features, targets, weights)
    noise = np.average((predicted[:, columns] / scale - targets[:, columns]) ** 2, 0, weights)
    parts = (
        directions[columns],
        slopes[best, :, columns].T / scale,
        offsets[best, columns] / scale,
        noise,
    )
    return Hints(*(jnp.asarray(part, jnp.float32) for part in parts))


def _ridge(
    features: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes `[L, F, J]` and offsets `[L, J]`, for each of the L penalties."""
    centre, average = (np.average(x, axis=0, weights=weights) for x in (features, targets))
    root = np.sqrt(weights)[:, None]
    left, strengths, right = np.linalg.svd(root * (features - centre), full_matrices=False)
    gains = strengths / (strengths**2 + _RIDGES[:, None])
    slopes = right.T @ (gains[..., None] * (left.T @ (root * (targets - average))))
    return slopes, average - centre @ slopes
