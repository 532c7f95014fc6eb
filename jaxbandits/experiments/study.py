"""A study: the history to learn from, and the held-out problem to be judged on."""

import dataclasses
from collections.abc import Callable
from typing import Literal

import jax
import numpy as np

from jaxbandits.data.features import FeatureEncoder
from jaxbandits.data.model_file import Encoding, Model
from jaxbandits.data.splits import held_out_rows
from jaxbandits.data.tables import ItemTable, TaskTable
from jaxbandits.data.units import RewardUnit
from jaxbandits.errors import InputError
from jaxbandits.experiments.seeds import named_key
from jaxbandits.history import History, ItemHistory, TaskHistory
from jaxbandits.problems.autoregressive_paper import MixtureBeta
from jaxbandits.problems.base import Problem
from jaxbandits.problems.diffusion_paper import LabeledArms, PopularNiche
from jaxbandits.problems.held_out import HeldOutItems, HeldOutTasks
from jaxbandits.problems.past import past_items, past_tasks

Kind = Literal["tasks", "items"]

DEFAULT_ARMS = 10
DEFAULT_TEST_FRACTION = 0.25
MAX_ARMS = 10_000

_TASK_PROBLEMS: dict[str, Callable[[jax.Array, float], Problem]] = {
    "popular_niche": PopularNiche.create,
    "labeled_arms": LabeledArms.create,
}
_ITEM_PROBLEMS: dict[str, Callable[[int], Problem]] = {"mixture_beta": MixtureBeta}
PROBLEMS = (*_TASK_PROBLEMS, *_ITEM_PROBLEMS)

# The papers' sizes, validation rows included.
_PAST_TASKS, _PAST_ITEMS, _PAST_TRIALS = 6000, 3500, 1000


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    """What every policy in a comparison learns from, and is then played on.

    Attributes:
        history: In the standard unit of `encoding`.
        problem: Likewise. It shares no group with `history`.
        noise_std: The reward noise that policies assume, in the standard unit; None for items.
        encoding: How the user's table became these arrays.
        name: The built-in problem, or None.
        trained_on: Fingerprints of the table's rows in `history`.
    """

    history: History
    problem: Problem
    noise_std: float | None = None
    encoding: Encoding = dataclasses.field(default_factory=Encoding)
    name: str | None = None
    trained_on: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.uint64))

    @property
    def kind(self) -> Kind:
        """Whether the history holds tasks over fixed arms, or items."""
        return "tasks" if isinstance(self.history, TaskHistory) else "items"

    @property
    def num_arms(self) -> int:
        """The arms in one run."""
        return jax.eval_shape(self.problem.sample, jax.random.key(0)).arms.size


def study_of_problem(
    name: str,
    *,
    seed: int = 0,
    noise_std: float | None = None,
    assumed_noise_std: float | None = None,
    arms: int | None = None,
) -> Study:
    """A built-in problem, with a history of its paper's size drawn from `seed`.

    Args:
        name: One of `PROBLEMS`.
        seed: Draws the history.
        noise_std: For problems of tasks; the paper's 0.1 by default.
        assumed_noise_std: What policies believe the noise to be; the truth by default.
        arms: Items per run, for problems of items.
    """
    key = named_key(seed, "history")
    if name in _TASK_PROBLEMS:
        noise_std, assumed = _task_options(0.1 if noise_std is None else noise_std, assumed_noise_std, arms)
        # The arms' groups and labels do not follow the seed, so a saved prior suits every seed.
        problem = _TASK_PROBLEMS[name](named_key(0, "arms"), noise_std)
        history = past_tasks(key, problem, _PAST_TASKS)
        encoding = Encoding(arm_names=tuple(map(str, range(history.means.shape[1]))))
        return Study(history, problem, assumed, encoding, name)
    if name in _ITEM_PROBLEMS:
        problem = _ITEM_PROBLEMS[name](_item_options(noise_std, assumed_noise_std, arms))
        items = past_items(key, _ITEM_PROBLEMS[name](1), _PAST_ITEMS, _PAST_TRIALS)
        return Study(items, problem, name=name)
    raise InputError(f"unknown problem {name!r}: choose from {', '.join(PROBLEMS)}")


