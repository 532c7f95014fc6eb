"""Every prior that can be learned from a study, by name."""

import dataclasses
import functools
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.core.history import History, TaskHistory
from jaxbandits.core.progress import ProgressFactory, all_silent
from jaxbandits.core.seeds import named_key
from jaxbandits.priors.beta import fit_beta_prior
from jaxbandits.priors.diffts import fit as diffusion_fit
from jaxbandits.priors.diffts.fit import fit_diffusion_prior
from jaxbandits.priors.diffts.networks import UNetDenoiser
from jaxbandits.priors.evidence import fit as evidence_diffusion_fit
from jaxbandits.priors.evidence.fit import completed, fit_evidence_diffusion_prior
from jaxbandits.priors.evidence.views import validation_loss
from jaxbandits.priors.gaussian.diagonal import fit_diagonal_gaussian, fit_item_gaussian
from jaxbandits.priors.gaussian.full_fit import fit_full_gaussian
from jaxbandits.priors.gaussian.mixture_fit import fit_gaussian_mixture
from jaxbandits.priors.mixture import fit as mixture_fit
from jaxbandits.priors.mixture.fit import fit_mixture_prior
from jaxbandits.priors.psar import beta_nn as beta_fit
from jaxbandits.priors.psar import dpt, regression
from jaxbandits.priors.psar import fit as autoregressive_fit
from jaxbandits.priors.psar.beta_nn import fit_neural_beta_prior
from jaxbandits.priors.psar.fit import fit_autoregressive_prior
from jaxbandits.priors.psar.regression import RateEnsemble
from jaxbandits.priors.training.loop import TrainingConfig
from jaxbandits.priors.transformer import fit as transformer_fit
from jaxbandits.priors.transformer.fit import fit_transformer_prior
from jaxbandits.storage.model_file import Model
from jaxbandits.workflow.study import Kind, Study

TASKS = (Kind.TASKS, Kind.BINARY_TASKS)
BINARY_ITEMS = (Kind.ITEMS, Kind.CONTEXTUAL_ITEMS)
BEST = "best"


class PriorRecipe(NamedTuple):
    """How to learn one prior.

    Attributes:
        kinds: The studies that it suits.
        fit: A function of the named `inputs`; a network's also takes `config` and `progress`,
            and returns its training curve too.
        inputs: "key", "exact_history", or attributes of the study.
        config: A network's training settings.
    """

    kinds: Collection[Kind]
    fit: Callable[..., Any]
    inputs: tuple[str, ...]
    config: TrainingConfig | None = None


_EXACT_TASKS = ("key", "exact_history", "reward_std")
_ANY_REWARDS = ("key", "history", "noise_std")
_ITEMS = ("key", "history")

PRIORS: dict[str, PriorRecipe] = {
    "evidence_diffusion": PriorRecipe(
        TASKS,
        fit_evidence_diffusion_prior,
        _ANY_REWARDS,
        evidence_diffusion_fit.DEFAULT_TRAINING,
    ),
    "diffusion": PriorRecipe(
        TASKS, fit_diffusion_prior, _EXACT_TASKS, diffusion_fit.DEFAULT_TRAINING
    ),
    "diffusion_unet": PriorRecipe(
        TASKS,
        functools.partial(fit_diffusion_prior, network=UNetDenoiser()),
        _EXACT_TASKS,
        diffusion_fit.PAPER_TRAINING,
    ),
    "diagonal_gaussian": PriorRecipe(TASKS, fit_diagonal_gaussian, ("history", "reward_std")),
    "full_gaussian": PriorRecipe(TASKS, fit_full_gaussian, ("exact_history", "reward_std")),
    "gaussian_mixture": PriorRecipe(TASKS, fit_gaussian_mixture, _EXACT_TASKS),
    "mixture_nn": PriorRecipe(
        (*BINARY_ITEMS, Kind.REAL_ITEMS),
        fit_mixture_prior,
        _ANY_REWARDS,
        mixture_fit.DEFAULT_TRAINING,
    ),
    "gaussian": PriorRecipe([Kind.REAL_ITEMS], fit_item_gaussian, ("history", "noise_std")),
    "beta": PriorRecipe(BINARY_ITEMS, fit_beta_prior, ("history",)),
    "beta_nn": PriorRecipe(BINARY_ITEMS, fit_neural_beta_prior, _ITEMS, beta_fit.DEFAULT_TRAINING),
    "flexible_nn": PriorRecipe(
        BINARY_ITEMS,
        fit_autoregressive_prior,
        _ITEMS,
        autoregressive_fit.DEFAULT_TRAINING,
    ),
    "transformer": PriorRecipe(
        BINARY_ITEMS, fit_transformer_prior, _ITEMS, transformer_fit.DEFAULT_TRAINING
    ),
    "neural_linear": PriorRecipe(
        BINARY_ITEMS, regression.fit_neural_linear, _ITEMS, regression.DEFAULT_TRAINING
    ),
    "ensemble": PriorRecipe(
        BINARY_ITEMS, regression.fit_ensemble, _ITEMS, regression.DEFAULT_TRAINING
    ),
    "randomized_ensemble": PriorRecipe(
        BINARY_ITEMS,
        functools.partial(regression.fit_ensemble, network=RateEnsemble(prior_scale=1.0)),
        _ITEMS,
        regression.DEFAULT_TRAINING,
    ),
    "dpt": PriorRecipe(BINARY_ITEMS, dpt.fit_dpt, _ITEMS, dpt.DEFAULT_TRAINING),
}


