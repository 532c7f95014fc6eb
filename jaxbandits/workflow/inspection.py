"""What a saved prior has learned, beside real rows where there are any."""

import dataclasses

import jax
import numpy as np
from matplotlib.axes import Axes

from jaxbandits.core.history import History, ItemHistory, TaskHistory
from jaxbandits.core.policy import Arms
from jaxbandits.core.prior import Prior
from jaxbandits.core.seeds import named_key
from jaxbandits.core.units import RewardUnit
from jaxbandits.data.task_table import TaskTable
from jaxbandits.evaluation import diagnostics, plotting
from jaxbandits.evaluation.estimates import estimate
from jaxbandits.evaluation.report import Report
from jaxbandits.evaluation.reports import Row
from jaxbandits.priors.contextual.prior import ContextualPrior
from jaxbandits.priors.training.loop import TrainingCurve
from jaxbandits.priors.transformer.prior import TransformerPrior
from jaxbandits.problems.base import Problem
from jaxbandits.problems.held_out import HeldOutItems, HeldOutTasks
from jaxbandits.storage.model import Model
from jaxbandits.workflow.fitting import examples_of
from jaxbandits.workflow.penalties import without_penalties
from jaxbandits.workflow.study import DEFAULT_ARMS
from jaxbandits.workflow.table_encoding import Table, as_seen_by, item_rows, task_rows

_PULLS = (0, 1, 10)
_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95)
_DRAWS = 100
_SETS_OF_ITEMS = 48
_DRAWS_ALONE, _TASKS_ALONE = 500, 40


def inspect_model(model: Model, seed: int = 0, table: Table | None = None) -> Report:
    """Generated beside real means, coverage on those, and the training curve.

    The real ones are rows of `table`, or any that the model holds. With neither, it shows what the
    prior generates.
    """
    prior, unit, key = model.prior, model.encoding.unit, named_key(seed, "samples")
    examples = model.examples if table is None else _examples(model, table)
    notes = [*(table.notes if table is not None else ()), *model.description()]
    has_curve = model.curve is not None
    shape = (2, 2) if examples is not None else (1, 1 + has_curve)
    figure, axes = plotting.panels(*shape, size=(5.6, 3.8))
    figure.suptitle(f"The {model.kind} prior")
    rows: list[Row] = [{"coverage": "does not apply to this model"}]
    if isinstance(prior, Prior) and examples is None:
        rows = _plot_alone(axes[0], key, prior, model)
        notes.append("Give the table as well to see real rows and coverage. Before any reward:")
    elif isinstance(prior, Prior) and examples is not None:
        if isinstance(examples, TaskHistory):
            _plot_tasks(axes[0], axes[1], key, prior, examples, unit)
        elif isinstance(examples, ItemHistory):
            _plot_items(axes[0], axes[1], key, prior, examples, unit)
        # The examples keep no contexts, which these priors would need.
        is_counted = isinstance(prior, TransformerPrior) and model.encoding.context_names
        if not (is_counted or isinstance(prior, ContextualPrior)):
            rows = _plot_coverage(axes[2], named_key(seed, "coverage"), prior, model, examples)
            notes.append("Coverage of central intervals:")
    if model.curve is not None:
        _plot_training(axes[-1], model.curve)
    for panel in axes:
        panel.set_visible(panel.has_data())
    return dataclasses.replace(Report.of("prior", figure, rows), notes=notes)


def _examples(model: Model, table: Table) -> History:
    encoding = model.encoding
    table = as_seen_by(model, without_penalties(table, encoding.unit.minimize))
    if isinstance(table, TaskTable):
        return examples_of(task_rows(table, encoding))
    return examples_of(item_rows(table, encoding, encoding.item_features(table)))


def _plot_alone(panel: Axes, key: jax.Array, prior: Prior, model: Model) -> list[Row]:
    """Generated tasks, or the generated means of an item of which nothing is known."""
    encoding, features = model.encoding, model.encoding.features
    if encoding.arm_names:
        names, arms = encoding.arm_names, Arms.plain(len(encoding.arm_names))
    else:
        empty = dict.fromkeys(features.names, np.array([np.nan]))
        text = np.zeros((1, len(encoding.text.mean) if encoding.text else 0), np.float32)
        names, arms = (
            ("a new item",),
            Arms.described_by(np.hstack([features.encode(empty, 1), text])),
        )
    drawn = encoding.unit.restore(diagnostics.prior_samples(key, prior, arms, _DRAWS_ALONE))
    if encoding.arm_names:
        shown = drawn[:_TASKS_ALONE, np.argsort(drawn.mean(axis=0))]
        title = "Generated tasks (darker is higher)"
        plotting.plot_tasks(panel, shown, title, (shown.min(), shown.max()))
        panel.set(xlabel="arm, by mean generated value")
        panel.locator_params(integer=True)
    else:
        panel.hist(drawn.ravel(), 30, density=True, label="generated")
        panel.set(xlabel="mean reward", ylabel="density")
        _finish(panel, "An item of which nothing is known")
    columns = names, drawn.mean(axis=0).tolist(), *np.quantile(drawn, [0.05, 0.95], axis=0).tolist()
    keys = "arm", "mean", "5%", "95%"
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]


