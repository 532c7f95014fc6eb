"""From a user's table to a study."""

import dataclasses
from pathlib import Path

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.core.history import ContextualHistory, ItemHistory, TaskHistory
from jaxbandits.core.progress import ProgressFactory, all_silent
from jaxbandits.core.seeds import named_key
from jaxbandits.core.units import RewardUnit
from jaxbandits.data.encoding import Encoding, TextFeatures, match_names
from jaxbandits.data.features import FeatureEncoder
from jaxbandits.data.item_table import ItemTable
from jaxbandits.data.splits import held_out_rows
from jaxbandits.data.task_table import TaskTable
from jaxbandits.data.text import DEFAULT_ENCODER, embed_texts, load_encoder
from jaxbandits.problems.base import BernoulliProblem, GaussianProblem, Problem
from jaxbandits.problems.held_out import HeldOutGroups, HeldOutItems, HeldOutTasks
from jaxbandits.storage.model_file import Model
from jaxbandits.workflow import fine_tuning
from jaxbandits.workflow.study import (
    DEFAULT_ARMS,
    Study,
    checked_arm_count,
    noise_levels,
    refuse_item_flags,
    refuse_noise_flags,
)

Table = TaskTable | ItemTable

_FEWEST_GROUPS = 5


def study_of_table(
    table: Table,
    *,
    seed: int = 0,
    noise_std: float | None = None,
    assumed_noise_std: float | None = None,
    minimize: bool = False,
    test_fraction: float = 0.25,
    split: tuple[np.ndarray, np.ndarray] | None = None,
    arms: int | None = None,
    play_groups: bool = False,
    pulls_per_cell: float | None = None,
    half_life: float | None = None,
    text_encoder: str = DEFAULT_ENCODER,
    encoder_learning_rate: float = 0.0,
    model: Model | None = None,
    progress: ProgressFactory = all_silent,
) -> Study:
    """Splits a table into history and held-out rows, and puts both in a standard unit.

    Args:
        table: From `read_table` or a table's `from_arrays`.
        seed: Draws the split.
        noise_std: The standard deviation of one real-valued reward, in the table's unit. By
            default the saved model's, or else what the table's repeated rewards show.
        assumed_noise_std: What policies believe the noise to be; the truth by default.
        minimize: Whether lower values, or fewer successes, are better.
        test_fraction: The share of rows to hold out; 0 leaves none, for training alone.
        split: Your own (history rows, held-out rows) instead, as for cross-validation.
        arms: Items per run.
        play_groups: Plays each held-out group of items as one task, instead of drawing `arms`.
        pulls_per_cell: Declares each of a task table's values the mean of this many rewards.
        half_life: Older rows count half as much for each such span of the table's time.
        text_encoder: A DistilBERT on the Hub, or a folder.
        encoder_learning_rate: If positive, the encoder is fine-tuned at this rate.
        model: A saved prior to be used. Its encoding applies, and its rows are never held out.
        progress: Opens a progress report.
    """
    if model is not None:
        _check_suits(model, table, minimize)
    if pulls_per_cell is not None:
        if not isinstance(table, TaskTable) or table.counts is not None or not pulls_per_cell > 0:
            raise InputError("--pulls_per_cell must be positive, and is for tasks without counts")
        table = dataclasses.replace(table, counts=np.full(table.means.shape, pulls_per_cell))
    seen = None if model is None else model.trained_on
    past, held_out = split or held_out_rows(table, fraction=test_fraction, seed=seed, seen=seen)
    if (groups := len(np.unique(table.group[past]))) < _FEWEST_GROUPS:
        raise InputError(
            f"too little data: {groups} independent rows to learn from, below {_FEWEST_GROUPS}"
        )
    encoding = model.encoding if model else _fit_encoding(table, past, minimize)

    rewards: Problem = BernoulliProblem()
    assumed = None
    if encoding.is_binary:
        refuse_noise_flags(noise_std, assumed_noise_std)
    else:
        known = encoding.noise_std or table.noise_std
        true, assumed = noise_levels(known if noise_std is None else noise_std, assumed_noise_std)
        rewards, assumed = (
            GaussianProblem(true / encoding.unit.scale),
            assumed / encoding.unit.scale,
        )
        encoding = encoding if model else dataclasses.replace(encoding, noise_std=true)

    rows: TaskHistory | ItemHistory
    if isinstance(table, TaskTable):
        refuse_item_flags(arms=arms, play_groups=play_groups)
        rows = _task_rows(table, encoding)
        problem = _task_problem(rewards, rows, held_out)
    else:
        if table.text is not None and model is None:
            text = _fit_text(
                table, past, encoding, text_encoder, encoder_learning_rate, seed, progress
            )
            encoding = dataclasses.replace(encoding, text=text)
        rows = _item_rows(table, encoding, encoding.item_features(table, progress("embedding")))
        problem = _item_problem(rewards, rows, held_out, arms, play_groups)
    history = rows.take(past).replace(weight=_recency_weights(table, past, half_life))
    return Study(history, problem, assumed, encoding, None, table.fingerprints[past])


