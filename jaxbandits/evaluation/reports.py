"""Rows of results as CSV and as a printed table."""

import csv
import io
import json
import platform
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any

import jax
import numpy as np

Row = dict[str, Any]
"""A row of a table by column name. Its cells are of mixed types."""
Rows = Sequence[Row]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_RECORDED_PACKAGES = ("jaxbandits", "jax", "jaxlib", "flax", "optax", "numpy", "scipy", "duckdb")


def cell_text(value: object, digits: int = 4) -> str:
    """A cell as it is shown."""
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 10**digits <= abs(float(value)) < 1e15 else f"{value:.{digits}g}"
    return "" if value is None else str(value)


def one_line(text: str) -> str:
    """A user's text with its line breaks and terminal control codes spelled out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def csv_bytes(rows: Rows) -> bytes:
    """A CSV file. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: object) -> str:
        is_formula = isinstance(value, str) and value.startswith(_FORMULA_STARTS)
        return f"'{value}" if is_formula else cell_text(value, digits=10)

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(cell, rows[0]))
    writer.writerows([cell(row[name]) for name in rows[0]] for row in rows)
    return text.getvalue().encode()


def text_table(rows: Rows) -> str:
    """Aligned columns for a terminal: text to the left, numbers to the right."""
    columns = []
    for name, first in rows[0].items():
        cells = [name, *(one_line(cell_text(row[name])) for row in rows)]
        align = str.ljust if isinstance(first, str) else str.rjust
        width = max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def settings_bytes(settings: Mapping[str, object]) -> bytes:
    """A JSON file of `settings`, with the versions and device needed to repeat a run."""
    versions = {name: metadata.version(name) for name in _RECORDED_PACKAGES}
    record = {
        **settings,
        "versions": {"python": platform.python_version(), **versions},
        "device": jax.devices()[0].device_kind,
    }
    return (json.dumps(record, indent=2, ensure_ascii=False, default=str) + "\n").encode()