def _plot_tasks(
    left: Axes, right: Axes, key: jax.Array, prior: Prior, tasks: TaskHistory, unit: RewardUnit
) -> None:
    real = unit.restore(np.where(tasks.counts > 0, tasks.means, np.nan))
    drawn = unit.restore(
        diagnostics.prior_samples(key, prior, Arms.plain(real.shape[1]), len(real))
    )
    limits, order = (np.nanmin(real), np.nanmax(real)), np.argsort(drawn.mean(axis=0))
    holes = "; blue is unobserved" if np.isnan(real).any() else ""
    plotting.plot_tasks(left, real[:, order], f"Real tasks (darker is higher{holes})", limits)
    plotting.plot_tasks(right, drawn[:, order], "Generated tasks", limits)
    for panel in (left, right):
        # Holes are transparent, and on white they would pass for the lowest value.
        panel.set(facecolor="lightskyblue", xlabel="arm, by mean generated value")
        panel.locator_params(integer=True)


def _plot_items(
    left: Axes, right: Axes, key: jax.Array, prior: Prior, items: ItemHistory, unit: RewardUnit
) -> None:
    real = unit.restore(np.asarray(items.rates))
    drawn = unit.restore(
        diagnostics.prior_samples(key, prior, Arms.described_by(items.features), _DRAWS)
    )
    shown = np.concatenate([real, np.quantile(drawn, [0.005, 0.995])])
    bins = np.histogram_bin_edges(shown, 25).tolist()
    left.hist(real, bins, density=True, alpha=0.5, label="real, with their sampling noise")
    left.hist(drawn.ravel(), bins, density=True, histtype="step", linewidth=1.6, label="generated")
    left.set(xlabel="mean reward", ylabel="density")
    _finish(left, "Items")
    if items.features.shape[1]:
        right.scatter(drawn.mean(axis=0), real, s=8)
        centre = (real.mean(), real.mean())
        right.axline(centre, slope=1, color="grey", linewidth=0.8, label="equal")
        right.set(xlabel="mean of the item's generated values", ylabel="observed mean reward")
        _finish(right, "What the features predict")


def _plot_coverage(
    panel: Axes, key: jax.Array, prior: Prior, model: Model, examples: History
) -> list[Row]:
    rewards = model.likelihood
    problem: Problem
    if isinstance(examples, TaskHistory):
        problem, tasks = HeldOutTasks(rewards, examples), len(examples)
    else:
        assert isinstance(examples, ItemHistory)
        problem = HeldOutItems(rewards, examples, min(DEFAULT_ARMS, len(examples)))
        tasks = _SETS_OF_ITEMS
    covered, _ = diagnostics.interval_coverage(
        key, prior, problem, pulls=_PULLS, tasks=tasks, levels=_LEVELS, draws=_DRAWS
    )
    shares = dict(zip(_PULLS, estimate(covered).mean.tolist(), strict=True))
    curves = {f"pulls of each arm: {pulls}": (_LEVELS, row) for pulls, row in shares.items()}
    plotting.plot_coverage(panel, curves, "Intervals that hold the observed mean")
    names = [f"{level:.0%}" for level in _LEVELS]
    return [
        {"pulls": pulls, **dict(zip(names, np.round(row, 3).tolist(), strict=True))}
        for pulls, row in shares.items()
    ]


def _plot_training(panel: Axes, curve: TrainingCurve) -> None:
    panel.plot(curve.steps, curve.training_loss, ".-", label="training")
    panel.plot(curve.steps, curve.validation_loss, ".-", label="validation")
    panel.set(xlabel="step", ylabel="loss")
    _finish(panel, "Training")


def _finish(panel: Axes, title: str) -> None:
    panel.set_title(title, fontsize="medium")
    panel.legend(frameon=False, fontsize="small")
