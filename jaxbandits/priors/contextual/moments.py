"""Many rewards at once: their sufficient statistics, and the posterior, in float64 on the host."""

from typing import NamedTuple, Self

import jax
import numpy as np

from jaxbandits.core.evidence import RunningSum
from jaxbandits.core.history import Visits
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.priors.contextual.basis import Basis
from jaxbandits.priors.contextual.prior import Belief, ContextualPrior
from jaxbandits.priors.contextual.regression import Weights

_ROWS_AT_ONCE = 2**14


class Moments(NamedTuple):
    """Over each of K arms' rewards y, at functions f of their visitors. They add up.

    Attributes:
        gram: Of f f', `[K, D, D]`. The first function is 1, so its corner counts the rewards.
        moment: Of y f, `[K, D]`.
        squares: Of y^2, `[K]`.
    """

    gram: np.ndarray
    moment: np.ndarray
    squares: np.ndarray

    @classmethod
    def empty(cls, arms: int, size: int) -> Self:
        """No rewards yet."""
        return cls(np.zeros((arms, size, size)), np.zeros((arms, size)), np.zeros(arms))

    @classmethod
    def of(
        cls,
        basis: Basis,
        visits: Visits,
        likelihood: Likelihood,
        arms: int,
        size: int | None = None,
        weights: np.ndarray | float = 1.0,
    ) -> Self:
        """On the first `size` functions. The rewards within a row have the usual noise."""
        sums, order = cls.empty(arms, size or basis.size), np.argsort(visits.item, kind="stable")
        for start in range(0, len(order), _ROWS_AT_ONCE):
            rows = order[start : start + _ROWS_AT_ONCE]
            distinct, places = np.unique(visits.visitor[rows], return_inverse=True)
            functions = basis.of_rows(visits.visitors[distinct])[places, :size].astype(np.float64)
            totals, trials = visits.totals[rows], visits.trials[rows]
            weight = np.broadcast_to(weights, order.shape)[rows]
            means = totals / np.maximum(trials, 1)
            within = np.maximum(trials - 1, 0) * np.square(np.asarray(likelihood.std(means)))
            squares, totals = weight * (totals * means + within), weight * totals
            weighted = functions * np.sqrt(weight * trials)[:, None]
            items, firsts = np.unique(visits.item[rows], return_index=True)
            for item, own in zip(
                items, map(slice, firsts, [*firsts[1:], None], strict=True), strict=True
            ):
                sums.gram[item] += weighted[own].T @ weighted[own]
                sums.moment[item] += totals[own] @ functions[own]
                sums.squares[item] += squares[own].sum()
        return sums

    @property
    def pulls(self) -> np.ndarray:
        """Rewards per arm, `[K]`."""
        return self.gram[:, 0, 0]

    def take(self, arms: np.ndarray) -> Self:
        """Of these arms only."""
        return type(self)(*(part[arms] for part in self))

    def grown(self, arms: int) -> Self:
        """With room for so many more arms."""
        more = self.empty(arms, self.moment.shape[1])
        return type(self)(*map(np.concatenate, zip(self, more, strict=True)))

    def add(self, arms: np.ndarray | slice, other: Self, weight: np.ndarray | float = 1.0) -> None:
        """Adds the sums of these arms, in place."""
        for mine, theirs in zip(self, other, strict=True):
            mine[arms] += weight * theirs

    def less(self, weights: np.ndarray) -> Self:
        """Of what is left of the rewards, once weights `[K, D]` have predicted them."""
        moment = self.moment - (self.gram @ weights[..., None])[..., 0]
        squares = self.squares - np.sum(weights * (self.moment + moment), axis=1)
        return type(self)(self.gram, moment, squares)


def beliefs_after(prior: ContextualPrior, sums: Moments, items: np.ndarray) -> tuple[Belief, ...]:
    """The cache that `prior.update` would reach, for arms with features `items` `[K, F]`."""
    beliefs = []
    for hypothesis in jax.device_get(prior.hypotheses):
        left = sums.less(hypothesis.expected(items, hypothesis.trend))
        gram = hypothesis.project(hypothesis.project(left.gram).swapaxes(1, 2))
        moment, count = hypothesis.project(left.moment), len(hypothesis.shared_std)
        own, explained, log_spread = _solved(np.eye(gram.shape[1]) + gram, moment)
        leading, variances = own.root[..., :count], np.float64(hypothesis.shared_std) ** 2
        told = np.sum(np.eye(count) - leading.swapaxes(1, 2) @ leading, axis=0)
        shared, more, log_more = _solved(
            np.diag(1 / variances) + told, np.sum(own.mean[:, :count], axis=0)
        )
        totals = (
            max(left.squares.sum() - explained - more, 0),
            log_spread + log_more + np.log(variances).sum(),
        )
        own, shared = jax.tree.map(np.float32, (own, shared))
        beliefs.append(Belief(own, shared, *map(RunningSum.of, totals)))
    return tuple(beliefs)


def _solved(precision: np.ndarray, moment: np.ndarray) -> tuple[Weights, float, float]:
    """The weights, the squares that they explain, and the log determinant of `precision`."""
    root = np.linalg.inv(np.linalg.cholesky(precision))
    whitened = root @ moment[..., None]
    weights = Weights((root.swapaxes(-1, -2) @ whitened)[..., 0], root)  # type: ignore[arg-type]
    return weights, np.sum(whitened**2), -2 * np.log(np.diagonal(root, 0, -2, -1)).sum()
