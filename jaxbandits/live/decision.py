"""One whole decision from files, as `jaxbandits decide` makes it."""

import dataclasses
import json
from pathlib import Path

from jaxbandits.core.errors import InputError
from jaxbandits.data.columns import Columns
from jaxbandits.evaluation import reports
from jaxbandits.evaluation.reports import Row
from jaxbandits.live import log
from jaxbandits.live.bandit import Bandit
from jaxbandits.live.beliefs import DRAWS


@dataclasses.dataclass(frozen=True)
class Decision:
    """What to pull next, and why.

    Attributes:
        rule: The rule that chose.
        pulls: The next pulls by arm, first choice first.
        rows: One per arm on offer: its share of `pulls`, and `Bandit.summary`.
        not_offered: Items of the log that are not among the candidates.
        notes: On how the log was read.
    """

    rule: str
    pulls: dict[str, int]
    rows: list[Row]
    not_offered: list[str]
    notes: list[str]

    @property
    def verdict(self) -> str | None:
        """To stop and keep an arm, or to go on; None if no tolerance was given."""
        return self.rows[0].get("verdict")

    def render(self, form: str) -> str:
        """As "text", "csv" or "json"."""
        if form == "csv":
            return reports.csv_bytes(self.rows).decode()
        if form == "json":
            record = {
                "rule": self.rule,
                "next": self.pulls,
                "arms": self.rows,
                "not_offered": self.not_offered,
                "notes": self.notes,
                "verdict": self.verdict,
            }
            return json.dumps(record, indent=2, ensure_ascii=False) + "\n"
        total = sum(self.pulls.values())
        heading = (
            f"Next arm: {reports.one_line(next(iter(self.pulls)))}"
            if total == 1
            else f"Next {total:,} pulls:"
        )
        table = [{k: v for k, v in row.items() if k != "verdict"} for row in self.rows]
        lines = [
            *(heading, "", reports.text_table(table), ""),
            f"Rule: {self.rule}. low, high: 90% interval. "
            f"p_best: standard error at most {0.5 / DRAWS**0.5:.3f}.",
        ]
        if not any(row["pulls"] for row in self.rows):
            lines.append("No arm on offer has a reward yet.")
        if self.not_offered:
            count, example = len(self.not_offered), self.not_offered[0]
            lines.append(f"Items in the log but not on offer: {count:,}, such as {example!r}.")
        lines += self.notes + [f"Verdict: {reports.one_line(v)}" for v in [self.verdict] if v]
        return "\n".join(lines) + "\n"


def decide(
    bandit: Bandit,
    *,
    log_file: str | Path | None = None,
    candidates: str | Path | None = None,
    columns: Columns | None = None,
    task: str | None = None,
    batch_size: int = 1,
    top: int | None = None,
    propensities: bool = False,
    conversion_window: float | None = None,
    control: str | None = None,
    tolerance: float | None = None,
) -> Decision:
    """Reads the files into a fresh bandit, and chooses.

    Args:
        bandit: Holds the prior, the rule and the horizon.
        log_file: The rewards so far; a row with no reward is a pending pull.
        candidates: The arms on offer, with their features. By default all that are known.
        columns: Names that differ from the training table's; an empty name drops the role.
        task: The one task to read, from a log of several.
        batch_size: The pulls to assign.
        top: Chooses this many different arms instead.
        propensities: Draws at random, and gives each arm's probability.
        conversion_window: An empty reward is 0 once it is this old. All younger rows are pending.
        control: See `Bandit.summary`.
        tolerance: Likewise.
    """
    if top is not None and (propensities or batch_size != 1):
        raise InputError("`top` cannot be combined with `batch_size` or `propensities`")
    columns = columns or Columns()
    offered = None if candidates is None else log.read_candidates(bandit, candidates, columns)
    notes = (
        [] if log_file is None else log.read_log(bandit, log_file, columns, task, conversion_window)
    )
    if not bandit.arms:
        raise InputError("there are no items to choose from: list them with `candidates`")

    rows, shares = bandit.summary(offered, control=control, tolerance=tolerance), None
    if propensities:
        pulls, shares = bandit.choose_batch_with_propensities(batch_size, offered)
    elif top is not None:
        pulls = dict.fromkeys(bandit.choose_top(top, offered), 1)
    elif batch_size == 1:
        pulls = {bandit.choose(offered): 1}
    else:
        pulls = bandit.choose_batch(batch_size, offered)
    pulls = dict(sorted(pulls.items(), key=lambda pair: -pair[1]))
    place = {arm: index for index, arm in enumerate(pulls)}
    rows = [
        {
            "arm": row["arm"],
            "next": pulls.get(row["arm"], 0),
            **row,
            **({"propensity": shares[row["arm"]]} if shares else {}),
        }
        for row in sorted(rows, key=lambda row: (place.get(row["arm"], len(place)), -row["p_best"]))
    ]
    is_listed = offered is None or bandit.model.encoding.arm_names
    not_offered = [] if is_listed else sorted(set(bandit.arms) - set(offered or ()))
    return Decision("thompson" if propensities else bandit.rule, pulls, rows, not_offered, notes)
