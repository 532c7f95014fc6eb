"""How far means can go and usually do, judged from past tasks."""

import numpy as np
import scipy

from jaxbandits.core.history import TaskHistory
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood
from jaxbandits.core.likelihoods.learned_noise import LearnedNoise

_WINDOW = 6.0  # In standard errors, down from the highest noisy values.
_CLEARLY_LOWER = 0.3  # Likewise.
_MARGIN = 0.05  # Likewise. Fits err low, and a low limit lets a policy settle too soon.
_SHARE_BELOW_PAR = 0.05
_TIERS = 3
_FEWEST_CELLS = 500
_EDGES = np.linspace(0, 10, 201)
_CENTRES = (_EDGES[1:] + _EDGES[:-1]) / 2


def upper_ends(means: np.ndarray) -> np.ndarray:
    """Each arm's largest mean plus the spread of its top five, `[K]`, and no more than all arms'.

    That adds nothing where many tasks sit at a hard limit, and much where the history is short.
    """
    top = np.sort(np.column_stack([means, means.max(axis=1)]), axis=0)[-5:]
    ends = 2 * top[-1] - top[0]
    return np.minimum(ends[:-1], ends[-1])


def usual_best(tasks: TaskHistory) -> float:
    """The level that the best arm reaches in all but 5% of these exact tasks."""
    bests, weights = tasks.exact_means().max(axis=1), tasks.weights()
    return float(np.quantile(bests, _SHARE_BELOW_PAR, weights=weights, method="inverted_cdf"))


def hidden_limits(history: TaskHistory, likelihood: Likelihood) -> np.ndarray:
    """Hard limits behind Gaussian noise, such as a perfect score: `[K]`, infinite if none shows.

    The limit of the arms that reach highest holds for all. Lower tiers of arms may show their own,
    which spares a policy from trying them all in the hope of a perfect one.
    """
    means, counts = np.asarray(history.means, np.float64), np.asarray(history.counts, np.float64)
    is_noisy, limits = (counts > 0) & np.isfinite(counts), np.full(means.shape[1], np.inf)
    if is_noisy.sum() < _FEWEST_CELLS or type(likelihood) not in (GaussianLikelihood, LearnedNoise):
        return limits
    typical_count = np.quantile(counts[is_noisy], 0.1)
    unit = history.reward_std(likelihood) / np.sqrt(typical_count)
    floor = np.quantile(means[is_noisy], 0.999) - _WINDOW * unit
    heights = np.where(is_noisy, (means - floor) / unit, 0)
    for tier in range(_TIERS):
        arms = _highest_arms(heights)
        chosen = arms & (heights > 0)
        limit = _fitted_limit(heights[chosen], typical_count / counts[chosen])
        if tier == 0:
            limits[:] = limit
        elif limit < limits.max() - _CLEARLY_LOWER:
            limits[arms] = limit
        heights = np.where(arms, 0, heights)
        if np.isinf(limits[0]) or not np.any(heights > 0):
            break
    return floor + unit * (limits + _MARGIN)


def _fitted_limit(values: np.ndarray, variances: np.ndarray) -> float:
    """The limit behind `values` above 0 that have noise of these `variances`, or infinity.

    Means that pile up at a limit skew their noisy values. So these are fitted by one Gaussian and
    by two, each cut off at a limit or not. The best fit wins, with twice the Bayesian information
    criterion's price for a parameter, since none of these is exactly true.
    """
    if len(values) < _FEWEST_CELLS:
        return np.inf
    # Errors are rounded to a few kinds, and none is finer than the histogram can show.
    log_errors = np.round(np.log(np.maximum(variances, 0.01)) * 5) / 10
    log_errors, kinds = np.unique(log_errors, return_inverse=True)
    cells, *_ = np.histogram2d(kinds, values, [np.arange(len(log_errors) + 1), _EDGES])
    errors, centre = np.exp(log_errors)[:, None], values.mean()

    def fit(parts: list[float], limit: list[float]) -> tuple[float, float]:
        def loss(x: np.ndarray) -> float:
            density = _log_density(x[: len(parts)], x[-1] if limit else np.inf, errors)
            return -np.sum(cells * scipy.special.log_softmax(density, axis=-1))

        best = scipy.optimize.minimize(loss, [*parts, *limit], method="Nelder-Mead", tol=1e-3)
        return best.fun + len(best.x) * np.log(len(values)), best.x[-1] if limit else np.inf

    starts = [centre, -0.3], [centre, -0.7, centre - 1.5, -0.3, -1.0], [centre, -0.7, -1, -0.3, 1]
    fits = [fit(parts, limit) for parts in starts for limit in ([], [centre + 1.0])]
    return float(min(fits)[1])


def _highest_arms(heights: np.ndarray) -> np.ndarray:
    """The arms `[K]` whose average of their `heights` `[N, K]` above 0 is not clearly lower."""
    is_high = heights > 0
    sizes = np.maximum(is_high.sum(axis=0), 1)
    averages = np.sum(heights, axis=0, where=is_high) / sizes
    slack = 3 * heights[is_high].std() / np.sqrt(sizes)
    return is_high.any(axis=0) & (averages + slack >= np.max(averages - slack))


def _log_density(parts: np.ndarray, limit: float, errors: np.ndarray) -> np.ndarray:
    """Of min(a mixture of Gaussians, limit) plus noise of `errors` `[E, 1]`, at each bin: `[E, B]`.

    `parts` is the first Gaussian's (mean, log std), then any second one's and its log odds.
    """
    loc, std = parts[:4:2, None, None], np.exp(np.clip(parts[1:4:2, None, None], -4, 4))
    spread = np.hypot(std, errors)
    density = _log_normal(loc, spread)
    if np.isfinite(limit):
        inner = loc + (_CENTRES - loc) * (std / spread) ** 2
        density = np.logaddexp(
            density + scipy.special.log_ndtr((limit - inner) * spread / (std * errors)),
            _log_normal(limit, errors) + scipy.special.log_ndtr((loc - limit) / std),
        )
    return np.logaddexp.reduce(np.array([0, *parts[4:]])[:, None, None] + density)


def _log_normal(loc: np.ndarray | float, std: np.ndarray) -> np.ndarray:
    return -(((_CENTRES - loc) / std) ** 2) / 2 - np.log(std)
