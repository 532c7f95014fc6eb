"""The built-in problems as studies."""

from collections.abc import Callable

import jax

from jaxbandits.core.errors import InputError, check_positive
from jaxbandits.core.history import History
from jaxbandits.core.seeds import named_key
from jaxbandits.data.encoding import Encoding
from jaxbandits.problems.autoregressive_paper import Audiences, LinearBeta, MixtureBeta
from jaxbandits.problems.base import Problem
from jaxbandits.problems.diffusion_paper import LabeledArms, PopularNiche
from jaxbandits.problems.past import past_items, past_tasks
from jaxbandits.workflow.study import DEFAULT_ARMS, Study, checked_arm_count, refuse_for_tasks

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


def study_of_problem(
    name: str,
    *,
    seed: int = 0,
    noise_std: float | None = None,
    assumed_noise_std: float | None = None,
    arms: int | None = None,
) -> Study:
    """A built-in problem, with a history of its paper's size, and its paper's validation set.

    Args:
        name: One of `PROBLEMS`.
        seed: Draws the history.
        noise_std: For problems of tasks; the paper's 0.1 by default.
        assumed_noise_std: What policies believe the noise to be; the truth by default.
        arms: Items per run, for problems of items.
    """
    check_positive(noise_std=noise_std, assumed_noise_std=assumed_noise_std)
    key, names, assumed = named_key(seed, "history"), 0, assumed_noise_std or noise_std
    history: History
    if name in _TASK_PROBLEMS:
        refuse_for_tasks(arms=arms)
        # The arms' groups and labels do not follow the seed, so a saved prior suits every seed.
        problem = _TASK_PROBLEMS[name](named_key(0, "arms"), noise_std or 0.1)
        history = past_tasks(key, problem, _PAST_TASKS)
        names = history.means.shape[1]
    elif name in _ITEM_PROBLEMS:
        build, count, trials = _ITEM_PROBLEMS[name]
        problem = build(checked_arm_count(DEFAULT_ARMS if arms is None else arms))
        history = past_items(key, build(1), count, trials)
    else:
        raise InputError(f"unknown problem {name!r}: choose from {', '.join(PROBLEMS)}")
    encoding = Encoding(arm_names=tuple(map(str, range(names))), likelihood=problem.likelihood)
    return Study(history.replace(reserves_validation=True), problem, assumed, encoding, name)