def _fit_encoding(table: Table, rows: np.ndarray, minimize: bool) -> Encoding:
    means = table.means if isinstance(table, TaskTable) else table.successes / table.trials
    unit = RewardUnit.binary(minimize) if table.is_binary else RewardUnit.fit(means[rows], minimize)
    shared = Encoding(unit, is_binary=table.is_binary, columns=table.columns)
    if isinstance(table, TaskTable):
        return dataclasses.replace(shared, arm_names=table.arm_names)
    features = FeatureEncoder.fit({name: column[rows] for name, column in table.features.items()})
    contexts = table.contexts.names if table.contexts else ()
    return dataclasses.replace(shared, features=features, context_names=contexts)


def _fit_text(
    table: ItemTable,
    rows: np.ndarray,
    encoding: Encoding,
    name: str,
    learning_rate: float,
    seed: int,
    progress: ProgressFactory,
) -> TextFeatures:
    assert table.text is not None
    texts, tuned = table.text[rows], None
    name = str(Path(name).expanduser().resolve()) if Path(name).expanduser().is_dir() else name
    if learning_rate:
        if not encoding.is_binary or not learning_rate > 0:
            raise InputError("--encoder_learning_rate must be positive, and needs binary rewards")
        encoder = load_encoder(name)
        frozen = embed_texts(texts, encoder, progress=progress("embedding"))
        items = _item_rows(table, encoding, np.zeros((len(table), 0))).pooled().take(rows)
        tuned = fine_tuning.fine_tune_encoder(
            named_key(seed, "fine-tuning"),
            encoder.network,
            encoder.params,
            encoder.tokenize(texts),
            items.replace(features=frozen),
            encoder_learning_rate=learning_rate,
            progress=progress("fine-tuning"),
        )
    return TextFeatures.fit(texts, name, tuned, progress("embedding"))


def _check_suits(model: Model, table: Table, minimize: bool) -> None:
    encoding = model.encoding
    if model.problem is not None:
        raise InputError(f"the prior was trained on --problem={model.problem}, not on a table")
    if bool(encoding.arm_names) != isinstance(table, TaskTable):
        kind = "tasks" if encoding.arm_names else "items"
        raise InputError(f"the prior was trained on a table of {kind}, and this is not one")
    if encoding.is_binary and not table.is_binary:
        raise InputError("the prior is for rewards of 0 or 1, and this table has others")
    if isinstance(table, ItemTable) and bool(encoding.context_names) != bool(table.contexts):
        raise InputError("give --context_column if, and only if, the prior was trained with it")
    if encoding.unit.minimize != minimize:
        how = "without" if minimize else "with"
        raise InputError(f"the prior was trained {how} --minimize: use it {how} that flag too")


def _task_rows(table: TaskTable, encoding: Encoding) -> TaskHistory:
    checked_arm_count(len(table.arm_names))
    order = match_names(table.arm_names, encoding.arm_names, "arm")
    counts = np.inf if table.counts is None else table.counts[:, order]
    return TaskHistory.of(encoding.unit.standardize(table.means[:, order]), table.group, counts)


def _task_problem(rewards: Problem, tasks: TaskHistory, held_out: np.ndarray) -> Problem:
    playable = held_out[np.count_nonzero(np.asarray(tasks.counts)[held_out], axis=1) > 1]
    if len(held_out) and not len(playable):
        raise InputError("too little data: no held-out task has 2 observed arms")
    return HeldOutTasks(rewards, tasks.take(playable))


def _item_rows(table: ItemTable, encoding: Encoding, features: np.ndarray) -> ItemHistory:
    if table.contexts is None:
        totals = encoding.unit.standardize(table.successes, table.trials)
        return ItemHistory.of(totals, table.trials, features, table.group, encoding.is_binary)
    order = match_names(table.contexts.names, encoding.context_names, "context")
    successes, trials = table.contexts.successes[:, order], table.contexts.trials[:, order]
    return ContextualHistory.by_context(
        encoding.unit.standardize(successes, trials), trials, features, table.group
    )


def _item_problem(
    rewards: Problem, items: ItemHistory, held_out: np.ndarray, arms: int | None, play_groups: bool
) -> Problem:
    playable, condition = held_out, ""
    if isinstance(items, ContextualHistory):
        playable = held_out[np.asarray(items.context_trials)[held_out].all(axis=1)]
        condition = " with trials in every context"
    if play_groups:
        if arms is not None:
            raise InputError("--arms and --play_groups exclude each other")
        return HeldOutGroups.of(rewards, items.take(playable))
    arms = checked_arm_count(DEFAULT_ARMS if arms is None else arms)
    if len(held_out) and len(playable) < arms:
        raise InputError(
            f"too little data: {len(playable)} held-out items{condition} cannot fill --arms={arms}"
        )
    return HeldOutItems(rewards, items.take(playable), arms)


def _recency_weights(table: Table, rows: np.ndarray, half_life: float | None) -> np.ndarray | None:
    if half_life is None:
        return None
    if table.time is None or not half_life > 0:
        raise InputError("--half_life must be positive, and needs --time_column")
    ages = table.time[rows].max() - table.time[rows]
    return np.maximum(0.5 ** (ages / half_life), 1e-30).astype(np.float32)
