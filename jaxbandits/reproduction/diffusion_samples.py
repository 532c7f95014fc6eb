"""The diffusion paper's Figures 2 and 3: real tasks beside those that the U-Net generates."""

import numpy as np

from jaxbandits.core.policy import Arms
from jaxbandits.evaluation import plotting
from jaxbandits.evaluation.diagnostics import prior_samples
from jaxbandits.evaluation.report import Report
from jaxbandits.problems.diffusion_paper import LabeledArms, PopularNiche
from jaxbandits.problems.past import sample_tasks
from jaxbandits.reproduction.diffusion_paper import TITLES
from jaxbandits.reproduction.workspace import Workspace
from jaxbandits.workflow.built_in import study_of_problem
from jaxbandits.workflow.study import Study

_MEASURED_TASKS = 500


def figure2(workspace: Workspace) -> Report:
    """Labeled Arms, grouped by the first five labels. An arm appears under each of its labels."""
    study = study_of_problem("labeled_arms", seed=workspace.seed)
    assert isinstance(study.problem, LabeledArms)
    groups = [np.flatnonzero(column) for column in np.asarray(study.problem.arm_labels).T[:5]]
    return _side_by_side("diffts_figure2", workspace, study, groups, 80, "by 5 of the labels")


def figure3(workspace: Workspace) -> Report:
    """Popular and Niche, with the popular groups on the right."""
    study = study_of_problem("popular_niche", seed=workspace.seed)
    assert isinstance(study.problem, PopularNiche)
    groups = list(np.argsort(study.problem.arm_groups, kind="stable").reshape(40, 5))
    return _side_by_side(
        "diffts_figure3", workspace, study, groups, 50, "by group, popular on the right"
    )


def _side_by_side(
    name: str,
    workspace: Workspace,
    study: Study,
    groups: list[np.ndarray],
    shown: int,
    grouping: str,
) -> Report:
    prior = workspace.learner(study, quick_steps=1500).learn("diffusion_unet").prior
    key, arms = workspace.key("samples"), Arms.plain(study.num_arms)
    tasks = {
        "real": np.asarray(sample_tasks(key, study.problem, _MEASURED_TASKS).means),
        "generated": workspace.piece(
            "generating", prior_samples, key, prior, arms, _MEASURED_TASKS
        ),
    }
    figure, axes = plotting.panels(2, 2, size=(6.0, 2.8))
    figure.suptitle(f"{TITLES[str(study.name)]}: mean rewards from 0 (white) to 1 (black)")
    rows = []
    for index, (source, means) in enumerate(tasks.items()):
        plotting.plot_tasks(axes[index], means[:shown], f"{source}, raw", (0, 1))
        grouped = means[:shown, np.concatenate(groups)]
        plotting.plot_tasks(axes[2 + index], grouped, f"{source}, {grouping}", (0, 1))
        correlation = np.corrcoef(means.T)
        within = [
            correlation[np.ix_(arms, arms)][np.triu_indices(len(arms), 1)].mean() for arms in groups
        ]
        rows.append(
            {
                "tasks": source,
                "mean": means.mean(),
                "std_over_tasks": means.std(axis=0).mean(),
                "correlation_within_groups": np.mean(within),
            }
        )
    return Report.of(name, figure, rows)
