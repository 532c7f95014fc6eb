"""The past that priors are learned from, as arrays.

A row's `group` says which rows are not independent of it (duplicates, variants of one test).
Validation sets take whole groups.
"""

import dataclasses
import enum
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from numpy.typing import ArrayLike

from jaxbandits.core.errors import InputError
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.pytree import Node

VALIDATION_FRACTION = 1 / 6


class Form(enum.Flag):
    """What the rows of a history are."""

    TASKS = enum.auto()
    ITEMS = enum.auto()
    ITEMS_WITH_CONTEXTS = enum.auto()
    ITEMS_WITH_VISITORS = enum.auto()


class History(Node):
    """Base of the histories: every leaf has one row per past task or item.

    Attributes:
        group: `[N]` integer labels.
        weight: How much each row counts in a fit, `[N]`; None if all count alike.
        reserves_validation: Whether fits never learn from the validation rows, as in the papers.
            Otherwise those rows choose the settings, and are then learned from too.
    """

    group: jax.Array
    weight: jax.Array | None = struct.field(default=None, kw_only=True)
    reserves_validation: bool = struct.field(default=False, kw_only=True, pytree_node=False)
    form: ClassVar[Form]

    def __len__(self) -> int:
        return len(self.group)

    def weights(self) -> np.ndarray:
        """`weight` in float64, scaled so that its sum is the effective number of rows."""
        weight = np.ones(len(self)) if self.weight is None else np.asarray(self.weight, np.float64)
        return weight * weight.sum() / np.sum(weight**2)

    def cumulative_shares(self) -> np.ndarray:
        """The running total of the weights, `[N]`, ending at exactly 1."""
        totals = np.cumsum(self.weights())
        return totals / totals[-1]

    def representative_rows(self, count: int) -> np.ndarray:
        """`count` evenly spread row numbers, in which rows recur in proportion to their weights."""
        return np.searchsorted(self.cumulative_shares(), (np.arange(count) + 0.5) / count)

    def mean_reward(self) -> float:
        """The average over all cells or items."""
        raise NotImplementedError

    def reward_std(self, likelihood: Likelihood) -> float:
        """That of one reward at this average, for policies that assume one noise."""
        return float(np.asarray(likelihood.std(self.mean_reward())))

    def take(self, rows: np.ndarray) -> Self:
        """The history of these rows only."""
        return jax.tree.map(lambda column: jnp.asarray(np.asarray(column)[rows]), self)

    def in_validation(self, fraction: float = VALIDATION_FRACTION) -> np.ndarray:
        """Marks the rows `[N]` of a random `fraction` of the groups.

        The draw is fixed, so all that is fitted to one history is validated on the same rows.
        """
        labels, group = np.unique(np.asarray(self.group), return_inverse=True)
        if len(labels) < 2:
            raise InputError("too little history: learning needs at least 2 independent rows")
        held_out = np.clip(round(fraction * len(labels)), 1, len(labels) - 1)
        return np.random.default_rng(0).permutation(len(labels))[group] < held_out

    def split(self, fraction: float = VALIDATION_FRACTION) -> tuple[Self, Self]:
        """(training, validation): see `in_validation`."""
        marks = self.in_validation(fraction)
        return self.take(~marks), self.take(marks)

    def learnable(self) -> Self:
        """The rows that a finished fit has learned from."""
        return self.split()[0] if self.reserves_validation else self


class TaskHistory(History):
    """Past tasks over the same K arms.

    Attributes:
        means: `[N, K]`, higher is better; 0 where nothing was observed.
        counts: The rewards behind each mean, `[N, K]`: 0 for a hole, infinite for an exact mean.
        features: What was known of each task beforehand, `[N, F]`, if anything.
    """

    means: jax.Array
    counts: jax.Array
    features: jax.Array | None = None
    form = Form.TASKS

    @classmethod
    def of(
        cls, means: ArrayLike, group: ArrayLike | None = None, counts: ArrayLike = np.inf
    ) -> Self:
        """Checks and wraps `means` `[N, K]`, NaN for holes. By default equal rows share a group."""
        is_hole = np.isnan(np.asarray(means, np.float32))
        counts = np.where(is_hole, 0, counts).astype(np.float32)
        if not np.all(counts >= 0):
            raise InputError("counts must not be negative or NaN")
        means = _finite("means", np.where(counts > 0, means, 0), rank=2)
        if group is None:
            group = np.unique(means, axis=0, return_inverse=True)[1]
        return cls(_group_codes(group, len(means)), jnp.asarray(means), jnp.asarray(counts))

    @property
    def is_exact(self) -> bool:
        """Whether every mean is known exactly."""
        return bool(np.isinf(np.asarray(self.counts)).all())

    def completed_by(self, means: ArrayLike) -> Self:
        """These tasks, with `means` `[N, K]` taken as exact."""
        means = np.asarray(means, np.float32)
        return self.replace(means=jnp.asarray(means), counts=jnp.asarray(means * 0 + np.inf))

    def exact_means(self) -> np.ndarray:
        """The means in float64, for fits that cannot take noise or holes."""
        if not self.is_exact:
            raise InputError("this prior needs exact means: `train_model` fills noise and holes in")
        return np.asarray(self.means, np.float64)

    def mean_reward(self) -> float:
        return float(np.mean(np.asarray(self.means), where=np.asarray(self.counts) > 0))


