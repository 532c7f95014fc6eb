"""What the results of `decide` share: rows and remarks, as text, CSV or JSON."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jaxbandits.evaluation import reports
from jaxbandits.evaluation.reports import Row, Rows
from jaxbandits.evaluation.tables import Tabular

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PLOTTED = 25
_LONGEST_LABEL = 40


class Answer(Tabular):
    """A subclass has `rows`, and defines `record` and `remarks`."""

    rows: list[Row]

    def table_rows(self) -> Rows:
        return self.rows

    def printed_rows(self) -> Rows:
        """The rows, without any columns that the remarks stand for."""
        return self.rows

    def record(self) -> dict[str, object]:
        """All of it, in plain values."""
        raise NotImplementedError

    def render(self, form: str) -> str:
        """As "text", "csv" or "json"."""
        if form == "csv":
            return reports.csv_bytes(self.rows).decode()
        if form == "json":
            return json.dumps(self.record(), indent=2, ensure_ascii=False) + "\n"
        above, below = (map(reports.one_line, lines) for lines in self.remarks())
        return "\n".join([*above, "", reports.text_table(self.printed_rows()), "", *below, ""])


def arm_panels(
    count: int, names: Sequence[str], title: str, arms: int
) -> tuple[Figure, Sequence[Axes]]:
    """`count` panels with a line for each name, from the top, out of so many `arms`."""
    from jaxbandits.evaluation import plotting  # Matplotlib would slow every decision down.

    figure, axes = plotting.panels(1, count, size=(4.2, 1.2 + 0.28 * len(names)))
    for panel in axes:
        panel.set(ylim=(len(names) - 0.5, -0.5), yticks=[])
    labels = [reports.one_line(name)[:_LONGEST_LABEL] for name in names]
    axes[0].set_yticks(range(len(names)), labels, parse_math=False)
    shown = f"; {len(names)} of {arms:,} arms" * (len(names) < arms)
    figure.suptitle(title + shown, fontsize="medium")
    return figure, axes
