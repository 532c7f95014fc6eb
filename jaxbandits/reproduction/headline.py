"""The index rule and the new priors against both papers' methods, on five problems."""

import dataclasses
from pathlib import Path

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.core.sampling import host_generator
from jaxbandits.data.reading import read_table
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
_FOLDS = 3
_OBOE_NOISE = 0.03


def headline(workspace: Workspace) -> Report:
    """`workspace.data` is the folder of oboe_errors.csv and upworthy.csv, if they are at hand."""
    quick = workspace.size == "quick"
    played = {"Mixture Beta-Bernoulli": (_mixture_beta(workspace), "beta_nn" if quick else "psar")}
    if not quick:
        played = {
            TITLES[name]: (_synthetic_tasks(workspace, name), "diffts") for name in reversed(TITLES)
        } | played
    if workspace.data is not None and not quick:
        if not workspace.data.is_dir():
            raise InputError(
                "`data` must be the folder that holds oboe_errors.csv and upworthy.csv"
            )
        played["Oboe, cross-validated"] = (
            _oboe(workspace, workspace.data / "oboe_errors.csv"),
            "diffts",
        )
        played["Upworthy, with text"] = (
            _upworthy(workspace, workspace.data / "upworthy.csv"),
            "beta_nn",
        )

    columns = min(len(played), 3)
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


def _oboe(workspace: Workspace, path: Path) -> dict[str, Results]:
    """Every task is held out once, and played twice."""
    table = read_table(path)
    fold_of_group = (
        host_generator(workspace.key("folds")).permutation(table.group.max() + 1) % _FOLDS
    )
    folds = []
    for fold in range(_FOLDS):
        is_held_out = fold_of_group[table.group] == fold
        split = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
        study = study_of_table(table, noise_std=_OBOE_NOISE, minimize=True, split=split)
        names = [*_NEW, "diffts", "gts_full", "historical_best"]
        # Folds have their own seeds, or their n-th tasks would share reward draws.
        own = dataclasses.replace(workspace, seed=workspace.seed + fold)
        folds.append(own.compare(study, names, horizon=200, runs=2 * len(split[1])))
    return {name: Results.joined([fold[name] for fold in folds]) for name in folds[0]}


def _upworthy(workspace: Workspace, path: Path) -> dict[str, Results]:
    study = study_of_table(read_upworthy(path), seed=workspace.seed, progress=workspace.progress)
    return workspace.compare(study, [*_NEW, "beta_nn", "beta_ts"], horizon=10_000, runs=500)
