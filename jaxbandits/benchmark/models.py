"""Training every model briefly: to time it, and to have priors for the other sections."""

import dataclasses
import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxbandits as jb
from jaxbandits.benchmark.timing import Case, Timing, timed
from jaxbandits.core.progress import Progress
from jaxbandits.problems.held_out import HeldOutItems
from jaxbandits.workflow.learning import PRIORS, Learner
from jaxbandits.workflow.study import Kind

STUDY_KINDS = (Kind.TASKS, Kind.ITEMS, Kind.REAL_ITEMS, Kind.CONTEXTUAL_ITEMS)
ARMS = {kind: 200 if kind == Kind.TASKS else 10 for kind in STUDY_KINDS}

_PROBLEMS = {Kind.TASKS: "popular_niche", Kind.CONTEXTUAL_ITEMS: "audiences"}
_IN_FULL = ("flexible_nn", "mixture_nn")  # Their regrets are compared with each other.
_CHECKS = 2  # The first includes compiling.


def study_of(kind: Kind) -> jb.Study:
    """The built-in problem that stands for this kind of study."""
    study: Any = jb.study_of_problem(_PROBLEMS.get(kind, "mixture_beta"))
    if kind != Kind.REAL_ITEMS:
        return study
    return jb.Study(study.history, HeldOutItems(jb.GaussianProblem(0.5), study.history), 0.5)


def first_kind(kinds: Any) -> Kind:
    """The kind of study on which something that suits these is timed."""
    return next(kind for kind in STUDY_KINDS if kind in kinds)


def model_path(folder: Path, kind: Kind, prior: str) -> Path:
    """Where `train` leaves a model."""
    return folder / f"{kind.name}-{prior}.safetensors"


def train(folder: Path, kind: Kind, prior: str) -> Timing:
    """Per step, or per fit for a prior that has no network."""
    study, config = study_of(kind), PRIORS[prior].config
    steps = _CHECKS * config.steps_per_check if config and prior not in _IN_FULL else None

    def fit(progress: Progress) -> None:
        learner = Learner(study, train_steps=steps, progress=lambda label: progress)
        jb.save_model(model_path(folder, kind, prior), learner.model(prior))

    return time_training(fit)


def time_training(fit: Callable[[Progress], object]) -> Timing:
    """From the reports of a fit, whose first stretch of steps includes compiling."""
    reports: dict[int, float] = {}

    def report(done: int, total: int) -> None:
        reports[done] = time.perf_counter()

    seconds, _ = timed(lambda: jax.block_until_ready(fit(report)))
    if not reports:
        return Timing(seconds)
    steps, times = np.array(list(reports.items())).T
    # A fit that stops early still ends by reporting all of its steps.
    last = -2 if len(steps) > _CHECKS + 1 else -1
    per_step = (times[last] - times[1]) / (steps[last] - steps[1])
    return Timing(per_step, seconds - (times[-1] - times[1]) - steps[1] * per_step)


def loaded(folder: Path, kind: Kind, prior: str) -> jb.Model:
    """A model that `train` left."""
    return jb.load_model(model_path(folder, kind, prior))


def as_table(model: jb.Model) -> jb.Model:
    """A model of items as if from a table with features x and y, which a live bandit needs."""
    items: Any = model.examples
    columns = dict(zip("xy", np.asarray(items.features, np.float64).T, strict=True))
    features = type(model.encoding.features).fit(columns)
    encoding = dataclasses.replace(model.encoding, features=features)
    return dataclasses.replace(model, problem=None, encoding=encoding)


def cases(folder: Path) -> list[Case]:
    """Every prior, with its default batch."""
    rows = []
    for prior, recipe in PRIORS.items():
        kind = first_kind(recipe.kinds)
        size = f"{kind}, batches of {recipe.config.batch_size}" if recipe.config else str(kind)
        measure = functools.partial(train, folder, kind, prior)
        rows.append(Case(prior, size, "step" if recipe.config else "fit", measure))
    return rows
