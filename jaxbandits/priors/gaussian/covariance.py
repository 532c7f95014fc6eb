"""Covariances between arms from few tasks, on the host, and never as a `[K, K]` matrix."""

from typing import NamedTuple

import numpy as np

RANK = 16
_IMAGINED_TASKS_PER_ARM = 1.5
_MOST_IMAGINED_TASKS = 400
_LEAST_SPREAD = 0.05  # Of the noise, so that even a constant table can be learned from.


class Root(NamedTuple):
    """The covariance rows^T rows + diag(own), from `rows` `[N, K]` and `own` `[K]`."""

    rows: np.ndarray
    own: np.ndarray


def shrunk_root(deviations: np.ndarray, weights: np.ndarray, noise_std: float) -> Root:
    """Of `deviations` `[N, K]`, drawn towards a shared level plus independent arms."""
    size, levels = weights.sum(), deviations.mean(axis=1, keepdims=True)
    imagined = min(_IMAGINED_TASKS_PER_ARM * deviations.shape[1], _MOST_IMAGINED_TASKS)
    trust = size / (size + imagined)
    own = weights @ (deviations - levels) ** 2 / size
    level = np.sqrt((1 - trust) * (weights @ levels**2) / size) * np.ones((1, len(own)))
    least = (_LEAST_SPREAD * min(noise_std, own.mean() ** 0.5 or noise_std)) ** 2
    return Root(
        np.vstack([np.sqrt(trust * weights / size)[:, None] * deviations, level]),
        (1 - trust) * (own + own.mean()) / 2 + least,
    )


def compact(root: Root) -> Root:
    """The same covariance, in its principal rows. There are at most K."""
    rows = root.rows
    if len(rows) > rows.shape[1]:
        variances, directions = np.linalg.eigh(rows.T @ rows)
        return root._replace(rows=(directions * np.sqrt(np.maximum(variances, 0))).T[::-1])
    return root._replace(rows=np.linalg.eigh(rows @ rows.T)[1].T[::-1] @ rows)


def factored(root: Root) -> tuple[np.ndarray, np.ndarray]:
    """(loadings `[K, R]`, residual variances `[K]`), with each arm's own variance kept."""
    rows, own = compact(root)
    rank = min(RANK, len(own))
    loadings = np.pad(rows[:rank], ((0, max(rank - len(rows), 0)), (0, 0))).T
    return loadings, own + np.sum(rows[rank:] ** 2, axis=0)
