"""What a live bandit believes of each arm, and that as rows in the user's unit."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.prior import Prior
from jaxbandits.data.encoding import Encoding
from jaxbandits.evaluation.reports import Row
from jaxbandits.live.steps import Snapshot, key_of
from jaxbandits.live.tally import Tally
from jaxbandits.rules.thompson import Thompson

DRAWS = 2000


class Beliefs(NamedTuple):
    """Each arm's posterior, all `[K]`.

    Attributes:
        mean: Of the arm's mean reward.
        low: The lower end of its central interval.
        high: The upper end.
        best: The probability of being the best available arm.
    """

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    best: np.ndarray


def beliefs(seed: np.ndarray, prior: Prior, snapshot: Snapshot, level: float = 0.9) -> Beliefs:
    """Exact where the prior has marginals; `best`, and the rest otherwise, come from draws."""
    snapshot = snapshot._replace(pending=None, cache=None)  # Unused, so compile only once.
    return Beliefs(*np.array(_beliefs(seed, prior, snapshot, level), np.float64))


@partial(jax.jit, static_argnames="level")
def _beliefs(seed: jax.Array, prior: Prior, snapshot: Snapshot, level: float) -> list[jax.Array]:
    state = snapshot.state(Thompson(prior))
    samples = prior.draw(key_of(seed), state, DRAWS)
    offered = jnp.where(snapshot.arms.available, samples, -jnp.inf)
    wins = offered == offered.max(axis=1, keepdims=True)
    best = jnp.mean(wins / wins.sum(axis=1, keepdims=True), axis=0)
    tails = ((1 - level) / 2, (1 + level) / 2)
    if prior.provides("marginals"):
        marginals = prior.marginals(state)
        return [marginals.mean, *map(marginals.quantile, tails), best]
    return [samples.mean(axis=0), *jnp.quantile(samples, jnp.array(tails), axis=0), best]


def belief_rows(names: list[str], tally: Tally, believed: Beliefs, encoding: Encoding) -> list[Row]:
    """A row per arm."""
    # A Gaussian prior does not know where rates end.
    values = encoding.unit.restore(np.array(believed[:3])).clip(*encoding.likelihood.bounds)
    low, high = np.sort(values[1:], axis=0)  # Minimizing swaps the ends.
    columns = {
        "arm": np.array(names, object),
        "pulls": tally.pulls.astype(np.int64),
        "pending": tally.pending.astype(np.int64),
        "mean": values[0],
        "low": low,
        "high": high,
        "p_best": believed.best.round(6),
    }
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
