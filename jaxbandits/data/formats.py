"""Any file or data frame as a grid of text cells in DuckDB. A library reads each format."""

import csv
import glob
import io
import itertools
import os
import re
import shutil
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, NamedTuple, Protocol

import duckdb
import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.data.cells import listed
from jaxbandits.data.names import positions_of, spelled

TOP_ROWS = 50  # The header is among these.
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_JSON = (".jsonl", ".ndjson", ".json")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# Given every encoding that it knows, chardet takes short Western text for Greek or Chinese.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_NO_QUOTES = str.maketrans("'~\0", "xxx")  # CleverCSV would try the first two, and fails on NUL.
_UNKNOWN_TO_DUCKDB = ("period", "interval", "Sparse", "Null", "Int128", "UInt128")
_SAMPLE = 2**16


class Frame(Protocol):
    """A data frame of pandas or Polars, or a table of Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Source = str | os.PathLike | Frame
Fit = Callable[[Sequence[str]], int]
"""How many of the wanted names a row holds."""


class Grid(NamedTuple):
    """Rows of cells.

    Attributes:
        form: What they came from, in words.
        query: SQL for the columns c0, c1, ... as text. NULL marks the cells that a short row lacks.
        parameters: Those of the query.
        names: Of the columns, or None if a header is among the rows.
        separator: Of delimited text.
        typed: The columns that were stored as numbers, so that their point is a decimal point.
    """

    form: str
    query: str
    parameters: dict[str, Any]
    names: list[str] | None = None
    separator: str = ""
    typed: frozenset[int] = frozenset()


def file_grid(db: duckdb.DuckDBPyConnection, path: Path, scratch: Path, fit: Fit) -> Grid:
    """By the file's suffix. A workbook's sheet is the one with the best `fit`."""
    if not path.is_file():
        raise InputError("is not a regular file" if path.exists() else "no such file")
    if path.suffix.lower() in _COMPRESSED:
        path = _unpacked(path, scratch)
    if not path.stat().st_size:
        raise InputError("is empty")
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return _parquet(db, path)
    if suffix in _WORKBOOKS:
        return _workbook(db, path, scratch / "sheet.csv", fit)
    encoding = _copy_as_utf8(path, text := scratch / "text")
    grid = _json(db, text) if suffix in _JSON else _delimited(db, text, fit)
    return grid._replace(form=f"{grid.form} in {encoding}")


def frame_grid(db: duckdb.DuckDBPyConnection, frame: Any) -> Grid:
    """The frame's columns, after any labels that pandas holds in an index."""
    if not hasattr(frame, "__arrow_c_stream__") or not hasattr(frame, "columns"):
        raise InputError(f"is neither a path nor a table, but of type {type(frame).__name__}")
    library, names = type(frame).__module__.partition(".")[0], frame.columns
    if hasattr(frame, "reset_index"):
        # Whole numbers without a name are only the positions that the rows once had.
        is_spare = frame.index.name is None and frame.index.dtype.kind == "i"
        labels = [] if is_spare or set(frame.index.names) <= set(names) else frame.index.names
        while names.nlevels > 1 and len(names.unique(0)) == 1:  # As a pivot table names its values.
            names = names.droplevel(0)
        names, frame = [*labels, *names], frame.reset_index(drop=not labels, allow_duplicates=True)
        frame = frame.set_axis(range(len(names)), axis=1)
        db.register("frame", frame.astype(_as_text(frame.dtypes)))
    else:
        frame = frame.cast(_as_text(frame.schema)) if library == "polars" else frame
        names = getattr(frame, "column_names", names)
        # As a bare stream, a frame of Polars is read without PyArrow.
        db.register("frame", SimpleNamespace(__arrow_c_stream__=frame.__arrow_c_stream__))
    return _typed(db, f"from {library}", "frame", {}, [spelled(name) for name in names])


def _as_text(types: Any) -> dict:
    return {name: str for name, kind in types.items() if str(kind).startswith(_UNKNOWN_TO_DUCKDB)}


