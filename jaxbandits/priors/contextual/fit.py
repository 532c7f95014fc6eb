"""The contextual prior that needs no history, and the one that is learned from past items."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxbandits.core.history import ContextualHistory, History, VisitorHistory
from jaxbandits.core.kinds import WITH_VISITORS
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.priors.contextual.basis import MOST_FUNCTIONS, Basis
from jaxbandits.priors.contextual.moments import Moments
from jaxbandits.priors.contextual.prior import ContextualPrior, Hypothesis
from jaxbandits.priors.recipe import Fitted, Inputs, PriorRecipe

FEWEST_GROUPS = 5
"""With fewer independent past items, nothing is learned from them."""


class _Scale(NamedTuple):
    """A hypothesis that needs no history. Variances are in units of the noise's.

    Attributes:
        size: The functions that it uses. A weak dependence shows only in the first few.
        variance: Of an arm's mean between visitors.
        tilt: The power of its own variance by which each function is favoured. Above 0, means
            are smoother and nearer to lines.
        between: Of the arms' averages.
        shared: The variance of a dependence that all arms share, over `variance`.
    """

    size: int
    variance: float
    tilt: float
    between: float
    shared: float
    log_odds: float
    kappa_per_arm: float


# The richest starts ahead: acting on a poorer one would hide the evidence against that one.
_SCALES = (
    _Scale(MOST_FUNCTIONS, 4, 0, 1, 0, 0, 0.0015),
    _Scale(64, 1, 0.3, 0.3, 0, -12, 0.0015),
    _Scale(32, 0.02, 0, 0.02, 2, -28, 0.008),
    _Scale(1, 0, 0, 0.02, 0, -28, 0.15),
)
_LEVEL_VARIANCE = 4.0
_NOISE_WEIGHT = 4.0  # Rewards or, where most are 0, those that are not.
_LOG_ODDS_OF_A_WRONG_HISTORY = -5.0
_LEARNED_SIZE, _LEARNED_KAPPA, _LEARNED_LEVEL_VARIANCE = 96, 0.001, 0.01
_MOST_GRAM_VALUES = 2**24
_VARIANCES = np.logspace(-4, 1, 6)
_MOST_STEPS, _LEAST_GAIN = 30, 0.005
_FEATURE_RIDGE = 10.0  # Items' worth of belief that a feature does not matter.


def contextual_prior(
    visitors: np.ndarray, likelihood: Likelihood, mean_reward: float | None = None
) -> ContextualPrior:
    """The prior that needs no history.

    Args:
        visitors: A sample `[N, X]`, without rewards. Numbers may have any scale.
        likelihood: The kind of reward, with a first guess of any noise.
        mean_reward: A first guess; by default a half for rewards of 0 or 1, and else 0.
    """
    basis, (low, high) = Basis.fit(visitors), likelihood.bounds
    if mean_reward is None:
        mean_reward = (low + high) / 2 if np.isfinite(high - low) else 0.0
    trend = jnp.zeros((1, basis.size), jnp.float32).at[0, 0].set(mean_reward)
    variances = np.asarray(basis.variances)

    def hypothesis(scale: _Scale) -> Hypothesis:
        others = min(scale.size, basis.size) - 1
        favour = variances**scale.tilt
        own = [scale.between, *(scale.variance * favour[:others] / (favour @ variances))]
        shared = [_LEVEL_VARIANCE / scale.between] + [scale.shared] * (others * (scale.shared > 0))
        loading, shared_std = (jnp.asarray(np.sqrt(x), jnp.float32) for x in (own, shared))
        return Hypothesis(trend, loading, shared_std, float(scale.log_odds), scale.kappa_per_arm)

    noise = float(np.asarray(likelihood.std(mean_reward)))
    to_bound = max(min(mean_reward - low, high - mean_reward), 1e-4 * noise)
    weight = _NOISE_WEIGHT * max(1, (noise / to_bound) ** 2)
    return ContextualPrior(basis, tuple(map(hypothesis, _SCALES)), likelihood, noise, weight)


def with_visitors(history: History) -> VisitorHistory:
    """The history itself or, for counts in discrete contexts, with each context as a visitor."""
    if isinstance(history, ContextualHistory):
        return history.as_visits()
    assert isinstance(history, VisitorHistory)
    return history


class _Law(NamedTuple):
    """Of an item's weights: `trend` `[1 + F, D]`, and their `covariance` over the noise's."""

    trend: np.ndarray
    covariance: np.ndarray


class _Items(NamedTuple):
    """Past items: their sums, their features after a 1, `[N, 1 + F]`, and their weights `[N]`."""

    sums: Moments
    design: np.ndarray
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> _Items:
        return _Items(self.sums.take(rows), self.design[rows], self.weights[rows])

    def fit_of(self, law: _Law) -> tuple[float, float]:
        """The log likelihood of their rewards at the best variance of noise, and that variance."""
        left = self.sums.less(self.design @ law.trend)
        precision = np.linalg.inv(law.covariance) + left.gram
        moves = np.linalg.solve(precision, left.moment[..., None])[..., 0]
        noise = self._noise(left, moves)
        spread = np.linalg.slogdet(precision)[1] + np.linalg.slogdet(law.covariance)[1]
        return -float(self.weights @ (spread + left.pulls * np.log(noise))) / 2, noise

    def improved(self, law: _Law) -> _Law:
        """One step of expectation-maximisation."""
        expected, shares = self.design @ law.trend, self.weights / self.weights.sum()
        left = self.sums.less(expected)
        doubts = np.linalg.inv(np.linalg.inv(law.covariance) + left.gram)
        moves = (doubts @ left.moment[..., None])[..., 0]
        weighted, means = self.design.T * self.weights, expected + moves
        ridge = np.diag([0] + [_FEATURE_RIDGE] * (len(weighted) - 1))
        trend = np.linalg.solve(weighted @ self.design + ridge, weighted @ means)
        rest = (means - self.design @ trend) / np.sqrt(self._noise(left, moves))
        return _Law(trend, (rest.T * shares) @ rest + np.tensordot(shares, doubts, 1))

    def _noise(self, left: Moments, moves: np.ndarray) -> float:
        misfit = left.squares - np.sum(moves * left.moment, axis=1)
        return max(self.weights @ misfit / (self.weights @ left.pulls), 1e-12)


def _first_law(items: _Items) -> _Law:
    """All items pooled give the trend, and two variances the spread: of levels, and the rest."""
    size = items.sums.moment.shape[1]
    trend = np.zeros((items.design.shape[1], size))

    def spread(level: float, rest: float) -> np.ndarray:
        return np.diag([level] + [rest] * (size - 1))

    def likeliest(among: _Items, covariances: list[np.ndarray]) -> np.ndarray:
        return max(covariances, key=lambda each: among.fit_of(_Law(trend, each))[0])

    pooled = Moments(*(np.tensordot(items.weights, part, 1)[None] for part in items.sums))
    whole = _Items(pooled, items.design[:1], np.ones(1))
    ridge = np.linalg.inv(likeliest(whole, [spread(1e6, v) for v in _VARIANCES]))
    trend[0] = np.linalg.solve(ridge + pooled.gram[0], pooled.moment[0])
    rest = likeliest(items, [spread(0.1, v) for v in _VARIANCES])[-1, -1]
    return _Law(trend, likeliest(items, [spread(v, rest) for v in _VARIANCES]))


def learn_contextual_prior(history: VisitorHistory, likelihood: Likelihood) -> ContextualPrior:
    """Adds a Gaussian over an item's weights, fitted to past items, to `contextual_prior`.

    Fitting stops when the validation items no longer gain. The hypotheses that need no history
    stay, and take over if new items are unlike the past.
    """
    prior = contextual_prior(history.visits.visitors, likelihood, history.mean_reward())
    if len(np.unique(history.group)) < FEWEST_GROUPS:
        return prior
    basis = prior.basis
    size = int(np.clip((_MOST_GRAM_VALUES / len(history)) ** 0.5, 1, basis.size))
    items = _Items(
        Moments.of(basis, history.visits, likelihood, len(history), size),
        np.column_stack([np.ones(len(history)), np.asarray(history.features)]),
        history.weights(),
    )
    is_held = history.in_validation()
    training, validation = items.take(~is_held), items.take(is_held)
    law = _first_law(training)
    score = first = validation.fit_of(law)[0]
    for _ in range(_MOST_STEPS):
        gain = validation.fit_of(candidate := training.improved(law))[0] - score
        if gain < 0.01 + _LEAST_GAIN * (score - first):
            break
        law, score = candidate, score + gain
    law = law if history.reserves_validation else items.improved(law)

    # The directions that move rewards most, after a level that has moved since, for all arms.
    reach = np.sqrt(np.diag(items.sums.gram.sum(axis=0)) / items.sums.pulls.sum()) + 1e-6
    variances, axes = np.linalg.eigh(law.covariance * reach * reach[:, None])
    loading = (axes * np.sqrt(np.maximum(variances, 0)) / reach[:, None])[:, ::-1]
    level = np.sqrt(1e-2 * _LEARNED_LEVEL_VARIANCE) * np.eye(size)[0]
    loading = np.column_stack([level, loading[:, :_LEARNED_SIZE]])
    learned = Hypothesis(
        jnp.asarray(np.pad(law.trend, ((0, 0), (0, basis.size - size))), jnp.float32),
        jnp.asarray(np.pad(loading, ((0, basis.size - size), (0, 0))), jnp.float32),
        jnp.full(1, 10, jnp.float32),
        0.0,
        _LEARNED_KAPPA,
    )
    others = (each.replace(log_odds=_LOG_ODDS_OF_A_WRONG_HISTORY) for each in prior.hypotheses)
    return prior.replace(hypotheses=(learned, *others), noise_std=items.fit_of(law)[1] ** 0.5)


def _fitted(prior: ContextualPrior, inputs: Inputs) -> Fitted[ContextualPrior]:
    return Fitted(prior.replace(is_discrete=isinstance(inputs.history, ContextualHistory)))


def _fit_plain(inputs: Inputs) -> Fitted[ContextualPrior]:
    history = with_visitors(inputs.history)
    prior = contextual_prior(history.visits.visitors, inputs.likelihood, history.mean_reward())
    return _fitted(prior, inputs)


def _fit_learned(inputs: Inputs) -> Fitted[ContextualPrior]:
    history = with_visitors(inputs.history)
    if len(np.unique(history.group)) < FEWEST_GROUPS:
        note = f"With fewer than {FEWEST_GROUPS} past items, it knows the visitors and no more."
        return inputs.learn(CONTEXTUAL_SIMPLE)._replace(notes=(note,))
    return _fitted(learn_contextual_prior(history, inputs.likelihood), inputs)


_TYPES = ContextualPrior, Hypothesis, Basis
CONTEXTUAL_SIMPLE = PriorRecipe("contextual_simple", WITH_VISITORS, _fit_plain, _TYPES)
CONTEXTUAL = PriorRecipe(
    "contextual", WITH_VISITORS, _fit_learned, _TYPES, default_for=WITH_VISITORS
)
