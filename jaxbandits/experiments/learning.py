"""Every prior that can be learned from a study, by name."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from jaxbandits.data.model_file import Model
from jaxbandits.errors import InputError
from jaxbandits.experiments.seeds import named_key
from jaxbandits.experiments.study import Kind, Study
from jaxbandits.networks.denoisers import UNetDenoiser
from jaxbandits.priors.base import Prior
from jaxbandits.progress import ProgressFactory, all_silent
from jaxbandits.training import autoregressive, beta, diffusion, gaussian
from jaxbandits.training.loop import TrainingConfig, TrainingCurve


class PriorRecipe(NamedTuple):
    """How to learn one prior.

    Attributes:
        kinds: The studies that it suits.
        fit: (key, study) -> prior or, for a network, (key, study, config=, progress=) ->
            (prior, curve).
        config: A network's training settings.
    """

    kinds: tuple[Kind, ...]
    fit: Callable[..., Any]
    config: TrainingConfig | None = None


def _on_tasks(fit: Callable[..., Any], config: TrainingConfig | None = None, **fixed: Any) -> PriorRecipe:
    def fit_study(key: jax.Array, study: Study, **options: Any) -> Any:
        return fit(key, study.history, study.noise_std, **fixed, **options)

    return PriorRecipe(("tasks",), fit_study, config)


def _on_items(fit: Callable[..., Any], config: TrainingConfig | None = None, **fixed: Any) -> PriorRecipe:
    def fit_study(key: jax.Array, study: Study, **options: Any) -> Any:
        return fit(key, study.history, **fixed, **options)

    return PriorRecipe(("items",), fit_study, config)


PRIORS: dict[str, PriorRecipe] = {
    "diffusion": _on_tasks(diffusion.fit_diffusion_prior, diffusion.DEFAULT_TRAINING),
    "diffusion_unet": _on_tasks(
        diffusion.fit_diffusion_prior, diffusion.PAPER_TRAINING, network=UNetDenoiser()
    ),
    "diagonal_gaussian": _on_tasks(lambda key, *data: gaussian.fit_diagonal_gaussian(*data)),
    "full_gaussian": _on_tasks(gaussian.fit_full_gaussian),
    "gaussian_mixture": _on_tasks(gaussian.fit_gaussian_mixture),
    "beta": _on_items(lambda key, history: beta.fit_beta_prior(history)),
    "beta_nn": _on_items(beta.fit_neural_beta_prior, beta.DEFAULT_TRAINING),
    "flexible_nn": _on_items(autoregressive.fit_autoregressive_prior, autoregressive.DEFAULT_TRAINING),
}

DEFAULT_PRIORS: dict[Kind, str] = {"tasks": "diffusion", "items": "beta_nn"}


def train_model(
    study: Study,
    kind: str | None = None,
    *,
    seed: int = 0,
    train_steps: int | None = None,
    progress: ProgressFactory = all_silent,
) -> Model:
    """Learns a prior from the study's history.

    Args:
        study: Only its history is read.
        kind: One of `PRIORS`; by default the best for this kind of study.
        seed: With the same seed, `compare` would learn exactly this prior.
        train_steps: Replaces the most gradient steps that a network takes.
        progress: Opens a progress report.
    """
    kind = kind or DEFAULT_PRIORS[study.kind]
    suitable = [name for name, recipe in PRIORS.items() if study.kind in recipe.kinds]
    if kind not in suitable:
        raise InputError(f"no prior {kind!r} for {study.kind}: choose from {', '.join(suitable)}")
    _, fit, config = PRIORS[kind]
    key = named_key(seed, f"train {kind}")
    curve: TrainingCurve | None = None
    if config is None:
        prior = fit(key, study)
    else:
        config = config if train_steps is None else dataclasses.replace(config, steps=train_steps)
        prior, curve = fit(key, study, config=config, progress=progress(f"training {kind}"))
    return Model(kind, prior, study.encoding, study.name, study.trained_on, curve)


class PriorStore:
    """The priors of one comparison: each learned once, on first use, unless it was saved."""

    def __init__(self, study: Study, model: Model | None = None, **training: Any) -> None:
        """`training` holds the keyword arguments of `train_model`."""
        self._study, self._training = study, training
        self._priors = {} if model is None else {model.kind: _adopt(model, study)}

    def __getitem__(self, kind: str) -> Any:
        if kind not in self._priors:
            self._priors[kind] = train_model(self._study, kind, **self._training).prior
        return self._priors[kind]


def _adopt(model: Model, study: Study) -> Prior:
    """A saved prior, set to assume the study's reward noise."""
    if model.problem != study.name:
        source = "a table" if model.problem is None else f"--problem={model.problem}"
        raise InputError(f"the prior was trained on {source}, and does not suit this problem")
    if study.name is None and model.encoding is not study.encoding:
        raise InputError("pass the model to study_of_table too, so that its rows are not held out")
    return model.prior if study.noise_std is None else model.prior.replace(noise_std=study.noise_std)