def _unpacked(path: Path, scratch: Path) -> Path:
    from xopen import xopen

    def copied(packed: IO[bytes], name: str) -> Path:
        copy = scratch / f"unpacked{Path(name).suffix}"
        with packed, copy.open("wb") as file:
            shutil.copyfileobj(packed, file)
        return copy

    try:
        if path.suffix.lower() != ".zip":
            return copied(xopen(path, "rb", threads=0), path.stem)
        with zipfile.ZipFile(path) as archive:
            files = [name for name in archive.namelist() if not name.endswith("/")]
            files = [name for name in files if not Path(name).name.startswith(".")]
            if len(files) != 1:
                raise InputError(f"it holds {len(files)} files, not one")
            return copied(archive.open(files[0]), files[0])
    except Exception as error:  # Each codec has errors of its own.
        raise InputError(f"cannot be unpacked: {error}") from error


def _copy_as_utf8(path: Path, copy: Path) -> str:
    """With Unix line ends. Returns the name of the file's own encoding."""
    import chardet

    with path.open("rb") as file:  # All the encodings agree on ASCII, so it tells nothing.
        start = file.read(_SAMPLE)
        file.seek(0)
        blocks = iter(lambda: file.read(_SAMPLE), b"")
        sample = next((block for block in blocks if not block.isascii()), start) + file.read(4)
    encoding = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError("is not text: name a workbook *.xlsx, Parquet *.parquet and gzip *.gz")
    with path.open(encoding=encoding) as old, copy.open("w", encoding="utf-8", newline="") as new:
        shutil.copyfileobj(old, new)
    return encoding.upper().replace("WINDOWS", "Windows").removesuffix("-SIG")


def _delimited(db: duckdb.DuckDBPyConnection, path: Path, fit: Fit) -> Grid:
    with path.open(encoding="utf-8") as file:
        start = file.readlines(_SAMPLE) or [""]
        top, more = start[:TOP_ROWS], iter(lambda: file.read(_SAMPLE) + file.readline(), "")
        # The first quote may lie anywhere, so the sample goes on with the lines that have one.
        blocks = (block for block in itertools.chain(start[TOP_ROWS:], more) if '"' in block)
        quoted = (line for block in blocks for line in io.StringIO(block) if '"' in line)
        count = min(4 * TOP_ROWS, 4 * len(start))  # Fewer, if lines are long.
        sample = "".join([*top, *itertools.islice(quoted, count)])
    # A mark that first comes below the header separates nothing, as in a list of names.
    header = max((fit(re.split('[,;\t|"]', s)), row) for row, s in enumerate(top))[1]
    marks = [mark for mark in _SEPARATORS if mark in "".join(top[: header + 1])]
    separator, quote, escape = "".join(marks), "", ""
    if len(marks) > 1 or '"' in sample:  # The import alone outlasts a small file.
        import clevercsv

        if not (dialect := clevercsv.Detector().detect(sample.translate(_NO_QUOTES), marks)):
            raise InputError("has no evident separator: save it with every cell in quotes")
        separator, quote = dialect.delimiter or "", dialect.quotechar or ""
        escape = dialect.escapechar or quote
    form = f"text with {_SEPARATORS[separator]}" if separator else "text"
    return _csv(db, form, path, separator or "\x1f", quote, quote and escape)


def _csv(db: duckdb.DuckDBPyConnection, form: str, path: Path, *dialect: str) -> Grid:
    # Left to itself DuckDB takes '#' for a comment, renames duplicate headers, and drops leading
    # rows of another width; padding keeps every row.
    table = """read_csv($path, delim=$delim, quote=$quote, escape=$escape, header=false,
        null_padding=true, comment='', all_varchar=true, nullstr=chr(1), parallel=false,
        hive_partitioning=false)"""
    given = dict(zip(("path", "delim", "quote", "escape"), (_exactly(path), *dialect), strict=True))
    cells = ",".join(f"c{i}" for i in range(len(_types(db, table, given))))
    return Grid(form, f"FROM {table} _({cells})", given, separator=dialect[0])


