"""The defaults against both papers' methods, on their problems and on Upworthy."""

from pathlib import Path

from jaxbandits.core.errors import InputError
from jaxbandits.data.upworthy import read_upworthy
from jaxbandits.evaluation import plotting
from jaxbandits.evaluation.estimates import paired_difference
from jaxbandits.evaluation.report import Report
from jaxbandits.evaluation.summaries import curve_rows, summary_rows
from jaxbandits.reproduction.diffusion_paper import TITLES
from jaxbandits.reproduction.workspace import Workspace
from jaxbandits.simulation.results import Results
from jaxbandits.workflow.built_in import study_of_problem
from jaxbandits.workflow.table_study import study_of_table

_NEW = ["gittins", "thompson", "gittins_simple"]


def headline(workspace: Workspace) -> Report:
    """`workspace.data` is the folder of upworthy.csv, if that is at hand."""
    quick = workspace.size == "quick"
    played = {"Mixture Beta-Bernoulli": (_mixture_beta(workspace), "beta_nn" if quick else "psar")}
    if not quick:
        played = {
            TITLES[name]: (_synthetic_tasks(workspace, name), "diffts") for name in reversed(TITLES)
        } | played
    if workspace.data is not None and not quick:
        if not workspace.data.is_dir():
            raise InputError("`data` must be the folder that holds upworthy.csv")
        played["Upworthy, with text"] = (
            _upworthy(workspace, workspace.data / "upworthy.csv"),
            "beta_nn",
        )

    columns = min(len(played), 4)
    figure, axes = plotting.panels(-(-len(played) // columns), columns, size=(4.6, 4.0))
    rows, curves = [], []
    for panel, (title, (results, rival)) in zip(axes, played.items(), strict=False):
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


def _synthetic_tasks(workspace: Workspace, name: str) -> dict[str, Results]:
    study = study_of_problem(name, seed=workspace.seed)
    return workspace.compare(study, [*_NEW, "diffts"], horizon=5000, runs=500)


def _mixture_beta(workspace: Workspace) -> dict[str, Results]:
    study = study_of_problem("mixture_beta", seed=workspace.seed)
    runs = workspace.sized(quick=500, reduced=5000, paper=5000)
    results = workspace.compare(study, [*_NEW, "beta_nn", "beta_ts"], horizon=500, runs=runs)
    if workspace.size != "quick":
        results |= workspace.compare(
            study, ["psar"], horizon=500, runs=500 if workspace.size == "reduced" else runs
        )
    return results


def _upworthy(workspace: Workspace, path: Path) -> dict[str, Results]:
    study = study_of_table(read_upworthy(path), seed=workspace.seed, progress=workspace.progress)
    return workspace.compare(study, [*_NEW, "beta_nn", "beta_ts"], horizon=10_000, runs=500)
