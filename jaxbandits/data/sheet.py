"""The cells of a CSV, TSV or Parquet file, handed out one typed column at a time.

DuckDB holds the cells as text and spills them to disk. Only numbers and the integer codes of
labels reach NumPy, so memory follows the number of rows and not the size of the file. Columns
are addressed by position: nothing that a user wrote becomes SQL.
"""

import glob
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.data.columns import Columns, flag, folded
from jaxbandits.data.grouping import Labels

# Left to itself DuckDB takes '#' for a comment and an apostrophe for a quote, renames duplicate
# headers, and drops leading rows of another width; padding keeps every row. The separator is
# sniffed apart, overlooking ragged rows, or else any comma in a TSV file would pass for it.
# No text stands for NULL, which thus marks the cells that a short row lacks.
_DIALECT = """header=false, null_padding=true, comment='', quote='"', escape='"'"""
_SEPARATOR = f"SELECT Delimiter FROM sniff_csv($path, {_DIALECT}, ignore_errors=true)"
_CSV = f"""read_csv($path, {_DIALECT}, delim=$separator, all_varchar=true, nullstr=chr(1),
    parallel=false, hive_partitioning=false)"""
_PARQUET = "read_parquet($path, hive_partitioning=false)"
_HEADER_SEARCH_ROWS = 50

NUMBER = r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?"
_MISSING = r"(?i)|na|n/a|#n/a|nan|null|none"
_NUMBER_LIKE = r"(?i)[-+]?\p{Sc}?([\d.,]*\d[\d.,]*(e[-+]?\d+)?|inf|infinity) ?[%\p{Sc}]?"
_DECIMAL_COMMA = r"(?i)[-+]?\d*,\d+(e[-+]?\d+)?"
TOTAL = r"(?i)\s*((grand )?totals?|sum|average):?\s*"
_THOUSANDS = r"[-+]?[1-9]\d{0,2}([.,]\d{3})+"


@contextmanager
def open_sheet(path: Path, columns: Columns, expected: Columns | None = None) -> Iterator["Sheet"]:
    """Loads the columns that are needed. Every fault inside the block names the file.

    A log or a list of candidates gives `expected` instead. Those columns help to find the header
    but may be absent. The file may have one column or no rows yet, and `refuse_totals` is left to
    the caller.
    """
    try:
        if not path.is_file():
            raise InputError("is not a regular file" if path.exists() else "no such file")
        with tempfile.TemporaryDirectory(prefix="jaxbandits-") as scratch:
            # Logs grow by appending, often from another system, and DuckDB refuses mixed line ends.
            may_mix = expected is not None and not _is_parquet(path)
            source = _copy_with_unix_line_ends(path, Path(scratch)) if may_mix else path
            settings = {"threads": "2", "temp_directory": scratch}
            with duckdb.connect(config={**settings, "autoinstall_known_extensions": False}) as db:
                db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
                yield Sheet(db, source, columns, expected)
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {error}") from error
    except duckdb.Error as error:
        raise InputError(f"{path}: {_explain(error)}") from error