def study_of_table(
    table: TaskTable | ItemTable,
    *,
    seed: int = 0,
    noise_std: float | None = None,
    assumed_noise_std: float | None = None,
    arms: int | None = None,
    minimize: bool = False,
    test_fraction: float = DEFAULT_TEST_FRACTION,
    model: Model | None = None,
) -> Study:
    """Splits a user's table into history and held-out rows.

    Args:
        table: From `read_table` or a table's `from_arrays`.
        seed: Draws the split.
        noise_std: For tasks: the standard deviation of one reward, in the table's unit.
        assumed_noise_std: What policies believe the noise to be; the truth by default.
        arms: Items per run, for a table of items.
        minimize: Whether lower values, or fewer successes, are better.
        test_fraction: The share of rows to hold out; 0 leaves none, for training alone.
        model: A saved prior to be used. Its encoding applies, and its rows are never held out.
    """
    if model is not None:
        _check_suits(model, table, minimize)
    seen = None if model is None else model.trained_on
    rows = held_out_rows(table, fraction=test_fraction, seed=seed, seen=seen)
    past, held_out = rows
    encoding = model.encoding if model else _fit_encoding(table, past, minimize)
    trained_on = table.fingerprints[past]

    if isinstance(table, TaskTable):
        _check_arm_count(len(table.arm_names))
        noise_std, assumed = _task_options(noise_std, assumed_noise_std, arms)
        scale = encoding.unit.scale
        means = encoding.unit.standardize(table.means[:, _arm_order(table, encoding.arm_names)])
        tasks = TaskHistory.of(means, table.group)
        problem = HeldOutTasks(noise_std / scale, tasks.take(held_out))
        return Study(tasks.take(past), problem, assumed / scale, encoding, None, trained_on)

    arms = _item_options(noise_std, assumed_noise_std, arms)
    if test_fraction and len(held_out) < arms:
        raise InputError(
            f"too little data: {len(held_out)} held-out items cannot fill a run of --arms={arms}"
        )
    assert encoding.features is not None
    successes = table.trials - table.successes if minimize else table.successes
    features = encoding.features.encode(table.features, len(table))
    items = ItemHistory.of(successes, table.trials, features, table.group)
    return Study(
        items.take(past), HeldOutItems(items.take(held_out), arms), None, encoding, None, trained_on
    )


def _fit_encoding(table: TaskTable | ItemTable, rows: np.ndarray, minimize: bool) -> Encoding:
    if isinstance(table, TaskTable):
        return Encoding(RewardUnit.fit(table.means[rows], minimize), table.arm_names)
    features = FeatureEncoder.fit({name: column[rows] for name, column in table.features.items()})
    return Encoding(RewardUnit(minimize=minimize), features=features)


def _check_suits(model: Model, table: TaskTable | ItemTable, minimize: bool) -> None:
    if model.problem is not None:
        raise InputError(f"the prior was trained on --problem={model.problem}, not on a table")
    if bool(model.encoding.arm_names) != isinstance(table, TaskTable):
        kind = "tasks" if model.encoding.arm_names else "items"
        raise InputError(f"the prior was trained on a table of {kind}, and this is not one")
    if model.encoding.unit.minimize != minimize:
        how = "without" if minimize else "with"
        raise InputError(f"the prior was trained {how} --minimize: use it {how} that flag too")


def _arm_order(table: TaskTable, names: tuple[str, ...]) -> list[int]:
    """The table's column of each of the prior's arms."""
    columns = {name: column for column, name in enumerate(table.arm_names)}
    if unknown := sorted(columns.keys() - set(names)):
        raise InputError(f"the table has arm {unknown[0]!r}, which the prior does not know")
    if missing := sorted(set(names) - columns.keys()):
        raise InputError(f"the table lacks the prior's arm {missing[0]!r}")
    return [columns[name] for name in names]


def _task_options(
    noise_std: float | None, assumed: float | None, arms: int | None
) -> tuple[float, float]:
    """The true and the assumed noise."""
    if arms is not None:
        raise InputError("--arms is for items: a task is always played on all of its arms")
    if noise_std is None:
        raise InputError(
            "a table of tasks needs --noise_std: the standard deviation of one reward, in its unit"
        )
    assumed = noise_std if assumed is None else assumed
    for flag, value in (("noise_std", noise_std), ("assumed_noise_std", assumed)):
        if not 0 < value < np.inf:
            raise InputError(f"--{flag} must be positive and finite, not {value}")
    return noise_std, assumed


def _item_options(noise_std: float | None, assumed: float | None, arms: int | None) -> int:
    """The number of arms."""
    if noise_std is not None or assumed is not None:
        raise InputError("--noise_std and --assumed_noise_std are for tasks: items have 0/1 rewards")
    return _check_arm_count(DEFAULT_ARMS if arms is None else arms)


def _check_arm_count(arms: int) -> int:
    if not 2 <= arms <= MAX_ARMS:
        raise InputError(f"there must be between 2 and {MAX_ARMS:,} arms, not {arms:,}")
    return arms
