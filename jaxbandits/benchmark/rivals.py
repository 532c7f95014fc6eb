"""jaxbandits beside other implementations, on the same tasks and with the same weights."""

import dataclasses
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxbandits as jb
from jaxbandits.benchmark import models, policies
from jaxbandits.benchmark.baselines import peers, plain_psar
from jaxbandits.benchmark.timing import Case, Timing, fastest, size_of, time_simulation, timed
from jaxbandits.core.progress import Progress, silent
from jaxbandits.priors.diffts.fit import PAPER_TRAINING
from jaxbandits.problems.held_out import HeldOutTasks
from jaxbandits.problems.past import sample_tasks
from jaxbandits.workflow.learning import PRIORS
from jaxbandits.workflow.study import Kind

_MEANS = np.linspace(0.05, 0.95, 10)
_CLASSIC_RUNS, _CLASSIC_ROUNDS = 1000, 1000
_MABWISER_RUNS = 20  # It plays them one by one, so more only take longer.
_DIFFTS_SIZE, _PSAR_SIZE = (100, 100), (500, 30)
_TRAINING_LENGTH = 1000


class _Given(jb.Problem):
    """Run r plays the r-th of some stacked tasks."""

    original: jb.Problem
    tasks: jb.Task

    def sample(self, key: jax.Array) -> jb.Task:
        return self.task_for_run(key, jnp.array(0))

    def task_for_run(self, key: jax.Array, run: jax.Array) -> jb.Task:
        return jax.tree.map(lambda leaf: leaf[run], self.tasks)

    def reward(self, key: jax.Array, mean: Any) -> jax.Array:
        return self.original.reward(key, mean)


class _OnlyPlaying(jb.Thompson):
    """Like the baselines, it makes no further draws to recommend an arm at the end."""

    estimates = jb.Policy.estimates


def _time_arms(play: Callable[[int], Any], means: Any, rounds: int, warm_up: int = 1) -> Timing:
    """Of a function from a number of rounds to the arms `[R, T]` played on `means` `[R, K]`."""
    play(warm_up)
    seconds, arms = fastest(lambda: timed(lambda: np.asarray(play(rounds))))
    means = np.asarray(means, np.float64)
    gaps = means.max(axis=1, keepdims=True) - np.take_along_axis(means, arms, axis=1)
    return Timing(seconds / arms.size, regret=gaps.sum(axis=1))


def _classic(algorithm: str) -> Timing:
    gaussian = jb.Thompson(jb.DiagonalGaussian(0.0, 1.0, peers.NOISE_STD))
    policy, rewards = {
        "Beta TS": (jb.Thompson(jb.BetaPrior()), jb.BernoulliProblem()),
        "Gaussian TS": (gaussian, jb.GaussianProblem(peers.NOISE_STD)),
        "UCB": (jb.LogUCB(2**0.5), jb.BernoulliProblem()),
    }[algorithm]
    problem = HeldOutTasks(rewards, jb.TaskHistory.of([_MEANS]))
    return time_simulation(policy, problem, _CLASSIC_RUNS, _CLASSIC_ROUNDS)


def _peer(library: str, algorithm: str, runs: int) -> Timing:
    play = partial(getattr(peers, library), algorithm, _MEANS, runs)
    return _time_arms(play, np.tile(_MEANS, (runs, 1)), _CLASSIC_ROUNDS)


def _setting(folder: Path, name: str, runs: int) -> tuple[Any, _Given]:
    kind = Kind.TASKS if name == "diffts_unet" else Kind.ITEMS
    policy, problem = policies.built(folder, kind, name, rounds=1)
    return policy, _Given(problem, sample_tasks(jax.random.key(1), problem, runs))


def _ours(folder: Path, name: str, runs: int, rounds: int) -> Timing:
    policy, problem = _setting(folder, name, runs)
    return time_simulation(_OnlyPlaying(policy.prior), problem, runs, rounds)


def _pytorch(folder: Path, name: str, runs: int, rounds: int) -> Timing:
    from jaxbandits.benchmark.baselines import torch_diffts, torch_psar

    policy, problem = _setting(folder, name, runs)
    means, features = problem.tasks.means, problem.tasks.arms.features
    if name == "psar":
        return _time_arms(partial(torch_psar.play, policy.prior, means, features), means, rounds)
    return _time_arms(partial(torch_diffts.play, policy.prior, means), means, rounds)


