"""Each arm's reward as a function of the context, fitted for each fold of a log from others.

It is a sum of ridge regressions, each on what those before it left: on the columns, on bends in
each, on products of pairs, and on bumps around landmarks. Each is fitted to all arms together and
then to each alone, with the penalty that the evidence prefers, so what is not there stays out.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from jaxbandits.evaluation.log_folds import Folds

_LANDMARKS = 128
_MOST_PAIRED = 24  # Columns, those that vary most.
_MOST_BENT = 64
_KNOTS = (0.2, 0.5, 0.8)
_SAMPLE_ROWS = 2000
_CHUNK_CELLS = 8_000_000
_MOST_CELLS = 60_000_000  # Of the training rows' features.
_FEWEST_ROWS = 10  # For an arm to have slopes of its own.
_PRIOR_VARIANCES = np.append(0, np.logspace(-5, 3, 25))  # Of a fit, over that of the noise.

Contexts = Callable[[np.ndarray], np.ndarray]
"""From the numbers of some rows to their `[rows, D]` encoded contexts, where D may be 0."""


@dataclasses.dataclass(frozen=True, eq=False)
class Basis:
    """Functions of a context, placed by a sample of contexts and by no reward.

    Attributes:
        center: `[D]`.
        bent: `[B]`, the columns that have more than two values.
        knots: `[len(_KNOTS), B]`.
        pairs: `[2, P]` columns.
        landmarks: `[L, D]`, centred.
        width: The squared reach of a bump.
    """

    center: np.ndarray
    bent: np.ndarray
    knots: np.ndarray
    pairs: np.ndarray
    landmarks: np.ndarray
    width: float

    @classmethod
    def fit(cls, sample: np.ndarray) -> Self:
        """From `[S, D]` contexts in random order."""
        center = sample.mean(axis=0)
        sample = sample - center
        order = np.argsort(-sample.var(axis=0), kind="stable")
        bent = order[np.array([len(np.unique(sample[:, i])) > 2 for i in order], bool)][:_MOST_BENT]
        paired = order[:_MOST_PAIRED]
        return cls(
            center,
            bent,
            np.quantile(sample[:, bent], _KNOTS, axis=0).astype(np.float32),
            paired[np.array(np.triu_indices(len(paired), 1))],
            sample[: _LANDMARKS * bool(sample.size)],
            float(sample.var(axis=0).sum()) or 1.0,
        )

    def blocks(self, contexts: np.ndarray) -> list[np.ndarray]:
        """The four kinds of function, each `[N, its number]`."""
        x = contexts - self.center
        bends = np.hstack([np.abs(x[:, self.bent] - knots) for knots in self.knots])
        lengths = np.square(x).sum(axis=1)[:, None] + np.square(self.landmarks).sum(axis=1)
        bumps = np.exp((2 * x @ self.landmarks.T - lengths) / self.width)
        return [x, bends, x[:, self.pairs[0]] * x[:, self.pairs[1]], bumps]


class RewardModel(NamedTuple):
    """A model per fold.

    Attributes:
        basis: Of the contexts.
        intercepts: `[folds, K]`.
        slopes: `[folds, F, K]`, for the basis's blocks side by side.
    """

    basis: Basis
    intercepts: np.ndarray
    slopes: np.ndarray

    def predict(self, contexts: np.ndarray) -> np.ndarray:
        """`[folds, N, K]`, from `[N, D]`."""
        return self.intercepts[:, None] + np.hstack(self.basis.blocks(contexts)) @ self.slopes


class CrossFit(NamedTuple):
    """Predictions for a log's rows, each by the model that did not see its fold.

    Attributes:
        model: All folds' models.
        rewards: `[N, K]`.
        best: `[N]`, the arm with the highest prediction.
        second_opinion: `[N]`, the same by the next fold's model.
    """

    model: RewardModel
    rewards: np.ndarray
    best: np.ndarray
    second_opinion: np.ndarray


def cross_fit(
    random: np.random.Generator,
    folds: Folds,
    contexts: Contexts,
    arms: np.ndarray,
    rewards: np.ndarray,
    weights: np.ndarray,
    count: int,
) -> CrossFit:
    """Fits and predicts, a chunk of rows at a time.

    Args:
        random: Picks the landmarks, and the rows to learn from if there are too many.
        folds: Of the rows.
        contexts: See `Contexts`.
        arms: `[N]`, below `count`.
        rewards: `[N]`, of about unit size, and higher is better.
        weights: `[N]`, the inverse propensities.
        count: Of arms.
    """
    order = random.permutation(len(arms))
    sample = contexts(order[:_SAMPLE_ROWS])
    basis = Basis.fit(sample)
    blocks = basis.blocks(sample)
    means = np.hstack(blocks).mean(axis=0)
    edges = np.cumsum([block.shape[1] for block in blocks])

    rows = _training_rows(order, arms, _MOST_CELLS // max(len(means), 1))
    features = np.empty((len(rows), len(means)), np.float32)
    for chunk in _chunks(len(rows), len(means)):
        features[chunk] = np.hstack(basis.blocks(contexts(rows[chunk]))) - means

    models = len(folds.may_see)
    intercepts, slopes = np.zeros((models, count)), np.zeros((models, len(means), count))
    for fold in np.flatnonzero(folds.may_see.any(axis=1)):
        is_seen = folds.may_see[fold, folds.of_row]
        intercepts[fold] = _arm_means(arms[is_seen], rewards[is_seen], weights[is_seen], count)
        kept = np.flatnonzero(is_seen[rows])
        own = arms[rows[kept]]
        left = rewards[rows[kept]] - intercepts[fold, own]
        for block, fitted in zip(
            np.split(features, edges, axis=1), np.split(slopes[fold], edges), strict=True
        ):
            if block.size and kept.size:
                fitted[:], left = _fit_block(block[kept], own, left, count)
    intercepts -= means @ slopes
    model = RewardModel(basis, intercepts.astype(np.float32), slopes.astype(np.float32))

    predicted, second = np.empty((len(arms), count), np.float32), np.empty(len(arms), np.int64)
    for chunk in _chunks(len(arms), len(means) + models * count):
        by_fold, within = model.predict(contexts(chunk)), np.arange(len(chunk))
        predicted[chunk] = by_fold[folds.of_row[chunk], within]
        second[chunk] = by_fold[(folds.of_row[chunk] + 1) % models, within].argmax(axis=1)
    best = predicted.argmax(axis=1)
    return CrossFit(model, predicted.clip(rewards.min(), rewards.max(), predicted), best, second)


def _chunks(size: int, width: int) -> list[np.ndarray]:
    return np.array_split(np.arange(size), 1 + size * width // _CHUNK_CELLS)


def _training_rows(order: np.ndarray, arms: np.ndarray, most: int) -> np.ndarray:
    """At most so many rows, sorted by arm. Only the busiest arms lose any."""
    rows = order[np.argsort(arms[order], kind="stable")]
    place = np.arange(len(rows)) - np.searchsorted(arms[rows], arms[rows])
    return rows[np.sort(np.argsort(place, kind="stable")[:most])]


def _arm_means(
    arms: np.ndarray, rewards: np.ndarray, weights: np.ndarray, count: int
) -> np.ndarray:
    """Over all visitors, and not only those whom the log gave the arm. Untried arms come last."""
    totals, sizes = np.bincount(arms, weights * rewards, count), np.bincount(arms, weights, count)
    return np.divide(totals, sizes, out=np.full(count, rewards.min()), where=sizes > 0)


def _fit_block(
    features: np.ndarray, arms: np.ndarray, targets: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes `[F, K]` and the residuals `[N]`, for rows sorted by arm."""
    shared = _ridge(features, targets)
    slopes, left = np.tile(shared[:, None], count), targets - features @ shared
    starts = np.searchsorted(arms, np.arange(count + 1))
    for arm in np.flatnonzero(np.diff(starts) >= _FEWEST_ROWS):
        rows = slice(starts[arm], starts[arm + 1])
        own = _ridge(features[rows], left[rows])
        slopes[:, arm] += own
        left[rows] -= features[rows] @ own
    return slopes, left


def _ridge(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The posterior mean of the slopes, under the likeliest of the prior variances."""
    size, total = len(targets), targets @ targets
    gram = (features.T @ features).astype(np.float64)
    if min(total, np.trace(gram)) < 1e-12 * size:
        return np.zeros(len(gram), np.float32)
    spectrum, axes = np.linalg.eigh(gram)
    along = (targets.astype(np.float32) @ features) @ axes
    ratios = _PRIOR_VARIANCES[:, None] * size / np.trace(gram)
    growth = 1 + ratios * spectrum.clip(0)
    slopes = ratios / growth * along
    unexplained = (total - slopes @ along).clip(1e-6 * total)
    likeliest = np.argmin(size * np.log(unexplained) + np.log(growth).sum(axis=1))
    return (axes @ slopes[likeliest]).astype(np.float32)
