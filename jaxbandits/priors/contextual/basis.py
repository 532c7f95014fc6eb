"""Functions of a visitor, whose weighted sums can be any arm's mean reward."""

from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.pytree import Node

MOST_FUNCTIONS, LANDMARKS = 256, 512

_SAMPLE, _KNOTS, _WAVES = 4096, 128, 8
_LINEAR_SHARE, _WAVE_SHARE = 0.5, 0.3  # Of the bumps' variance, roughly.
_BANDWIDTH = 0.6  # Of the mean squared distance between two visitors.
_WHITENING = 0.3  # 0 leaves correlated columns as they are, and 1 whitens them fully.
_ROWS_AT_ONCE = 512


class Basis(Node):
    """A constant, then the leading eigenfunctions of a kernel, whose variances add up to 1.

    The kernel is a sum of three: lines in the columns, waves in each number's rank, and Gaussian
    bumps over all the ranks, for interactions. Ranks keep wild values harmless.

    Attributes:
        knots: Quantiles of the X columns, `[Q, X]`.
        slopes: The scale of each line, `[X]`.
        numeric: The columns with more than two values, `[N]`.
        metric: From ranks to the space of the bumps, `[X, X]`.
        landmarks: The bumps' centres there, `[L, X]`.
        projection: From a constant, lines, waves and bumps to the D functions, `[B, D]`.
        variances: Of the functions after the constant, between visitors, `[D - 1]`.
    """

    knots: jax.Array
    slopes: jax.Array
    numeric: jax.Array
    metric: jax.Array
    landmarks: jax.Array
    projection: jax.Array
    variances: jax.Array

    @property
    def size(self) -> int:
        """D."""
        return self.projection.shape[1]

    @property
    def columns(self) -> int:
        """X."""
        return len(self.slopes)

    def __call__(self, visitor: jax.Array) -> jax.Array:
        """`[D]` for one visitor `[X]`."""
        with jax.default_matmul_precision("highest"):
            return self._parts(visitor) @ self.projection

    def _parts(self, visitor: jax.Array) -> jax.Array:
        visitor = jnp.clip(visitor, self.knots[0], self.knots[-1])
        # As a product, since XLA takes ten times as long over a mean.
        steps = np.full(_KNOTS, 0.5 / _KNOTS, np.float32)
        ranks = jnp.sign(visitor[:, None] - self.knots.T) @ steps
        order = np.arange(1, _WAVES + 1, dtype=np.float32)
        waves = jnp.cos(np.pi * order * (ranks[self.numeric, None] + 0.5)) / order
        waves *= (_WAVE_SHARE / self.columns / 0.76) ** 0.5  # Unscaled, their variance is 0.76.
        point = ranks @ self.metric
        distances = point @ point - 2 * self.landmarks @ point + jnp.sum(self.landmarks**2, axis=1)
        parts = jnp.ones(1), self.slopes * visitor, waves.ravel(), jnp.exp(-distances)
        return jnp.concatenate(parts, dtype=jnp.float32)

    def of_rows(self, visitors: np.ndarray) -> np.ndarray:
        """`[N, D]` on the host, for visitors `[N, X]`."""
        padded = np.pad(visitors, ((0, -len(visitors) % _ROWS_AT_ONCE), (0, 0)))
        chunks = padded.reshape(-1, _ROWS_AT_ONCE, self.columns)
        return np.concatenate([_of_chunk(self, chunk) for chunk in chunks])[: len(visitors)]

    @classmethod
    def fit(cls, visitors: np.ndarray) -> Self:
        """From a sample of visitors `[N, X]`. It needs no rewards."""
        rows = np.random.default_rng(0).permutation(len(visitors))[:_SAMPLE]
        sample = np.asarray(visitors[rows], np.float32)
        knots = np.quantile(sample, np.linspace(0, 1, _KNOTS), axis=0, method="nearest")
        knots[0], knots[-1] = visitors.min(axis=0), visitors.max(axis=0)
        is_numeric = np.count_nonzero(np.diff(np.sort(sample, axis=0), axis=0), axis=0) > 1
        # A number spreads as its ranks do, and a flag spans a half, as its ranks do too.
        spans = np.where(is_numeric, 12**0.5 * sample.std(axis=0), 2 * np.ptp(knots, axis=0))
        slopes = 1 / np.where(spans > 0, spans, np.inf)
        slopes *= np.sqrt(_LINEAR_SHARE / (np.sum((slopes * sample).var(axis=0)) or 1))

        ranks = np.asarray(sum(np.sign(sample - knot) for knot in knots), np.float64) / (2 * _KNOTS)
        variances, axes = _principal(ranks - ranks.mean(axis=0))
        metric = axes * (variances + 0.05 * variances.mean() + 1e-12) ** (-_WHITENING / 2)
        metric /= np.sqrt(2 * _BANDWIDTH * (ranks @ metric).var(axis=0).sum()) or np.inf
        distinct = np.sort(np.unique(ranks, axis=0, return_index=True)[1])
        landmarks = ranks[distinct[:LANDMARKS]] @ metric

        # Nystrom's method: whitened by their own kernel, the bumps reproduce it.
        norms = np.sum(landmarks**2, axis=1)
        values, vectors = np.linalg.eigh(
            np.exp(2 * landmarks @ landmarks.T - norms - norms[:, None])
        )
        explicit = 1 + len(slopes) + _WAVES * is_numeric.sum()
        whitening = np.eye(explicit + len(landmarks))
        whitening[explicit:, explicit:] = vectors / np.sqrt(np.maximum(values, 1e-5 * values[-1]))
        array = partial(jnp.asarray, dtype=jnp.float32)
        numeric = jnp.asarray(np.flatnonzero(is_numeric), jnp.int32)
        bumps = array(metric), array(landmarks)
        whole = cls(array(knots), array(slopes), numeric, *bumps, array(whitening), array([]))

        features = whole.of_rows(sample).astype(np.float64)
        centre = features.mean(axis=0)
        variances, axes = _principal(features - centre)
        count = min(np.sum(variances > 1e-7 * max(variances.sum(), 1e-3)), MOST_FUNCTIONS - 1)
        total = variances[:count].sum()
        axes = axes[:, :count] / np.sqrt(total)
        axes[0] -= centre @ axes
        projection = whitening @ np.column_stack([np.eye(len(axes))[0], axes])
        shares = variances[:count] / total
        return whole.replace(projection=array(projection), variances=array(shares))


@jax.jit
def _of_chunk(basis: Basis, visitors: jax.Array) -> jax.Array:
    return jax.vmap(basis)(visitors)


def _principal(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variances `[B]` and axes `[B, B]` of rows `[N, B]`, largest first."""
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    return np.maximum(variances[::-1], 0), axes[:, ::-1]
