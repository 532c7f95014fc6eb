"""The flags that say what to learn from, shared by the scripts."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import Any

from absl import flags
from jaxbandits.launch.runner import Into, progress_bar

import jaxbandits as jb
from jaxbandits.core.errors import InputError
from jaxbandits.data.columns import Columns

_FOR_TABLES = re.compile(
    "_column|encoder|minimize|test_fraction|play_groups|per_cell|half_life|window|moving|"
    "task_features|contexts"
)
_TABLE_OPTIONS = (
    *("noise_std", "assumed_noise_std", "minimize", "test_fraction", "arms", "play_groups"),
    *("moving_level", "pulls_per_cell", "half_life", "text_encoder", "encoder_learning_rate"),
    *("task_features", "contexts"),
)
_COLUMN_HELP = {
    "task": "The tasks' ids: needed for a long table, and for a wide one where not evident.",
    "arm": "The arm's or item's name. Rows of one item are added up.",
    "reward": "The reward, in a table with one row per task and arm or per trial.",
    "successes": "A count of successes, such as clicks.",
    "total": "A sum of rewards, such as a day's revenue.",
    "trials": "The trials behind the successes, the total or a mean reward.",
    "orders": "Beside a total: how many of its rewards are not 0.",
    "squares": "Beside a total: the sum of its rewards' squares.",
    "text": "An item's text, which a pretrained encoder turns into features.",
    "context": "What is known of the visitor: numbers and categories, separated by commas.",
    "label": "Each row is a visitor, described by the other columns, and only this arm pays.",
    "group": "Rows that share this column's value stay on one side of the split.",
    "time": "Each row's time. Any held-out rows are the latest, instead of random ones.",
}


def define(values: flags.FlagValues, test_fraction: float) -> None:
    """Adds the flags to `values`, with the command's own default for the held-out share."""
    into = Into(flag_values=values)
    flags.DEFINE_string(
        "problem",
        None,
        "A built-in problem: popular_niche, labeled_arms, mixture_beta, linear_beta or audiences.",
        **into,
    )
    flags.DEFINE_string("data", None, "Your table instead: a CSV, TSV or Parquet file.", **into)
    for role, text in _COLUMN_HELP.items():
        flags.DEFINE_string(f"{role}_column", None, text, **into)
    flags.DEFINE_list("feature_columns", [], "Items' numeric or categorical features.", **into)
    flags.DEFINE_string(
        "task_features", None, "A table of what is known of each task, by the tasks' ids.", **into
    )
    flags.DEFINE_string(
        "contexts", None, "Visitors' features by id, for a wide table of visitors by items.", **into
    )
    flags.DEFINE_bool("minimize", None, "Lower values in the table are better.", **into)
    flags.DEFINE_float(
        "noise_std",
        None,
        "The standard deviation of one real-valued reward, until repeated rewards show it. "
        "With 0, trials are exact.",
        **into,
    )
    flags.DEFINE_float(
        "assumed_noise_std", None, "The noise that policies assume, if not the true one.", **into
    )
    flags.DEFINE_integer("arms", None, "For items: how many are drawn per run (10).", **into)
    flags.DEFINE_bool(
        "play_groups", False, "Play each held-out group of items as one task.", **into
    )
    flags.DEFINE_bool(
        "moving_level", False, "Within each run, move the level as the history's moved.", **into
    )
    define_window(values)
    flags.DEFINE_float(
        "pulls_per_cell",
        None,
        "For tasks: each value is the noisy mean of this many rewards, not an exact one.",
        **into,
    )
    flags.DEFINE_float(
        "half_life",
        None,
        "Older rows count half as much for each such span of --time_column (days, for dates).",
        **into,
    )
    flags.DEFINE_string(
        "text_encoder",
        None,
        "A DistilBERT's folder, or its name on the Hub (distilbert/distilbert-base-uncased).",
        **into,
    )
    flags.DEFINE_float(
        "encoder_learning_rate", 0.0, "Fine-tunes the text encoder at this rate.", **into
    )
    flags.DEFINE_float(
        "test_fraction", test_fraction, "The share of the table that is held out.", **into
    )
    flags.DEFINE_integer("train_steps", None, "The most gradient steps for a network.", **into)
    flags.DEFINE_integer("seed", 0, "Seeds the split, the training and the runs.", **into)


def define_window(values: flags.FlagValues) -> None:
    """Adds the flag for outcomes that come late."""
    text = "An empty reward is 0 once it is this old (days, for dates). Younger rows are pending."
    flags.DEFINE_float("conversion_window", None, text, flag_values=values)


def build_study(values: flags.FlagValues) -> jb.Study:
    """The study that the flags describe."""
    with source_of(values) as (source, options):
        if isinstance(source, jb.Study):
            return source
        return jb.study_of_table(source, seed=values.seed, progress=progress_bar, **options)


@contextlib.contextmanager
def source_of(
    values: flags.FlagValues,
) -> Iterator[tuple[jb.Study | jb.TaskTable | jb.ItemTable, dict[str, Any]]]:
    """A built-in study, or a table and its options. Faults inside the block name the table."""
    if (values.problem is None) == (values.data is None):
        raise InputError("give either --problem=NAME or --data=FILE")
    if values.problem is not None:
        if misplaced := [n for n in values if values[n].present and _FOR_TABLES.search(n)]:
            raise InputError(f"--{misplaced[0]} is for a --data file, not for a --problem")
        names = "seed", "noise_std", "assumed_noise_std", "arms"
        given: dict[str, Any] = {name: values[name].value for name in names}
        yield jb.study_of_problem(values.problem, **given), {}
        return
    if values.text_column is None and (values.text_encoder or values.encoder_learning_rate):
        raise InputError("--text_encoder and --encoder_learning_rate need --text_column")
    named = columns(values, _COLUMN_HELP, values.feature_columns)
    table = jb.read_table(values.data, named, values.conversion_window)
    options = {name: values[name].value for name in _TABLE_OPTIONS}
    if "folds" in values and values.folds is not None and not values["test_fraction"].present:
        del options["test_fraction"]
    try:
        yield table, options
    except InputError as error:
        raise InputError(f"{values.data}: {error}") from error


def columns(
    values: flags.FlagValues, roles: Iterable[str], features: Iterable[str] = ()
) -> Columns:
    """The columns that the flags of these roles name."""
    return Columns(features=tuple(features), **{r: values[f"{r}_column"].value for r in roles})
