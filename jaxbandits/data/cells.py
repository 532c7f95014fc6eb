"""A table's cells as text, and the queries on them.

DuckDB holds the cells and spills them to disk. Only numbers and the integer codes of labels reach
NumPy, so memory follows the number of rows and not the size of the file. Columns are addressed by
position: nothing that a user wrote becomes SQL.
"""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence

import duckdb
import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.data.columns import argument
from jaxbandits.data.grouping import Labels
from jaxbandits.data.names import folded

_MOST_SHAPES = 2000


class Cells:
    """The non-blank rows under a header.

    Attributes:
        header: The name of each loaded column, by position.
        size: The number of rows.
        origin: The source and its form, in words.
        left_out: The rows and columns that were, in words.
        remarks: Sentences on what else was not taken as written.
    """

    def __init__(self, db: duckdb.DuckDBPyConnection, header: dict[int, str]) -> None:
        self._db, self.header, self.size, self.origin = db, header, 0, ""
        self._width = max((i + 1 for i, name in header.items() if name), default=0)
        self.left_out: list[str] = []
        self.remarks: list[str] = []
        self._examples: dict[int, Counter[str]] = {}
        self._texts: dict[int, Labels] = {}
        self._numbers: dict[int, np.ndarray] = {}

    @property
    def notes(self) -> tuple[str, ...]:
        """A line on how the source was read, then the remarks."""
        size = f"{counted(self.size, 'row')}, {counted(self._width, 'column')}"
        left_out = f" Left out {'; '.join(self.left_out)}." * bool(self.left_out)
        return f"Read {self.origin}: {size}.{left_out}", *dict.fromkeys(self.remarks)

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
        if column not in self._texts:
            self._texts[column] = self._labels(f"c{column}")
        labels = self._texts[column]
        if not allow_empty and labels.names[0] == "":
            self.refuse(labels.codes == 0, [column], "")
        return labels

    def share(self, column: int, pattern: str) -> float:
        """The fraction of the column's cells that match a regular expression in full."""
        return self._one(f"SELECT avg({_is(pattern)}::INTEGER) FROM {_cells([column])}")[0]

    def drop(self, rows: np.ndarray, what: str) -> None:
        """Leaves out the marked rows, which the notes call `what`."""
        file_rows = self._array("SELECT file_row FROM cells")[rows]
        self._delete("file_row IN (SELECT unnest(?))", [file_rows.tolist()], what)

    def drop_stray_lines(self) -> None:
        """Leaves out closing remarks, and the headers of files that were joined end to end."""
        last_row = "(SELECT max(file_row) FROM cells WHERE NOT is_remark)"
        self._delete(f"is_remark AND file_row > {last_row}", [], "below the table")
        if len(first := dict(itertools.islice(self.header.items(), 8))) > 1:
            condition = " AND ".join(f"ltrim(c{i}, chr(65279)) = ?" for i in first)
            self._delete(condition, list(first.values()), "repeating the header")

    def cell(self, index: int, column: int) -> tuple[int, str]:
        """(row number in the file, text)."""
        return self._one(f"SELECT file_row, c{column} FROM cells LIMIT 1 OFFSET {index}")

    def refuse(
        self, bad: np.ndarray, columns: Sequence[int], problem: str, if_empty: str = "is empty"
    ) -> None:
        """Raises for the first cell marked in `bad`, which is `[size, len(columns)]` or flat."""
        if bad.any():
            index, which = divmod(int(bad.argmax()), len(columns))
            row, cell = self.cell(index, columns[which])
            fault = f"{cell[:60]!r} {problem}" if cell else f"the cell {if_empty}"
            raise InputError(f"row {row}, column {self.header[columns[which]]!r}: {fault}")

    def _find_examples(self, columns: Sequence[int]) -> None:
        """Counts each column's cells by their shape, under the least and the greatest of each.

        Cells have one shape if they differ only in their digits, so a few stand for millions.
        """
        if not (columns := [column for column in columns if column not in self._examples]):
            return
        owner = f"unnest({columns})" if len(columns) > 1 else columns[0]
        shapes = self._db.execute(
            f"""SELECT owner, min(cell), max(cell), count(*)
            FROM (SELECT {owner} AS owner, {_cell(columns)} AS cell FROM cells)
            GROUP BY owner, strlen(cell), instr(cell, '.'), cell < '0', ends_with(cell, '000'),
                if(try_cast(cell AS DOUBLE) IS NULL OR contains(cell, '_'),
                   translate(cell, '012345678', '999999999'), '')
            QUALIFY row_number() OVER (PARTITION BY owner ORDER BY count(*) DESC, min(cell))
                <= {_MOST_SHAPES}
            ORDER BY count(*) DESC, min(cell)"""
        ).fetchall()
        self._examples |= {column: Counter() for column in columns}
        for column, least, greatest, count in shapes:
            self._examples[column].update({greatest: 0} | {least: count})

    def _share_of(self, column: int, test: Callable[[str], object]) -> float:
        """The fraction of the cells whose shape passes."""
        self._find_examples([column])
        passed = sum(count for cell, count in self._examples[column].items() if test(cell))
        return passed / max(self.size, 1)

    def _evaluated(self, columns: Sequence[int], number: str) -> np.ndarray:
        """SQL for a `number` from a `cell`, for these columns row by row; NaN for NULL."""
        return self._array(f"SELECT coalesce({number}, 'nan') FROM {_cells(columns)}")

    def _mapped(self, columns: Sequence[int], number: Callable[[str], float]) -> np.ndarray:
        """The same for a function in Python."""
        result = self._db.execute(f"FROM {_cells(columns)}")
        rows = itertools.chain.from_iterable(iter(lambda: result.fetchmany(2**14), []))
        return np.fromiter((number(cell) for (cell,) in rows), float)

    def _replace(self, column: int, pattern: str, text: str) -> None:
        """Where a cell matches, by SQL for a `text` from the `cell`."""
        query = f"UPDATE cells SET cell = {text} WHERE {_is(pattern)}"
        self._db.execute(re.sub(r"\bcell\b", f"c{column}", query))
        for known in (self._examples, self._texts, self._numbers):
            known.pop(column, None)

    def _first(self, column: int) -> list[str]:
        return self._array(f"SELECT c{column} FROM cells WHERE c{column} != '' LIMIT 200").tolist()

    def _labels(self, text: str) -> Labels:
        self._db.execute(
            f"""CREATE OR REPLACE TABLE levels AS
            SELECT level, (row_number() OVER (ORDER BY level) - 1)::INTEGER AS code
            FROM (SELECT DISTINCT {text} AS level FROM cells)"""
        )
        return Labels(
            self._array("SELECT level FROM levels ORDER BY code"),
            self._array(f"SELECT code FROM cells JOIN levels ON level = {text} ORDER BY file_row"),
        )

    def _delete(self, condition: str, values: list, what: str) -> None:
        ((count,),) = self._db.execute(f"DELETE FROM cells WHERE {condition}", values).fetchall()
        if count:
            self.size, self._examples, self._texts, self._numbers = self.size - count, {}, {}, {}
            self.left_out.append(f"{counted(count, 'row')} {what}")

    def _remark(self, column: int, remark: str) -> None:
        self.remarks.append(f"Column {self.header[column]!r}: {remark}.")

    def _refuse_text(self, column: int, text: str, problem: str) -> None:
        marks = self._db.execute(f"SELECT c{column} = ? AS marks FROM cells", [text]).fetchnumpy()
        self.refuse(np.asarray(marks["marks"]), [column], problem)

    def _matches(self, columns: Sequence[int], pattern: str) -> np.ndarray:
        return self._array(f"SELECT {_is(pattern)} FROM {_cells(columns)}")

    def _one(self, query: str) -> tuple:
        return self._db.execute(query).fetchall()[0]

    def _array(self, query: str) -> np.ndarray:
        (column,) = self._db.execute(query).fetchnumpy().values()
        return np.asarray(column)


def _cell(columns: Sequence[int]) -> str:
    """SQL for these columns' cells, row by row."""
    names = ", ".join(f"c{column}" for column in columns)
    return names if len(columns) == 1 else f"unnest([{names}])"


def _cells(columns: Sequence[int]) -> str:
    return f"(SELECT {_cell(columns)} AS cell FROM cells)"


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _is(pattern: str) -> str:
    return f"regexp_full_match(cell, '{pattern}')"


def listed(names: Sequence[str], limit: int = 12) -> str:
    """The first few names, for a message."""
    return ", ".join(repr(name[:40]) for name in names[:limit]) + ", ..." * (len(names) > limit)
