"""What a named prior is: the data that it suits, how to fit it, and what a file of it holds."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax

from jaxbandits.core.history import History, ItemHistory, TaskHistory
from jaxbandits.core.kinds import NOTHING, Kind
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.policy import Policy
from jaxbandits.core.prior import Prior
from jaxbandits.core.progress import Progress
from jaxbandits.priors.training.loop import TrainingConfig, TrainingCurve


class Fitted[P: Prior | Policy](NamedTuple):
    """What a recipe makes.

    Attributes:
        prior: Learned from all the rows that the history allows.
        curve: The losses during training, for priors that have a network.
        trial: The prior before it saw the validation rows. Rival defaults are judged by it.
        kind: The name of the recipe that made it.
        notes: On how it was chosen.
    """

    prior: P
    curve: TrainingCurve | None = None
    trial: P | None = None
    kind: str = ""
    notes: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Inputs:
    """All that a recipe may fit from.

    Attributes:
        history: `tasks` and `items` are the same, by their own types.
        likelihood: The rewards to assume, in the history's unit.
        seed: The root of `key`, for draws that several recipes share.
        key: This recipe's own.
        config: This recipe's, with any limit that the user put on the steps.
        progress: Told of the training steps done.
        learn: Fits another recipe to this history, once.
        choose: The best of several recipes, by their regret on the validation rows.
    """

    history: History
    likelihood: Likelihood
    seed: int
    key: jax.Array
    config: TrainingConfig
    progress: Progress
    learn: Callable[[PriorRecipe], Fitted]
    choose: Callable[[Inputs, list[PriorRecipe]], Fitted]

    @property
    def tasks(self) -> TaskHistory:
        assert isinstance(self.history, TaskHistory)
        return self.history

    @property
    def items(self) -> ItemHistory:
        assert isinstance(self.history, ItemHistory)
        return self.history

    @property
    def reward_std(self) -> float:
        """See `History.reward_std`."""
        return self.history.reward_std(self.likelihood)


@dataclasses.dataclass(frozen=True)
class PriorRecipe[P: Prior | Policy]:
    """One named prior.

    Attributes:
        name: For `train --model`, and a model's `kind`.
        suits: The data that it can be fitted to.
        fit: Fits it.
        types: The classes that a file of it holds. Their names and fields are the file format.
        config: How its network is trained, if it has one.
        default_for: The data on which it is a candidate for the default prior.
        smallest: The rows and arms of the least history on which it beats the other candidates.
        holds_rows: Whether a file of it holds rows of the history.
        reads_order: Whether it needs the order of the rewards, which a live bandit does not keep.
    """

    name: str
    suits: Kind
    fit: Callable[[Inputs], Fitted[P]]
    types: tuple[type, ...] = ()
    config: TrainingConfig | None = None
    default_for: Kind = NOTHING
    smallest: tuple[int, int] = (0, 0)
    holds_rows: bool = False
    reads_order: bool = False

    def has_enough(self, history: History) -> bool:
        """See `smallest`."""
        rows, arms = self.smallest
        is_narrow = isinstance(history, TaskHistory) and history.means.shape[1] < arms
        return len(history) >= rows and not is_narrow


class ItemFit[P: Prior | Policy](Protocol):
    """The form of the public functions that train a network on items."""

    def __call__(
        self, key: jax.Array, history: ItemHistory, *, config: TrainingConfig, progress: Progress
    ) -> tuple[P, TrainingCurve]: ...


def on_items[P: Prior | Policy](fit: ItemFit[P]) -> Callable[[Inputs], Fitted[P]]:
    """Such a function as a recipe's `fit`."""
    return lambda i: Fitted(*fit(i.key, i.items, config=i.config, progress=i.progress))