class ItemHistory(History):
    """Past items.

    Attributes:
        features: `[N, D]`; D may be 0.
        successes: `[N]`; for real-valued rewards, their sum.
        trials: `[N]`, each at least 1.
    """

    features: jax.Array
    successes: jax.Array
    trials: jax.Array
    form = Form.ITEMS

    @classmethod
    def of(
        cls,
        successes: ArrayLike,
        trials: ArrayLike,
        features: ArrayLike | None = None,
        group: ArrayLike | None = None,
        is_binary: bool = True,
    ) -> Self:
        """Checks and wraps the arrays. By default each item is its own group."""
        successes, trials = _finite("successes", successes, 1), _finite("trials", trials, 1)
        size = len(trials)
        features = np.zeros((size, 0)) if features is None else _finite("features", features, 2)
        if not len(successes) == len(features) == size:
            raise InputError("successes, trials and features must have one row per item")
        if np.any(is_binary & ((successes < 0) | (successes > trials)) | (trials < 1)):
            raise InputError("each item needs at least 1 trial, and 0 <= successes <= trials")
        group = _group_codes(np.arange(size) if group is None else group, size)
        return cls(group, jnp.asarray(features), jnp.asarray(successes), jnp.asarray(trials))

    @property
    def rates(self) -> jax.Array:
        """Each item's mean reward, `[N]`."""
        return self.successes / self.trials

    def mean_reward(self) -> float:
        return float(np.mean(self.rates))

    def pooled(self) -> ItemHistory:
        """The same items without any counts by context."""
        return ItemHistory(
            **{f.name: getattr(self, f.name) for f in dataclasses.fields(ItemHistory)}
        )

    @property
    def outcome_counts(self) -> jax.Array:
        """How often each outcome was seen, `[N, 2 C]`. An outcome is 2 * context + reward."""
        return jnp.stack([self.trials - self.successes, self.successes], axis=-1)


class ContextualHistory(ItemHistory):
    """Past items whose outcomes are also counted in each of C discrete contexts.

    Attributes:
        context_successes: `[N, C]`.
        context_trials: `[N, C]`; may be 0.
    """

    context_successes: jax.Array
    context_trials: jax.Array
    form = Form.ITEMS_WITH_CONTEXTS

    @classmethod
    def by_context(
        cls,
        successes: ArrayLike,
        trials: ArrayLike,
        features: ArrayLike | None = None,
        group: ArrayLike | None = None,
    ) -> Self:
        """Checks and wraps counts `[N, C]`; the rest is as in `ItemHistory.of`."""
        successes, trials = _finite("successes", successes, 2), _finite("trials", trials, 2)
        if successes.shape != trials.shape or np.any((successes < 0) | (successes > trials)):
            raise InputError("each item and context needs 0 <= successes <= trials")
        pooled = ItemHistory.of(successes.sum(axis=1), trials.sum(axis=1), features, group)
        by_context = jnp.asarray(successes), jnp.asarray(trials)
        return cls(pooled.group, pooled.features, pooled.successes, pooled.trials, *by_context)

    @property
    def context_shares(self) -> jax.Array:
        """The empirical distribution of contexts, `[C]`."""
        return self.context_trials.sum(axis=0) / self.context_trials.sum()

    @property
    def outcome_counts(self) -> jax.Array:
        failures = self.context_trials - self.context_successes
        return jnp.stack([failures, self.context_successes], axis=-1).reshape(len(self), -1)

    def as_visits(self) -> VisitorHistory:
        """With each context as a one-hot visitor. A last column is left for unknown contexts."""
        totals, trials = np.array([self.context_successes, self.context_trials], np.float64)
        (item, context), count = np.nonzero(trials), trials.shape[1]
        visitors = np.eye(count, count + 1, dtype=np.float32)
        visits = Visits(visitors, context, item, totals[item, context], trials[item, context])
        return VisitorHistory.of_items(self, visits, self.mean_reward())


class Visits(NamedTuple):
    """R rows of rewards on the host, each of one item for one of the `visitors` `[V, X]`.

    Attributes:
        visitor: `[R]` indices.
        item: `[R]` indices.
        totals: The sum of each row's rewards, `[R]`.
        trials: Their number, `[R]`.
    """

    visitors: np.ndarray
    visitor: np.ndarray
    item: np.ndarray
    totals: np.ndarray
    trials: np.ndarray


class VisitorHistory(ItemHistory):
    """Past items with the visitors that they were shown to. There may be visitors, and no items.

    Attributes:
        visits: Unlike the other fields, these have no row per item.
        level: The average reward, or a guess.
    """

    visits: Visits
    level: float
    form = Form.ITEMS_WITH_VISITORS

    @classmethod
    def of_items(cls, items: ItemHistory, visits: Visits, level: float) -> Self:
        """The items, with their visits."""
        return cls(**vars(items.pooled()), visits=visits, level=level)

    def mean_reward(self) -> float:
        return self.level

    def take(self, rows: np.ndarray) -> Self:
        """These items, each once, with their own visits and all the visitors."""
        wanted, place = np.arange(len(self))[rows], np.full(len(self), -1)
        place[wanted] = np.arange(len(wanted))
        visitors, *columns = self.visits._replace(item=place[self.visits.item])
        is_wanted = place[self.visits.item] >= 0
        visits = Visits(visitors, *(column[is_wanted] for column in columns))
        return self.of_items(self.pooled().take(rows), visits, self.level)


def _finite(name: str, values: ArrayLike, rank: int) -> np.ndarray:
    array = np.asarray(values, np.float32)
    if array.ndim != rank:
        raise InputError(f"{name} must have {rank} dimensions, not shape {array.shape}")
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise InputError(f"{name} is NaN or infinite in row {row}")
    return array


def _group_codes(group: ArrayLike, size: int) -> jax.Array:
    if np.shape(group) != (size,):
        raise InputError(f"group must have one label for each of the {size} rows")
    return jnp.asarray(np.unique(np.asarray(group), return_inverse=True)[1])
