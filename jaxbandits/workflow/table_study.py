"""From a user's table to a study."""

import dataclasses
from typing import TypedDict

import jax.numpy as jnp
import numpy as np

from jaxbandits.core.errors import InputError, check_positive
from jaxbandits.core.history import ContextualHistory, History, ItemHistory, TaskHistory
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.bernoulli import Binary
from jaxbandits.core.likelihoods.catalog import with_stated_noise
from jaxbandits.core.progress import ProgressFactory, all_silent
from jaxbandits.data.formats import Source
from jaxbandits.data.item_table import ItemTable
from jaxbandits.data.splits import held_out_rows, seen_rows
from jaxbandits.data.task_table import TaskTable
from jaxbandits.data.text import DEFAULT_ENCODER
from jaxbandits.data.visitors import VisitorTable, with_contexts
from jaxbandits.problems.held_out import HeldOutGroups, HeldOutItems, HeldOutTasks, Replay
from jaxbandits.storage.model import Model, Settings
from jaxbandits.workflow.penalties import without_penalties
from jaxbandits.workflow.periods import within_periods
from jaxbandits.workflow.study import DEFAULT_ARMS, Study, checked_arm_count, refuse_for_tasks
from jaxbandits.workflow.table_encoding import (
    Table,
    as_seen_by,
    fit_encoding,
    fit_text,
    item_rows,
    task_rows,
    with_task_features,
)
from jaxbandits.workflow.visitor_study import (
    counted_or_not,
    has_past,
    visitor_problem,
    visitor_rows,
)

_FEWEST_GROUPS = 5
_ENOUGH_UNSEEN_ROWS = 100


class TableOptions(TypedDict, total=False):
    """The arguments of `study_of_table` that `fit` and `compare` pass on to it."""

    noise_std: float | None
    assumed_noise_std: float | None
    likelihood: Likelihood | None
    minimize: bool | None
    test_fraction: float
    split: tuple[np.ndarray, np.ndarray] | None
    arms: int | None
    play_groups: bool
    moving_level: bool
    pulls_per_cell: float | None
    half_life: float | None
    text_encoder: str | None
    encoder_learning_rate: float
    task_features: Source | None
    contexts: Source | None


