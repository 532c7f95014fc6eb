"""What every result with rows can do: become a data frame, and show as a table in a notebook."""

import html
import importlib
from typing import Any

from jaxbandits.core.errors import InputError
from jaxbandits.evaluation.reports import Row, Rows, cell_text

_FRAMES = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}
_MOST_SHOWN = 60


class Tabular:
    """A subclass defines `table_rows` and, if it has anything to say beside them, `remarks`."""

    def table_rows(self) -> Rows:
        """The result's main table."""
        raise NotImplementedError

    def remarks(self) -> tuple[list[str], list[str]]:
        """The lines to show above the table, and below it."""
        return [], []

    def to_frame(self, library: str = "pandas") -> Any:
        """The table in "pandas", "polars" or "pyarrow", whichever you have."""
        if library not in _FRAMES:
            raise InputError(f"`library` must be one of {', '.join(_FRAMES)}, not {library!r}")
        try:
            module = importlib.import_module(library)
        except ModuleNotFoundError as error:
            raise InputError(f"{library} is not installed: name another `library`") from error
        rows = self.table_rows()
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        return getattr(module, _FRAMES[library])(columns)

    def _repr_html_(self) -> str:
        rows, (above, below) = self.table_rows(), self.remarks()
        if len(rows) > _MOST_SHOWN:
            below = [f"The first {_MOST_SHOWN} of {len(rows):,} rows.", *below]
        lines = [_tags("th", list(rows[0]))] + [
            _tags("td", [cell_text(row[name]) for name in rows[0]]) for row in rows[:_MOST_SHOWN]
        ]
        table = "".join(f"<tr>{line}</tr>" for line in lines)
        # Notebooks would otherwise typeset whatever lies between two dollar signs.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"{_tags('p', above)}<table>{table}</table>{_tags('p', below)}</div>"
        )


class TableRows(list[Row], Tabular):
    """A list of rows that is also a table."""

    def table_rows(self) -> Rows:
        return self


def _tags(tag: str, texts: list[str]) -> str:
    return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)
