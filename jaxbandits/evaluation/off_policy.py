"""What a policy would have earned on the rows of a log that another policy gathered.

Each row's doubly robust score has the policy's value as its mean given the rows before it, however
the logging policy adapted. All rows count equally, so rewards may drift.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

MIN_EFFECTIVE_ROWS = 10
_Z = float(special.ndtri(0.975))
_CHANCE = 3.5  # Standard errors by which the mean weight may miss 1.
_MOST_UNEXPLAINED = 0.1


class Terms(NamedTuple):
    """A policy on each row of a log, all `[N]`.

    Attributes:
        weights: Its probability of the logged arm, over the logging policy's.
        predicted: The logged arm's reward, by a model that has not seen the row.
        expected: The mean of that model's predictions over the policy's arms.
    """

    weights: np.ndarray
    predicted: np.ndarray
    expected: np.ndarray

    def scores(self, rewards: np.ndarray) -> np.ndarray:
        """The doubly robust score of each row."""
        return self.expected + self.weights * (rewards - self.predicted)


class Value(NamedTuple):
    """A mean reward per row with its 95% interval, and the two plainer estimates."""

    value: float
    low: float
    high: float
    ips: float
    snips: float


def effective_rows(weights: np.ndarray) -> float:
    """How many equally weighted rows would say as much (Kish's effective sample size)."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def objection(weights: np.ndarray) -> str | None:
    """Why these weights cannot support a value, if they cannot."""
    excess = unexplained_weight(weights)
    if excess > _MOST_UNEXPLAINED:
        return f"the propensities are too small: its weights average {weights.mean():.3g}, not 1"
    if (rows := effective_rows(weights)) < MIN_EFFECTIVE_ROWS:
        return f"the log has only {int(rows)} effective rows for it, of {MIN_EFFECTIVE_ROWS} needed"
    if excess < -_MOST_UNEXPLAINED:
        return (
            f"the log covers only {weights.mean():.0%} of its choices: "
            "the others had almost no chance, or the propensities are too large"
        )
    return None


def tempered(rewards: np.ndarray, terms: Terms) -> Terms:
    """With the predictions drawn towards a constant, as far as that steadies the scores.

    A model is poorest where the log is thinnest, and so where the weights are largest. This takes
    the mixture of the model, the least reward and the greatest whose scores vary least. For clicks,
    IPS and in effect SNIPS are two such mixtures.
    """
    extremes = np.array([rewards.min(), rewards.max()])
    covariance = np.cov(
        [terms.scores(rewards), *(each + terms.weights * (rewards - each) for each in extremes)]
    )
    if not covariance.any():
        return terms
    # Least squares with no negative share, rescaled, finds the least variance on the simplex.
    root = np.linalg.cholesky(covariance / covariance.trace() + 1e-9 * np.eye(3))
    shares = optimize.nnls(root.T, np.linalg.solve(root, np.ones(3)))[0]
    trust, constant = shares[0] / shares.sum(), shares[1:] @ extremes / shares.sum()
    return Terms(
        terms.weights, trust * terms.predicted + constant, trust * terms.expected + constant
    )


def estimate_value(rewards: np.ndarray, terms: Terms, instability: float = 0.0) -> Value:
    """The doubly robust estimate, with an interval that allows for rewards that were not drawn.

    A few heavy rows often decide the estimate, and when they happen to agree, the sample variance
    is far too small. So each end is tested with the variance and skew that would hold if it were
    the truth. For clicks with equal weights, this is Wilson's interval corrected for skew.

    Args:
        rewards: `[N]`.
        terms: Of the policy.
        instability: Added to the variance of a score, for a policy learned from the other rows.
    """
    size, scores = len(rewards), terms.scores(rewards)
    least, most = float(rewards.min()), float(rewards.max())
    if least == most:  # No click yet does not show that there are none.
        least, most = min(least, 0.0), max(most, 1.0)
    value = float(np.clip(scores.mean(), least, most))
    uncovered = max(-unexplained_weight(terms.weights), 0.0)

    def end(extreme: float) -> float:
        gap, moves = extreme - value, terms.weights * (extreme - rewards)
        if gap == 0:
            return value
        share = _reach((scores - value) / gap, moves / gap, terms.weights, instability / gap**2)
        return value + min(share + uncovered, 1.0) * gap

    total = float(terms.weights @ rewards)
    return Value(value, end(least), end(most), total / size, total / float(terms.weights.sum()))


def _reach(scores: np.ndarray, moves: np.ndarray, weights: np.ndarray, instability: float) -> float:
    """The largest mean that a score test at 2.5% would not reject, for `scores` `[N]` around 0.

    The mean rises as rows make their `moves`, the heaviest likeliest. The skew at the end that the
    variance alone would give shifts the test, as in Cornish and Fisher's expansion.
    """
    size, moved = len(scores), scores + moves
    shares = weights / (weights @ moves or np.inf)
    square, cube = scores @ scores / size + instability, scores**2 @ scores / size
    square_slope = shares @ (moved**2 - scores**2)
    cube_slope = shares @ (moved**2 * moved - scores**2 * scores)

    def solved(shift: float) -> float:
        # size (mean + shift)^2 = z^2 (square + mean square_slope - mean^2)
        rows = size / _Z**2
        half = (square_slope / 2 - rows * shift) / (rows + 1)
        return half + max(half**2 + (square - rows * shift**2) / (rows + 1), 0) ** 0.5

    mean = solved(0)
    variance = square + mean * square_slope - mean**2
    third = cube + mean * cube_slope - 3 * mean * variance - mean**3
    skew = np.clip(third / max(variance, 1e-300), scores.min(), moved.max())
    return max(float(solved((_Z**2 - 1) / 6 * skew / size)), 0.0)


def difference(
    first: Value, second: Value, scores: np.ndarray, second_scores: np.ndarray
) -> tuple[float, float, float]:
    """The first's value less the second's on the same rows, with its 95% interval.

    It is built from their own intervals and their scores' correlation (Zou and Donner's method),
    so it keeps their skew.
    """
    is_constant = np.ptp(scores) == 0 or np.ptp(second_scores) == 0
    correlation = 0.0 if is_constant else float(np.corrcoef(scores, second_scores)[0, 1])

    def margin(own: float, other: float) -> float:
        return max(own**2 + other**2 - 2 * correlation * own * other, 0.0) ** 0.5

    gain = first.value - second.value
    return (
        gain,
        gain - margin(first.value - first.low, second.high - second.value),
        gain + margin(first.high - first.value, second.value - second.low),
    )


def unexplained_weight(weights: np.ndarray) -> float:
    """The mean weight less 1, beyond chance. It is 0 if the logging policy could take every arm."""
    excess, chance = weights.mean() - 1, _CHANCE * weights.std() / len(weights) ** 0.5
    return float(excess - np.clip(excess, -chance, chance))