def _workbook(db: duckdb.DuckDBPyConnection, path: Path, copy: Path, fit: Fit) -> Grid:
    import python_calamine as calamine

    may_merge = path.suffix.lower() != ".ods"

    def filled(name: str) -> list[list]:
        """The rows of a sheet. A cell that is merged down counts in each of its rows."""
        sheet = book.get_sheet_by_name(name, load_merged_cells=may_merge)
        rows: list[list] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        for (top, left), (end, _) in sheet.merged_cell_ranges if may_merge else ():
            for row in rows[top + 1 : end + 1] if rows and left < len(rows[0]) else ():
                row[left] = rows[top][left] if any(row) else ""
        return rows

    try:
        with calamine.load_workbook(io.BytesIO(path.read_bytes())) as book:
            visible = calamine.SheetVisibleEnum.Visible
            sheets = {s.name: filled(s.name) for s in book.sheets_metadata if s.visible == visible}
    except calamine.CalamineError as error:
        raise InputError(f"is not readable as a workbook: {error}") from error
    if not (sheets := {name: rows for name, rows in sheets.items() if rows}):
        raise InputError("is empty")

    def text(row: Sequence) -> list[str]:
        return [c.value if isinstance(c, calamine.CellError) else spelled(c) for c in row]

    def promise(name: str) -> tuple[int, bool]:
        top = [text(row) for row in sheets[name][:TOP_ROWS]]
        return max(map(fit, top)), len(top) > 1 and len(top[0]) > 1

    name = max(sheets, key=promise)
    with copy.open("w", encoding="utf-8", newline="") as out:
        csv.writer(out, quoting=csv.QUOTE_ALL).writerows(map(text, sheets[name]))
    typed = {i for row in sheets[name] for i, cell in enumerate(row) if isinstance(cell, float)}
    form = f"sheet {name!r}" + f" (of {len(sheets)})" * (len(sheets) > 1)
    return _csv(db, form, copy, ",", '"', '"')._replace(separator="", typed=frozenset(typed))


def _json(db: duckdb.DuckDBPyConnection, path: Path) -> Grid:
    # As objects, since read_json would guess the order of day and month.
    table, file = "read_json_objects($path, format='auto')", {"path": _exactly(path)}
    layouts = db.execute(
        f"""SELECT json_keys(json) FROM (SELECT json, row_number() OVER () AS n FROM {table})
        GROUP BY ALL ORDER BY min(n)""",
        file,
    ).fetchall()
    if not (names := list(dict.fromkeys(key for (keys,) in layouts for key in keys))):
        raise InputError("holds no JSON objects")
    if any(len(keys) < np.sum(positions_of(names, keys) >= 0) for (keys,) in layouts[:100]):
        raise InputError(f"spells a key in two ways, among {listed(names)}")
    keys = ["/" + name.replace("~", "~0").replace("/", "~1") for name in names]
    cells = ", ".join(f"coalesce(cells[{i + 1}], '') AS c{i}" for i in range(len(names)))
    query = f"SELECT {cells} FROM (SELECT json_extract_string(json, $keys) AS cells FROM {table})"
    ((typed,),) = db.execute(
        f"""SELECT list(DISTINCT i - 1) FROM (FROM {table} LIMIT 10000),
        unnest(json_type(json, $keys)) WITH ORDINALITY _(type, i) WHERE type = 'DOUBLE'""",
        file | {"keys": keys},
    ).fetchall()
    return Grid("JSON", query, file | {"keys": keys}, names, typed=frozenset(typed or ()))


def _parquet(db: duckdb.DuckDBPyConnection, path: Path) -> Grid:
    file = {"path": _exactly(path)}
    # A query's own result has duplicate names changed.
    schema = db.execute("SELECT name, num_children FROM parquet_schema($path)", file).fetchall()
    names, nested = [], 0
    for name, children in schema[1:]:
        if not nested:
            names.append(name)
        nested = max(nested - 1, 0) + (children or 0)
    return _typed(db, "Parquet", "read_parquet($path, hive_partitioning=false)", file, names)


def _typed(
    db: duckdb.DuckDBPyConnection, form: str, table: str, parameters: dict, names: list[str]
) -> Grid:
    """Typed columns as the text that `spelled` gives their values."""
    types = _types(db, table, parameters)
    typed = {i for i, kind in enumerate(types) if kind.startswith(("DOUBLE", "FLOAT", "DECIMAL"))}
    cells = [
        rf"regexp_replace(c{i}::VARCHAR, '\.0+$|^-?nan$', '')" if i in typed else f"c{i}::VARCHAR"
        for i in range(len(types))
    ]
    query = f"""SELECT {", ".join(f"coalesce({cell}, '') AS c{i}" for i, cell in enumerate(cells))}
        FROM {table} _({",".join(f"c{i}" for i in range(len(types)))})"""
    return Grid(form, query, parameters, names, typed=frozenset(typed))


def _types(db: duckdb.DuckDBPyConnection, table: str, parameters: dict) -> list[str]:
    return [str(d[1]) for d in db.execute(f"FROM {table} LIMIT 0", parameters).description]


def _exactly(path: Path) -> str:
    """DuckDB takes a path for a pattern."""
    return glob.escape(str(path.absolute()))
