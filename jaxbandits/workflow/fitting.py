"""From a table, or a study, to a model."""

import dataclasses
from typing import Unpack

import numpy as np

from jaxbandits.core.history import History, ItemHistory
from jaxbandits.core.prior import Prior
from jaxbandits.core.progress import ProgressFactory, all_silent
from jaxbandits.data.columns import Columns
from jaxbandits.data.formats import Source
from jaxbandits.data.reading import as_table
from jaxbandits.priors.catalog import BEST
from jaxbandits.priors.recipe import Fitted, PriorRecipe
from jaxbandits.storage.model import Model
from jaxbandits.workflow.learner import Learner
from jaxbandits.workflow.study import Study
from jaxbandits.workflow.table_encoding import Table
from jaxbandits.workflow.table_study import TableOptions, study_of_table

_EXAMPLE_TASKS, _EXAMPLE_ITEMS = 40, 240


def fit(
    table: Table | Source,
    kind: str | PriorRecipe = BEST.name,
    *,
    columns: Columns | None = None,
    seed: int = 0,
    horizon: int | None = None,
    train_steps: int | None = None,
    progress: ProgressFactory = all_silent,
    **options: Unpack[TableOptions],
) -> Model:
    """Learns a prior from every row of a table: `study_of_table`, then `train_model`.

    Args:
        table: A file, a data frame, or a table that is already read.
        kind: A prior by name, or your own recipe; by default the best for this table.
        columns: The roles of the columns of a file or a frame.
        seed: For training.
        horizon: The pulls that a task will get, if known. The default is chosen for these.
        train_steps: Replaces the most gradient steps that a network takes.
        progress: Opens a progress report.
        options: As `study_of_table` takes them, such as `minimize` and `noise_std`.
    """
    options.setdefault("test_fraction", 0.0)
    study = study_of_table(as_table(table, columns), seed=seed, progress=progress, **options)
    return train_model(
        study, kind, seed=seed, horizon=horizon, train_steps=train_steps, progress=progress
    )


def train_model(
    study: Study,
    kind: str | PriorRecipe = BEST.name,
    *,
    seed: int = 0,
    horizon: int | None = None,
    train_steps: int | None = None,
    progress: ProgressFactory = all_silent,
) -> Model:
    """Learns a prior from the study's history, as `compare` would with this seed. See `fit`."""
    learner = Learner(study.history, study.likelihood, seed, train_steps, progress, horizon)
    fitted = learner.learn(kind)
    recipe = kind if isinstance(kind, str) else kind.name
    settings = dataclasses.replace(
        study.settings, recipe=recipe, train_steps=train_steps, horizon=horizon
    )
    return dataclasses.replace(model_of(study, fitted), settings=settings)


def model_of(study: Study, fitted: Fitted) -> Model:
    """A prior that was fitted to the study, with what is needed to use it."""
    examples = None if study.name is None else examples_of(study.history.split()[1])
    encoding = study.encoding
    if study.name is None and not len(study.trained_on):  # Made by hand, so in its problem's unit.
        encoding = dataclasses.replace(encoding, likelihood=study.likelihood)
    source = encoding, study.name, study.trained_on
    prior = (
        fitted.prior.assuming(study.likelihood) if isinstance(fitted.prior, Prior) else fitted.prior
    )
    return Model(fitted.kind, prior, *source, fitted.curve, examples, study.settings, fitted.notes)


def examples_of(rows: History) -> History:
    """A few of these rows, to inspect a prior on."""
    rows, count = (
        (rows.pooled(), _EXAMPLE_ITEMS) if isinstance(rows, ItemHistory) else (rows, _EXAMPLE_TASKS)
    )
    return rows.take(np.unique(rows.representative_rows(count)))
