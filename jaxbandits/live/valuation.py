"""Values policies on a log's rows, or finds the reason why one cannot be valued."""

import numpy as np

from jaxbandits.data.features import FeatureEncoder
from jaxbandits.data.logged import Logged
from jaxbandits.evaluation import off_policy
from jaxbandits.evaluation.log_folds import deal
from jaxbandits.evaluation.off_policy import Terms, Value
from jaxbandits.evaluation.reward_model import CrossFit, cross_fit
from jaxbandits.live.targets import Target

_SMALLEST_PROPENSITY = 1e-100  # The square of a weight must be finite.
_ENCODER_ROWS = 50_000


class Unsupported(Exception):
    """The log cannot give a policy's value. The message says why."""


class Valuation:
    """The rows of a log that have a reward, with a model of rewards that all policies share.

    Attributes:
        rewards: `[N]`, of those rows.
        fit: In a standard unit, in which higher is better; None if no policy can be valued.
        encoder: Of the contexts, if there is a `fit`.
        folds: Likewise, of the rows.
    """

    def __init__(self, log: Logged, minimize: bool, seed: int) -> None:
        self._log, self._rows = log, np.flatnonzero(~np.isnan(log.rewards))
        self._arms, self.rewards = log.arms[self._rows], log.rewards[self._rows]
        self._is_possible = (log.propensities >= _SMALLEST_PROPENSITY) & (log.propensities <= 1)
        self._fault = _fault_of(self.rewards, len(log.rewards))
        self.fit: CrossFit | None = None
        if self._fault:
            return
        self._inverse = self._inverse_propensities()
        self._center = self.rewards.mean()
        self._scale = (self.rewards.std() or 1.0) * (-1 if minimize else 1)
        random = np.random.default_rng(seed)
        self.encoder = FeatureEncoder.fit(
            self._contexts(random.permutation(len(self._rows))[:_ENCODER_ROWS])
        )
        self.folds = deal(random, self._arms, self.rewards, self._inverse)
        self.fit = cross_fit(
            random,
            self.folds,
            lambda rows: self.encoder.encode(self._contexts(rows), len(rows)),
            self._arms,
            (self.rewards - self._center) / self._scale,
            self._inverse,
            len(log.names),
        )

    def terms(self, target: Target) -> Terms:
        """The policy on each row. Raises `Unsupported` if the log does not give its weights."""
        if target.untried is not None:
            raise Unsupported(f"arm {target.untried!r} was never tried")
        if self.fit is None:
            raise Unsupported(self._fault)
        mean = np.full(len(self._rows), self._center)
        if target.kind == "logging":
            return Terms(np.ones(len(mean)), mean, mean)
        if target.kind == "learned":
            terms = self._choosing(self.fit.best)
        elif target.kind == "chance":  # Averaging a model would need every arm's probability.
            terms = Terms(target.probabilities[self._rows] * self._inverse, mean, mean)
        else:
            terms = self._drawing(target.probabilities)
        if (bad := self._rows[(terms.weights > 0) & ~self._is_possible[self._rows]]).size:
            found = self._log.propensities[bad[0]]
            raise Unsupported(
                f"{len(bad):,} of its rows have a missing or impossible propensity: "
                f"data row {bad[0] + 1} has {'none' if np.isnan(found) else f'{found:g}'}"
            )
        return off_policy.tempered(self.rewards, terms)

    def value(self, target: Target, terms: Terms) -> Value:
        """From the target's own `terms`. Raises `Unsupported` if they say too little."""
        if reason := off_policy.objection(terms.weights):
            raise Unsupported(reason)
        instability = 0.0
        if target.kind == "learned" and self.fit and not self.folds.is_in_order:
            # Each fold's noise also steers the other folds' choices, which correlates the scores.
            # That adds about as much variance as there is between two folds' policies.
            own, other = (
                self._choosing(arms).scores(self.rewards)
                for arms in (self.fit.best, self.fit.second_opinion)
            )
            instability = float(np.var(own - other))
        return off_policy.estimate_value(self.rewards, terms, instability)

    def _contexts(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {name: column[self._rows[rows]] for name, column in self._log.contexts.items()}

    def _inverse_propensities(self) -> np.ndarray:
        """An arm's rows with a reward also stand for those without, so a slow arm keeps its due."""
        log = self._log
        inverse = 1 / np.where(self._is_possible, log.propensities, 1)
        answered = np.bincount(self._arms, inverse[self._rows]) / len(self._rows)
        logged = np.bincount(log.arms, inverse) / len(log.arms)
        return inverse[self._rows] * (logged[self._arms] / answered[self._arms])

    def _predicted(self, arms: np.ndarray) -> np.ndarray:
        assert self.fit is not None
        return self._in_unit(self.fit.rewards[np.arange(len(arms)), arms])

    def _in_unit(self, standard: np.ndarray) -> np.ndarray:
        return self._center + self._scale * standard.astype(np.float64)

    def _choosing(self, arms: np.ndarray) -> Terms:
        weights = (arms == self._arms) * self._inverse
        return Terms(weights, self._predicted(self._arms), self._predicted(arms))

    def _drawing(self, probabilities: np.ndarray) -> Terms:
        assert self.fit is not None
        if len(probabilities) > len(self._rows):
            probabilities = probabilities[self._rows]
        used = np.flatnonzero(probabilities.any(axis=0))
        if (silent := used[~np.isin(used, self._arms)]).size:
            raise Unsupported(f"arm {self._log.names[silent[0]]!r} has no reward yet")
        table = np.broadcast_to(probabilities, self.fit.rewards.shape)
        span = slice(used[0], used[-1] + 1)  # A fixed arm costs one column.
        return Terms(
            table[np.arange(len(table)), self._arms] * self._inverse,
            self._predicted(self._arms),
            self._in_unit(np.einsum("nk,nk->n", table[:, span], self.fit.rewards[:, span])),
        )


def _fault_of(rewards: np.ndarray, size: int) -> str | None:
    """Why these rewards, of a log of `size` rows, say nothing of any policy."""
    if len(rewards) < off_policy.MIN_EFFECTIVE_ROWS:
        return f"only {len(rewards)} rows have a reward"
    is_suspect = len(rewards) < size / 2 or (len(rewards) < size and np.ptp(rewards) == 0)
    if is_suspect and rewards.min() > 0:
        return "only successes seem to be filled in: write 0 for the rest, or remove pending rows"
    return None
