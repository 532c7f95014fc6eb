"""Loading a CSV, TSV or Parquet file into a `Sheet`: its dialect, its header and its rows."""

import glob
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from jaxbandits.core.errors import InputError
from jaxbandits.data.columns import Columns, argument
from jaxbandits.data.names import folded
from jaxbandits.data.sheet import TOTAL, Sheet, listed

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
Source = str | os.PathLike


@contextmanager
def open_sheet(
    source: Source, columns: Columns, expected: Columns | None = None
) -> Iterator[Sheet]:
    """Loads the columns that are needed. Every fault inside the block names the file.

    A log or a list of candidates gives `expected` instead. Those columns help to find the header
    but may be absent. The file may have one column or no rows yet, and `refuse_totals` is left to
    the caller.
    """
    path = Path(source).expanduser()
    try:
        if not path.is_file():
            raise InputError("is not a regular file" if path.exists() else "no such file")
        with tempfile.TemporaryDirectory(prefix="jaxbandits-") as scratch:
            # Logs grow by appending, often from another system, and DuckDB refuses mixed line ends.
            may_mix = expected is not None and not _is_parquet(path)
            copy = _copy_with_unix_line_ends(path, Path(scratch)) if may_mix else path
            settings = {"threads": "2", "temp_directory": scratch}
            with duckdb.connect(config={**settings, "autoinstall_known_extensions": False}) as db:
                db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
                yield _load(db, copy, columns, expected)
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {error}") from error
    except duckdb.Error as error:
        raise InputError(f"{path}: {_explain(error)}") from error


def _load(
    db: duckdb.DuckDBPyConnection, path: Path, columns: Columns, expected: Columns | None
) -> Sheet:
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
    sheet = Sheet(db, dict(enumerate(names)))
    wanted = _positions(sheet, columns)
    if columns.form() != "wide":
        sheet.header = {position: names[position] for position in wanted}

    # Past this limit DuckDB spills to disk, except for the buffers of each column.
    db.execute(f"SET memory_limit = '{400 + 2 * len(sheet.header)}MB'")
    cells = [f"c{position}" for position in range(len(names))]
    last = max((position for position, name in enumerate(names) if name), default=0)
    kept = ", ".join(f"{_tidy(cells[i])} AS {cells[i]}" for i in sheet.header)
    ((sheet.size,),) = db.execute(
        f"""CREATE TABLE cells AS
        SELECT file_row, {kept}, {_any_filled(cells[last + 1 :])} AS too_long,
               {"false" if is_parquet else f"c{last} IS NULL"} AS too_short,
               regexp_full_match(c0::VARCHAR, '{TOTAL}') AS is_total
        FROM (SELECT row_number() OVER () AS file_row, * FROM {source} AS _({",".join(cells)}))
        WHERE file_row > {header_row} AND {"true" if is_parquet else _any_filled(cells)}""",
        file,
    ).fetchall()
    ((ragged, too_long),) = db.execute(
        "SELECT min(file_row), arg_min(too_long, file_row) FROM cells WHERE too_long OR too_short"
    ).fetchall()
    if ragged:
        raise InputError(
            f"row {ragged} has {'more' if too_long else 'fewer'} cells than the header "
            f"(row {header_row}: {listed(names[: last + 1])})"
        )
    if expected is None:
        if not sheet.size:
            raise InputError("has no rows under its header")
        sheet.refuse_totals()
    sheet.header = {
        position: name
        for position, name in sheet.header.items()
        if name or (sheet.size and sheet.share(position, "") < 1)
    }
    return sheet


def _positions(sheet: Sheet, columns: Columns) -> list[int]:
    """The named columns, none of which may play two roles that exclude each other."""
    roles: dict[int, str] = {}
    for role, name in columns.named():
        first = roles.setdefault(sheet.find(name, role), role)
        is_outcome = first in ("reward", "successes")
        if first != role and (
            is_outcome or role in ("arm", "reward", "successes", "trials", "total")
        ):
            raise InputError(
                f"{argument(first)} and {argument(role)} both name the column {name!r}"
            )
    return list(roles)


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
