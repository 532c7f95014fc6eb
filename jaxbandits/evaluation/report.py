"""A plot with its tables, as an experiment or an inspection hands them back."""

from collections.abc import Mapping
from typing import NamedTuple

from matplotlib.figure import Figure

from jaxbandits.evaluation.plotting import png_bytes
from jaxbandits.evaluation.reports import Rows, csv_bytes, text_table


class Report(NamedTuple):
    """What an experiment hands back: the rows to print, and its files by name."""

    rows: Rows
    files: Mapping[str, bytes]

    @classmethod
    def of(cls, name: str, figure: Figure, rows: Rows, **tables: Rows) -> "Report":
        """The report with `name`.png, `name`.csv of `rows`, and a CSV file for each table."""
        files = {f"{name}.png": png_bytes(figure), f"{name}.csv": csv_bytes(rows)}
        return cls(
            rows, files | {f"{name}_{part}.csv": csv_bytes(table) for part, table in tables.items()}
        )

    def text(self) -> str:
        """The rows as a table."""
        return text_table(self.rows)
