"""A table's cells, handed out one typed column at a time."""

import functools
import re
from collections.abc import Collection, Sequence

import duckdb
import numpy as np

from jaxbandits.data import dates
from jaxbandits.data.cells import Cells, counted
from jaxbandits.data.grouping import Labels
from jaxbandits.data.names import positions_of
from jaxbandits.data.numerals import (
    MISSING,
    are_flags,
    is_amount,
    is_missing,
    numeral,
    odd_unit,
    shows_comma,
    value_of,
)

_FAILED = r"(?i)failed|error|crash(ed)?|timeout|timed out"
_LIKE_NUMBER = re.compile(r"\W*\d|.*\d[.,]\d|#|[-+]?inf(inity)?$", re.IGNORECASE)
_PLAIN = r"[-+]?\d*[{}]?\d+([eE][-+]?\d+)?"


class Sheet(Cells):
    """Each column is read by one convention, which its own cells or else the others' show.

    Text has a `separator`. In the columns that were `typed` as numbers, a point is a decimal point.
    """

    def __init__(
        self,
        db: duckdb.DuckDBPyConnection,
        header: dict[int, str],
        separator: str,
        typed: Collection[int],
    ) -> None:
        super().__init__(db, header)
        self._separator, self._typed = separator, typed

    def names(self, column: int, known: Sequence[str] = (), *, allow_empty: bool = False) -> Labels:
        """The column as names, each spelled like the `known` one that it is, or else as usual."""
        labels = self.labels(column, allow_empty=allow_empty)
        found, usual = positions_of(labels.names, known), labels.usual_spellings()
        names = [known[i] if i >= 0 else name for i, name in zip(found, usual, strict=True)]
        changed = [(old, new) for old, new in zip(labels.names, names, strict=True) if old != new]
        if not changed:
            return labels
        others = f", and {counted(len(changed) - 1, 'other name')} likewise" * (len(changed) > 1)
        self._remark(column, "{!r} is read as {!r}".format(*changed[0]) + others)
        return labels.renamed(names)

    def numbers(self, columns: Sequence[int], *, allow_empty: bool = False) -> np.ndarray:
        """`[size, len(columns)]` finite numbers, with NaN for the empty cells if allowed."""
        return self._checked(columns, allow_empty, is_whole=False)

    def counts(self, column: int, *, allow_empty: bool = False) -> np.ndarray:
        """The column as numbers that should be whole, so that 1.234 is over a thousand."""
        return self._checked([column], allow_empty, is_whole=True)[:, 0]

    def rewards(self, column: int) -> np.ndarray:
        """The column as numbers, with NaN for none."""
        return self.numbers([column], allow_empty=True)[:, 0]

    def any_numbers(self, columns: Sequence[int], whole: Collection[int] = ()) -> np.ndarray:
        """`[size, len(columns)]`: the likeliest reading, with NaN for all that is no number."""
        self._find_examples(columns)
        ways: dict[tuple[bool, bool], list[int]] = {}
        values = np.empty((self.size, len(columns)))
        for index, column in enumerate(columns):
            if column in self._numbers and column not in whole:
                values[:, index] = self._numbers[column]
                continue
            has_comma = self._convention(column, column in whole)[0]
            plain = _PLAIN.format("," if has_comma else ".")
            is_plain = all(
                re.fullmatch(plain, c, re.ASCII) or is_missing(c) for c in self._examples[column]
            )
            ways.setdefault((has_comma, is_plain), []).append(index)
        for (has_comma, is_plain), indexes in ways.items():
            alike = [columns[index] for index in indexes]
            text = "replace(cell, ',', '.')" if has_comma else "cell"
            values[:, indexes] = (
                self._evaluated(alike, f"try_cast({text} AS DOUBLE)")
                if is_plain
                else self._mapped(alike, functools.partial(value_of, has_comma=has_comma))
            ).reshape(self.size, len(alike))
        if len(columns) > 2 and not whole:  # Wide tables are asked again, and logs lack the room.
            self._numbers |= zip(columns, values.T.copy(), strict=True)
        return values

    def drop_unfilled(self, columns: Sequence[int]) -> None:
        """Leaves out the rows that are empty in these columns, unless all are."""
        if 0 < np.isnan(self.any_numbers(columns)).all(axis=1).mean() < 1:
            rows = self._matches(columns, MISSING).reshape(self.size, -1).all(axis=1)
            self.drop(np.asarray(rows), "with no values")

    def take_failures(self, column: int) -> np.ndarray:
        """Marks the cells that say that a pull failed, and empties them."""
        if not self._share_of(column, lambda cell: re.fullmatch(_FAILED, cell)):
            return np.zeros(self.size, bool)
        failed = self._matches([column], _FAILED)
        self._replace(column, _FAILED, "''")
        return failed

    def times(self, column: int) -> np.ndarray:
        """The column's numbers, or its dates as days since 1970."""
        first = self._first(column)
        if sum(bool(re.fullmatch(dates.COMPACT, cell)) for cell in first) > len(first) / 2:
            self._replace(column, r"\d{8}T?(\d\d){1,3}", dates.SPACED)
        elif all(re.fullmatch(dates.UNSPACED, cell) for cell in first):
            self._replace(column, r"\d{6,8}", dates.SLASHED)
        elif sum(numeral(cell) is not None for cell in first) > len(first) / 2:
            return dates.without_year_ends(self.numbers([column])[:, 0])
        days = self._days(column)
        if (rows := np.flatnonzero(excess := dates.mistyped_years(days))).size:
            days[rows] = dates.years_earlier(days[rows], excess[rows])
            row, cell = self.cell(int(rows[0]), column)
            self._remark(
                column,
                f"the year seems mistyped in {counted(len(rows), 'row')}, so {cell!r} in row {row} "
                f"is read as {np.datetime64(int(days[rows[0]] // 1), 'D')}",
            )
        return days

    def feature(self, column: int) -> np.ndarray | Labels:
        """The column as numbers or, if it holds words or codes such as 007, as labels."""
        filled, examples = 1 - self._share_of(column, is_missing), self._examples[column]
        is_code = any(re.fullmatch(r"0\d+", cell) for cell in examples)
        has_words = any(found.has_word for found in map(numeral, examples) if found)
        # A stray word among numbers is a fault to report, not a sign of categories.
        is_numeric = self._share_of(column, numeral) >= 0.9 * filled or are_flags(examples)
        if is_numeric and not is_code and not (has_words and odd_unit(examples)):
            return self.rewards(column)
        if self._share_of(column, _is_like_number) >= filled / 4:
            words = (c for c in examples if not (numeral(c) or is_missing(c)))
            cause = next(words, None) or odd_unit(examples) or min(filter(numeral, examples))
            self._remark(column, f"it is read as categories, since it holds {cause[:60]!r}")
        return self.names(column, allow_empty=True)

    def is_text(self, column: int) -> bool:
        """Whether most of the column is neither a number nor missing, and none has a fraction."""
        share = self._share_of(column, lambda cell: is_amount(cell) or is_missing(cell))
        filled = [cell for cell in self._examples[column] if not is_missing(cell)]
        has_fraction = any(is_amount(cell) and value_of(cell) % 1 != 0 for cell in filled)
        has_one_unit = all(map(numeral, filled)) and not odd_unit(filled)
        are_values = has_fraction or has_one_unit or (self.size > 2 and are_flags(filled))
        return share < 0.5 and not are_values

    def is_words(self, column: int) -> bool:
        """Whether the column has filled cells, and none of them is like a number."""
        words = self._share_of(column, lambda cell: not is_missing(cell))
        examples = self._examples[column]
        return words > 0 and not are_flags(examples) and not any(map(_is_like_number, examples))

    def is_dates(self, column: int) -> bool:
        """Whether the column starts with dates, but for holes and a few slips."""
        first = [re.sub(dates.CLOCK, "", c) for c in self._first(column) if not is_missing(c)]
        first = [c if re.fullmatch(dates.COMPACT, c) or not numeral(c) else "" for c in first]
        return bool(first and np.isnan(dates.readings(first)).all(axis=0).mean() <= 0.2)

    # Numbers

    def _checked(self, columns: Sequence[int], allow_empty: bool, is_whole: bool) -> np.ndarray:
        values = self.any_numbers(columns, columns if is_whole else ())
        for column in columns:
            if odd := odd_unit(self._examples[column]):
                self._refuse_text(column, odd, "is not in the unit of the rest of its column")
            if doubt := self._convention(column, is_whole)[1]:
                self._refuse_text(
                    column,
                    doubt,
                    f"is ambiguous, as {value_of(doubt):.12g} or {value_of(doubt, True):.12g}: "
                    "write numbers with no thousands separator, or with more or fewer decimals",
                )
        bad = ~np.isfinite(values).ravel()
        if bad.any():
            if allow_empty:
                bad &= ~self._matches(columns, MISSING)
            if bad.any():
                index, which = divmod(int(bad.argmax()), len(columns))
                found = numeral(self.cell(index, columns[which])[1])
                is_other = found and np.isnan(found.point + found.comma)
                other = "has another decimal mark than the rest of its column"
                self.refuse(bad, columns, other if is_other else "is not a finite number")
        return values

    @functools.cached_property
    def _others_show(self) -> bool | None:
        """Whether the table as a whole has decimal commas, if any column shows it."""
        self._find_examples(list(self.header))
        amounts = [i for i in self.header if self._share_of(i, is_amount) > 0.5]
        return shows_comma(cell for i in amounts for cell in self._examples[i])

    def _convention(self, column: int, is_whole: bool) -> tuple[bool, str | None]:
        """(whether the column has decimal commas, a cell that is in doubt if nothing decides)."""
        examples = self._examples[column]
        if (shown := shows_comma(examples)) is not None:
            return shown, None
        doubtful = {c: found for c in examples if (found := numeral(c)) and found.is_doubtful}
        if not doubtful or column in self._typed:
            return False, None
        cell, found = next(iter(doubtful.items()))
        if is_whole and (fractions := [f for f in doubtful.values() if min(f[:2]) % 1]):
            return fractions[0].comma > fractions[0].point, None
        if self._others_show is not None:
            return self._others_show, None
        if cell.lstrip("-(").startswith(("$", "£")):
            return False, None
        # 1.234 beside 987 looks like thousands, and so does 1,234.
        least = 10 if self._separator == ";" else 100
        is_grouped = any(abs(value_of(c)) >= least for c in examples if c not in doubtful)
        if "," in cell:
            return False, None if self._separator == "," and (is_grouped or is_whole) else cell
        is_money = found.unit not in ("", "%") and not found.has_word
        if is_whole or ((is_grouped or is_money) and self._separator != ","):
            return False, cell
        if is_grouped or self._separator == ";" or found.unit:
            self.remarks.append("Numbers such as 1.234 are read as decimals, not as thousands.")
        return False, None

    # Dates

    def _days(self, column: int) -> np.ndarray:
        days = self._evaluated([column], dates.QUICK_SECONDS) / 86_400
        if not np.isnan(days).any():
            return days
        self._replace(column, dates.YEAR_LAST, dates.CLOCK_LAST)
        names, codes = self._labels(f"regexp_replace(c{column}, '{dates.CLOCK}', '')")
        readings = dates.readings(names.tolist())
        faults = np.isnan(readings) @ np.bincount(codes)
        days = readings[faults.argmin()][codes]
        self.refuse(
            np.isnan(days),
            [column],
            "is not a time like the rest: write a number, 2024-01-31 or 2024-01-31 14:05:00",
        )
        if not faults.any():
            self.refuse(
                (readings[0] != readings[1])[codes],
                [column],
                "is not an unambiguous time, as no row shows which is the day: write 2024-01-31",
            )
        seconds = self._evaluated([column], dates.SECONDS_OF_DAY)
        self.refuse(np.isnan(seconds), [column], "has no time of day such as 14:05:00+01:00")
        return (days * 86_400 + seconds) / 86_400


def _is_like_number(cell: str) -> bool:
    return numeral(cell) is not None or _LIKE_NUMBER.match(cell) is not None