class Sheet:
    """The non-blank rows under a file's header.

    Attributes:
        header: the name of each loaded column, by position.
        size: the number of rows.
    """

    def __init__(
        self, db: duckdb.DuckDBPyConnection, path: Path, columns: Columns, expected: Columns | None
    ):
        self._db = db
        is_parquet = _is_parquet(path)
        source = _PARQUET if is_parquet else _CSV
        file = {"path": glob.escape(str(path.absolute()))}
        if not path.stat().st_size:
            raise InputError("is empty")
        if is_parquet:
            header_row, names = 0, _parquet_names(db, file)
        else:
            file["separator"] = db.execute(_SEPARATOR, file).fetchall()[0][0]
            top = db.execute(f"FROM {source} LIMIT {_HEADER_SEARCH_ROWS}", file).fetchall()
            header_row, names = _find_header(top, expected or columns, expected is not None)
        self.header = dict(enumerate(names))
        wanted = self._positions(columns)
        if columns.form() != "wide":
            self.header = {position: names[position] for position in wanted}

        # Past this limit DuckDB spills to disk, except for the buffers of each column.
        db.execute(f"SET memory_limit = '{400 + 2 * len(self.header)}MB'")
        cells = [f"c{position}" for position in range(len(names))]
        last = max((position for position, name in enumerate(names) if name), default=0)
        kept = ", ".join(f"{_tidy(cells[i])} AS {cells[i]}" for i in self.header)
        db.execute(
            f"""CREATE TABLE cells AS
            SELECT file_row, {kept}, {_any_filled(cells[last + 1 :])} AS too_long,
                   {"false" if is_parquet else f"c{last} IS NULL"} AS too_short,
                   regexp_full_match(c0::VARCHAR, '{TOTAL}') AS is_total
            FROM (SELECT row_number() OVER () AS file_row, * FROM {source} AS _({",".join(cells)}))
            WHERE file_row > {header_row} AND {"true" if is_parquet else _any_filled(cells)}""",
            file,
        )
        self.size = self._one("SELECT count(*) FROM cells")[0]
        if self.size or expected is None:
            self._check_rows(f"row {header_row}: {_listed(names[: last + 1])}")
        if expected is None:
            self.refuse_totals()
        self.header = {
            position: name
            for position, name in self.header.items()
            if name or (self.size and self.share(position, "") < 1)
        }

    def find(self, name: str, role: str = "") -> int:
        """The position of a column. Case and surrounding spaces count only to break a tie."""
        matches = [i for i, found in self.header.items() if folded(found) == folded(name)]
        matches = [i for i in matches if self.header[i] == name.strip()] or matches
        if len(matches) == 1:
            return matches[0]
        raise InputError(
            f"{flag(role)}: {len(matches) or 'no'} columns are named {name!r}; "
            f"the header has {_listed(list(self.header.values()))}"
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

    def _positions(self, columns: Columns) -> list[int]:
        """The named columns, none of which may play two roles that exclude each other."""
        roles: dict[int, str] = {}
        for role, name in columns.named():
            first = roles.setdefault(self.find(name, role), role)
            is_outcome = first in ("reward", "successes")
            if first != role and (is_outcome or role in ("arm", "reward", "successes", "trials")):
                raise InputError(f"{flag(first)} and {flag(role)} both name the column {name!r}")
        return list(roles)

    def _check_rows(self, header: str) -> None:
        if not self.size:
            raise InputError("has no rows under its header")
        ragged, too_long = self._one(
            """SELECT min(file_row), arg_min(too_long, file_row) FROM cells
            WHERE too_long OR too_short"""
        )
        if ragged:
            comparison = "more" if too_long else "fewer"
            raise InputError(f"row {ragged} has {comparison} cells than the header ({header})")

    def _matches(self, columns: Sequence[int], pattern: str) -> np.ndarray:
        return self._array(f"SELECT {_is(pattern)} FROM {_cells(columns)}")

    def _one(self, query: str) -> tuple:
        return self._db.execute(query).fetchall()[0]

    def _array(self, query: str) -> np.ndarray:
        (column,) = self._db.execute(query).fetchnumpy().values()
        return np.asarray(column)


def _find_header(top: list[tuple], wanted: Columns, may_be_list: bool) -> tuple[int, list[str]]:
    """(row number, names). Above the header, a title fills one cell or lacks the wanted names."""
    rows = [(row, [(cell or "").strip() for cell in cells]) for row, cells in enumerate(top, 1)]
    if not any(any(names) for _, names in rows):
        raise InputError("is empty")
    keys = {folded(name) for _, name in wanted.named()}
    candidates = [
        (row, names) for row, names in rows if sum(map(bool, names)) > 1 or folded(names[0]) in keys
    ]
    if not candidates and may_be_list:
        return next((row, names) for row, names in rows if any(names))
    if not candidates:
        raise InputError(
            "reads as one column: every row needs the same number of cells, "
            "separated by commas, semicolons or tabs"
        )
    return max(candidates, key=lambda candidate: len(keys & set(map(folded, candidate[1]))))


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def _copy_with_unix_line_ends(path: Path, folder: Path) -> Path:
    copy = folder / "copy.csv"
    # Latin-1 passes every other byte through unchanged.
    with (
        path.open(encoding="latin-1") as old,
        copy.open("w", encoding="latin-1", newline="") as new,
    ):
        shutil.copyfileobj(old, new)
    return copy


def _parquet_names(db: duckdb.DuckDBPyConnection, file: dict[str, str]) -> list[str]:
    """Top-level column names as stored: a query's own result has duplicates renamed."""
    schema = db.execute("SELECT name, num_children FROM parquet_schema($path)", file).fetchall()
    names, nested = [], 0
    for name, children in schema[1:]:
        if not nested:
            names.append(name.strip())
        nested = max(nested - 1, 0) + (children or 0)
    return names


def _tidy(cell: str) -> str:
    """SQL for a cell's text, the same whichever system saved it."""
    return f"coalesce(trim(nfc_normalize(replace({cell}::VARCHAR, e'\\r\\n', e'\\n'))), '')"


def _any_filled(cells: Sequence[str]) -> str:
    return f"trim(concat({', '.join(cells)})) != ''" if cells else "false"


def _cells(columns: Sequence[int]) -> str:
    """SQL for these columns' cells, row by row, as one column `cell`."""
    names = ", ".join(f"c{column}" for column in columns)
    return f"(SELECT {names if len(columns) == 1 else f'unnest([{names}])'} AS cell FROM cells)"


def _is(pattern: str) -> str:
    return f"regexp_full_match(cell, '{pattern}')"


def _listed(names: Sequence[str], limit: int = 12) -> str:
    return ", ".join(repr(name[:40]) for name in names[:limit]) + ", ..." * (len(names) > limit)


def _explain(error: duckdb.Error) -> str:
    """DuckDB's advice runs to a page, about options that users cannot set here."""
    message = str(error)
    if "not utf-8" in message.lower():
        return "is not UTF-8 text: save it as CSV in UTF-8, or as Parquet named *.parquet"
    if "when sniffing" in message:
        return "is not readable as CSV: look for an unclosed or stray quote, or mixed line ends"
    if line := re.search(r"CSV Error on Line: (\d+)", message):
        cause = re.split(r"\s*Possible (?:fixes|Solution)", message)[0].splitlines()[-1]
        return f"line {line[1]}: {cause[:200]}"
    return message.splitlines()[0]
