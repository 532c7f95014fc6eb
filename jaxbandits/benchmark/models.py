"""Training every model briefly: to time it, and to have priors for the other sections."""

import dataclasses
import functools
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

import jaxbandits as jb
from jaxbandits.benchmark.timing import Case, Timing, timed
from jaxbandits.core.history import Form
from jaxbandits.core.kinds import Kind
from jaxbandits.core.likelihoods.bernoulli import BernoulliLikelihood
from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood
from jaxbandits.core.progress import Progress
from jaxbandits.priors.catalog import PRIORS
from jaxbandits.problems.held_out import HeldOutItems

ON_TASKS, ON_ITEMS = Kind(Form.TASKS, GaussianLikelihood), Kind(Form.ITEMS, BernoulliLikelihood)
_PROBLEMS = {
    ON_TASKS: "popular_niche",
    ON_ITEMS: "mixture_beta",
    Kind(Form.ITEMS, GaussianLikelihood): "mixture_beta",
    Kind(Form.ITEMS_WITH_CONTEXTS, BernoulliLikelihood): "audiences",
}
ARMS = {kind: 200 if kind == ON_TASKS else 10 for kind in _PROBLEMS}

_IN_FULL = ("flexible_nn", "mixture_nn")  # Their regrets are compared with each other.
_CHECKS = 2  # The first includes compiling.


def study_of(kind: Kind) -> jb.Study:
    """The built-in problem that stands for this kind of study."""
    study = jb.study_of_problem(_PROBLEMS[kind])
    if study.kind == kind:
        return study
    assert isinstance(study.history, jb.ItemHistory)
    return jb.Study(study.history, HeldOutItems(GaussianLikelihood(0.5), study.history))


def first_kind(suits: Callable[[Kind], bool]) -> Kind:
    """The kind of study on which something is timed: the first that it `suits`."""
    return next(filter(suits, _PROBLEMS))


def model_path(folder: Path, prior: str) -> Path:
    """Where `train` leaves a model."""
    return folder / f"{prior}.safetensors"


def train(folder: Path, kind: Kind, prior: str) -> Timing:
    """Per step, or per fit for a prior that has no network."""
    study, config = study_of(kind), PRIORS[prior].config
    steps = _CHECKS * config.steps_per_check if config and prior not in _IN_FULL else None

    def fit(progress: Progress) -> None:
        model = jb.train_model(study, prior, train_steps=steps, progress=lambda label: progress)
        jb.save_model(model_path(folder, prior), model)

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


def loaded(folder: Path, prior: str) -> jb.Model:
    """A model that `train` left."""
    return jb.load_model(model_path(folder, prior))


def as_table(model: jb.Model) -> jb.Model:
    """A model of items as if from a table with features x and y, which a live bandit needs."""
    items = model.examples
    assert isinstance(items, jb.ItemHistory)
    columns = dict(zip("xy", np.asarray(items.features, np.float64).T, strict=True))
    features = type(model.encoding.features).fit(columns)
    encoding = dataclasses.replace(model.encoding, features=features)
    return dataclasses.replace(model, problem=None, encoding=encoding)


def cases(folder: Path) -> list[Case]:
    """Every prior, with its default batch."""
    rows = []
    for prior, recipe in PRIORS.items():
        kind = first_kind(recipe.suits.covers)
        size = f"{kind}, batches of {recipe.config.batch_size}" if recipe.config else str(kind)
        measure = functools.partial(train, folder, kind, prior)
        rows.append(Case(prior, size, "step" if recipe.config else "fit", measure))
    return rows
