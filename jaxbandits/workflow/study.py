"""A study: the history to learn from, and the held-out problem to be judged on."""

import dataclasses
import enum
from collections.abc import Callable

import jax
import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.core.history import ContextualHistory, History, TaskHistory
from jaxbandits.core.seeds import named_key
from jaxbandits.data.encoding import Encoding
from jaxbandits.problems.autoregressive_paper import Audiences, LinearBeta, MixtureBeta
from jaxbandits.problems.base import Problem
from jaxbandits.problems.diffusion_paper import LabeledArms, PopularNiche
from jaxbandits.problems.past import past_items, past_tasks

DEFAULT_ARMS = 10
MAX_ARMS = 10_000

_TASK_PROBLEMS: dict[str, Callable[[jax.Array, float], Problem]] = {
    "popular_niche": PopularNiche.create,
    "labeled_arms": LabeledArms.create,
}
_PAST_TASKS = 6000
# (problem, past items, trials of each). The numbers of items are the paper's, where it has one.
_ITEM_PROBLEMS: dict[str, tuple[Callable[[int], Problem], int, int]] = {
    "mixture_beta": (MixtureBeta, 3500, 1000),
    "linear_beta": (LinearBeta, 35_000, 500),
    "audiences": (Audiences, 3500, 200),
}
PROBLEMS = (*_TASK_PROBLEMS, *_ITEM_PROBLEMS)


class Kind(enum.StrEnum):
    """What a history holds, which settles the priors and policies that suit it."""

    TASKS = "tasks"
    BINARY_TASKS = "tasks with binary rewards"
    ITEMS = "items"
    REAL_ITEMS = "items with real-valued rewards"
    CONTEXTUAL_ITEMS = "items with contexts"


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    """What every policy in a comparison learns from, and is then played on.

    Attributes:
        history: In the standard unit of `encoding`.
        problem: Likewise. It shares no group with `history`.
        noise_std: The reward noise that policies assume, in that unit; None for binary rewards.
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
        """See `Kind`."""
        if isinstance(self.history, TaskHistory):
            return Kind.BINARY_TASKS if self.noise_std is None else Kind.TASKS
        if isinstance(self.history, ContextualHistory):
            return Kind.CONTEXTUAL_ITEMS
        return Kind.ITEMS if self.noise_std is None else Kind.REAL_ITEMS

    @property
    def reward_std(self) -> float:
        """The assumed noise or, for binary rewards, that at the history's average rate."""
        return self.noise_std or self.history.binary_noise_std()

    @property
    def can_be_played(self) -> bool:
        """False if the problem is a pool with nothing in it."""
        pool = getattr(self.problem, "tasks", getattr(self.problem, "items", None))
        return pool is None or len(pool) > 0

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
        refuse_item_flags(arms=arms)
        noise_std, assumed = noise_levels(
            0.1 if noise_std is None else noise_std, assumed_noise_std
        )
        # The arms' groups and labels do not follow the seed, so a saved prior suits every seed.
        problem = _TASK_PROBLEMS[name](named_key(0, "arms"), noise_std)
        history = past_tasks(key, problem, _PAST_TASKS)
        encoding = Encoding(arm_names=tuple(map(str, range(history.means.shape[1]))))
        return Study(history, problem, assumed, encoding, name)
    if name in _ITEM_PROBLEMS:
        refuse_noise_flags(noise_std, assumed_noise_std)
        build, count, trials = _ITEM_PROBLEMS[name]
        problem = build(checked_arm_count(DEFAULT_ARMS if arms is None else arms))
        return Study(
            past_items(key, build(1), count, trials), problem, None, Encoding(is_binary=True), name
        )
    raise InputError(f"unknown problem {name!r}: choose from {', '.join(PROBLEMS)}")


def noise_levels(noise_std: float | None, assumed: float | None) -> tuple[float, float]:
    """The true and the assumed noise of real-valued rewards, checked."""
    if noise_std is None:
        raise InputError(
            "give --noise_std, the standard deviation of one reward in the table's unit: "
            "the table has too few repeated rewards to show it"
        )
    assumed = noise_std if assumed is None else assumed
    for flag, value in (("noise_std", noise_std), ("assumed_noise_std", assumed)):
        if not 0 < value < np.inf:
            raise InputError(f"--{flag} must be positive and finite, not {value}")
    return noise_std, assumed


def refuse_noise_flags(noise_std: float | None, assumed: float | None) -> None:
    """For binary rewards, whose noise follows from their rate."""
    if noise_std is not None or assumed is not None:
        raise InputError("--noise_std and --assumed_noise_std do not apply to rewards of 0 or 1")


def refuse_item_flags(**flags: object) -> None:
    """For tasks, which are always played on all of their arms."""
    for flag, value in flags.items():
        if value is not None and value is not False:
            raise InputError(f"--{flag} is for items, not for tasks by arms")


def checked_arm_count(arms: int) -> int:
    """`arms`, if it is within the limits."""
    if not 2 <= arms <= MAX_ARMS:
        raise InputError(f"there must be between 2 and {MAX_ARMS:,} arms, not {arms:,}")
    return arms
