"""The main job: learn priors from a study's history, and play policies on its held-out problem."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Unpack

from jaxbandits.core.errors import InputError
from jaxbandits.core.policy import Policy
from jaxbandits.core.progress import ProgressFactory, all_silent
from jaxbandits.core.seeds import named_key
from jaxbandits.evaluation import plotting, reports
from jaxbandits.evaluation.recommendation import recommend
from jaxbandits.evaluation.reports import Row
from jaxbandits.evaluation.summaries import curve_rows, summary_rows
from jaxbandits.priors.catalog import BEST
from jaxbandits.priors.learner import Learner
from jaxbandits.priors.recipe import Fitted
from jaxbandits.rules.catalog import POLICIES
from jaxbandits.simulation.results import Results
from jaxbandits.simulation.runs import check_memory, check_size, simulate
from jaxbandits.storage.model import Model
from jaxbandits.workflow.choosing import choose_policies, roles_of
from jaxbandits.workflow.study import Study
from jaxbandits.workflow.table_encoding import Table
from jaxbandits.workflow.table_study import TableOptions, study_of_table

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

    def summary(self) -> list[Row]:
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

    def files(self, title: str, settings: Mapping[str, object]) -> dict[str, bytes]:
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
    study: Study | Table,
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
    **options: Unpack[TableOptions],
) -> Comparison:
    """Plays policies on the same held-out tasks and reward draws.

    Args:
        study: A table; or a study, from `study_of_problem` or `study_of_table`.
        policies: Names from the catalogue; by default those that suit and finish in minutes.
            `gittins` and `thompson` each bring the same rule on a simple prior with them.
        horizon: Rounds per run.
        runs: Runs per policy.
        batch_size: Rounds between two deliveries of rewards.
        seed: For the split, the training and the runs.
        model: A saved prior to use. If it saw nearly all of the table, its recipe is fitted again
            without the held-out rows.
        custom: Your own policies, by name. They see rewards in the study's standard unit.
        train_steps: Replaces the most gradient steps that a network takes.
        progress: Opens a progress report.
        options: For a table, as `study_of_table` takes them, such as `minimize` and `noise_std`.
    """
    check_size(horizon, runs, batch_size)
    if not isinstance(study, Study):
        study = study_of_table(study, seed=seed, model=model, progress=progress, **options)
    elif options:
        raise InputError(f"`{min(options)}` is for a table: a study already has its options")
    if not study.can_be_played:
        raise InputError("nothing is held out to compare on: `test_fraction` must be above 0")
    check_memory(Policy(), study.problem, runs)
    custom = custom or {}
    for policy in custom.values():
        study.problem.check_suits(policy)
    names, notes = choose_policies(policies, study, model, horizon, runs)
    if not (names or custom) or set(names) & set(custom):
        raise InputError("name at least one policy, and give custom ones names of their own")

    learner = Learner(study.history, study.likelihood, seed, train_steps, progress)
    if model is not None:
        notes += _adopt(model, study, learner)
    built = {name: study.policy(name, learner, horizon) for name in names}
    if any(BEST in POLICIES[name].priors for name in names):
        notes.insert(0, f"The prior of gittins and thompson is {learner.learn(BEST).kind}.")
    play = partial(
        simulate, named_key(seed, "test"), horizon=horizon, runs=runs, batch_size=batch_size
    )
    results = {
        name: play(policy, study.problem, progress=progress(name)).scaled(study.encoding.unit.scale)
        for name, policy in {**built, **custom}.items()
    }
    simple = [name for name in names if not POLICIES[name].is_learned]
    notes.insert(0, f"The likelihood is for {study.likelihood.description}.")
    return Comparison(results, [*study.notes, *notes], recommend(results, simple, custom))


def _adopt(model: Model, study: Study, learner: Learner) -> list[str]:
    """Gives the learner the saved prior or, with a note, its recipe's fit to this history."""
    if model.problem != study.name:
        source = "a table" if model.problem is None else f"the problem {model.problem}"
        raise InputError(f"the prior was trained on {source}, and does not suit this problem")
    fitted, notes = Fitted(model.prior, kind=model.kind), []
    if model.problem is None and model.encoding is not study.encoding:
        if study.saved is not model:
            raise InputError(
                "pass the `model` to study_of_table too, so that its rows are not held out"
            )
        recipe, steps = model.settings.recipe or model.kind, learner.train_steps
        learner.train_steps = steps or model.settings.train_steps
        fitted, learner.train_steps = learner.learn(recipe), steps
        notes.append(
            f"The saved prior has seen too much of this table to be tested on it, so its recipe "
            f"({recipe}) was refitted without the held-out rows."
        )
    learner.fitted |= dict.fromkeys(roles_of(fitted.kind, fitted.prior), fitted)
    return notes
