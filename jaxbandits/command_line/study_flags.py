"""The flags that say what to learn from, shared by the scripts."""

import dataclasses
from typing import TYPE_CHECKING, Any

from absl import flags

from jaxbandits.data.columns import Columns
from jaxbandits.errors import InputError

if TYPE_CHECKING:
    from jaxbandits.data.model_file import Model
    from jaxbandits.experiments.study import Study

_COLUMN_HELP = {
    "task": "The tasks' ids: needed for a long table, and for a wide one where not evident.",
    "arm": "The arm's or item's name. Rows of one item are added up.",
    "reward": "The reward, in a table with one row per task and arm or per trial.",
    "successes": "An item's successes, such as clicks.",
    "trials": "An item's trials, such as impressions.",
    "group": "Rows that share this column's value stay on one side of the split.",
    "time": "Holds out the latest rows by this column, instead of random ones.",
}


def define(values: flags.FlagValues) -> None:
    """Adds the flags to `values`."""
    into: dict[str, Any] = {"flag_values": values}
    flags.DEFINE_string(
        "problem", None, "A built-in problem: popular_niche, labeled_arms or mixture_beta.", **into
    )
    flags.DEFINE_string("data", None, "Your table instead: a CSV, TSV or Parquet file.", **into)
    for role, text in _COLUMN_HELP.items():
        flags.DEFINE_string(f"{role}_column", None, text, **into)
    flags.DEFINE_list("feature_columns", [], "Items' numeric or categorical features.", **into)
    flags.DEFINE_bool("minimize", False, "Lower values in the table are better.", **into)
    flags.DEFINE_float(
        "noise_std", None, "For tasks: the standard deviation of one reward, in its unit.", **into
    )
    flags.DEFINE_float(
        "assumed_noise_std", None, "The noise that policies assume, if not the true one.", **into
    )
    flags.DEFINE_integer("arms", None, "For items: how many are drawn per run (10).", **into)
    flags.DEFINE_float("test_fraction", 0.25, "The share of the table that is held out.", **into)
    flags.DEFINE_integer("train_steps", None, "The most gradient steps for a network.", **into)
    flags.DEFINE_integer("seed", 0, "Seeds the split, the training and the runs.", **into)


def columns(values: flags.FlagValues) -> Columns:
    """The column roles that the flags name."""
    named = {role: values[f"{role}_column"].value for role in _COLUMN_HELP}
    return Columns(features=tuple(values.feature_columns), **named)


def build_study(values: flags.FlagValues, model: "Model | None" = None) -> "Study":
    """The study that the flags describe."""
    if (values.problem is None) == (values.data is None):
        raise InputError("give either --problem=NAME or --data=FILE")
    from jaxbandits.data.reading import read_table
    from jaxbandits.experiments.study import study_of_problem, study_of_table

    shared = {name: values[name].value for name in ("seed", "noise_std", "assumed_noise_std", "arms")}
    if values.problem is not None:
        if any(dataclasses.astuple(columns(values))) or values.minimize:
            raise InputError("column flags and --minimize describe a --data file, not a --problem")
        return study_of_problem(values.problem, **shared)
    table = read_table(values.data, columns(values))
    try:
        return study_of_table(
            table, minimize=values.minimize, test_fraction=values.test_fraction, model=model, **shared
        )
    except InputError as error:
        raise InputError(f"{values.data}: {error}") from error
