"""What a named experiment runs in: its size, its random keys and its saved pieces."""

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Literal

import jax

from jaxbandits.core.policy import Policy
from jaxbandits.core.prior import Prior
from jaxbandits.core.progress import ProgressFactory, all_silent
from jaxbandits.core.seeds import named_key
from jaxbandits.priors.catalog import BEST
from jaxbandits.priors.recipe import Fitted, PriorRecipe
from jaxbandits.problems.base import Problem
from jaxbandits.reproduction.pieces import code_of, remembered
from jaxbandits.rules.base import Rule
from jaxbandits.simulation.results import Results
from jaxbandits.simulation.runs import simulate
from jaxbandits.workflow.learner import Learner
from jaxbandits.workflow.study import Study

Size = Literal["quick", "reduced", "paper"]


@dataclasses.dataclass(frozen=True)
class Workspace:
    """Saves each finished piece of an experiment, so that an interrupted one resumes.

    Attributes:
        pieces: The folder of saved pieces. Experiments that share it share equal pieces.
        size: "paper"; "reduced", which fits 2 CPU cores; or "quick", about a minute.
        seed: The root of every random stream.
        data: The user's data, for experiments that need some.
        progress: Opens a progress report.
    """

    pieces: Path
    size: Size = "paper"
    seed: int = 0
    data: Path | None = None
    progress: ProgressFactory = all_silent

    def sized[T](self, *, quick: T, reduced: T, paper: T) -> T:
        """The value for this workspace's size."""
        return {"quick": quick, "reduced": reduced, "paper": paper}[self.size]

    def key(self, name: str) -> jax.Array:
        """See `named_key`."""
        return named_key(self.seed, name)

    def piece[T](
        self, label: str, function: Callable[..., T], *args: object, **kwargs: object
    ) -> T:
        """`function(*args, **kwargs)`, read from its file if this code has computed it before.

        Its arguments and its result are trees of arrays, plain values and this package's
        dataclasses. A function with a `progress` parameter reports under `label`.
        """
        call = inspect.signature(function).bind(*args, **kwargs)
        call.apply_defaults()
        arguments = {name: _plain(v) for name, v in call.arguments.items() if name != "progress"}
        if "progress" in call.arguments:
            kwargs["progress"] = self.progress(label)
        identity = code_of(function), arguments
        return remembered(self.pieces, identity, lambda: function(*args, **kwargs))

    def learner(self, study: Study, quick_steps: int = 400, horizon: int | None = None) -> Learner:
        """Learns the study's priors as `compare` does, saving each as a piece."""
        steps = self.sized(quick=quick_steps, reduced=None, paper=None)
        return _SavingLearner(self.pieces, study, self.seed, steps, self.progress, horizon)

    def play(
        self, policies: Mapping[str, Policy], problem: Problem, *, horizon: int, runs: int
    ) -> dict[str, Results]:
        """Simulates each policy on the same tasks and rewards, one saved piece each."""
        key = self.key("test")
        return {
            name: self.piece(name, simulate, key, policy, problem, horizon=horizon, runs=runs)
            for name, policy in policies.items()
        }

    def compare(
        self,
        study: Study,
        names: Iterable[str],
        *,
        horizon: int,
        runs: int,
        learner: Learner | None = None,
    ) -> dict[str, Results]:
        """Plays the catalogue's policies on `study`, by default learned from its own history."""
        learner = learner or self.learner(study, horizon=horizon)
        policies = {name: study.policy(name, learner, horizon) for name in names}
        results = self.play(policies, study.problem, horizon=horizon, runs=runs)
        return {name: runs.scaled(study.encoding.unit.scale) for name, runs in results.items()}

    def prior(self, name: str, study: Study, horizon: int | None = None) -> Prior:
        """The prior of one of the catalogue's policies."""
        policy = study.policy(name, self.learner(study, horizon=horizon), horizon or 1)
        assert isinstance(policy, Rule)
        return policy.prior


class _SavingLearner(Learner):
    def __init__(
        self,
        pieces: Path,
        study: Study,
        seed: int,
        steps: int | None,
        progress: ProgressFactory,
        horizon: int | None,
    ) -> None:
        super().__init__(study.history, study.likelihood, seed, steps, progress, horizon)
        self.pieces = pieces

    def _fit(self, recipe: PriorRecipe) -> Fitted:
        horizon = self.horizon if recipe is BEST else None
        inputs = recipe.name, self.history, self.likelihood, self.seed, self.train_steps, horizon
        return remembered(self.pieces, (code_of(recipe.fit), inputs), partial(super()._fit, recipe))


def _plain(value: object) -> object:
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        return jax.random.key_data(value)
    return value