def _call(label: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


class Learner:
    """Learns a study's priors, each once and only when it is first asked for.

    Attributes:
        study: Only its history is read.
        seed: Each prior has its own stream, so it does not depend on which others are learned.
        train_steps: Replaces the most gradient steps that a network takes.
        progress: Opens a progress report.
        call: Makes each fit; `Workspace.piece` here saves them.
    """

    def __init__(
        self,
        study: Study,
        *,
        seed: int = 0,
        train_steps: int | None = None,
        progress: ProgressFactory = all_silent,
        call: Callable[..., Any] = _call,
    ) -> None:
        self.study, self.seed, self.train_steps = study, seed, train_steps
        self.progress, self.call = progress, call
        self.models: dict[str, Model] = {}

    def adopt(self, model: Model) -> None:
        """Uses a saved model for its kind and, if it has marginals, as the best prior."""
        if model.problem != self.study.name:
            source = "a table" if model.problem is None else f"--problem={model.problem}"
            raise InputError(f"the prior was trained on {source}, and does not suit this problem")
        if model.problem is None and model.encoding is not self.study.encoding:
            raise InputError(
                "pass the model to study_of_table too, so that its rows are not held out"
            )
        self.models[model.kind] = model
        if hasattr(model.prior, "provides") and model.prior.provides("marginals"):
            self.models[BEST] = model

    def model(self, kind: str) -> Model:
        """The model of one of `PRIORS`, or the `BEST` for this study."""
        if kind not in self.models:
            self.models[kind] = self._best() if kind == BEST else self._fit(kind)
        return self.models[kind]

    def _fit(self, kind: str) -> Model:
        study = self.study
        suitable = [name for name, recipe in PRIORS.items() if study.kind in recipe.kinds]
        if kind not in suitable:
            raise InputError(
                f"no prior {kind!r} for {study.kind}: choose from {', '.join([BEST, *suitable])}"
            )
        _, fit, names, config = PRIORS[kind]
        label, inputs = f"training {kind}", [self._input(name, kind) for name in names]
        if config is None:
            prior, curve = self.call(label, fit, *inputs), None
        else:
            if self.train_steps is not None:
                config = dataclasses.replace(config, steps=self.train_steps)
            prior, curve = self.call(
                label, fit, *inputs, config=config, progress=self.progress(label)
            )
        return Model(
            kind, prior, study.encoding, study.name, study.trained_on, curve, self._examples
        )

    @functools.cached_property
    def _examples(self) -> History:
        rows: Any = self.study.history.split()[1]
        rows, count = (rows, 40) if isinstance(rows, TaskHistory) else (rows.pooled(), 240)
        return rows.take(np.unique(rows.representative_rows(count)))

    def _input(self, name: str, kind: str) -> Any:
        if name == "key":
            return named_key(self.seed, f"train {kind}")
        return self._exact_history if name == "exact_history" else getattr(self.study, name)

    @functools.cached_property
    def _exact_history(self) -> TaskHistory:
        """The history or, for priors that cannot take noise and holes, a posterior draw of it."""
        history: Any = self.study.history
        if history.is_exact:
            return history
        prior: Any = self.model("evidence_diffusion").prior
        return completed(named_key(self.seed, "complete"), prior, history)

    def _best(self) -> Model:
        if self.study.kind == Kind.CONTEXTUAL_ITEMS:
            return self.model("transformer")
        if self.study.kind not in TASKS:
            return self.model("mixture_nn")
        network = self.model("evidence_diffusion")
        if self.study.kind == Kind.BINARY_TASKS:
            return network
        # A short history suits a prior with few parameters, so validation tasks decide.
        mixture_model: Any = self.model("gaussian_mixture")
        widened = dataclasses.replace(
            mixture_model, prior=mixture_model.prior.with_wide_components()
        )
        key, history = named_key(self.seed, "choose"), self.study.history
        return min(
            (network, widened),
            key=lambda model: self.call(
                "choosing",
                validation_loss,
                key,
                model.prior,
                history,
                self.study.noise_std,
            ),
        )


def train_model(
    study: Study,
    kind: str = BEST,
    *,
    seed: int = 0,
    train_steps: int | None = None,
    progress: ProgressFactory = all_silent,
) -> Model:
    """Learns one of `PRIORS`, or the best for this study, as `compare` would with this seed."""
    return Learner(study, seed=seed, train_steps=train_steps, progress=progress).model(kind)
