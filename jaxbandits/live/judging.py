"""Judging policies from a log, as `jaxbandits evaluate` does it."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from jaxbandits.core.errors import InputError
from jaxbandits.data.cells import listed
from jaxbandits.data.columns import Columns
from jaxbandits.data.formats import Source
from jaxbandits.data.logged import Logged, read_logged
from jaxbandits.data.sources import open_sheet
from jaxbandits.evaluation import off_policy, plotting, reports
from jaxbandits.evaluation.off_policy import Value
from jaxbandits.evaluation.reports import Row
from jaxbandits.evaluation.tables import Tabular
from jaxbandits.live.targets import DEFAULT_POLICIES, Policies, Target, read_targets
from jaxbandits.live.valuation import Unsupported, Valuation

_GAIN = ("gain", "gain_low", "gain_high")
_COLUMNS = ("policy", *Value._fields, "effective_rows", *_GAIN, "reason")
_MOST_PLOTTED = 40


@dataclasses.dataclass(frozen=True)
class Evaluation(Tabular):
    """What each policy would have earned.

    Attributes:
        rows: One per policy, best first. Where `reason` is not empty, the estimates are None.
        control: The policy that gains are measured from.
        notes: On how the log was read.
    """

    rows: list[Row]
    control: str
    notes: list[str]

    def __getitem__(self, policy: str) -> Row:
        """The row of the policy of this name."""
        return {row["policy"]: row for row in self.rows}[policy]

    def table_rows(self) -> list[Row]:
        return self.rows

    def remarks(self) -> tuple[list[str], list[str]]:
        return self.notes, []

    def text(self) -> str:
        """The notes, the table, and the reason for each value that it lacks."""
        valued = [
            {key: row[key] for key in _COLUMNS[:-1]} for row in self.rows if not row["reason"]
        ]
        legend = (
            "value: mean reward per row, doubly robust. low, high: 95% interval. "
            f"gain: value less that of {reports.one_line(self.control)}."
        )
        reasons = [
            reports.one_line(f"No value for {row['policy']}: {row['reason']}.")
            for row in self.rows
            if row["reason"]
        ]
        table = ["", reports.text_table(valued), "", legend] if valued else []
        return "\n".join([*self.notes, *table, *reasons])

    def plot(self) -> Figure:
        """The values of the best policies."""
        rows = self.rows[:_MOST_PLOTTED]
        figure, (panel,) = plotting.panels(size=(7.0, 1.2 + 0.3 * len(rows)))
        intervals = {
            reports.one_line(row["policy"])[:28] + " (no value)" * bool(row["reason"]): row
            for row in rows
        }
        if len(intervals) < len(rows):  # Names that differ only past the cut.
            intervals = {f"{i}. {reports.one_line(r['policy'])}": r for i, r in enumerate(rows, 1)}
        plotting.plot_intervals(
            panel,
            {name: [row[key] for key in Value._fields[:3]] for name, row in intervals.items()},
            "What each policy would have earned, with 95% intervals",
        )
        panel.set(xlabel="mean reward per row", ylim=(0.5 - len(rows), 0.5))
        return figure

    def files(self) -> dict[str, bytes]:
        """summary.csv and values.png."""
        return {
            "summary.csv": reports.csv_bytes(self.rows),
            "values.png": plotting.png_bytes(self.plot()),
        }


def evaluate(
    log: Source,
    policies: Policies = DEFAULT_POLICIES,
    *,
    arm_column: str = "arm",
    reward_column: str = "reward",
    propensity_column: str | None = None,
    context_column: str | Sequence[str] = (),
    control: str | None = None,
    minimize: bool = False,
    seed: int = 0,
) -> Evaluation:
    """Estimates the mean reward that each policy would have had on a log's rows.

    Args:
        log: A row per decision; oldest first, if a bandit made them.
        policies: Any of "logging", "even_split", "each_arm", "learned", "always:ARM",
            "choices:COLUMN", "columns:PREFIX", "chance:COLUMN", and paths of models or of tables
            with a column of probabilities per arm. A mapping gives them names of your own, and
            also takes a `Model`, probabilities by arm, an array `[K]` or `[N, K]` over the sorted
            arms, an arm per row, or a function from the contexts by column to any of those.
        arm_column: The arm that was chosen.
        reward_column: Empty where there is no reward yet.
        propensity_column: The probability that the row's arm had; by default "propensity".
        context_column: What was known before the choice: names, in a list or between commas.
        control: The policy that gains are measured from; by default the logging policy.
        minimize: Lower rewards are better.
        seed: Deals the rows into folds.
    """
    if seed < 0:
        raise InputError(f"`seed` must not be negative, as {seed} is")
    expected = Columns(arm=arm_column, reward=reward_column)
    with open_sheet(log, Columns(), expected=expected) as sheet:
        logged = read_logged(
            sheet, arm_column, reward_column, propensity_column, _split(context_column)
        )
        policies = _split(policies) if isinstance(policies, str) else policies
        targets = read_targets(policies, logged, sheet, seed)
        notes = [*sheet.notes, *_notes(logged)]
    if control is not None and control not in targets:
        raise InputError(f"`control` must be one of {listed(list(targets))}, not {control!r}")
    baseline = Target("logging") if control is None else targets[control]
    valuation = Valuation(logged, minimize, seed)
    if valuation.fit and valuation.folds.is_in_order:
        notes.append(
            "The log changes as it goes, so each row's models learn from earlier rows only."
        )
    rows = judge(valuation, targets, baseline)
    sign = 1 if minimize else -1
    rows.sort(key=lambda row: np.inf if row["reason"] else sign * row["value"])
    return Evaluation(rows, control or "the logging policy", notes)


def judge(valuation: Valuation, targets: Mapping[str, Target], control: Target) -> list[Row]:
    """A row per target, in their order."""
    rewards, rows = valuation.rewards, []
    try:
        terms = valuation.terms(control)
        baseline = valuation.value(control, terms), terms.scores(rewards)
    except Unsupported:
        baseline = None
    for name, target in targets.items():
        row: Row = dict.fromkeys(_COLUMNS) | {"policy": name, "reason": ""}
        rows.append(row)
        try:
            terms = valuation.terms(target)
            row["effective_rows"] = int(off_policy.effective_rows(terms.weights) + 1e-6)
            value = valuation.value(target, terms)
        except Unsupported as reason:
            row["reason"] = str(reason)
            continue
        row |= value._asdict()
        if baseline and target is not control and not target.kind == control.kind == "logging":
            gain = off_policy.difference(value, baseline[0], terms.scores(rewards), baseline[1])
            row |= zip(_GAIN, gain, strict=True)
    return rows


def _split(names: str | Sequence[str]) -> list[str]:
    return [
        name.strip() for name in (names.split(",") if isinstance(names, str) else names) if name
    ]


def _notes(log: Logged) -> list[str]:
    notes = [f"The log has {len(log.arms):,} rows and {len(log.names):,} arms."]
    if (is_empty := np.isnan(log.rewards)).any():
        shares = np.bincount(log.arms, is_empty) / np.bincount(log.arms)
        notes.append(
            f"{is_empty.sum():,} rows have no reward, pending or failed: up to {shares.max():.1%} "
            f"of an arm's, for {log.names[shares.argmax()]!r}. They are taken to be like the "
            "arm's other rows. If no reward means 0, write 0."
        )
    return notes