def _plain_jax(folder: Path, runs: int, rounds: int) -> Timing:
    policy, problem = _setting(folder, "psar", runs)
    arrays = policy.prior.params["params"], problem.tasks.means, problem.tasks.arms.features
    seconds, compiled = timed(plain_psar.play.lower(*arrays, policy.prior.length, rounds).compile)
    timing = _time_arms(lambda rounds: rounds and compiled(*arrays), arrays[1], rounds, warm_up=0)
    return dataclasses.replace(timing, compile_seconds=seconds)


def _train(name: str, in_pytorch: bool) -> Timing:
    """Per step, from the same weights. The regret is of jaxbandits playing what was learned."""
    is_unet, key = name == "diffts_unet", jax.random.key(0)
    study: Any = models.study_of(Kind.TASKS if is_unet else Kind.ITEMS)
    recipe = PAPER_TRAINING if is_unet else PRIORS["flexible_nn"].config
    steps = 600 if is_unet else 3000
    config = dataclasses.replace(recipe, steps=steps, steps_per_check=200, cosine_decay=False)
    fit: Any = (
        partial(jb.fit_diffusion_prior, key, study.history, 0.1, network=jb.UNetDenoiser())
        if is_unet
        else partial(jb.fit_autoregressive_prior, key, study.history, resampling="bootstrap")
    )
    priors = []

    def in_jax(progress: Progress) -> None:
        priors.append(fit(config=config, progress=progress)[0])

    def in_torch(progress: Progress) -> None:
        from jaxbandits.benchmark.baselines import torch_diffts, torch_psar

        start = fit(config=dataclasses.replace(config, steps=1), progress=silent)[0]
        training, validation = study.history.split()
        if not is_unet:
            params = torch_psar.train(start.params, training, _TRAINING_LENGTH, config, progress)
            return priors.append(start.replace(params=params))
        tasks = start.standardize(training.means)
        prior = start.replace(params=torch_diffts.train(start.params, tasks, config, progress))
        tau = jb.calibrate(key, prior.schedule, prior.denoise, prior.standardize(validation.means))
        return priors.append(prior.replace(tau=tau))

    timing = models.time_training(in_torch if in_pytorch else in_jax)
    played = jb.simulate(key, jb.Thompson(priors[0]), study.problem, horizon=20, runs=64)
    compile_seconds = None if in_pytorch else timing.compile_seconds
    return Timing(timing.seconds, compile_seconds, played.regret[:, -1])


def cases(folder: Path) -> list[Case]:
    """The cases of one piece of work have the same `work`, and ours comes first."""
    rows = []
    libraries = {"Beta TS": ["mabwiser"], "Gaussian TS": [], "UCB": ["xbandits", "mabwiser"]}
    for algorithm, others in libraries.items():
        size = size_of(len(_MEANS), _CLASSIC_RUNS, _CLASSIC_ROUNDS)
        rows.append(Case(algorithm, size, "decision", partial(_classic, algorithm)))
        for library in ("pymab", *others):
            runs = _MABWISER_RUNS if library == "mabwiser" else _CLASSIC_RUNS
            size, measure = (
                size_of(len(_MEANS), runs, _CLASSIC_ROUNDS),
                partial(_peer, library, algorithm, runs),
            )
            rows.append(Case(algorithm, size, "decision", measure, library))
    for name, arms, (runs, rounds) in (
        ("diffts_unet", 200, _DIFFTS_SIZE),
        ("psar", 10, _PSAR_SIZE),
    ):
        rows += [
            Case(
                name,
                size_of(arms, runs, rounds),
                "decision",
                partial(side, folder, name, runs, rounds),
                by,
            )
            for by, side in (("jaxbandits", _ours), ("PyTorch", _pytorch))
        ]
    size = size_of(10, *_PSAR_SIZE)
    rows.append(
        Case("psar", size, "decision", partial(_plain_jax, folder, *_PSAR_SIZE), "plain JAX")
    )
    rows.append(Case("thompson", size, "decision", partial(_ours, folder, "thompson", *_PSAR_SIZE)))
    for name, network, batch in (("diffts_unet", "U-Net", 128), ("psar", "Flexible NN", 256)):
        rows += [
            Case(
                f"training the {network}",
                f"batches of {batch}",
                "step",
                partial(_train, name, by == "PyTorch"),
                by,
            )
            for by in ("jaxbandits", "PyTorch")
        ]
    return rows


def accelerator_cases(folder: Path) -> list[Case]:
    """The two whole experiments that have a target on a GPU."""
    return [
        policies.policy_case(folder, Kind.TASKS, "diffts_unet", 100, 5000),
        policies.policy_case(folder, Kind.ITEMS, "psar", 500, 1000),
    ]
