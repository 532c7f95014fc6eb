"""What to pull next and why, as text, a file, a table or a plot."""

import dataclasses
from typing import TYPE_CHECKING

from jaxbandits.evaluation.reports import Row, Rows
from jaxbandits.live.answer import MOST_PLOTTED, Answer, arm_panels
from jaxbandits.live.beliefs import DRAWS

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True)
class Decision(Answer):
    """What `decide` returns.

    Attributes:
        rule: The rule that chose.
        pulls: The next pulls by arm, first choice first. Empty once exact trials have tried all.
        rows: One per arm on offer: its share of `pulls`, and `Bandit.summary`.
        not_offered: Items of the log that are not among the candidates.
        notes: How each input was read, and what else a reader should know.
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

    @property
    def keep(self) -> str | None:
        """For the goal "best", the arm to keep if the trials ended now."""
        return next((row["arm"] for row in self.rows if row.get("keep")), None)

    @property
    def gain(self) -> float | None:
        """For that goal, by how much the first of `pulls` is expected to better the kept arm."""
        return self.rows[0].get("gain") if self.pulls or self.keep is None else 0.0

    def printed_rows(self) -> Rows:
        return [{k: v for k, v in row.items() if k not in ("verdict", "keep")} for row in self.rows]

    def remarks(self) -> tuple[list[str], list[str]]:
        below = [
            f"Rule: {self.rule}. low, high: 90% interval. "
            f"p_best: standard error at most {0.5 / DRAWS**0.5:.3f}."
        ]
        has_rewards = any(row["pulls"] for row in self.rows)
        if not has_rewards:
            below.append("No arm on offer has a reward yet.")
        if self.not_offered:
            count, example = len(self.not_offered), self.not_offered[0]
            below.append(f"Items in the log but not on offer: {count:,}, such as {example!r}.")
        if self.keep is not None:
            below.append(f"Keep{' so far' if self.pulls else ''}: {self.keep}")
        if self.gain is not None and self.pulls and has_rewards:
            arm = self.rows[0]["arm"]
            below.append(f"One trial of {arm} is expected to better that by {self.gain:.3g}.")
        below += [f"Verdict: {self.verdict}"] * bool(self.verdict)
        return [*self.notes, self._heading()], below

    def _heading(self) -> str:
        total = sum(self.pulls.values())
        if total == 1:
            return f"Next arm: {next(iter(self.pulls))}"
        return f"Next {total:,} pulls:" if total else "No next arm."

    def record(self) -> dict[str, object]:
        return {
            "rule": self.rule,
            "next": self.pulls,
            "arms": self.rows,
            "not_offered": self.not_offered,
            "notes": self.notes,
            "verdict": self.verdict,
            "keep": self.keep,
            "gain": self.gain,
        }

    def plot(self) -> Figure:
        """The leading arms' means with their intervals, and their chances of being best."""
        rows = self.rows[:MOST_PLOTTED]
        names, mean, low, high, best = (
            [row[name] for row in rows] for name in ("arm", "mean", "low", "high", "p_best")
        )
        title = "Orange arms are pulled next" if self.pulls else "Every arm has been tried"
        figure, (means, chances) = arm_panels(2, names, title, len(self.rows))
        places, colours = range(len(rows)), ["C1" if row["next"] else "C0" for row in rows]
        means.hlines(places, low, high, colours)
        means.scatter(mean, places, c=colours, zorder=3)
        means.set(xlabel="mean reward, with its 90% interval")
        chances.barh(places, best, 0.6, color=colours)
        chances.set(xlabel="chance of being best", xlim=(0, 1))
        return figure
