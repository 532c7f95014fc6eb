"""One whole decision from files or frames, as `jaxbandits decide` makes it."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from jaxbandits.core.errors import InputError
from jaxbandits.data.columns import Columns
from jaxbandits.data.formats import Source
from jaxbandits.live import log
from jaxbandits.live.assigning import Assignments, assign
from jaxbandits.live.bandit import Bandit
from jaxbandits.live.chooser import ALL_TRIED
from jaxbandits.live.decision import Decision
from jaxbandits.live.roster import Name, Record
from jaxbandits.live.task import describe_task, tasks_in


def decide(
    bandit: Bandit,
    *,
    log_file: Source | None = None,
    candidates: Source | None = None,
    visitors: Source | None = None,
    columns: Columns | None = None,
    task: Name | None = None,
    task_features: Source | Record | None = None,
    batch_size: int = 1,
    top: int | None = None,
    propensities: bool = False,
    conversion_window: float | None = None,
    control: Name | None = None,
    tolerance: float | None = None,
) -> Decision | Assignments:
    """Reads files or frames into a bandit, and chooses.

    Args:
        bandit: Holds the prior, the rule, the goal and the horizon.
        log_file: The rewards so far; a row with no reward is a pending pull. It replaces any
            earlier reading of that file or, for a frame, the frame that was read before. The
            log is the record of pulls, so those chosen here are pending only once it has them.
        candidates: The arms on offer, with their features. By default all that are known.
        visitors: A row for each, with any contexts. Each gets its own arm, or its own `top` arms.
        columns: Names that differ from the training table's; an empty name drops the role.
        task: The one task to read, from a log of several.
        task_features: This task's values by column, or a table that has its row.
        batch_size: The pulls to assign.
        top: Chooses this many different arms instead.
        propensities: Draws at random, and gives each arm's probability of being chosen.
        conversion_window: An empty reward is 0 once it is this old. All younger rows are pending.
        control: See `Bandit.summary`.
        tolerance: Likewise.
    """
    if batch_size != 1 and (top is not None or visitors is not None):
        raise InputError("`top` and `visitors` cannot be combined with `batch_size`")
    if visitors is not None and (control is not None or tolerance is not None):
        raise InputError("`control` and `tolerance` are for a test of arms, not for `visitors`")
    if visitors is None and bandit.model.encoding.visitors.names:
        raise InputError("the prior decides for each visitor: list them with `visitors`")
    columns, task = columns or Columns(), None if task is None else str(task)
    notes, offered = list[str](), None
    if isinstance(task_features, Mapping):
        bandit.describe_task(task_features)
    elif task_features is not None:
        logged = None if log_file is None else tasks_in(bandit, log_file, columns)
        only = logged[0] if logged and len(logged) == 1 else None
        notes += describe_task(bandit, task_features, task or only, columns)
        task = None if logged is None else task
    if candidates is not None:
        offered, told = log.candidates_and_notes(bandit, candidates, columns)
        notes += told
    if log_file is not None:
        with bandit.reading_log(_name_of(log_file), notes) as twin:
            notes += log.read_log(twin, log_file, columns, task, conversion_window)
        notes += _on_penalties(twin)
    if not bandit.arms:
        raise InputError("there are no items to choose from: list them with `candidates`")
    if bandit.lacks_task_features:
        notes.append("No task features were given, so the prior is that of the average task.")
    if visitors is not None:
        assigned = assign(bandit, visitors, offered, top, propensities, notes)
        _leave_to_the_log(bandit, assigned.pulls, log_file)
        return assigned

    rows = bandit.summary(offered, control=control, tolerance=tolerance)
    pulls, shares = _next_pulls(bandit, offered, batch_size, top, propensities)
    if bandit.is_exhausted(offered):
        notes.append(
            "No arm is left to try after these." if pulls else f"{ALL_TRIED.capitalize()}."
        )
    _leave_to_the_log(bandit, pulls, log_file)
    place = {arm: index for index, arm in enumerate(pulls)}
    ordered = [
        {
            "arm": row["arm"],
            "next": pulls.get(row["arm"], 0),
            **row,
            **({"propensity": shares[row["arm"]]} if shares else {}),
        }
        for row in sorted(rows, key=lambda row: (place.get(row["arm"], len(place)), -row["p_best"]))
    ]
    has_items = not bandit.model.encoding.arm_names
    not_offered = sorted(set(bandit.arms) - {row["arm"] for row in rows}) if has_items else []
    rule = "thompson" if propensities else bandit.rule
    return Decision(rule, pulls, ordered, not_offered, notes)


def _leave_to_the_log(bandit: Bandit, pulls: dict[str, int], log_file: Source | None) -> None:
    for arm, count in pulls.items() if log_file is not None else ():
        bandit.cancel(arm, count)


def _next_pulls(
    bandit: Bandit, offered: list[str] | None, size: int, top: int | None, propensities: bool
) -> tuple[dict[str, int], dict[str, float]]:
    """The pulls, most first, and any propensities."""
    shares: dict[str, float] = {}
    if propensities and top is not None:
        arms, shares = bandit.choose_top_with_propensities(top, offered)
        pulls = dict.fromkeys(arms, 1)
    elif propensities:
        pulls, shares = bandit.choose_batch_with_propensities(size, offered)
    elif bandit.is_exhausted(offered):
        pulls = {}
    elif top is not None:
        pulls = dict.fromkeys(bandit.choose_top(top, offered), 1)
    else:
        pulls = {bandit.choose(offered): 1} if size == 1 else bandit.choose_batch(size, offered)
    return dict(sorted(pulls.items(), key=lambda pair: -pair[1])), shares


def _name_of(source: Source) -> str:
    """A log's name goes into saved bandits, which are not to show where files lie."""
    if not isinstance(source, str | os.PathLike):
        return "frame"
    return hashlib.sha256(os.fsencode(Path(source).expanduser().resolve())).hexdigest()


def _on_penalties(bandit: Bandit) -> list[str]:
    if not bandit.penalties:
        return []
    unit = bandit.model.encoding.unit
    floor = float(unit.restore(unit.floor))  # type: ignore[arg-type]
    return [
        f"Rewards that look like penalties count as {floor:.4g}: {bandit.penalties:,} in the log."
    ]
