"""What a problem is: a source of tasks, and of their rewards."""

from typing import Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxbandits.core.errors import InputError
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood
from jaxbandits.core.policy import Arms, Policy
from jaxbandits.core.prior import Prior
from jaxbandits.core.pytree import Node


class Task(Node):
    """One bandit task. A policy is shown `arms` and never `means`.

    Attributes:
        means: True mean rewards, `[K]`, or `[C, K]` in a problem with C contexts.
        arms: What the policy is told.
        sources: `[S]` labels of the held-out groups that the task was made from, for standard
            errors. S is 0 for a task drawn afresh.
        cells: Where a replayed task's arms lie among the held-out ones, `[K]`.
    """

    means: jax.Array
    arms: Arms
    sources: jax.Array
    cells: jax.Array | None = None

    @classmethod
    def of(
        cls, means: jax.Array, features: jax.Array | None = None, sources: jax.Array | None = None
    ) -> Self:
        """A task with all arms available, and features `[K, D]` if it has any."""
        arms = Arms.plain(means.shape[-1]) if features is None else Arms.described_by(features)
        return cls(means, arms, jnp.zeros(0, jnp.int32) if sources is None else sources)

    def offering(self, available: jax.Array) -> Self:
        """This task with only some arms `[K]` on offer. Regret is measured among those."""
        return self.replace(arms=self.arms.replace(available=available))


class Problem(Node):
    """Base of every problem. A subclass needs a `sample`, and a `likelihood` or a base with one."""

    @property
    def likelihood(self) -> Likelihood:
        """Where rewards come from."""
        return Likelihood()

    def check_suits(self, player: Policy | Prior) -> None:
        """Refuses a policy or a prior that would have to discard this problem's rewards."""
        name = type(getattr(player, "prior", player)).__name__
        player.likelihood.check_covers(self.likelihood, name)

    def true_prior(self) -> Prior:
        """The law that the means are drawn from, for the oracle."""
        raise InputError("the oracle needs a problem whose true prior is known, as mixture_beta is")

    def sample(self, key: jax.Array) -> Task:
        """A random task."""
        raise NotImplementedError

    def task_for_run(self, key: jax.Array, run: jax.Array) -> Task:
        """The task of a numbered run. A finite pool overrides this to take its tasks in turn."""
        return self.sample(key)

    def for_round(self, key: jax.Array, index: jax.Array, task: Task) -> Task:
        """The task as it is for a numbered round's visitor, if any. All rounds get one `key`."""
        return task

    def context(self, key: jax.Array, task: Task) -> jax.Array:
        """One round's context, an index into the first axis of `task.means` `[C, K]`."""
        return jnp.zeros((), jnp.int32)

    def reward(self, key: jax.Array, mean: ArrayLike) -> jax.Array:
        """One reward from an arm with this mean."""
        return self.likelihood.sample(key, mean)

    @property
    def levels(self) -> jax.Array | None:
        """The level that all arms share in each of a run's equal periods `[P]`, if it moves."""
        return None

    def pull(
        self, key: jax.Array, task: Task, arm: jax.Array, mean: jax.Array, level: jax.Array | None
    ) -> jax.Array:
        """The reward of one round of a run."""
        if level is not None:
            mean += level * self.likelihood.sensitivity(mean)
        return self.reward(key, mean)


class GaussianProblem(Problem):
    """Rewards are the arm's mean plus Gaussian noise with standard deviation `noise_std`."""

    noise_std: float | jax.Array

    @property
    def likelihood(self) -> Likelihood:
        return GaussianLikelihood(self.noise_std)


class BernoulliProblem(Problem):
    """Rewards are 1 with the arm's mean as probability, else 0."""

    @property
    def likelihood(self) -> Likelihood:
        return BERNOULLI
