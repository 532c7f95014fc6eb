"""Fitting the neighbours to past tasks, in float64 on the host. Nothing is trained."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxbandits.core.history import TaskHistory
from jaxbandits.core.kinds import REAL_TASKS, TASKS
from jaxbandits.core.likelihoods.exact import ExactTrials
from jaxbandits.priors.completion import exact_tasks
from jaxbandits.priors.gaussian.covariance import Root, compact, factored, shrunk_root
from jaxbandits.priors.neighbours.hints import Hints, fit_hints
from jaxbandits.priors.neighbours.prior import Neighbours
from jaxbandits.priors.ranges import upper_ends
from jaxbandits.priors.recipe import Fitted, Inputs, PriorRecipe
from jaxbandits.priors.robust import Robust


class _Width(NamedTuple):
    """The share of a centre that is `kept`, and the sizes of the two parts of the difference."""

    kept: float
    steps: float  # In those between nearest tasks.
    spread: float  # In that of all tasks.
    weight: float


_WIDTHS = (_Width(1.0, 0.25, 0.05, 1.0), _Width(1.0, 0.7, 0.35, 1.0), _Width(0.5, 1.8, 0.9, 0.6))
_LEVEL_SHARE = 0.1  # Of the variance of the tasks' levels, which every width leaves open.
_CELLS = 2**14  # A round's cost is that of the centres' cells.
_FEWEST_ARMS, _FEWEST_CENTRES = 64, 48
_CELLS_IN_A_SEARCH = 2**17  # It has few rounds.
_IMAGINED_GAUSSIAN_TASKS = 50
_PADDING = 32
_MOST_ROWS = 3000


def fit_neighbours(history: TaskHistory, noise_std: float, cells: int = _CELLS) -> Neighbours:
    """From exact tasks. It holds them or, past `cells` means, the averages of similar ones."""
    if len(history) > _MOST_ROWS:
        history = history.take(history.representative_rows(_MOST_ROWS)).replace(weight=None)
    means, weights = history.exact_means(), history.weights()
    loc = np.average(means, axis=0, weights=weights)
    deviations = means - loc
    steps, spread = (
        compact(shrunk_root(_evened(rows), weights, noise_std))
        for rows in (_steps(deviations, np.asarray(history.group)), deviations)
    )
    level = np.full(len(loc), (_LEVEL_SHARE * deviations.mean(axis=1).var()) ** 0.5)
    parts = [
        factored(
            Root(
                np.vstack([width.steps * steps.rows, width.spread * spread.rows, level]),
                width.steps**2 * steps.own + width.spread**2 * spread.own,
            )
        )
        for width in _WIDTHS
    ]
    loadings, residual = map(np.array, zip(*parts, strict=True))
    centres, sizes = _centres(deviations, weights, cells)
    kept, _, _, shares = np.array(_WIDTHS).T
    log_weights = np.log(np.outer(shares / shares.sum(), sizes / sizes.sum()))
    array = partial(jnp.asarray, dtype=jnp.float32)
    return Neighbours(
        loc=array(loc),
        loadings=array(loadings),
        residual_std=array(residual**0.5),
        noise_std=noise_std,
        centres=array(centres),
        kept=array(kept),
        log_weights=array(log_weights),
        ceiling=array(upper_ends(means)),
        reach=array(_reach(deviations, weights, noise_std)),
        hints=fit_hints(history, deviations),
    )


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.sum(first**2, axis=1)[:, None] - 2 * first @ second.T + np.sum(second**2, axis=1)


def _steps(tasks: np.ndarray, group: np.ndarray) -> np.ndarray:
    """From each task's nearest in another group to itself, `[N, K]`."""
    distances = np.where(group[:, None] == group, np.inf, _squared_distances(tasks, tasks))
    return tasks - tasks[distances.argmin(axis=1)]


def _evened(rows: np.ndarray) -> np.ndarray:
    """Rows of about equal size, or a few wild ones would set the shape. Total spreads are kept."""

    def size(values: np.ndarray, axis: int | None = None) -> np.ndarray:
        return np.sqrt(np.mean(values**2, axis=axis, keepdims=True)) + 1e-30

    levels = rows.mean(axis=1, keepdims=True)
    scale = size(rows - levels, axis=1) / size(rows - levels) + 0.1
    first, second = (
        part / scale * size(part) / size(part / scale) for part in (levels, rows - levels)
    )
    return first + second


def _reach(deviations: np.ndarray, weights: np.ndarray, noise_std: float) -> np.ndarray:
    """From the third upper moment of what the other arms leave unexplained of each, `[K]`."""
    rows, own = compact(shrunk_root(deviations, weights, noise_std))
    # By Woodbury's identity. A row times the precision is its residuals, each at its own scale.
    scaled = rows / own
    inner = np.linalg.solve(np.eye(len(rows)) + scaled @ rows.T, scaled)
    residuals = deviations / own - deviations @ scaled.T @ inner
    residuals /= 1 / own - np.sum(scaled * inner, axis=0)
    sizes = np.sqrt(np.mean(residuals**2, axis=1, keepdims=True))
    residuals /= sizes + 0.3 * residuals.std() + 1e-30
    residuals = (residuals - residuals.mean(axis=0)) / (residuals.std(axis=0) + 1e-30)
    moments = weights @ np.maximum(residuals, 0) ** 3 / np.sqrt(2 / np.pi)
    return np.cbrt(
        (moments + _IMAGINED_GAUSSIAN_TASKS) / (weights.sum() + _IMAGINED_GAUSSIAN_TASKS)
    )


def _centres(tasks: np.ndarray, weights: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """The tasks and their weights or, by k-means++ and a few of Lloyd's steps, fewer of both."""
    count = max(cells // max(tasks.shape[1], _FEWEST_ARMS), _FEWEST_CENTRES)
    if len(tasks) <= count:
        spare = -len(tasks) % _PADDING  # So that histories of about one size share their programs.
        return np.pad(tasks, ((0, spare), (0, 0))), np.pad(weights, (0, spare)) + 1e-30
    random, nearest, seeds = np.random.default_rng(0), np.full(len(tasks), 1e30), []
    for _ in range(count):
        odds = weights * nearest + 1e-300
        seeds.append(tasks[random.choice(len(tasks), p=odds / odds.sum())])
        nearest = np.minimum(nearest, np.sum((tasks - seeds[-1]) ** 2, axis=1))
    centres = np.array(seeds)
    for _ in range(5):
        members = (
            _squared_distances(centres, tasks).argmin(0) == np.arange(count)[:, None]
        ) * weights
        sizes = members.sum(axis=1) + 1e-30
        centres = members @ tasks / sizes[:, None]
    return centres, sizes


def _fit(inputs: Inputs) -> Fitted[Robust]:
    def fitted(tasks: TaskHistory) -> Robust:
        return Robust.for_tasks(fit_neighbours(tasks, inputs.reward_std, cells), tasks)

    cells = _CELLS_IN_A_SEARCH if isinstance(inputs.likelihood, ExactTrials) else _CELLS
    tasks = exact_tasks(inputs)
    trial = fitted(tasks.split()[0])
    final = trial if tasks.reserves_validation else fitted(tasks)
    assert isinstance(final.prior, Neighbours)
    is_useless = tasks.features is not None and final.prior.hints is None
    notes = ("The tasks' features predict nothing, and are not used.",) * is_useless
    return Fitted(final, trial=trial, notes=notes)


NEIGHBOURS = PriorRecipe(
    "neighbours",
    TASKS,
    _fit,
    (Robust, Neighbours, Hints),
    default_for=REAL_TASKS,
    holds_rows=True,
)
