"""The main job: learn priors from a study's history, and play policies on its held-out problem."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Unpack

from matplotlib.figure import Figure

from jaxbandits.core.errors import InputError
from jaxbandits.core.likelihoods.exact import ExactTrials
from jaxbandits.core.policy import Policy
from jaxbandits.core.progress import ProgressFactory, all_silent
from jaxbandits.core.seeds import named_key
from jaxbandits.data.columns import Columns
from jaxbandits.data.formats import Source
from jaxbandits.data.reading import as_table
from jaxbandits.data.splits import folds_of
from jaxbandits.data.visitors import with_contexts
from jaxbandits.evaluation import plotting, reports
from jaxbandits.evaluation.recommendation import recommend
from jaxbandits.evaluation.reports import Row
from jaxbandits.evaluation.summaries import curve_rows, summary_rows
from jaxbandits.evaluation.tables import Tabular
from jaxbandits.priors.catalog import BEST
from jaxbandits.priors.recipe import Fitted
from jaxbandits.rules.catalog import POLICIES
from jaxbandits.rules.recipe import Goal, checked_goal
from jaxbandits.simulation.results import Results
from jaxbandits.simulation.runs import check_memory, check_size, simulate
from jaxbandits.storage.model import Model, choice_notes
from jaxbandits.workflow.choosing import choose_policies, roles_of
from jaxbandits.workflow.learner import Learner
from jaxbandits.workflow.study import Study
from jaxbandits.workflow.table_encoding import Table
from jaxbandits.workflow.table_study import TableOptions, study_of_table

_EXCESS = ("excess", "excess_low", "excess_high")
_PRINTED = {
    "total": ("policy", "regret", "stderr", "seconds", "p95", *_EXCESS),
    "best": ("policy", "simple_regret", "simple_regret_stderr", "success_rate", *_EXCESS),
}
_HORIZON, _EXACT_HORIZON = 1000, 10


@dataclasses.dataclass(frozen=True)
class Comparison(Tabular):
    """The outcome of `compare`.

    Attributes:
        results: By policy. Regrets are in the user's unit.
        notes: Which prior was chosen, and which default policies were left out and why.
        recommendation: Whether the learned prior helps, in plain words.
        goal: With "best", policies are ranked by the simple regret of the arm that they keep.
        heading: How the table was read.
    """

    results: Mapping[str, Results]
    notes: Sequence[str]
    recommendation: str
    goal: Goal = "total"
    heading: str = ""

    def summary(self) -> list[Row]:
        """A row per policy."""
        rows = summary_rows(self.results, by_kept=self.goal == "best")
        return [
            {
                **{name: row[name] for name in _PRINTED["total"][:3]},
                "seconds": round(runs.seconds, 4),
                **row,
            }
            for row, runs in zip(rows, self.results.values(), strict=True)
        ]

    def table_rows(self) -> list[Row]:
        return self.summary()

    def remarks(self) -> tuple[list[str], list[str]]:
        return [self.heading] * bool(self.heading), [*self.notes, self.recommendation]

    def text(self) -> str:
        """The heading, the table with the best policy first, the notes and the recommendation."""
        shown = _PRINTED[self.goal]
        rows = sorted(self.summary(), key=lambda row: row[shown[1]])
        table = reports.text_table([{name: row[name] for name in shown} for row in rows])
        legend = (
            f"excess: {shown[1]} above the first row's on the same tasks, with its 95% interval."
        )
        heading = [self.heading, ""] if self.heading else []
        return "\n".join([*heading, table, "", legend, *self.notes, self.recommendation])

    def plot(self, title: str = "Regret") -> Figure:
        """The curves or, for the goal "best", the kept arms' gaps."""
        runs = len(next(iter(self.results.values())).regret)
        figure, (panel,) = plotting.panels(size=(7.0, 5.2 if self.goal == "total" else 3.2))
        plot = plotting.plot_regret if self.goal == "total" else plotting.plot_kept
        plot(panel, self.results, f"{title}: {runs:,} runs, ± 1 standard error")
        return figure

    def files(self, title: str, settings: Mapping[str, object]) -> dict[str, bytes]:
        """The contents of the result files, by name."""
        return {
            "summary.csv": reports.csv_bytes(self.summary()),
            "curves.csv": reports.csv_bytes(curve_rows(self.results)),
            "regret.png": plotting.png_bytes(self.plot(title)),
            "settings.json": reports.settings_bytes({**settings, "policies": list(self.results)}),
        }


