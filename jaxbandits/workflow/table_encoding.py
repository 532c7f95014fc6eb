"""Fitting an encoding to a table, and putting the table's rows through one."""

import dataclasses
from pathlib import Path

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.core.history import ContextualHistory, ItemHistory, TaskHistory
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.progress import ProgressFactory
from jaxbandits.core.seeds import named_key
from jaxbandits.core.units import RewardUnit
from jaxbandits.data.described import read_described
from jaxbandits.data.encoding import Encoding, TextFeatures, match_names
from jaxbandits.data.features import FeatureEncoder
from jaxbandits.data.formats import Source
from jaxbandits.data.item_table import ItemTable
from jaxbandits.data.task_table import TaskTable
from jaxbandits.data.text import embed_texts, load_encoder
from jaxbandits.data.visitors import VisitorTable
from jaxbandits.storage.model import Model
from jaxbandits.workflow import fine_tuning
from jaxbandits.workflow.penalties import with_floor
from jaxbandits.workflow.study import checked_arm_count
from jaxbandits.workflow.visitor_study import visitor_encoder

Table = TaskTable | ItemTable


def fit_encoding(
    table: Table, rows: np.ndarray, likelihood: Likelihood, minimize: bool
) -> Encoding:
    """All but the text, from these rows alone."""
    means, has_contexts = table.means[rows], isinstance(table, ItemTable) and bool(table.contexts)
    if isinstance(table, VisitorTable) and table.rows is not None:
        # Items may be alike on average, and differ only between visitors.
        has_contexts = True
        means = (table.rows.totals / table.rows.trials)[np.isin(table.rows.owner, rows)]
    unit = with_floor(likelihood.unit(means, minimize), means, likelihood)
    if has_contexts and likelihood == BERNOULLI:  # Their priors read outcomes of 0 or 1.
        unit = RewardUnit(float(minimize), 1.0, minimize)
    shared = Encoding(unit, likelihood=likelihood, columns=table.columns)
    if isinstance(table, TaskTable):
        return dataclasses.replace(shared, arm_names=table.arm_names)
    features = FeatureEncoder.fit({name: column[rows] for name, column in table.features.items()})
    contexts = table.contexts.names if table.contexts else ()
    visitors = visitor_encoder(table) if isinstance(table, VisitorTable) else FeatureEncoder()
    return dataclasses.replace(shared, features=features, context_names=contexts, visitors=visitors)


def fit_text(
    table: ItemTable,
    rows: np.ndarray,
    encoding: Encoding,
    name: str,
    learning_rate: float,
    seed: int,
    progress: ProgressFactory,
) -> TextFeatures:
    """The text features of these rows, from the named encoder, fine-tuned if at any rate."""
    assert table.text is not None
    texts, tuned = table.text[rows], None
    name = str(Path(name).expanduser().resolve()) if Path(name).expanduser().is_dir() else name
    if learning_rate:
        if not BERNOULLI.covers(encoding.likelihood) or not learning_rate > 0:
            raise InputError("`encoder_learning_rate` must be positive, and needs binary rewards")
        encoder = load_encoder(name)
        frozen = embed_texts(texts, encoder, progress=progress("embedding"))
        items = item_rows(table, encoding, np.zeros((len(table), 0))).pooled().take(rows)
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


def as_seen_by(model: Model, table: Table) -> Table:
    """The table with the model's arms, or its features, and no others. Refuses one that differs."""
    encoding = model.encoding
    if model.problem is not None:
        raise InputError(f"the prior was trained on the problem {model.problem}, not on a table")
    if bool(encoding.arm_names) != isinstance(table, TaskTable):
        kind = "tasks" if encoding.arm_names else "items"
        raise InputError(f"the prior was trained on a table of {kind}, and this is not one")
    encoding.likelihood.check_covers(table.likelihood, "the prior")
    if isinstance(table, TaskTable):
        order = match_names(table.arm_names, encoding.arm_names, "arm")
        counts, rows = None if table.counts is None else table.counts[:, order], table.rows
        if rows is not None:
            task, arm = np.divmod(rows.owner, len(order))
            rows = dataclasses.replace(rows, owner=task * len(order) + np.argsort(order)[arm])
        return dataclasses.replace(
            table,
            means=table.means[:, order],
            arm_names=encoding.arm_names,
            counts=counts,
            rows=rows,
        )
    visitors = table.visitors if isinstance(table, VisitorTable) else {}
    is_needed = bool(encoding.context_names or encoding.visitors.names)
    if is_needed != bool(table.contexts or visitors):
        raise InputError("give `columns.context` if, and only if, the prior was trained with it")
    if missing := set(encoding.visitors.names) - visitors.keys():
        raise InputError(f"the prior needs {min(missing)!r} among the `columns.context`")
    if encoding.text is not None and table.text is None:
        raise InputError("the prior was trained on text: give `columns.text`")
    if missing := set(encoding.features.names) - table.features.keys():
        raise InputError(f"the prior needs {min(missing)!r} among the `columns.features`")
    features = {name: table.features[name] for name in encoding.features.names}
    return dataclasses.replace(table, features=features, text=table.text if encoding.text else None)


def task_rows(table: TaskTable, encoding: Encoding) -> TaskHistory:
    """In the standard unit."""
    checked_arm_count(len(table.arm_names))
    counts = np.inf if table.counts is None else table.counts
    return TaskHistory.of(encoding.unit.standardize(table.means), table.group, counts)


def item_rows(table: ItemTable, encoding: Encoding, features: np.ndarray) -> ItemHistory:
    """In the standard unit. The table has checked that its counts are possible."""
    if table.contexts is None:
        totals = encoding.unit.standardize(table.successes, table.trials)
        return ItemHistory.of(totals, table.trials, features, table.group, is_binary=False)
    order = match_names(table.contexts.names, encoding.context_names, "context")
    successes, trials = table.contexts.successes[:, order], table.contexts.trials[:, order]
    return ContextualHistory.by_context(
        encoding.unit.standardize(successes, trials), trials, features, table.group
    )


def with_task_features(
    table: TaskTable, source: Source, rows: np.ndarray, encoding: Encoding
) -> tuple[Encoding, np.ndarray, list[str]]:
    """The encoding, fitted to the features of these `rows` if it has none; all tasks'; notes."""
    if table.names is None:
        raise InputError("`task_features` needs the tasks' ids: name them with `columns.task`")
    encoder = encoding.features if encoding.features.names else None
    described = read_described(source, table.columns.task, encoder)
    found, notes = described.rows_of(table.names), list(described.notes)
    if np.all(found < 0):
        raise InputError(f"`task_features` describes none of the tasks, such as {table.names[0]!r}")
    if np.any(found < 0):
        example = table.names[found.argmin()]
        notes.append(f"{np.sum(found < 0):,} tasks have no features, such as {example!r}.")
    encoder = encoder or FeatureEncoder.fit(described.take(found[rows]))
    features = encoder.encode(described.take(found), len(table))
    return dataclasses.replace(encoding, features=encoder), features, notes
