"""The defaults against each paper's best setting, on their problems and on Upworthy."""

from functools import partial
from pathlib import Path

from jaxbandits.core.errors import InputError
from jaxbandits.data.upworthy import read_upworthy
from jaxbandits.evaluation import plotting
from jaxbandits.evaluation.estimates import paired_difference
from jaxbandits.evaluation.report import Report
from jaxbandits.evaluation.summaries import curve_rows, summary_rows
from jaxbandits.reproduction.diffusion_paper import TITLES, at_each_noise, figure1_size, task_runs
from jaxbandits.reproduction.workspace import Workspace
from jaxbandits.simulation.results import Results
from jaxbandits.workflow.built_in import study_of_problem
from jaxbandits.workflow.table_study import study_of_table

_NEW = ["gittins", "thompson", "gittins_simple"]
_DIFFTS = ["diffts_unet", "diffts", "diffts_approach2"]
_Played = dict[str, Results]
_Sides = tuple[_Played, _Played]
"""Ours with any plain baseline, and a paper's settings."""


def headline(workspace: Workspace) -> Report:
    """`workspace.data` is the folder of upworthy.csv, if that is at hand."""
    quick = workspace.size == "quick"
    problems = [] if quick else reversed(TITLES)
    played = {TITLES[name]: _synthetic_tasks(workspace, name) for name in problems}
    played["Mixture Beta-Bernoulli"] = _mixture_beta(workspace)
    if workspace.data is not None and not quick:
        if not workspace.data.is_dir():
            raise InputError("`data` must be the folder that holds upworthy.csv")
        played["Upworthy, with text"] = _upworthy(workspace, workspace.data / "upworthy.csv")

    columns = min(len(played), 4)
    figure, axes = plotting.panels(-(-len(played) // columns), columns, size=(4.6, 4.0))
    rows, curves = [], []
    for panel, (title, (ours, theirs)) in zip(axes, played.items(), strict=False):
        # Picked on the reported runs, which can only favour the paper.
        _, rival = min((runs.regret[:, -1].mean(), name) for name, runs in theirs.items())
        results = ours | theirs
        plotting.plot_regret(panel, results, title, legend_columns=2)
        curves += curve_rows(results, every=10, problem=title)
        for row in summary_rows(results, problem=title):
            paired = paired_difference(results[row["policy"]], results[rival])
            rows.append(
                row
                | {"rival": rival}
                | dict(
                    zip(("less_rival", "less_rival_low", "less_rival_high"), paired, strict=True)
                )
            )
    for panel in axes[len(played) :]:
        panel.set_visible(False)
    return Report.of("headline", figure, rows, curves=curves)


def _synthetic_tasks(workspace: Workspace, name: str) -> _Sides:
    # At Figure 1's size, which shares these costly pieces.
    study, (horizon, runs) = study_of_problem(name, seed=workspace.seed), figure1_size(workspace)
    theirs = {
        f"{policy}, noise {assumed}": played
        for assumed, results in at_each_noise(workspace, name, _DIFFTS, horizon, runs).items()
        for policy, played in results.items()
    }
    return workspace.compare(study, _NEW, horizon=horizon, runs=task_runs(workspace, study)), theirs


def _mixture_beta(workspace: Workspace) -> _Sides:
    study = study_of_problem("mixture_beta", seed=workspace.seed)
    play = partial(workspace.compare, study, horizon=500)
    runs = workspace.sized(quick=500, reduced=5000, paper=5000)
    theirs = play(["beta_nn"], runs=runs)
    if workspace.size != "quick":
        theirs |= play(["psar", "psar_full"], runs=100 if workspace.size == "reduced" else runs)
    return play([*_NEW, "beta_ts"], runs=runs), theirs


def _upworthy(workspace: Workspace, path: Path) -> _Sides:
    """Clicks are too rare here for generation."""
    study = study_of_table(read_upworthy(path), seed=workspace.seed, progress=workspace.progress)
    play = partial(workspace.compare, study, horizon=10_000, runs=500)
    return play([*_NEW, "beta_ts"]), play(["beta_nn"])
