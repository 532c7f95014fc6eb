"""Fitting recipes to one history."""

import dataclasses
from functools import partial

from jaxbandits.core.errors import InputError, check_positive
from jaxbandits.core.history import History
from jaxbandits.core.kinds import Kind
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.progress import ProgressFactory, all_silent, silent
from jaxbandits.core.seeds import named_key
from jaxbandits.priors.catalog import BEST, PRIORS
from jaxbandits.priors.recipe import Fitted, Inputs, PriorRecipe
from jaxbandits.priors.training.loop import TrainingConfig
from jaxbandits.workflow.rehearsal import rehearsed


class Learner:
    """Fits each recipe once, and only when it is first asked for.

    Attributes:
        history: What to learn from.
        likelihood: The rewards to assume, in the history's unit.
        seed: Each recipe has its own stream, so it does not depend on which others are fitted.
        train_steps: Replaces the most gradient steps that a network takes.
        progress: Opens a progress report.
        horizon: The rounds that the default is chosen for, if known.
        fitted: By name. A saved prior that is put here is used in place of a fit.
    """

    def __init__(
        self,
        history: History,
        likelihood: Likelihood,
        seed: int = 0,
        train_steps: int | None = None,
        progress: ProgressFactory = all_silent,
        horizon: int | None = None,
    ) -> None:
        check_positive(train_steps=train_steps, horizon=horizon)
        self.horizon = horizon
        self.history, self.likelihood, self.kind = history, likelihood, Kind.of(history, likelihood)
        self.seed, self.train_steps, self.progress = seed, train_steps, progress
        self.fitted: dict[str, Fitted] = {}

    def learn(self, recipe: PriorRecipe | str) -> Fitted:
        """A recipe, or one of the catalogue by name. It is refused if it does not suit."""
        suitable = {r.name: r for r in (BEST, *PRIORS.values()) if r.suits.covers(self.kind)}
        name, found = (
            (recipe, suitable.get(recipe)) if isinstance(recipe, str) else (recipe.name, recipe)
        )
        if found is None or not found.suits.covers(self.kind):
            raise InputError(
                f"no prior {name!r} for {self.kind}: choose from {', '.join(suitable)}"
            )
        if name not in self.fitted:
            self.fitted[name] = self._fit(found)
        return self.fitted[name]

    def _fit(self, recipe: PriorRecipe) -> Fitted:
        config = recipe.config or TrainingConfig()
        config = dataclasses.replace(config, steps=self.train_steps or config.steps)
        key = named_key(self.seed, f"train {recipe.name}")
        progress = self.progress(f"training {recipe.name}") if recipe.config else silent
        choose = partial(rehearsed, horizon=self.horizon, progress=self.progress)
        fitted = recipe.fit(
            Inputs(
                self.history, self.likelihood, self.seed, key, config, progress, self.learn, choose
            )
        )
        return fitted._replace(kind=fitted.kind or recipe.name)