def study_of_table(
    table: Table,
    *,
    seed: int = 0,
    noise_std: float | None = None,
    assumed_noise_std: float | None = None,
    likelihood: Likelihood | None = None,
    minimize: bool | None = None,
    test_fraction: float = 0.25,
    split: tuple[np.ndarray, np.ndarray] | None = None,
    arms: int | None = None,
    play_groups: bool = False,
    moving_level: bool = False,
    pulls_per_cell: float | None = None,
    half_life: float | None = None,
    text_encoder: str | None = None,
    encoder_learning_rate: float = 0.0,
    task_features: Source | None = None,
    contexts: Source | None = None,
    model: Model | None = None,
    progress: ProgressFactory = all_silent,
) -> Study:
    """Splits a table into history and held-out rows, and puts both in a standard unit.

    Args:
        table: From `read_table` or a table's `from_arrays`.
        seed: Draws the split.
        noise_std: The standard deviation of one real-valued reward, in the table's unit, until
            an arm's own rewards show it. By default the saved model's, or the table's own.
            With 0, trials are exact.
        assumed_noise_std: What policies believe the noise to be; the truth by default.
        likelihood: The kind of reward, if not the one that the table was recognised as.
        minimize: Whether lower values, or fewer successes, are better.
        test_fraction: The share of rows to hold out; 0 leaves none, for training alone.
        split: Your own (history rows, held-out rows) instead, as for cross-validation.
        arms: Items per run; 10 by default, or as many as are held out.
        play_groups: Plays each held-out group of items as one task, instead of drawing `arms`.
        moving_level: Within each run, moves the level of all arms as the history's moved.
        pulls_per_cell: Declares each of a task table's values the mean of this many rewards.
        half_life: Older rows count half as much for each such span of the table's time.
        text_encoder: A DistilBERT on the Hub, or a folder; by default the uncased base model.
        encoder_learning_rate: If positive, the encoder is fine-tuned at this rate.
        task_features: A table of what is known of each task beforehand, with the tasks' ids.
        contexts: The visitors' features by id, if the rows of a wide table are visitors, and its
            columns items.
        model: A saved prior to be compared. The held-out rows are ones that it never saw. If there
            are too few, the study is one to fit it again on, with its settings.
        progress: Opens a progress report.
    """
    if not isinstance(table, Table):
        raise InputError(
            f"`table` must come from read_table or from_arrays, not be a {type(table).__name__}"
        )
    check_positive(
        assumed_noise_std=assumed_noise_std,
        half_life=half_life,
        pulls_per_cell=pulls_per_cell,
    )
    if contexts is not None:
        table = with_contexts(table, contexts)
    is_tested = bool(split or test_fraction)
    if isinstance(table, VisitorTable):
        table = counted_or_not(table, is_tested, model)
    if likelihood is not None:
        table = _of_kind(table, likelihood)
    if pulls_per_cell and (not isinstance(table, TaskTable) or table.counts is not None):
        raise InputError("`pulls_per_cell` is for tasks without counts")
    if not isinstance(table, VisitorTable):  # A visitor's own large reward is no penalty.
        table = without_penalties(table, model.encoding.unit.minimize if model else bool(minimize))
    likelihood = table.likelihood
    if model is not None:
        table, likelihood = as_seen_by(model, table), model.encoding.likelihood
        if minimize not in (None, minimize := model.encoding.unit.minimize):
            raise InputError(f"the prior was trained with{'' if minimize else 'out'} `minimize`")
        pulls_per_cell = pulls_per_cell or model.settings.pulls_per_cell
    if pulls_per_cell and isinstance(table, TaskTable) and table.counts is None:
        table = dataclasses.replace(table, counts=np.full(table.means.shape, pulls_per_cell))

    is_new = isinstance(table, VisitorTable) and not has_past(table, is_tested)
    if is_new:  # The rows give the encoding, and all their items are played.
        past, held_out = np.arange(len(table)), np.arange(len(table) * is_tested)
    else:
        past, held_out = split or _split(table, test_fraction, seed, model, arms or 2)
    if (groups := len(np.unique(table.group[past]))) < _FEWEST_GROUPS and not is_new:
        raise InputError(
            f"too little data: {groups} independent rows to learn from, below {_FEWEST_GROUPS}"
        )
    likelihood = with_stated_noise(likelihood, noise_std)
    table = within_periods(table, likelihood)
    if model is not None and not seen_rows(table, model.trained_on)[held_out].any():
        encoding = model.encoding
    else:
        if model is not None:
            half_life = half_life or model.settings.half_life
            encoder_learning_rate = encoder_learning_rate or model.settings.encoder_learning_rate
            text_encoder = model.encoding.text.encoder if model.encoding.text else text_encoder
        encoding = fit_encoding(table, past, likelihood, bool(minimize))
        if isinstance(table, ItemTable) and table.text is not None:
            text = fit_text(
                table,
                past,
                encoding,
                text_encoder or DEFAULT_ENCODER,
                encoder_learning_rate,
                seed,
                progress,
            )
            encoding = dataclasses.replace(encoding, text=text)

    rewards, notes = likelihood.in_unit(encoding.unit), list(table.notes)
    if (unused := len(table) - len(past) - len(held_out)) > 0:
        notes.append(
            f"Left out {unused:,} rows of the history that would leak into the held-out ones."
        )
    rows: History
    problem: Replay
    if isinstance(table, TaskTable):
        refuse_for_tasks(arms=arms, play_groups=play_groups)
        rows = task_rows(table, encoding)
        if task_features is not None and (model is None or model.encoding.features.names):
            described, features, told = with_task_features(table, task_features, past, encoding)
            encoding = encoding if encoding.features.names else described
            rows, notes = rows.replace(features=jnp.asarray(features)), notes + told
        elif task_features is not None or (model is not None and model.encoding.features.names):
            raise InputError("give `task_features` if, and only if, the prior was trained with it")
        played = _playable_tasks(rows, held_out)
        problem = HeldOutTasks(rewards, rows.take(played))
    elif task_features is not None:
        raise InputError("`task_features` is for tasks by arms: items have `columns.features`")
    elif isinstance(table, VisitorTable) and table.contexts is None:
        if play_groups or moving_level:
            raise InputError("`play_groups` and `moving_level` do not apply to visitors' contexts")
        items = item_rows(table, encoding, encoding.item_features(table, progress("embedding")))
        rows, sampled = visitor_rows(table, items, encoding, past)
        problem, told = visitor_problem(table, rewards, rows, held_out, arms, encoding)
        played, notes = held_out[:0], notes + sampled + told
    else:
        rows = item_rows(table, encoding, encoding.item_features(table, progress("embedding")))
        played, problem = held_out, _item_problem(rewards, rows, held_out, arms, play_groups)
        if len(held_out) and not (arms or play_groups) and problem.num_arms < DEFAULT_ARMS:
            notes.append(f"Every run plays the same {problem.num_arms} held-out items.")
    owners = np.arange(table.means.size).reshape(len(table), -1)
    if table.rows is not None and noise_std is None and not isinstance(rewards, Binary):
        problem = problem.replace(pool=table.rows.pool(owners[played].ravel(), encoding.unit))
        notes += ["Rewards are resampled from the held-out rows."] * (problem.pool is not None)
    if moving_level:
        if table.rows is None:
            raise InputError("`moving_level` needs rows of rewards, with `columns.arm`")
        levels = table.rows.levels(owners[past].ravel(), encoding.unit, rewards)
        problem = problem.replace(levels=jnp.asarray(levels)) if levels.any() else problem
        notes += ["The history shows no level that moves."] * (not levels.any())
    history = rows.take(past).replace(weight=_recency_weights(table, past, half_life))
    return Study(
        history.take(past[:0]) if is_new else history,
        problem,
        assumed_noise_std and assumed_noise_std / encoding.unit.scale,
        encoding,
        trained_on=table.fingerprints[past],
        settings=Settings(None, None, half_life, pulls_per_cell, encoder_learning_rate),
        saved=model,
        notes=tuple(notes),
    )


