"""Live decisions beside other libraries', and `decide` beside importing JAX. All in CPU time."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import jax
import numpy as np

import jaxbandits as jb
from jaxbandits.benchmark import models
from jaxbandits.benchmark.baselines import services
from jaxbandits.benchmark.baselines.services import Service
from jaxbandits.benchmark.timing import Case, Timing
from jaxbandits.evaluation.reports import Row

_SERVING, _IN_TURN, _DECIDE = "serving loop", "choose and update in turn", "warm decide"
_LOOPS = {_SERVING: (100, 50_000), _IN_TURN: (1, 5000)}  # Choices per delivery, and in all.
_WABBIT, _IMPORT = "Vowpal Wabbit", "import jax"
_MOST_RATIOS = {(_SERVING, _WABBIT): 0.5, (_DECIDE, _IMPORT): 1.5}
_ITEMS, _TASK_PRIORS = (10, 200), ("evidence_diffusion", "neighbours")
_CALLS = 3


def _play(service: Service, rewards: np.ndarray, batch: int) -> float:
    """The seconds for a decision on each row of `rewards` `[N, K]`, reported `batch` at a time."""
    choose, arm_of, update = service
    started, reward_at = time.process_time(), rewards.item
    for first in range(0, len(rewards), batch):
        for row, ticket in enumerate([choose() for _ in range(batch)], start=first):
            update(ticket, reward_at(row, arm_of(ticket)))
    return time.process_time() - started


def _timed_loop(start: Callable[[], Service], rewards: np.ndarray, batch: int) -> Timing:
    """The mean over a whole run, after a short one that compiles."""
    first = _play(start(), rewards[: 3 * batch], batch)
    return Timing(_play(start(), rewards, batch) / len(rewards), first)


def _ours(model: jb.Model, items: Mapping[str, Mapping[str, object]], horizon: int) -> Service:
    bandit = jb.Bandit(model, items, horizon=horizon, seed=0)
    positions = {name: position for position, name in enumerate(bandit.arms)}
    return Service(bandit.choose, positions.__getitem__, bandit.update)


def _on_items(folder: Path, work: str, arms: int, rival: Callable[[int], Service] | None) -> Timing:
    """Every side has the same items of the built-in problem, and the same rewards."""
    (batch, rounds), random = _LOOPS[work], np.random.default_rng(0)
    task = jb.MixtureBeta(num_arms=arms).sample(jax.random.key(0))
    rewards = (random.random((rounds, arms), np.float32) < np.asarray(task.means)).view(np.int8)
    if rival is not None:
        return _timed_loop(partial(rival, arms), rewards, batch)
    model = models.as_table(models.loaded(folder, "mixture_nn"))
    features = np.asarray(task.arms.features).tolist()
    items = {str(name): {"x": x, "y": y} for name, (x, y) in enumerate(features)}
    return _timed_loop(partial(_ours, model, items, rounds), rewards, batch)


def _on_a_task(folder: Path, prior: str) -> Timing:
    (batch, rounds), model = _LOOPS[_IN_TURN], models.loaded(folder, prior)
    means = np.asarray(models.study_of(models.ON_TASKS).problem.sample(jax.random.key(0)).means)
    rewards = np.random.default_rng(0).normal(means, 0.1, (rounds, len(means)))
    return _timed_loop(partial(_ours, model, {}, rounds), rewards, batch)


def _timed_process(folder: Path, *arguments: str) -> Timing:
    """The least of a few calls of Python, after one that fills the caches."""
    (folder / "log.csv").write_text("arm,reward\n3,0.8\n17,0.1\n3,0.7\n")
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "compiled-waits")}

    def seconds() -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [sys.executable, *arguments]
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    first, least = seconds(), min(seconds() for _ in range(_CALLS))
    return Timing(least, max(first - least, 0))


def cases(folder: Path) -> list[Case]:
    """Ours and theirs have the same work and size."""
    sides = {"jaxbandits": None, _WABBIT: services.vowpal_wabbit, "MABWiser": services.mabwiser}
    rows = [
        Case(work, f"{arms} items", "decision", partial(_on_items, folder, work, arms, rival), by)
        for work in _LOOPS
        for arms in _ITEMS
        for by, rival in sides.items()
        if work == _IN_TURN or by != "MABWiser"
    ]
    for prior in _TASK_PRIORS:
        size, file = f"{prior}, 200 arms", models.model_path(folder, prior).name
        command = f"-m jaxbandits.launch.main decide --prior={file} --log=log.csv --horizon=200"
        rows += [
            Case(_IN_TURN, size, "decision", partial(_on_a_task, folder, prior)),
            Case(_DECIDE, size, "call", partial(_timed_process, folder, *command.split())),
            Case(_DECIDE, size, "call", partial(_timed_process, folder, "-c", _IMPORT), _IMPORT),
        ]
    return rows


def ratio_rows(measured: Mapping[tuple[str, str, str], Timing]) -> list[Row]:
    """Our time over each other side's, by (work, size, whose), with the target if there is one."""
    rows = []
    for (work, size, by), theirs in measured.items():
        if by != "jaxbandits" and (ours := measured.get((work, size, "jaxbandits"))):
            ratio, most = ours.seconds / theirs.seconds, _MOST_RATIOS.get((work, by))
            verdict = "" if most is None else "met" if ratio <= most else "missed"
            figures = {"ratio": ratio, "target": most, "verdict": verdict}
            rows.append({"work": work, "size": size, "against": by, **figures})
    return rows
