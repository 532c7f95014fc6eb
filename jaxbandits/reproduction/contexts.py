"""Deciding for each visitor on real tables, against the linear baselines at their best."""

import itertools
from pathlib import Path

from jaxbandits.core.errors import InputError
from jaxbandits.core.history import VisitorHistory
from jaxbandits.data.columns import Columns
from jaxbandits.data.reading import read_table
from jaxbandits.evaluation import plotting
from jaxbandits.evaluation.estimates import estimate, paired_ratio
from jaxbandits.evaluation.report import Report
from jaxbandits.evaluation.reports import Row
from jaxbandits.reproduction.workspace import Workspace
from jaxbandits.rules.contextual import LinearThompson, LinUCB
from jaxbandits.simulation.results import Results
from jaxbandits.workflow.study import Study
from jaxbandits.workflow.table_study import study_of_table

_LABELLED_ROUNDS, _DRUG_ROUNDS = 5000, 500
_ALPHAS, _RIDGES = (0.03, 0.1, 0.3, 1.0), (0.3, 3.0, 30.0)


def labelled_tables(folder: Path) -> dict[str, Path]:
    """The CSV files under `folder`/visitors whose last column is `label`, by name."""
    paths = sorted((folder / "visitors").glob("*.csv"))
    return {path.stem: path for path in paths if _header(path).endswith(b",label")}


def _header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.readline().strip()


def labelled_study(path: Path) -> Study:
    """The labels as arms, with no history."""
    return study_of_table(read_table(path, Columns(label="label")))


def linear_settings(rule: type[LinUCB], columns: int) -> list[LinUCB]:
    """The settings among which a linear baseline has its best."""
    return [rule(columns, alpha, ridge) for alpha, ridge in itertools.product(_ALPHAS, _RIDGES)]


def contexts(workspace: Workspace) -> Report:
    """`workspace.data` is the folder that holds visitors/ and tasks/drugs.csv, or either."""
    folder, played = workspace.data or Path(), {}
    for name, path in labelled_tables(folder).items():
        runs = workspace.sized(quick=2, reduced=4, paper=64)
        played[name] = _play(workspace, labelled_study(path), [], _LABELLED_ROUNDS, runs)
    if (drugs := folder / "tasks/drugs.csv").is_file():
        study = study_of_table(
            read_table(drugs, Columns(task="task", group="family")),
            contexts=drugs.with_stem("drugs_features"),
            minimize=True,
            seed=workspace.seed,
        )
        runs = workspace.sized(quick=4, reduced=32, paper=512)
        played["drugs"] = _play(workspace, study, ["gittins_simple"], _DRUG_ROUNDS, runs)
    if not played:
        raise InputError("`data` must be the folder that holds visitors/ and tasks/")
    figure, axes = plotting.panels(1, len(played), size=(4.6, 4.2))
    for panel, (name, results) in zip(axes, played.items(), strict=True):
        plotting.plot_regret(panel, results, name, legend_columns=2)
    return Report.of("contexts", figure, [r for pair in played.items() for r in _rows(*pair)])


def _play(
    workspace: Workspace, study: Study, further: list[str], horizon: int, runs: int
) -> dict[str, Results]:
    """Each baseline has the best of its settings on these very runs, which flatters it."""
    assert isinstance(study.history, VisitorHistory)
    names = ["gittins", "thompson", *further, "even_split"]
    results = workspace.compare(study, names, horizon=horizon, runs=runs)
    for name, rule in (("linucb", LinUCB), ("linear_ts", LinearThompson)):
        grid = linear_settings(rule, study.history.visits.visitors.shape[1])
        settings = {f"{name} {each.alpha} {each.ridge}": each for each in grid}
        tried = workspace.play(settings, study.problem, horizon=horizon, runs=runs).values()
        best = min(tried, key=lambda each: each.regret[:, -1].mean())
        results[name] = best.scaled(study.encoding.unit.scale)
    # Last, so that the others have the same colours in every panel.
    return {name: results[name] for name in sorted(results, key=further.__contains__)}


def _rows(table: str, results: dict[str, Results]) -> list[Row]:
    rows: list[Row] = []
    for policy, runs in results.items():
        gains = (results["even_split"].regret[:, -1] - runs.regret[:, -1]) / runs.rounds[-1]
        figures = {
            "regret": estimate(runs.regret[:, -1], runs.sources),
            "gain_a_round": estimate(gains, runs.sources),
            "over_linucb": paired_ratio(runs, results["linucb"]),
        }
        rows.append({"table": table, "policy": policy})
        for name, figure in figures.items():
            rows[-1] |= {name: float(figure.mean), f"{name}_stderr": float(figure.stderr)}
    return rows
