"""Timing two sides on the same tasks and with the same weights."""

from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

import jaxbandits as jb
from jaxbandits.benchmark import models, policies
from jaxbandits.benchmark.timing import Timing, fastest, time_simulation, timed
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.problems.past import sample_tasks

PSAR_SIZE = 500, 30
"""(runs, rounds)."""


class _Given(jb.Problem):
    """Run r plays the r-th of some stacked tasks."""

    original: jb.Problem
    tasks: jb.Task

    def sample(self, key: jax.Array) -> jb.Task:
        return self.task_for_run(key, jnp.array(0))

    def task_for_run(self, key: jax.Array, run: jax.Array) -> jb.Task:
        return jax.tree.map(lambda leaf: leaf[run], self.tasks)

    @property
    def likelihood(self) -> Likelihood:
        return self.original.likelihood


class _OnlyPlaying(jb.Thompson):
    """Like the baselines, it makes no further draws to recommend an arm at the end."""

    estimates = jb.Policy.estimates


def time_arms(
    play: Callable[[int], ArrayLike], means: ArrayLike, rounds: int, warm_up: int = 1
) -> Timing:
    """Of a function from a number of rounds to the arms `[R, T]` played on `means` `[R, K]`."""
    play(warm_up)
    seconds, arms = fastest(lambda: timed(lambda: np.asarray(play(rounds))))
    means = np.asarray(means, np.float64)
    gaps = means.max(axis=1, keepdims=True) - np.take_along_axis(means, arms, axis=1)
    return Timing(seconds / arms.size, regret=gaps.sum(axis=1))


def prior_and_tasks(folder: Path, name: str, runs: int) -> tuple[jb.Prior, _Given]:
    """Of the named policy."""
    kind = models.ON_TASKS if name == "diffts_unet" else models.ON_ITEMS
    policy, problem = policies.built(folder, kind, name, rounds=1)
    assert isinstance(policy, jb.Rule)
    return policy.prior, _Given(problem, sample_tasks(jax.random.key(1), problem, runs))


def time_ours(folder: Path, name: str, runs: int, rounds: int) -> Timing:
    """Thompson sampling on `prior_and_tasks`, per decision."""
    prior, problem = prior_and_tasks(folder, name, runs)
    return time_simulation(_OnlyPlaying(prior), problem, runs, rounds)
