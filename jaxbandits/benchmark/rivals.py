"""jaxbandits beside other implementations, on the same tasks and with the same weights."""

import dataclasses
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

import jaxbandits as jb
from jaxbandits.benchmark import models, policies
from jaxbandits.benchmark.baselines import peers, plain_psar
from jaxbandits.benchmark.timing import Case, Timing, fastest, size_of, time_simulation, timed
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood
from jaxbandits.core.progress import Progress, silent
from jaxbandits.priors.diffts.fit import PAPER_TRAINING
from jaxbandits.priors.psar.fit import DEFAULT_TRAINING
from jaxbandits.problems.held_out import HeldOutTasks
from jaxbandits.problems.past import sample_tasks

_MEANS = np.linspace(0.05, 0.95, 10)
_CLASSIC_RUNS, _CLASSIC_ROUNDS = 1000, 1000
_MABWISER_RUNS = 20  # It plays them one by one, so more only take longer.
_DIFFTS_SIZE, _PSAR_SIZE = (100, 100), (500, 30)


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


def _time_arms(
    play: Callable[[int], ArrayLike], means: ArrayLike, rounds: int, warm_up: int = 1
) -> Timing:
    """Of a function from a number of rounds to the arms `[R, T]` played on `means` `[R, K]`."""
    play(warm_up)
    seconds, arms = fastest(lambda: timed(lambda: np.asarray(play(rounds))))
    means = np.asarray(means, np.float64)
    gaps = means.max(axis=1, keepdims=True) - np.take_along_axis(means, arms, axis=1)
    return Timing(seconds / arms.size, regret=gaps.sum(axis=1))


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
    return _time_arms(play, np.tile(_MEANS, (runs, 1)), _CLASSIC_ROUNDS)


def _setting(folder: Path, name: str, runs: int) -> tuple[jb.Prior, _Given]:
    kind = models.ON_TASKS if name == "diffts_unet" else models.ON_ITEMS
    policy, problem = policies.built(folder, kind, name, rounds=1)
    assert isinstance(policy, jb.Rule)
    return policy.prior, _Given(problem, sample_tasks(jax.random.key(1), problem, runs))


def _ours(folder: Path, name: str, runs: int, rounds: int) -> Timing:
    prior, problem = _setting(folder, name, runs)
    return time_simulation(_OnlyPlaying(prior), problem, runs, rounds)


def _pytorch(folder: Path, name: str, runs: int, rounds: int) -> Timing:
    from jaxbandits.benchmark.baselines import torch_diffts, torch_psar

    prior, problem = _setting(folder, name, runs)
    means, features = problem.tasks.means, problem.tasks.arms.features
    if name == "psar":
        return _time_arms(partial(torch_psar.play, prior, means, features), means, rounds)
    return _time_arms(partial(torch_diffts.play, prior, means), means, rounds)


def _plain_jax(folder: Path, runs: int, rounds: int) -> Timing:
    prior, problem = _setting(folder, "psar", runs)
    assert isinstance(prior, jb.AutoregressivePrior)
    arrays = prior.params["params"], problem.tasks.means, problem.tasks.arms.features
    seconds, compiled = timed(plain_psar.play.lower(*arrays, prior.length, rounds).compile)
    timing = _time_arms(lambda rounds: rounds and compiled(*arrays), arrays[1], rounds, warm_up=0)
    return dataclasses.replace(timing, compile_seconds=seconds)


def _train(name: str, in_pytorch: bool) -> Timing:
    """Per step, from the same weights. The regret is of jaxbandits playing what was learned."""
    is_unet, key = name == "diffts_unet", jax.random.key(0)
    study = models.study_of(models.ON_TASKS if is_unet else models.ON_ITEMS)
    usual, steps = (PAPER_TRAINING, 600) if is_unet else (DEFAULT_TRAINING, 3000)
    config = dataclasses.replace(usual, steps=steps, steps_per_check=200, cosine_decay=False)
    history, priors = study.history, list[jb.Prior]()

    def in_jax(progress: Progress, config: jb.TrainingConfig = config) -> None:
        if isinstance(history, jb.TaskHistory):
            priors.append(
                jb.fit_diffusion_prior(
                    key, history, 0.1, network=jb.UNetDenoiser(), config=config, progress=progress
                )[0]
            )
        elif isinstance(history, jb.ItemHistory):
            priors.append(
                jb.fit_autoregressive_prior(
                    key, history, resampling="bootstrap", config=config, progress=progress
                )[0]
            )

    def in_torch(progress: Progress) -> None:
        from jaxbandits.benchmark.baselines import torch_diffts, torch_psar

        in_jax(silent, dataclasses.replace(config, steps=1))
        baseline = torch_diffts if is_unet else torch_psar
        priors.append(baseline.train(priors.pop(), history, config, progress))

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
        policies.policy_case(folder, models.ON_TASKS, "diffts_unet", 100, 5000),
        policies.policy_case(folder, models.ON_ITEMS, "psar", 500, 1000),
    ]
