"""A study: the history to learn from, and the held-out problem to be judged on."""

import dataclasses

import jax
import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.core.history import History
from jaxbandits.core.kinds import Kind
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.policy import Policy
from jaxbandits.data.encoding import Encoding
from jaxbandits.problems.base import Problem
from jaxbandits.problems.held_out import HeldOutGroups
from jaxbandits.rules.catalog import POLICIES
from jaxbandits.rules.recipe import Setting
from jaxbandits.storage.model import Model, Settings
from jaxbandits.workflow.learner import Learner

DEFAULT_ARMS = 10
MAX_ARMS = 10_000


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    """What every policy in a comparison learns from, and is then played on.

    Attributes:
        history: In the standard unit of `encoding`.
        problem: Likewise. It shares no group with `history`.
        noise_std: The reward noise that policies assume, in that unit; by default the problem's.
        encoding: How the user's table became these arrays.
        name: The built-in problem, or None.
        trained_on: Fingerprints of the table's rows in `history`.
        settings: Those of the table's options that a model records.
        saved: The model that the table was split for, if any.
        notes: What a reader of the results should know.
    """

    history: History
    problem: Problem
    noise_std: float | None = None
    encoding: Encoding = dataclasses.field(default_factory=Encoding)
    name: str | None = None
    trained_on: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.uint64))
    settings: Settings = dataclasses.field(default_factory=Settings)
    saved: Model | None = None
    notes: tuple[str, ...] = ()

    @property
    def likelihood(self) -> Likelihood:
        """The rewards that policies assume."""
        true = self.problem.likelihood
        return true.with_noise(self.noise_std) if self.noise_std else true

    @property
    def kind(self) -> Kind:
        """Which priors and policies suit it."""
        return Kind.of(self.history, self.likelihood)

    @property
    def can_be_played(self) -> bool:
        """False if the problem is a pool with nothing in it."""
        pool = getattr(self.problem, "tasks", getattr(self.problem, "items", None))
        return pool is None or len(pool) > 0

    @property
    def num_arms(self) -> int:
        """The arms in one run."""
        return jax.eval_shape(self.problem.sample, jax.random.key(0)).arms.size

    def policy(self, name: str, learner: Learner, horizon: int) -> Policy:
        """A policy of the catalogue for this study's rewards, on one of the learner's priors."""
        problem = self.problem
        periods = 0 if problem.levels is None else len(problem.levels)
        setting = Setting(
            horizon,
            self.history,
            self.likelihood,
            problem.true_prior,
            periods,
            isinstance(problem, HeldOutGroups),
        )
        return POLICIES[name].policy(learner.learn, setting)


def refuse_for_tasks(**arguments: object) -> None:
    """Tasks are always played on all of their arms."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise InputError(f"`{name}` is for items, not for tasks by arms")


def checked_arm_count(arms: int) -> int:
    """`arms`, if it is within the limits."""
    if not 2 <= arms <= MAX_ARMS:
        raise InputError(f"there must be between 2 and {MAX_ARMS:,} arms, not {arms:,}")
    return arms
