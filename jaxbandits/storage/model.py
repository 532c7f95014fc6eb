"""A learned prior, with all that is needed to use it again."""

import dataclasses

import numpy as np

from jaxbandits.core.history import History
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.policy import Policy
from jaxbandits.core.prior import Prior
from jaxbandits.data.encoding import Encoding
from jaxbandits.priors.catalog import PRIORS
from jaxbandits.priors.contextual.basis import LANDMARKS
from jaxbandits.priors.contextual.prior import ContextualPrior
from jaxbandits.priors.recipe import Fitted
from jaxbandits.priors.training.loop import TrainingCurve
from jaxbandits.rules.gittins import kappa_for


@dataclasses.dataclass(frozen=True)
class Settings:
    """How a model was made, so that it can be made again from other rows.

    Attributes:
        recipe: The prior that was asked for, such as "best"; by default the model's own kind.
        train_steps: Like the rest, the argument of `fit` of this name.
    """

    recipe: str | None = None
    train_steps: int | None = None
    half_life: float | None = None
    pulls_per_cell: float | None = None
    encoder_learning_rate: float = 0.0
    horizon: int | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """What `fit` returns, and `jaxbandits train` saves.

    Attributes:
        kind: The prior's name in the catalogue, such as "diffusion".
        prior: Works in the standard unit of `encoding`.
        encoding: See `Encoding`.
        problem: The built-in problem that it was trained on, or None for a table.
        trained_on: Fingerprints of the table's rows that it saw, so that none is used to test it.
        curve: The losses during training, for priors that have a network.
        examples: Of a built-in problem, for `inspect_model`. A table's rows are not kept.
        settings: See `Settings`.
        notes: On how the prior was chosen.
    """

    kind: str
    prior: Prior | Policy
    encoding: Encoding
    problem: str | None
    trained_on: np.ndarray
    curve: TrainingCurve | None
    examples: History | None = None
    settings: Settings = Settings()
    notes: tuple[str, ...] = ()

    def description(self) -> list[str]:
        """Which prior it is, how that was chosen, and whether it holds any of the table's rows."""
        holds_rows = self.problem is None and self.kind in PRIORS and PRIORS[self.kind].holds_rows
        warning = "It holds the table's tasks, or averages of similar ones, without their names."
        visitors = (
            f"It holds the ranks of up to {LANDMARKS} visitors' contexts, without ids or rewards."
        )
        has_visitors = self.problem is None and isinstance(self.prior, ContextualPrior)
        notes = choice_notes(self, self.likelihood)
        return notes + [warning] * holds_rows + [visitors] * has_visitors

    @property
    def likelihood(self) -> Likelihood:
        """Of the rewards, in the standard unit. The prior's own may only approximate their kind."""
        own, true = self.prior.likelihood, self.encoding.likelihood
        return own if isinstance(own, type(true)) else true.in_unit(self.encoding.unit)


def choice_notes(fitted: Fitted | Model, rewards: Likelihood) -> list[str]:
    """Which prior it is, and why."""
    prior, kappa = fitted.prior, ""
    if (
        isinstance(prior, Prior)
        and prior.provides("marginals")
        and not isinstance(prior, ContextualPrior)
    ):
        kappa = f", with kappa {kappa_for(prior, rewards):.3g}"
    return [f"The prior is {fitted.kind}{kappa}.", *fitted.notes]
