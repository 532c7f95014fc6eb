"""A file's cells, handed out one typed column at a time.

DuckDB holds the cells as text and spills them to disk. Only numbers and the integer codes of
labels reach NumPy, so memory follows the number of rows and not the size of the file. Columns
are addressed by position: nothing that a user wrote becomes SQL.
"""

from collections.abc import Sequence

import duckdb
import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.data.columns import argument
from jaxbandits.data.grouping import Labels
from jaxbandits.data.names import folded

NUMBER = r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?"
_MISSING = r"(?i)|na|n/a|#n/a|nan|null|none"
_FAILED = r"(?i)failed|error|crash(ed)?|timeout|timed out"
_NUMBER_LIKE = r"(?i)[-+]?\p{Sc}?([\d.,]*\d[\d.,]*(e[-+]?\d+)?|inf|infinity) ?[%\p{Sc}]?"
_DECIMAL_COMMA = r"(?i)[-+]?\d*,\d+(e[-+]?\d+)?"
TOTAL = r"(?i)\s*((grand )?totals?|sum|average):?\s*"
_THOUSANDS = r"[-+]?[1-9]\d{0,2}([.,]\d{3})+"


class Sheet:
    """The non-blank rows under a file's header.

    Attributes:
        header: the name of each loaded column, by position.
        size: the number of rows.
    """

    def __init__(self, db: duckdb.DuckDBPyConnection, header: dict[int, str]) -> None:
        self._db, self.header, self.size = db, header, 0
        self.notes: tuple[str, ...] = ()

    def find(self, name: str, role: str = "") -> int:
        """The position of a column. Case and surrounding spaces count only to break a tie."""
        matches = [i for i, found in self.header.items() if folded(found) == folded(name)]
        matches = [i for i in matches if self.header[i] == name.strip()] or matches
        if len(matches) == 1:
            return matches[0]
        raise InputError(
            f"{argument(role)}: {len(matches) or 'no'} columns are named {name!r}; "
            f"the header has {listed(list(self.header.values()))}"
        )

    def has(self, name: str | None) -> bool:
        """Whether any column goes by this name."""
        return name is not None and folded(name) in map(folded, self.header.values())

    def labels(self, column: int, *, allow_empty: bool = False) -> Labels:
        """The column as text, exactly as written."""
        self._db.execute(
            f"""CREATE OR REPLACE TABLE levels AS
            SELECT c{column}, (row_number() OVER (ORDER BY c{column}) - 1)::INTEGER AS code
            FROM (SELECT DISTINCT c{column} FROM cells)"""
        )
        names = self._array(f"SELECT c{column} FROM levels ORDER BY code")
        codes = self._array(
            f"SELECT code FROM cells JOIN levels USING (c{column}) ORDER BY file_row"
        )
        if not allow_empty and names[0] == "":
            self.refuse(codes == 0, [column], "")
        return Labels(names, codes)

    def numbers(self, columns: Sequence[int], *, allow_empty: bool = False) -> np.ndarray:
        """`[size, len(columns)]` finite numbers, with NaN for the empty cells if allowed."""
        cells = _cells(columns)
        # 1,234 alone could be either; 0,25 or 1,5 beside it, and no point, settles the matter.
        (decimal_comma,) = self._one(
            f"""SELECT bool_or({_is(_DECIMAL_COMMA)} AND NOT {_is(_THOUSANDS)})
                   AND NOT bool_or(contains(cell, '.')) FROM {cells}"""
        )
        text = "replace(cell, ',', '.')" if decimal_comma else "cell"
        number = f"if(contains(cell, '_'), NULL, try_cast({text} AS DOUBLE))"  # 1_2 is not 12.
        values = self._array(f"SELECT coalesce({number}, 'nan') FROM {cells}")
        bad = ~np.isfinite(values)
        if bad.any():
            if allow_empty:
                bad &= ~self._matches(columns, _MISSING)
            self.refuse(
                bad & self._matches(columns, rf"{_THOUSANDS}([.,]\d+)?|{_DECIMAL_COMMA}"),
                columns,
                "is ambiguous: write numbers with a decimal point and no thousands separator",
            )
            self.refuse(bad, columns, "is not a finite number")
        return values.reshape(self.size, len(columns))

    def counts(self, column: int, *, allow_empty: bool = False) -> np.ndarray:
        """The column as numbers, where 3.000 might mean three thousand."""
        self.refuse(
            self._matches([column], _THOUSANDS),
            [column],
            "is ambiguous: write counts as whole numbers with no thousands separator",
        )
        return self.numbers([column], allow_empty=allow_empty)[:, 0]

    def take_failures(self, column: int) -> np.ndarray:
        """Marks the cells that say that a pull failed, and empties them."""
        failed = self._matches([column], _FAILED)
        if failed.any():
            self._db.execute(
                f"UPDATE cells SET c{column} = '' WHERE regexp_full_match(c{column}, '{_FAILED}')"
            )
        return failed

    def rewards(self, column: int) -> np.ndarray:
        """The column as numbers, where true and false stand for 1 and 0, and NaN for none."""
        if self.share(column, f"(?i)true|false|{_MISSING}") == 1:
            is_true = self._matches([column], "(?i)true")
            return np.where(self._matches([column], _MISSING), np.nan, is_true)
        return self.numbers([column], allow_empty=True)[:, 0]

    def times(self, column: int) -> np.ndarray:
        """The column's numbers, or its dates as days since 1970."""
        if self.share(column, NUMBER) > 0.5:
            return self.numbers([column])[:, 0]
        # Only a date that starts with a four-digit year has a single reading.
        date = "if(regexp_full_match(cell, '\\d{4}-\\d\\d'), cell || '-01', cell)"
        seconds = self._array(
            f"""SELECT coalesce(if(regexp_matches(cell, '^\\d{{4}}\\D'),
                epoch(try_cast({date} AS TIMESTAMPTZ)), NULL), 'nan') FROM {_cells([column])}"""
        )
        self.refuse(
            np.isnan(seconds),
            [column],
            "is not an unambiguous time: write a number, 2024-01-31 or 2024-01-31 14:05:00",
        )
        return seconds / 86_400

    def feature(self, column: int) -> np.ndarray | Labels:
        """The column as numbers or, if it holds words or codes such as 007, as labels."""
        filled = 1 - self.share(column, _MISSING)
        # A stray word among numbers is a fault to report, not a sign of categories.
        if self.share(column, _NUMBER_LIKE) >= 0.9 * filled and not self.share(column, r"0\d+"):
            return self.numbers([column], allow_empty=True)[:, 0]
        return self.labels(column, allow_empty=True)

    def is_text(self, column: int) -> bool:
        """Whether most of the column is neither a number nor missing."""
        return self.share(column, f"{_MISSING}|{_NUMBER_LIKE}") < 0.5

    def share(self, column: int, pattern: str) -> float:
        """The fraction of the column's cells that match a regular expression in full."""
        return self._one(f"SELECT avg({_is(pattern)}::INTEGER) FROM {_cells([column])}")[0]

    def refuse_totals(self) -> None:
        """Raises if the last row, and no other, starts with a word such as Total."""
        last, total = self._one("SELECT max(file_row), min(file_row) FILTER (is_total) FROM cells")
        if total is not None and total == last:
            raise InputError(f"row {last} looks like a row of totals: remove it")

    def refuse(
        self, bad: np.ndarray, columns: Sequence[int], problem: str, if_empty: str = "is empty"
    ) -> None:
        """Raises for the first cell marked in `bad`, which is `[size, len(columns)]` or flat."""
        if bad.any():
            index, which = divmod(int(bad.argmax()), len(columns))
            column = columns[which]
            row, cell = self._one(f"SELECT file_row, c{column} FROM cells LIMIT 1 OFFSET {index}")
            fault = f"{cell[:60]!r} {problem}" if cell else f"the cell {if_empty}"
            raise InputError(f"row {row}, column {self.header[column]!r}: {fault}")

    def _matches(self, columns: Sequence[int], pattern: str) -> np.ndarray:
        return self._array(f"SELECT {_is(pattern)} FROM {_cells(columns)}")

    def _one(self, query: str) -> tuple:
        return self._db.execute(query).fetchall()[0]

    def _array(self, query: str) -> np.ndarray:
        (column,) = self._db.execute(query).fetchnumpy().values()
        return np.asarray(column)


def _cells(columns: Sequence[int]) -> str:
    """SQL for these columns' cells, row by row, as one column `cell`."""
    names = ", ".join(f"c{column}" for column in columns)
    return f"(SELECT {names if len(columns) == 1 else f'unnest([{names}])'} AS cell FROM cells)"


def _is(pattern: str) -> str:
    return f"regexp_full_match(cell, '{pattern}')"


def listed(names: Sequence[str], limit: int = 12) -> str:
    """The first few names, for a message."""
    return ", ".join(repr(name[:40]) for name in names[:limit]) + ", ..." * (len(names) > limit)
