"""jaxbandits beside other bandit libraries, and beside generation in plain JAX."""

import dataclasses
from functools import partial
from pathlib import Path

import numpy as np

import jaxbandits as jb
from jaxbandits.benchmark import models, policies
from jaxbandits.benchmark.baselines import peers, plain_psar
from jaxbandits.benchmark.same_tasks import PSAR_SIZE, prior_and_tasks, time_arms, time_ours
from jaxbandits.benchmark.timing import Case, Timing, on_one_core, size_of, time_simulation, timed
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood
from jaxbandits.problems.held_out import HeldOutTasks

_MEANS = np.linspace(0.05, 0.95, 10)
_CLASSIC_RUNS, _CLASSIC_ROUNDS = 1000, 1000
_MABWISER_RUNS = 20  # It plays them one by one, so more only take longer.


def _classic(algorithm: str) -> Timing:
    gaussian = jb.Thompson(jb.DiagonalGaussian(0.0, 1.0, peers.NOISE_STD))
    policy, rewards = {
        "Beta TS": (jb.Thompson(jb.BetaPrior()), BERNOULLI),
        "Gaussian TS": (gaussian, GaussianLikelihood(peers.NOISE_STD)),
        "UCB": (jb.LogUCB(2**0.5), BERNOULLI),
    }[algorithm]
    problem = HeldOutTasks(rewards, jb.TaskHistory.of([_MEANS]))
    return time_simulation(policy, problem, _CLASSIC_RUNS, _CLASSIC_ROUNDS)


def _peer(library: str, algorithm: str, runs: int) -> Timing:
    play = partial(getattr(peers, library), algorithm, _MEANS, runs)
    return time_arms(play, np.tile(_MEANS, (runs, 1)), _CLASSIC_ROUNDS)


def _plain_jax(folder: Path, runs: int, rounds: int) -> Timing:
    prior, problem = prior_and_tasks(folder, "psar", runs)
    assert isinstance(prior, jb.AutoregressivePrior)
    arrays = prior.params["params"], problem.tasks.means, problem.tasks.arms.features
    seconds, compiled = timed(plain_psar.play.lower(*arrays, prior.length, rounds).compile)
    timing = time_arms(lambda rounds: rounds and compiled(*arrays), arrays[1], rounds, warm_up=0)
    return dataclasses.replace(timing, compile_seconds=seconds)


def cases(folder: Path) -> list[Case]:
    """The cases of one piece of work have the same `work`, and ours comes first.

    The other libraries play on one core, so in those rows every side is held to one.
    """
    rows = []
    libraries = {"Beta TS": ["mabwiser"], "Gaussian TS": [], "UCB": ["xbandits", "mabwiser"]}
    for algorithm, others in libraries.items():
        size = size_of(len(_MEANS), _CLASSIC_RUNS, _CLASSIC_ROUNDS)
        rows.append(Case(algorithm, size, "decision", partial(on_one_core, _classic, algorithm)))
        for library in ("pymab", *others):
            runs = _MABWISER_RUNS if library == "mabwiser" else _CLASSIC_RUNS
            size, measure = (
                size_of(len(_MEANS), runs, _CLASSIC_ROUNDS),
                partial(on_one_core, _peer, library, algorithm, runs),
            )
            rows.append(Case(algorithm, size, "decision", measure, library))
    size = size_of(10, *PSAR_SIZE)
    rows += [
        Case(name, size, "decision", partial(time_ours, folder, name, *PSAR_SIZE))
        for name in ("thompson", "psar")
    ]
    plain = partial(_plain_jax, folder, *PSAR_SIZE)
    return [*rows, Case("psar", size, "decision", plain, "plain JAX")]


def accelerator_cases(folder: Path) -> list[Case]:
    """A whole curve of each paper, at its own size."""
    return [
        policies.policy_case(folder, models.ON_TASKS, "diffts_unet", 100, 5000),
        policies.policy_case(folder, models.ON_ITEMS, "psar", 500, 1000),
    ]
