"""The papers' methods beside PyTorch, eager and compiled, on the same cores or the same GPU."""

import dataclasses
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax

import jaxbandits as jb
from jaxbandits.benchmark import models
from jaxbandits.benchmark.same_tasks import PSAR_SIZE, prior_and_tasks, time_arms, time_ours
from jaxbandits.benchmark.timing import Case, Timing, size_of
from jaxbandits.core.compilation import on_cpu
from jaxbandits.core.errors import InputError
from jaxbandits.core.progress import Progress, silent
from jaxbandits.priors.diffts.fit import PAPER_TRAINING
from jaxbandits.priors.psar.fit import DEFAULT_TRAINING

PRIORS = ("diffusion_unet", "flexible_nn")
"""Those that `cases` needs to have been trained."""

_SIZES = {"diffts_unet": (200, 100, 100), "psar": (10, *PSAR_SIZE)}  # (arms, runs, rounds)
_IS_COMPILED = {"PyTorch, eager": False, "PyTorch, compiled": True}
_Mode = tuple[bool, bool]
"""(is compiled, is replayed as a CUDA graph)."""


def _at_its_best(measure: Callable[[_Mode], Timing], is_compiled: bool) -> Timing:
    """On a GPU, the faster of launching each kernel and of replaying them all as a graph."""
    graphs = [False] if on_cpu() else [False, True]
    try:
        timings = [measure((is_compiled, in_graph)) for in_graph in graphs]
    except RuntimeError as error:  # Such as for want of a C compiler. Its errors do not pickle.
        raise InputError(f"PyTorch failed: {error}") from None
    return min(timings, key=lambda timing: timing.seconds)


def _play(folder: Path, name: str, runs: int, rounds: int, mode: _Mode) -> Timing:
    from jaxbandits.benchmark.baselines import torch_diffts, torch_psar, torch_tools

    prior, problem = prior_and_tasks(folder, name, runs)
    baseline = torch_psar if name == "psar" else torch_diffts
    play = baseline.player(prior, problem.tasks, torch_tools.Mode(*mode))
    return time_arms(play, problem.tasks.means, rounds)


def _train(name: str, mode: _Mode | None = None) -> Timing:
    """Per step, in PyTorch if it has a `mode`. The regret is of jaxbandits on what was learned."""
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
        from jaxbandits.benchmark.baselines import torch_diffts, torch_psar, torch_tools

        in_jax(silent, dataclasses.replace(config, steps=1))
        baseline = torch_diffts if is_unet else torch_psar
        priors.append(
            baseline.train(priors.pop(), history, config, progress, torch_tools.Mode(*mode or ()))
        )

    timing = models.time_training(in_torch if mode else in_jax)
    played = jb.simulate(key, jb.Thompson(priors[0]), study.problem, horizon=20, runs=64)
    compile_seconds = None if mode else timing.compile_seconds
    return Timing(timing.seconds, compile_seconds, played.regret[:, -1])


def _beside_ours(ours: Case, theirs: Callable[[_Mode], Timing]) -> list[Case]:
    rivals = (
        ours._replace(measure=partial(_at_its_best, theirs, is_compiled), by=by)
        for by, is_compiled in _IS_COMPILED.items()
    )
    return [ours, *rivals]


def cases(folder: Path) -> list[Case]:
    """Playing."""
    rows = []
    for name, (arms, runs, rounds) in _SIZES.items():
        size = runs, rounds
        ours = Case(name, size_of(arms, *size), "decision", partial(time_ours, folder, name, *size))
        rows += _beside_ours(ours, partial(_play, folder, name, *size))
    return rows


def training_cases(folder: Path) -> list[Case]:
    """Training, from the same weights."""
    rows = []
    for name, network, batch in (("diffts_unet", "U-Net", 128), ("psar", "Flexible NN", 256)):
        train = partial(_train, name)
        rows += _beside_ours(
            Case(f"training the {network}", f"batches of {batch}", "step", train), train
        )
    return rows
