"""The history and the problem of a table whose rewards depend on the visitor."""

import dataclasses

import jax
import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.core.evidence import Evidence
from jaxbandits.core.history import ItemHistory, VisitorHistory, Visits
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood
from jaxbandits.core.policy import Arms, State
from jaxbandits.data.arrays import MAX_CELLS
from jaxbandits.data.encoding import Encoding
from jaxbandits.data.features import CategoricalFeature, FeatureEncoder
from jaxbandits.data.visitors import VisitorTable, encoded
from jaxbandits.priors.contextual.fit import FEWEST_GROUPS, contextual_prior
from jaxbandits.priors.contextual.moments import Moments, beliefs_after
from jaxbandits.priors.contextual.prior import ContextualPrior
from jaxbandits.problems.visitors import Visitors
from jaxbandits.storage.model import Model
from jaxbandits.workflow.study import DEFAULT_ARMS, checked_arm_count

_FEWEST_GROUPS_TO_SPLIT = 8
_MOST_ENCODED_VALUES = 2**26
_ENCODER_SAMPLE = 100_000
_MOST_FITTED_ITEMS, _MOST_FITTED_VISITORS = 200, 2048


def has_past(table: VisitorTable, is_tested: bool) -> bool:
    """Whether there are enough items to learn from, after any are held out."""
    fewest = _FEWEST_GROUPS_TO_SPLIT if is_tested else FEWEST_GROUPS
    return table.origin in ("log", "wide") and len(np.unique(table.group)) >= fewest


def counted_or_not(table: VisitorTable, is_tested: bool, model: Model | None) -> VisitorTable:
    """The table, with its counts by discrete context only if those can serve as the truth."""
    if table.contexts is None:
        return table
    if model is not None:
        is_counted = bool(model.encoding.context_names)
    else:
        is_complete = table.contexts.trials.all(axis=1).mean() >= 0.5
        is_counted = has_past(table, is_tested) and (is_complete or not is_tested)
    return table if is_counted else dataclasses.replace(table, contexts=None)


def visitor_encoder(table: VisitorTable) -> FeatureEncoder:
    """From all the visitors, who are no secret: only rewards are held out."""
    if table.contexts is not None:
        (name,) = table.visitors
        return FeatureEncoder(categorical=(CategoricalFeature(name, table.contexts.names),))
    rows = _some_visitors(table, _ENCODER_SAMPLE)
    return FeatureEncoder.fit({name: column[rows] for name, column in table.visitors.items()})


def _some_visitors(table: VisitorTable, most: int) -> np.ndarray:
    size = len(next(iter(table.visitors.values())))
    return np.sort(np.random.default_rng(0).permutation(size)[:most])


def visitor_rows(
    table: VisitorTable, items: ItemHistory, encoding: Encoding, past: np.ndarray
) -> tuple[VisitorHistory, list[str]]:
    """All the `items` with their visits, in the standard unit; and notes."""
    assert table.rows is not None
    width = encoded(encoding.visitors, table.visitors, np.zeros(1, int)).shape[1]
    chosen = _some_visitors(table, _MOST_ENCODED_VALUES // width)
    is_kept, rows = np.isin(table.visitor, chosen), table.rows
    visits = Visits(
        encoded(encoding.visitors, table.visitors, chosen),
        np.searchsorted(chosen, table.visitor[is_kept]),
        rows.owner[is_kept],
        encoding.unit.standardize(rows.totals, rows.trials)[is_kept],
        rows.trials[is_kept].astype(np.float64),
    )
    level = 0.5
    if table.origin in ("log", "wide"):
        level = float(
            np.asarray(items.successes)[past].sum() / np.asarray(items.trials)[past].sum()
        )
    note = f"Their contexts are so wide that only {len(chosen):,} visitors are used, at random."
    return VisitorHistory.of_items(items, visits, level), [note] * (not is_kept.all())


def visitor_problem(
    table: VisitorTable,
    rewards: Likelihood,
    rows: VisitorHistory,
    held_out: np.ndarray,
    arms: int | None,
    encoding: Encoding,
) -> tuple[Visitors, list[str]]:
    """The held-out items on the table's visitors; and notes."""
    if not len(held_out):
        nothing = np.zeros((1, 0))
        return Visitors.of(
            rewards, rows.visits.visitors[:1], nothing, rows.pooled().take(held_out), 2
        ), []
    if table.origin == "unseen":
        raise InputError("there are no rewards to compare on: name `columns.label`, or the rewards")
    if table.origin == "labels" and arms is not None:
        raise InputError("`arms` is for items: with `columns.label`, the arms are all the labels")
    usual = len(held_out) if len(held_out) == len(rows) else min(len(held_out), DEFAULT_ARMS)
    arms = checked_arm_count(arms or usual)
    if arms > len(held_out):
        raise InputError(
            f"too little data: {len(held_out)} held-out items cannot fill {arms} `arms`"
        )
    most = _MOST_FITTED_ITEMS if table.origin == "log" else MAX_CELLS // len(rows.visits.visitors)
    played = rows.take(held_out[: max(most, arms)])
    visits, notes = played.visits, []
    if table.origin == "log":
        visitors, cells, rewards = _fitted_cells(played, rewards)
        notes.append(
            "A log has one item's reward for each visitor, so the truth is a regression on the "
            "held-out rows. That favours smooth policies: `evaluate` needs no such model."
        )
    else:
        absent = encoding.unit.standardize(np.zeros(())) if table.origin == "labels" else np.nan
        visitors, cells = (
            visits.visitors,
            np.full((len(visits.visitors), len(played)), absent, np.float32),
        )
        cells[visits.visitor, visits.item] = visits.totals
    problem = Visitors.of(rewards, visitors, cells, played.pooled(), arms, table.origin != "log")
    return problem, notes


def _fitted_cells(
    items: VisitorHistory, rewards: Likelihood
) -> tuple[np.ndarray, np.ndarray, Likelihood]:
    """Some visitors, each item's posterior mean for them, and the rewards around those means."""
    visits, level = items.visits, items.mean_reward()
    prior = contextual_prior(visits.visitors, rewards, level)
    prior = prior.replace(hypotheses=tuple(each.replace(log_odds=0.0) for each in prior.hypotheses))
    sums = Moments.of(prior.basis, visits, rewards, len(items))
    state = prior.start(Arms.plain(len(items)), Evidence.of(sums.pulls, sums.moment[:, 0]))
    state = state.replace(cache=beliefs_after(prior, sums, np.zeros((len(items), 0))))
    rows = np.random.default_rng(0).permutation(len(visits.visitors))[:_MOST_FITTED_VISITORS]
    cells, noise = jax.device_get(_predicted(prior, state, visits.visitors[rows]))
    low, high = rewards.bounds
    sign = -1 if level < low else 1  # Costs that have become rewards.
    if isinstance(rewards, GaussianLikelihood) and low == -np.inf:
        rewards = rewards.with_noise(min(float(noise), float(rewards.noise_std)))
    return visits.visitors[rows], sign * np.clip(sign * cells, low, high), rewards


@jax.jit
def _predicted(
    prior: ContextualPrior, state: State, visitors: jax.Array
) -> tuple[jax.Array, jax.Array]:
    log_weights, noise = prior.weighed(state)
    cells = jax.lax.map(lambda visitor: prior.mean(state.seeing(visitor)), visitors, batch_size=64)
    return cells, noise[log_weights.argmax()] ** 0.5
