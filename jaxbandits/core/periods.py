"""Comparing arms within periods, against a level that moves.

An arm's mean in period t is its own mean plus level_t times its `Likelihood.sensitivity`. Levels
are Gaussian, with the size and the smoothness that the data find likeliest. They are estimated
together with the arms' means, so only from how each arm's own rewards move. The same code runs in
float64 on the host, and inside a simulation.
"""

from typing import NamedTuple

import numpy as np

from jaxbandits.core.evidence import Seen
from jaxbandits.core.likelihoods.base import Likelihood, Values, arrays_of

_SIZES = np.geomspace(0.3, 3e6, 22)  # The levels' variance, over that of their best estimate.
_REACHES = (0.01, 3.0, 20.0)  # Periods over which a level is remembered.
_EVIDENCE_TO_MOVE = 2.5  # In nats. With less, the level is taken to stand still.
_PASSES = 2


class Levels(NamedTuple):
    """What the periods show.

    Attributes:
        levels: Each period's, `[P]`, with an average of 0 over all rewards.
        luck: The part of each arm's average reward that it owes to its periods, `[K]`.
        trust: The share of each arm's rewards that still counts, `[K]`, given the doubt in that.
    """

    levels: np.ndarray
    luck: np.ndarray
    trust: np.ndarray

    def applied(self, sums: Values) -> Values:
        """Sums `[2 + S, K]` as if every arm had been pulled in the same periods."""
        count, total = sums[0], sums[1] - sums[0] * self.luck
        return arrays_of(sums).concat(
            [(self.trust * count)[None], (self.trust * total)[None], sums[2:]]
        )


def find_levels(likelihood: Likelihood, seen: Seen, counts: Values, totals: Values) -> Levels:
    """From all that has been `seen` `[K]`, and its `counts` and `totals` by period, `[P, K]`."""
    xp, periods = arrays_of(counts), np.arange(len(counts))
    count = xp.maximum(counts.sum(axis=0), 1e-30)
    pooled, shares, traffic = totals.sum(axis=0) / count, counts / count, count / count.sum()
    noise = xp.square(likelihood.normal(seen)[1])
    apart = shares - (shares @ traffic)[:, None]
    lags = np.abs(periods[:, None] - periods)
    roots = np.linalg.cholesky(np.exp(-lags / np.reshape(_REACHES, (-1, 1, 1)))).astype(
        counts.dtype
    )

    luck = 0 * pooled
    for _ in range(_PASSES):
        slope = likelihood.sensitivity(pooled - luck)
        # What the cells say about the levels, once every arm's own mean is integrated out.
        weights = counts * slope**2 / noise
        precision = xp.diag(weights.sum(axis=1)) - weights @ shares.T
        pull = (totals - counts * pooled) @ (slope / noise)
        strengths, directions = xp.linalg.eigh(roots.mT @ precision @ roots)
        directions, strengths = roots @ directions, xp.maximum(strengths, 0)
        scale = xp.maximum(strengths.max(axis=1, keepdims=True), 1e-4 * weights.sum() + 1e-30)
        sizes, along = _SIZES[:, None, None] / scale, pull @ directions
        variances = sizes / (1 + sizes * strengths)
        evidence = (variances * along**2 - xp.log1p(sizes * strengths)).sum(axis=-1) / 2
        size, reach = xp.unravel_index(evidence.argmax(), evidence.shape)
        variance = variances[size, reach] * (evidence.max() > _EVIDENCE_TO_MOVE)
        levels = directions[reach] @ (variance * along[reach])
        luck = slope * (levels @ apart)
        if xp is np and not levels.any():  # Another pass would find the same.
            break

    # Scaled so that, for two arms, the doubts add up to that of their difference.
    doubt = (
        slope**2 * (variance @ (directions[reach].T @ apart) ** 2) / xp.maximum(1 - traffic, 1e-6)
    )
    return Levels(levels - levels @ shares @ traffic, luck, 1 / (1 + doubt * count / noise))


def period_width(times: np.ndarray, most: int, width: float = 2.0**-20) -> float:
    """The least doubling of `width` at which these times fall into at `most` this many periods."""
    periods = np.unique(np.floor(times / width))
    while len(periods) > most:
        halved, width = np.floor(periods / 2), 2 * width
        periods = halved[np.diff(halved, prepend=-np.inf) > 0]
    return width
