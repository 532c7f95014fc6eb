"""What a named experiment runs in: its size, its random keys and its saved pieces."""

import dataclasses
import functools
import importlib
import inspect
from collections.abc import Callable, Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, Literal, TypeVar

import jax
import safetensors

from jaxbandits.core.policy import Policy
from jaxbandits.core.progress import ProgressFactory, all_silent
from jaxbandits.core.seeds import named_key
from jaxbandits.problems.base import Problem
from jaxbandits.simulation import cluster
from jaxbandits.simulation.results import Results
from jaxbandits.simulation.runs import simulate
from jaxbandits.storage import archive
from jaxbandits.storage.atomic import write_files
from jaxbandits.workflow.catalog import build_policy
from jaxbandits.workflow.learning import Learner
from jaxbandits.workflow.study import Study

T = TypeVar("T")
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

    def sized(self, *, quick: T, reduced: T, paper: T) -> T:
        """The value for this workspace's size."""
        return {"quick": quick, "reduced": reduced, "paper": paper}[self.size]

    def key(self, name: str) -> jax.Array:
        """See `named_key`."""
        return named_key(self.seed, name)

    def piece(self, label: str, function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        """`function(*args, **kwargs)`, read from its file if it was computed before.

        A piece is found by the function's name and the content of its arguments, defaults
        included. Those and the result are trees of arrays, plain values and this package's
        dataclasses. A function with a `progress` parameter reports under `label`.
        """
        call = inspect.signature(function).bind(*args, **kwargs)
        call.apply_defaults()
        arguments = {name: _plain(v) for name, v in call.arguments.items() if name != "progress"}
        identity = (metadata.version("jaxbandits"), _name_of(function), arguments)
        path = (
            self.pieces / f"{archive.digest(*archive.flatten(identity, _name_of))[:24]}.safetensors"
        )
        # Processes must agree on what is left to compute, so only the first one's files count.
        is_first = jax.process_index() == 0
        content = cluster.bytes_from_first(path.read_bytes() if is_first and path.exists() else b"")
        try:
            tree, tensors = archive.from_bytes(content)
        except safetensors.SafetensorError:
            if "progress" in call.arguments:
                kwargs["progress"] = self.progress(label)
            tree, tensors = archive.flatten(function(*args, **kwargs), _name_of)
            if is_first:
                write_files({path: archive.to_bytes(tree, tensors, label=label)})
        # A fresh result takes the same route as a saved one, so resuming changes nothing.
        return archive.unflatten(tree, tensors, _type_of)

    def learner(self, study: Study, quick_steps: int = 400) -> Learner:
        """Learns the study's priors as `compare` does, saving each as a piece."""
        steps = self.sized(quick=quick_steps, reduced=None, paper=None)
        return Learner(study, seed=self.seed, train_steps=steps, call=self.piece)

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
        learner: Learner,
        names: Iterable[str],
        *,
        horizon: int,
        runs: int,
        study: Study | None = None,
    ) -> dict[str, Results]:
        """Plays the catalogue's policies on `study`, by default the learner's own."""
        study = study or learner.study
        policies = {name: build_policy(name, learner, horizon, study) for name in names}
        results = self.play(policies, study.problem, horizon=horizon, runs=runs)
        return {name: runs.scaled(study.encoding.unit.scale) for name, runs in results.items()}


def _plain(value: Any) -> Any:
    is_key = isinstance(value, jax.Array) and jax.dtypes.issubdtype(
        value.dtype, jax.dtypes.prng_key
    )
    return jax.random.key_data(value) if is_key else value


def _name_of(thing: Any) -> str:
    thing = getattr(thing, "func", thing)  # A partial's own arguments show as defaults.
    return f"{thing.__module__}:{thing.__qualname__}"


@functools.cache
def _type_of(name: str) -> type:
    module, _, class_name = name.partition(":")
    if module.startswith("jaxbandits."):
        found = getattr(importlib.import_module(module), class_name)
        if isinstance(found, type) and (
            dataclasses.is_dataclass(found) or issubclass(found, tuple)
        ):
            return found
    raise TypeError(f"a piece may hold only this package's dataclasses, not {name}")
