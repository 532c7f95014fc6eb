"""From a file or a data frame to a `Sheet`: its header, and the rows under it."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from jaxbandits.core.errors import InputError
from jaxbandits.data.cells import counted, listed
from jaxbandits.data.columns import Columns, argument
from jaxbandits.data.formats import TOP_ROWS, Fit, Grid, Source, file_grid, frame_grid
from jaxbandits.data.names import folded
from jaxbandits.data.numerals import is_amount
from jaxbandits.data.sheet import Sheet

__all__ = ["Source", "open_sheet"]


@contextmanager
def open_sheet(
    source: Source, columns: Columns, expected: Columns | None = None
) -> Iterator[Sheet]:
    """Loads the columns that are needed. Every fault inside the block names the source.

    A log or a list of candidates gives `expected` instead. Those columns help to find the header
    but may be absent, and there may be one column or no rows yet.
    """
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    where, keys = path or "the data frame", {folded(n) for _, n in (expected or columns).named()}

    def fit(row: Sequence[str]) -> int:
        return len(keys and keys & set(map(folded, row)))

    try:
        with tempfile.TemporaryDirectory(prefix="jaxbandits-") as scratch:
            settings = {"threads": "2", "temp_directory": scratch}
            with duckdb.connect(config={**settings, "autoinstall_known_extensions": False}) as db:
                db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
                grid = file_grid(db, path, Path(scratch), fit) if path else frame_grid(db, source)
                sheet = _load(db, grid, columns, fit, may_be_list=expected is not None)
                sheet.origin = f"{path.name} as {grid.form}" if path else f"a frame {grid.form}"
                yield sheet
    except (InputError, OSError) as error:
        raise InputError(f"{where}: {error}") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{where}: is not {error.encoding} throughout: save it as UTF-8"
        ) from error
    except duckdb.Error as error:
        raise InputError(f"{where}: {_explain(error)}") from error


def _load(
    db: duckdb.DuckDBPyConnection,
    grid: Grid,
    columns: Columns,
    fit: Fit,
    may_be_list: bool,
) -> Sheet:
    if grid.names is None:
        top = db.execute(f"{grid.query} LIMIT {TOP_ROWS}", grid.parameters).fetchall()
        rows = [[(cell or "").strip() for cell in row] for row in top]
        header_row = _find_header(rows, fit, may_be_list)
        names, above = rows[header_row - 1], sum(map(any, rows[: header_row - 1]))
    else:
        header_row, names, above = 0, [name.strip() for name in grid.names], 0
    sheet = Sheet(db, dict(enumerate(names)), grid.separator, grid.typed)
    sheet.left_out += [f"{counted(above, 'row')} above the header"] * bool(above)
    wanted = _positions(sheet, columns)
    if columns.form() != "wide":
        sheet.header = {position: names[position] for position in wanted}

    # Past this limit DuckDB spills to disk, except for the buffers of each column.
    db.execute(f"SET memory_limit = '{400 + 2 * len(sheet.header)}MB'")
    cells = [f"c{position}" for position in range(len(names))]
    last = max((position for position, name in enumerate(names) if name), default=0)
    kept = ", ".join(f"{_tidy(cells[i], grid)} AS {cells[i]}" for i in sheet.header)
    ((sheet.size,),) = db.execute(
        f"""CREATE TABLE cells AS
        SELECT file_row, {kept}, {_any_filled(cells[last + 1 :])} AS too_long,
               c{last} IS NULL AS too_short, {"c1 IS NULL" if last else "false"} AS is_remark,
               {_holds_rows(cells, last, grid)} AS holds_rows
        FROM (SELECT row_number() OVER () AS file_row, * FROM ({grid.query}))
        WHERE file_row > {header_row} AND {_any_filled(cells)}""",
        grid.parameters,
    ).fetchall()
    sheet.drop_stray_lines()
    faults = (
        "SELECT file_row, holds_rows, too_long FROM cells WHERE too_long OR too_short OR holds_rows"
    )
    for row, holds_rows, too_long in db.execute(f"{faults} LIMIT 1").fetchall():
        raise InputError(
            f"row {row} has a stray quote, which swallows the rows after it"
            if holds_rows
            else f"row {row} has {'more' if too_long else 'fewer'} cells than the header "
            f"(row {header_row}: {listed(names[: last + 1])})"
        )
    sheet.header = {
        position: name
        for position, name in sheet.header.items()
        if name or (sheet.size and sheet.share(position, "") < 1)
    }
    if not (sheet.size or may_be_list):
        raise InputError("has no rows under its header")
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


def _find_header(rows: list[list[str]], fit: Fit, may_be_list: bool) -> int:
    """Its row number. A title lacks the wanted names, or has fewer than a later row of names."""
    if not any(map(any, rows)):
        raise InputError("is empty")
    candidates = [i for i, row in enumerate(rows) if sum(map(bool, row)) > 1 or fit(row[:1])]
    if not candidates and may_be_list:
        return 1 + next(i for i, row in enumerate(rows) if any(row))
    if not candidates:
        raise InputError(
            "reads as one column: every row needs the same number of cells, "
            "separated by commas, semicolons or tabs"
        )

    def is_all_names(row: list[str]) -> bool:
        """Whether every column but the first has a name here, and few are numbers."""
        return all(row[i] for i in used[1:]) and 2 * numbers(row) < len(used)

    def numbers(row: list[str]) -> int:
        return sum(map(is_amount, row))

    used = [i for i, column in enumerate(zip(*rows, strict=True)) if any(column)]
    # Once a row holds mostly numbers, the table has begun.
    end = next((i for i in candidates if 2 * numbers(rows[i]) > len(used)), len(rows))
    return 1 + max(candidates, key=lambda i: (fit(rows[i]), i < end and is_all_names(rows[i])))


def _tidy(cell: str, grid: Grid) -> str:
    """SQL for a cell's text, the same whichever system saved it."""
    text = cell if grid.separator else f"replace({cell}, e'\\r\\n', e'\\n')"
    return f"coalesce(trim(nfc_normalize({text})), '')"


def _holds_rows(cells: Sequence[str], marks: int, grid: Grid) -> str:
    """SQL for whether a row spans lines that nearly all have the header's number of separators."""
    if not (marks and grid.separator and grid.parameters["quote"]):
        return "false"
    lines = f"split(concat_ws($delim, {', '.join(cells)}), chr(10))"
    whole = f"len(list_filter({lines}, lambda line: len(split(line, $delim)) = {marks + 1}))"
    is_whole = f"{whole} > greatest(1, 3 / {marks}, 0.7 * len({lines}))"
    return f"if(contains(concat({', '.join(cells)}), chr(10)), {is_whole}, false)"


def _any_filled(cells: Sequence[str]) -> str:
    return f"trim(concat({', '.join(cells)})) != ''" if cells else "false"


def _explain(error: duckdb.Error) -> str:
    """DuckDB's advice runs to a page, about options that users cannot set here."""
    message = str(error)
    if "when sniffing" in message:
        return "is not readable as CSV: look for an unclosed or stray quote"
    if line := re.search(r"CSV Error on Line: (\d+)", message):
        cause = re.split(r"\s*Possible (?:fixes|Solution)", message)[0].splitlines()[-1]
        return f"line {line[1]}: {cause[:200]}"
    return re.sub(r' in file "[^"]*"', "", message.splitlines()[0])
