"""A plot with its tables, as an experiment or an inspection hands them back."""

import dataclasses
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from jaxbandits.evaluation.plotting import png_bytes
from jaxbandits.evaluation.reports import Rows, csv_bytes, text_table
from jaxbandits.evaluation.tables import Tabular


@dataclasses.dataclass(frozen=True)
class Report(Tabular):
    """What an experiment hands back: the rows to print, its files by name, and any notes."""

    rows: Rows
    files: Mapping[str, bytes] = dataclasses.field(repr=False)
    figure: Figure
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, name: str, figure: Figure, rows: Rows, **tables: Rows) -> Report:
        """The report with `name`.png, `name`.csv of `rows`, and a CSV file for each table."""
        files = {f"{name}.png": png_bytes(figure), f"{name}.csv": csv_bytes(rows)}
        files |= {f"{name}_{part}.csv": csv_bytes(table) for part, table in tables.items()}
        return cls(rows, files, figure)

    def table_rows(self) -> Rows:
        return self.rows

    def remarks(self) -> tuple[list[str], list[str]]:
        return list(self.notes), []

    def text(self) -> str:
        """The notes, and the rows as a table."""
        return "\n".join([*self.notes, text_table(self.rows)])

    def plot(self) -> Figure:
        """The figure."""
        return self.figure
