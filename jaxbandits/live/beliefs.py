"""What a live bandit believes of each arm, and that as rows in the user's unit."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.likelihoods.exact import ExactTrials
from jaxbandits.core.prior import Prior
from jaxbandits.core.units import RewardUnit
from jaxbandits.data.encoding import Encoding
from jaxbandits.evaluation.reports import Row
from jaxbandits.live.programs import program
from jaxbandits.live.pulls import Pulls
from jaxbandits.live.steps import Snapshot, key_of
from jaxbandits.live.visitor_chooser import Conditioned
from jaxbandits.rules.search import kept_arm_scores, trial_gains
from jaxbandits.rules.thompson import Thompson

DRAWS = 2000
Control = tuple[int, RewardUnit]
"""An arm's position, and the unit in which others are set against it."""


class Beliefs(NamedTuple):
    """Each arm's posterior in the standard unit, all `[K]`.

    Attributes:
        mean: Of the arm's mean reward.
        low: The lower end of its central interval.
        high: The upper end.
        best: The probability of being the best available arm.
        loss: How far it is expected to be below that.
        standing: Highest for the arm to keep.
        gain: How far one more trial of it is expected to raise the kept arm's mean.
        lift: The median of its mean less the control's, as a share of that in the user's unit.
        lift_low: The lower end of that central interval.
        lift_high: The upper end.
    """

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    best: np.ndarray
    loss: np.ndarray
    standing: np.ndarray
    gain: np.ndarray | None = None
    lift: np.ndarray | None = None
    lift_low: np.ndarray | None = None
    lift_high: np.ndarray | None = None


def beliefs(
    seed: np.ndarray,
    prior: Prior,
    snapshot: Snapshot | Conditioned,
    arms: int,
    level: float,
    has_gains: bool,
    control: Control | None,
) -> Beliefs:
    """Of the first `arms`. Means and intervals are exact where the prior has marginals."""
    columns, samples = _beliefs(seed, prior, snapshot, level, has_gains)
    believed = Beliefs(*np.array(columns, np.float64)[:, :arms])
    if control is None:
        return believed
    values = control[1].restore(np.asarray(samples)[:, :arms])
    base = values[:, control[0], None]
    lifts = (values - base) / np.maximum(np.abs(base), 1e-300)
    ends = np.quantile(lifts, [0.5, (1 - level) / 2, (1 + level) / 2], axis=0)
    return believed._replace(lift=ends[0], lift_low=ends[1], lift_high=ends[2])


@partial(program, static=[4])
def _beliefs(
    seed: jax.Array, prior: Prior, snapshot: Snapshot | Conditioned, level: float, has_gains: bool
) -> tuple[jax.Array, jax.Array]:
    state = snapshot.state(Thompson(prior))
    samples = prior.draw(key_of(seed), state, DRAWS)
    offered = jnp.where(snapshot.arms.available, samples, -jnp.inf)
    top = offered.max(axis=1, keepdims=True)
    wins = offered == top
    choice = [
        jnp.mean(wins / wins.sum(axis=1, keepdims=True), axis=0),
        jnp.mean(jnp.maximum(top - samples, 0), axis=0),
    ]
    tails = jnp.array([1 - level, 1 + level]) / 2
    if prior.provides("marginals"):
        marginals = prior.marginals(state)
        mean, ends = marginals.mean, jax.vmap(marginals.quantile)(tails)  # type: ignore[arg-type]
    else:
        mean, ends = samples.mean(axis=0), jnp.quantile(samples, tails, axis=0)
    columns = [mean, *ends, *choice, kept_arm_scores(mean, state)]
    if has_gains:
        is_known = isinstance(prior.likelihood, ExactTrials) & (state.evidence.count > 0)
        columns.append(jnp.where(state.arms.available & ~is_known, trial_gains(prior, state), 0))
    return jnp.stack(columns), samples


def best_arms(seed: np.ndarray, prior: Prior, snapshot: Snapshot, count: int) -> np.ndarray:
    """The `count` best available arms in each of the posterior's draws, `[DRAWS, count]`."""
    samples = np.where(
        snapshot.arms.available, _beliefs(seed, prior, snapshot, 0.9, False)[1], -np.inf
    )
    tickets = np.random.default_rng(seed).random(samples.shape, np.float32)
    return np.lexsort((tickets, -samples))[:, :count]


def belief_rows(names: list[str], pulls: Pulls, believed: Beliefs, encoding: Encoding) -> list[Row]:
    """A row per arm, in the user's unit."""
    # A Gaussian prior does not know where rates end.
    values = encoding.unit.restore(np.array(believed[:3])).clip(*encoding.likelihood.bounds)
    low, high = np.sort(values[1:], axis=0)  # Minimizing swaps the ends.
    columns = {
        "arm": np.array(names, object),
        "pulls": pulls.answered.astype(np.int64),
        "pending": pulls.pending.astype(np.int64),
        "failed": pulls.failed.astype(np.int64) if pulls.failed.any() else None,
        "mean": values[0],
        "low": low,
        "high": high,
        "p_best": believed.best.round(6),
        "loss": believed.loss * encoding.unit.scale,
        "gain": None if believed.gain is None else believed.gain * encoding.unit.scale,
        "keep": None
        if believed.gain is None
        else np.arange(len(names)) == believed.standing.argmax(),
        "lift": believed.lift,
        "lift_low": believed.lift_low,
        "lift_high": believed.lift_high,
    }
    shown = {name: column.tolist() for name, column in columns.items() if column is not None}
    return [dict(zip(shown, row, strict=True)) for row in zip(*shown.values(), strict=True)]


def verdict(rows: list[Row], tolerance: float) -> str:
    """Whether to stop: once some arm's expected loss is within this share of its mean."""
    keepable = [row for row in rows if row.get("keep", row["p_best"] > 0)]
    safest = min(keepable, key=lambda row: row["loss"])
    is_safe = safest["loss"] <= tolerance * abs(safest["mean"])
    return f"stop, and keep {safest['arm']}" if is_safe else "go on"