def _of_kind(table: Table, likelihood: Likelihood) -> Table:
    low, high = likelihood.bounds
    if np.any((table.means < low) | (table.means > high)):
        raise InputError(f"`likelihood` is for {likelihood.description}, and the table has others")
    return dataclasses.replace(table, likelihood=likelihood)


def _split(
    table: Table, fraction: float, seed: int, model: Model | None, fewest: int
) -> tuple[np.ndarray, np.ndarray]:
    """Holds out rows that the model never saw, unless they are few, and under half of those due."""
    if model is not None:
        past, unseen = held_out_rows(table, fraction=fraction, seed=seed, seen=model.trained_on)
        if len(unseen) >= max(min(fraction * len(table) / 2, _ENOUGH_UNSEEN_ROWS), fewest):
            return past, unseen
    return held_out_rows(table, fraction=fraction, seed=seed)


def _playable_tasks(tasks: TaskHistory, held_out: np.ndarray) -> np.ndarray:
    playable = held_out[np.count_nonzero(np.asarray(tasks.counts)[held_out], axis=1) > 1]
    if len(held_out) and not len(playable):
        raise InputError("too little data: no held-out task has 2 observed arms")
    return playable


def _item_problem(
    rewards: Likelihood,
    items: ItemHistory,
    held_out: np.ndarray,
    arms: int | None,
    play_groups: bool,
) -> HeldOutItems:
    playable, condition = held_out, ""
    if isinstance(items, ContextualHistory):
        playable = held_out[np.asarray(items.context_trials)[held_out].all(axis=1)]
        condition = " with trials in every context"
    if play_groups and arms is not None:
        raise InputError("`arms` and `play_groups` exclude each other")
    if play_groups and len(held_out):
        return HeldOutGroups.of(rewards, items.take(playable))
    arms = checked_arm_count(min(max(len(playable), 2), DEFAULT_ARMS) if arms is None else arms)
    if len(held_out) and len(playable) < arms:
        raise InputError(
            f"too little data: {len(playable)} held-out items{condition} cannot fill {arms} `arms`"
        )
    return HeldOutItems(rewards, items.take(playable), arms)


def _recency_weights(table: Table, rows: np.ndarray, half_life: float | None) -> np.ndarray | None:
    if half_life is None:
        return None
    if table.time is None:
        raise InputError("a prior with a `half_life` needs `columns.time`")
    ages = table.time[rows].max() - table.time[rows]
    return np.maximum(0.5 ** (ages / half_life), 1e-30).astype(np.float32)
