"""The main job: learn priors from a study's history, and play policies on its held-out problem."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from jaxbandits.core.errors import InputError
from jaxbandits.core.policy import Policy
from jaxbandits.core.progress import ProgressFactory, all_silent
from jaxbandits.core.seeds import named_key
from jaxbandits.evaluation import plotting, reports
from jaxbandits.evaluation.recommendation import recommend
from jaxbandits.evaluation.summaries import curve_rows, summary_rows
from jaxbandits.simulation.results import Results
from jaxbandits.simulation.runs import check_memory, check_size, simulate
from jaxbandits.storage.model_file import Model
from jaxbandits.workflow import catalog
from jaxbandits.workflow.learning import BEST, Learner
from jaxbandits.workflow.study import Study

_PRINTED = ("policy", "regret", "stderr", "seconds", "p95", "excess", "excess_low", "excess_high")


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The outcome of `compare`.

    Attributes:
        results: By policy. Regrets are in the user's unit.
        notes: Which prior was chosen, and which default policies were left out and why.
        recommendation: Whether the learned prior helps, in plain words.
    """

    results: Mapping[str, Results]
    notes: Sequence[str]
    recommendation: str

    def summary(self) -> list[dict[str, Any]]:
        """A row per policy."""
        rows = summary_rows(self.results)
        return [
            {**{name: row[name] for name in _PRINTED[:3]}, "seconds": round(runs.seconds, 4), **row}
            for row, runs in zip(rows, self.results.values(), strict=True)
        ]

    def text(self) -> str:
        """The table, best policy first, then the notes and the recommendation."""
        rows = sorted(self.summary(), key=lambda row: row["regret"])
        table = reports.text_table([{name: row[name] for name in _PRINTED} for row in rows])
        legend = "excess: regret above the first row's on the same tasks, with its 95% interval."
        return "\n".join([table, "", legend, *self.notes, self.recommendation])

    def files(self, title: str, settings: Mapping[str, Any]) -> dict[str, bytes]:
        """The contents of the result files, by name."""
        runs = len(next(iter(self.results.values())).regret)
        figure, (panel,) = plotting.panels(size=(7.0, 5.2))
        plotting.plot_regret(panel, self.results, f"{title}: {runs:,} runs, ± 1 standard error")
        return {
            "summary.csv": reports.csv_bytes(self.summary()),
            "curves.csv": reports.csv_bytes(curve_rows(self.results)),
            "regret.png": plotting.png_bytes(figure),
            "settings.json": reports.settings_bytes({**settings, "policies": list(self.results)}),
        }


def compare(
    study: Study,
    policies: Sequence[str] | None = None,
    *,
    horizon: int = 1000,
    runs: int = 100,
    batch_size: int = 1,
    seed: int = 0,
    model: Model | None = None,
    custom: Mapping[str, Policy] | None = None,
    train_steps: int | None = None,
    progress: ProgressFactory = all_silent,
) -> Comparison:
    """Plays policies on the same held-out tasks and reward draws.

    Args:
        study: From `study_of_problem` or `study_of_table`.
        policies: Names from the catalogue; by default those that suit and finish in minutes.
            `gittins` and `thompson` each bring the same rule on a simple prior with them.
        horizon: Rounds per run.
        runs: Runs per policy.
        batch_size: Rounds between two deliveries of rewards.
        seed: For training and for the runs.
        model: A saved prior, used instead of training one.
        custom: Your own policies, by name. They see rewards in the study's standard unit.
        train_steps: Replaces the most gradient steps that a network takes.
        progress: Opens a progress report.
    """
    check_size(horizon, runs, batch_size)
    if not study.can_be_played:
        raise InputError("nothing is held out to compare on: --test_fraction must be above 0")
    check_memory(Policy(), study.problem, runs)
    learner = Learner(study, seed=seed, train_steps=train_steps, progress=progress)
    if model is not None:
        learner.adopt(model)
    names, notes = _choose(policies, learner, horizon, runs)
    if not (names or custom) or set(names) & set(custom or ()):
        raise InputError("name at least one policy, and give custom ones names of their own")

    built = {name: catalog.build_policy(name, learner, horizon) for name in names}
    if BEST in learner.models:
        notes.insert(0, f"The prior of gittins and thompson is {learner.models[BEST].kind}.")
    key, sizes = (
        named_key(seed, "test"),
        {"horizon": horizon, "runs": runs, "batch_size": batch_size},
    )
    results = {
        name: simulate(key, policy, study.problem, progress=progress(name), **sizes).scaled(
            study.encoding.unit.scale
        )
        for name, policy in {**built, **(custom or {})}.items()
    }
    learned = [name for name in names if catalog.is_learned(name, study)]
    return Comparison(
        results, notes, recommend(results, learned, [name for name in names if name not in learned])
    )


def _choose(
    asked: Sequence[str] | None, learner: Learner, horizon: int, runs: int
) -> tuple[list[str], list[str]]:
    """The policies to play, all checked before any training, and notes on those left out."""
    study, saved = learner.study, learner.models
    names, left_out = (
        catalog.default_policies(study, horizon, runs) if asked is None else (list(asked), {})
    )

    def users(names: Sequence[str]) -> list[str]:
        return [name for name in names if catalog.prior_of(name, study) in saved]

    if not users(names) and saved:
        if asked is not None:
            raise InputError(
                f"none of these policies uses the saved prior, which is {next(iter(saved))}"
            )
        names = users(catalog.suitable_policies(study))[:1] + names
    names += filter(None, [catalog.simple_counterpart(name, study) for name in names])
    notes = [
        f"{name} was left out: {reason}." for name, reason in left_out.items() if name not in names
    ]
    return list(dict.fromkeys(names)), notes
