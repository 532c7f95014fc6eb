"""The default for tasks on seven real tables, cross-validated over their families."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.data.columns import Columns
from jaxbandits.data.reading import read_table
from jaxbandits.data.splits import folds_of
from jaxbandits.evaluation import plotting
from jaxbandits.evaluation.diagnostics import coverage_in_runs
from jaxbandits.evaluation.estimates import estimate, paired_ratio
from jaxbandits.evaluation.report import Report
from jaxbandits.evaluation.reports import Row
from jaxbandits.evaluation.summaries import summary_rows
from jaxbandits.problems.held_out import HeldOutTasks
from jaxbandits.reproduction.workspace import Workspace
from jaxbandits.rules.gittins import Gittins
from jaxbandits.simulation.results import Results
from jaxbandits.workflow.study import Study
from jaxbandits.workflow.table_study import study_of_table


class RealTable(NamedTuple):
    """A file under `workspace.data`, with a noise of half the median spread within a task."""

    file: str
    minimize: bool
    noise_std: float
    has_features: bool = False


TABLES = {
    "Oboe": RealTable("oboe_errors.csv", True, 0.03),
    "classifiers": RealTable("tasks/classifiers.csv", False, 0.03),
    "asp_solvers": RealTable("tasks/asp_solvers.csv", True, 0.21, True),
    "couplings": RealTable("tasks/couplings.csv", False, 7.2),
    "wheat": RealTable("tasks/wheat.csv", False, 440.0),
    "drugs": RealTable("tasks/drugs.csv", True, 0.41, True),
    "forecasts": RealTable("tasks/forecasts.csv", True, 1.4, True),
}
FOLDS = 3
_HORIZON, _TRIALS, _COVERAGE_ROUNDS = 200, (5, 10), (0, 50)
_PAPERS = ["diffts", "diffts_approach2", "gts_full"]
_POLICIES = ["gittins", "gittins_simple", *_PAPERS]


class Played(NamedTuple):
    """By policy: the `regrets`, and the gaps of those kept; and `coverage` `[tasks, rounds]`."""

    regrets: dict[str, Results]
    kept: dict[str, Results]
    coverage: np.ndarray


def real_tables(workspace: Workspace) -> Report:
    """`workspace.data` is the folder that holds the `TABLES`. Any that are absent are left out."""
    names = [
        name for name, t in TABLES.items() if workspace.data and (workspace.data / t.file).is_file()
    ]
    if not names:
        raise InputError("`data` must be the folder that holds oboe_errors.csv and tasks/")
    figure, axes = plotting.panels(2, 4, size=(4.2, 3.7))
    rows, regrets, kept = [], [], []
    for panel, name in zip(axes, names, strict=False):
        folds = [play_fold(workspace, name, fold) for fold in range(FOLDS)]
        total, best = (
            {policy: Results.joined([part[policy] for part in parts]) for policy in parts[0]}
            for parts in ([fold.regrets for fold in folds], [fold.kept for fold in folds])
        )
        plotting.plot_regret(panel, total, name, legend_columns=2)
        regrets += summary_rows(total, table=name)
        kept += summary_rows(best, by_kept=True, table=name)
        rows += _measures(name, total, best, np.vstack([fold.coverage for fold in folds]))
    for panel in axes[len(names) :]:
        panel.set_visible(False)
    return Report.of("real_tables", figure, rows + _means(rows), regrets=regrets, kept=kept)


def play_fold(workspace: Workspace, name: str, fold: int) -> Played:
    """Everything that is measured on one fold of one table."""
    assert workspace.data is not None
    source, path = TABLES[name], workspace.data / TABLES[name].file
    table = read_table(path, Columns() if name == "Oboe" else Columns(task="task", group="family"))
    split = folds_of(table, FOLDS, workspace.seed)[fold]

    def studied(runs: int, noise_std: float, features: Path | None = None) -> Study:
        """With a task for each run, so that all folds share their compiled programs."""
        study = study_of_table(
            table,
            split=split,
            minimize=source.minimize,
            noise_std=noise_std,
            task_features=features,
        )
        assert isinstance(study.problem, HeldOutTasks)
        tasks = study.problem.tasks.take(np.arange(runs) % len(study.problem.tasks))
        return dataclasses.replace(study, problem=study.problem.replace(tasks=tasks))

    # Folds have their own seeds, or their n-th tasks would share reward draws.
    own = dataclasses.replace(workspace, seed=workspace.seed + fold)
    runs = workspace.sized(quick=16, reduced=150, paper=1000)
    searches = -(-len(table) // FOLDS)
    study, exact = studied(runs, source.noise_std), studied(searches, 0)
    regrets = own.compare(study, _POLICIES, horizon=_HORIZON, runs=runs)
    if source.has_features:
        features = path.with_stem(f"{path.stem}_features")
        for label, each in (("no", study), ("with", studied(runs, source.noise_std, features))):
            (regrets[f"neighbours, {label} features"],) = own.compare(
                each, ["gittins_neighbours"], horizon=_HORIZON, runs=runs
            ).values()
    kept = {
        f"{policy}, {trials} trials": results.kept()
        for trials in _TRIALS
        for policy, results in own.compare(
            exact, ["search", "portfolio"], horizon=trials, runs=searches
        ).items()
    }
    rule, tasks = Gittins(own.prior("gittins", study, _HORIZON), _HORIZON), min(searches, 96)
    covered = own.piece(
        "coverage",
        coverage_in_runs,
        own.key("coverage"),
        rule,
        study.problem,
        rounds=_COVERAGE_ROUNDS,
        tasks=tasks,
    )
    return Played(regrets, kept, covered)


def _measures(
    name: str, regrets: dict[str, Results], kept: dict[str, Results], coverage: np.ndarray
) -> list[Row]:
    papers = min(
        (regrets[policy] for policy in _PAPERS), key=lambda runs: runs.regret[:, -1].mean()
    )
    pairs = {f"{policy} over the paper's": (regrets[policy], papers) for policy in _POLICIES[:2]}
    pairs["gittins over gittins_simple"] = regrets["gittins"], regrets["gittins_simple"]
    if described := regrets.get("neighbours, with features"):
        pairs["with features over without"] = described, regrets["neighbours, no features"]
    for trials in _TRIALS:
        search, portfolio = (
            kept[f"{policy}, {trials} trials"] for policy in ("search", "portfolio")
        )
        if search.regret.any() and portfolio.regret.any():  # Else one always finds the best arm.
            pairs[f"search over portfolio, {trials} trials"] = search, portfolio
    figures = {measure: paired_ratio(*pair) for measure, pair in pairs.items()}
    for rounds, column in zip(_COVERAGE_ROUNDS, coverage.T, strict=True):
        figures[f"coverage after {rounds} rounds"] = estimate(column)
    return [
        {"table": name, "measure": measure, "figure": float(x.mean), "stderr": float(x.stderr)}
        for measure, x in figures.items()
    ]


def _means(rows: list[Row]) -> list[Row]:
    means = []
    for measure in dict.fromkeys(row["measure"] for row in rows):
        figures, errors = np.array(
            [(r["figure"], r["stderr"]) for r in rows if r["measure"] == measure]
        ).T
        mean = np.exp(np.log(figures).mean())
        stderr = mean * np.linalg.norm(errors / figures) / len(figures)
        means.append(
            {"table": "geometric mean", "measure": measure, "figure": mean, "stderr": stderr}
        )
    return means