def compare(
    study: Study | Table | Source,
    policies: Sequence[str] | None = None,
    *,
    columns: Columns | None = None,
    horizon: int | None = None,
    runs: int = 100,
    goal: str | None = None,
    folds: int | None = None,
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
        study: A file, a data frame or a table; or a study, as from `study_of_problem`.
        policies: Names from the catalogue; by default those that suit and finish in minutes.
            `gittins` and `thompson` each bring the same rule on a simple prior with them.
        columns: The roles of the columns of a file or a frame.
        horizon: Rounds per run: by default 1,000, or 10 exact trials.
        runs: Runs per policy and fold.
        goal: "total" counts every reward; "best", the default for exact trials, only the arm kept.
        folds: Cross-validates over a table's groups, in place of holding out one share of them.
        batch_size: Rounds between two deliveries of rewards.
        seed: For the split, the training and the runs.
        model: A saved prior to use. If it saw nearly all of the table, its recipe is fitted again
            without the held-out rows.
        custom: Your own policies, by name. They see rewards in the study's standard unit.
        train_steps: Replaces the most gradient steps that a network takes.
        progress: Opens a progress report.
        options: For a table, as `study_of_table` takes them, such as `minimize` and `noise_std`.
    """
    check_size(_HORIZON if horizon is None else horizon, runs, batch_size)
    custom, parts, chosen = custom or {}, [], []
    if not isinstance(study, Study):
        study = as_table(study, columns)
    elif columns is not None:
        raise InputError("`columns` is for a file or a data frame, not for a study")
    for fold, part in enumerate(_studies(study, folds, seed, model, progress, options)):
        if not part.can_be_played:
            raise InputError("nothing is held out to compare on: `test_fraction` must be above 0")
        rewards = part.problem.likelihood
        aim = checked_goal(goal, rewards)
        rounds = horizon or (_EXACT_HORIZON if isinstance(rewards, ExactTrials) else _HORIZON)
        check_memory(Policy(), part.problem, runs)
        for policy in custom.values():
            part.problem.check_suits(policy)
        names, notes = choose_policies(policies, part, model, rounds, runs, aim)
        if not (names or custom) or set(names) & set(custom):
            raise InputError("name at least one policy, and give custom ones names of their own")
        policies = names  # Every fold plays the same.

        # Folds have their own seeds, or their n-th tasks would share reward draws.
        learner = Learner(part.history, part.likelihood, seed + fold, train_steps, progress, rounds)
        if model is not None:
            notes += _adopt(model, part, learner)
        built = {name: part.policy(name, learner, rounds) for name in names} | dict(custom)
        if any(BEST in POLICIES[name].priors for name in names):
            notes += choice_notes(learner.learn(BEST), part.likelihood)
        chosen += [*part.notes, f"The likelihood is for {part.likelihood.description}.", *notes]
        play = partial(
            simulate,
            named_key(seed + fold, "test"),
            horizon=rounds,
            runs=runs,
            batch_size=batch_size,
        )
        parts.append(
            {
                name: play(policy, part.problem, progress=progress(name)).scaled(
                    part.encoding.unit.scale
                )
                for name, policy in built.items()
            }
        )
    results = {name: Results.joined([part[name] for part in parts]) for name in parts[0]}
    judged = {name: runs.kept() for name, runs in results.items()} if aim == "best" else results
    simple = [name for name in names if not POLICIES[name].is_learned]
    advice = recommend(judged, simple, custom)
    if not len(part.history):
        advice = advice.replace("learned prior", "contextual prior")
    heading = "" if isinstance(study, Study) else "".join(study.notes[:1])
    notes = [note for note in dict.fromkeys(chosen) if note != heading]
    return Comparison(results, notes, advice, aim, heading)


def _studies(
    source: Study | Table,
    folds: int | None,
    seed: int,
    model: Model | None,
    progress: ProgressFactory,
    options: TableOptions,
) -> Iterator[Study]:
    if isinstance(source, Study):
        if options or folds is not None:
            name = min(options, default="folds")
            raise InputError(f"`{name}` is for a table: a study already has its options")
        yield source
        return
    if folds is not None and (clash := options.keys() & {"split", "test_fraction"}):
        raise InputError(f"`folds` and `{min(clash)}` exclude each other")
    if (contexts := options.pop("contexts", None)) is not None:  # Folds are of its items.
        source = with_contexts(source, contexts)
    splits = [options.get("split")] if folds is None else folds_of(source, folds, seed)
    for split in splits:
        own: TableOptions = {**options, "split": split}
        yield study_of_table(source, seed=seed, model=model, progress=progress, **own)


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
