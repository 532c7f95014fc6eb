"""Which task a decision is for, and what a table of tasks' features says of it."""

from jaxbandits.core.errors import InputError
from jaxbandits.data.columns import Columns
from jaxbandits.data.described import read_described
from jaxbandits.data.formats import Source
from jaxbandits.data.names import folded
from jaxbandits.data.sources import open_sheet
from jaxbandits.live.bandit import Bandit
from jaxbandits.live.log_columns import expected_columns, found_columns


def tasks_in(bandit: Bandit, log: Source, overrides: Columns) -> list[str] | None:
    """The different tasks of a log, or None if it has no column of them."""
    columns = expected_columns(bandit.model.encoding, overrides)
    with open_sheet(log, Columns(), expected=columns) as sheet:
        name = found_columns(sheet, columns, overrides, set(bandit.arms)).task
        if name is None:
            return None
        names = sheet.labels(sheet.find(name, "task")).names.tolist() if sheet.size else []
        return list({folded(task): task for task in names}.values())


def describe_task(
    bandit: Bandit, source: Source, task: str | None, overrides: Columns
) -> list[str]:
    """Gives the bandit this task's row or, with no task, the table's only one. Returns notes."""
    encoding = bandit.model.encoding
    if not (encoding.arm_names and encoding.features.names):
        raise InputError("the prior was trained without `task_features`")
    described = read_described(source, overrides.task or encoding.columns.task, encoding.features)
    if task is None and len(described.ids) != 1:
        raise InputError(
            f"`task_features` describes {len(described.ids):,} tasks: pick one with `task`"
        )
    row = 0 if task is None else int(described.rows_of([task])[0])
    if row < 0:
        raise InputError(f"`task_features` has no row for the task {task!r}")
    bandit.describe_task({name: column[row] for name, column in described.columns.items()})
    return [*described.notes, f"The task's features are those of {str(described.ids[row])!r}."]
