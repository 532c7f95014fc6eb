"""Dates as they are written, and the years that were mistyped in them."""

import datetime
import math
import re
from collections.abc import Sequence

import numpy as np

CLOCK = r"(?i)[T ,]+(?:at )?(\d\d?(?::\d\d){1,2})([.,]\d+)? ?([ap]\.?m\.?)? ?(.*)$"
# SQL of a `cell`. Most large logs have the one form that needs no pattern.
QUICK_SECONDS = "if(cell LIKE '2___-__-__ __:__:__', epoch(try_cast(cell AS TIMESTAMP)), NULL)"
SECONDS_OF_DAY = f"""list_transform(
    [regexp_extract(cell, '{CLOCK}', ['clock', 'fraction', 'half', 'zone'])],
    lambda t: if(t.clock = '', 0, epoch(try_cast(
        '1970-01-01 ' || t.clock || if(strlen(t.clock) < 6, ':00', '')
        || replace(t.fraction, ',', '.') || regexp_replace(t.zone, '^(UTC|GMT|Z)', '')
    AS TIMESTAMPTZ))) + if(t.half = '', 0,
        43200 * ((t.half ILIKE 'p%')::INTEGER - starts_with(t.clock, '12:')::INTEGER)))[1]"""
COMPACT = r"(19|2\d)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\.0+|T?(\d\d){1,3})?"
SPACED = r"""regexp_replace(
    rpad(replace(cell, 'T', ''), 14, '0'), '(.{8})(..)(..)(..)', '\1 \2:\3:\4')"""
_DAY = r"(0[1-9]|[12]\d|3[01])"
# 31122024, which may have lost a leading 0, and 241231 or 311224, but not a month such as 202412.
UNSPACED = rf"({_DAY}|[1-9]){_DAY}20\d\d|(?!20\d\d(0\d|1[0-2])){_DAY}(0[1-9]|1[0-2]){_DAY}"
SLASHED = r"regexp_replace(cell, '^(\d\d?)(\d\d)(20\d\d|\d\d)$', '\1/\2/\3')"
YEAR_LAST = r"(.*) (\d\d:\d\d:\d\d.*) (\d{4})"  # As Unix prints it: Mon Jan 15 10:00:00 UTC 2024.
CLOCK_LAST = rf"regexp_replace(cell, '{YEAR_LAST}', '\1 \3 \2')"
_ORDERS, _SHORT = ("dmy", "mdy"), r"\d\d/\d\d?/\d\d?"
# How the names begin in English, German, Dutch, French, Spanish, Italian and Portuguese.
_MONTHS = (
    *("jan|jän|ene|gen", "feb|fév|fev", "mar|mär|mrz|maa|mrt", "apr|avr|abr", "may|ma[igj]|mei"),
    *("jun|juin|giu", "jul|juil|lug", "aug|aoû|aou|ago", "sep|set", "oct|okt|ott|out", "nov"),
    "dec|dez|déc|dic",
)
_EPOCH, _YEAR = datetime.date(1970, 1, 1), 365.2425


def readings(dates: Sequence[str]) -> np.ndarray:
    """Days since 1970 `[2, N]`, if the day comes before the month and if after; NaN for no date."""
    parts = [_parts(date) for date in dates]
    # Of three short numbers the first may be the year if it varies less, and is if much less.
    short = {(*p,) for p, month in parts if not month and re.fullmatch(_SHORT, "/".join(p))}
    first, middle, last = np.array([*short] or [("0", "0", "0")], int).T
    lead = (np.ptp(last) - np.ptp(first)) * (middle.max() <= 12)
    year_first = _ORDERS if lead > 6 else ("mdy",) if lead > 0 else ()

    def day(date: str, numbers: list[str], month: int | None, order: str) -> float:
        try:
            if week := re.fullmatch(r"(\d{4})-?W(\d\d?)", date):
                return (datetime.date.fromisocalendar(int(week[1]), int(week[2]), 1) - _EPOCH).days
            if month:
                order = "dy" if len(numbers) == 2 and len(numbers[0]) < 3 else "yd"
            elif len(numbers[0]) == 4 or (order in year_first and (*numbers,) in short):
                order = "ymd"
            elif len(numbers) == 2:
                order = "my"
            elif "." in date:  # Nobody writes the month first with points.
                order = "dmy"
            given = dict(zip(order[: len(numbers)], numbers, strict=True))
            year = int(given["y"])
            if len(given["y"]) == 2 and "d" in given:
                year += 2000 if year < 69 else 1900
            found = datetime.date(year, month or int(given["m"]), int(given.get("d", 1)))
        except ValueError, LookupError, OverflowError:
            return math.nan
        return (found - _EPOCH).days if year > 1000 else math.nan

    return np.array(
        [[day(d, *p, order) for d, p in zip(dates, parts, strict=True)] for order in _ORDERS], float
    )


def _parts(date: str) -> tuple[list[str], int | None]:
    """The numbers of a date, and its month if that is named. Text that is no date has neither."""
    if compact := re.fullmatch(r"(\d{4})(\d\d)(\d\d)(?:\.0+)?", date):
        return list(compact.groups()), None
    if quarter := re.fullmatch(r"(\d{4})[- ]?Q([1-4])|Q([1-4])[- ](\d{4})", date):
        return [quarter[1] or quarter[4]], 3 * int(quarter[2] or quarter[3]) - 2
    words = re.findall(r"[^\W\d_]{3,}", date.casefold())
    named = [n for word in words for n, start in enumerate(_MONTHS, 1) if re.match(start, word)]
    # A weekday comes first, and the Spanish and French for Tuesday begin like March.
    is_date = named or re.fullmatch(r"([^\W\d_]+[,.]? )?\d+([-/.年月] ?\d+){1,2}[.日]?", date)
    return re.findall(r"\d+", date) if is_date else [], named[-1] if named else None


def without_year_ends(numbers: np.ndarray) -> np.ndarray:
    """Months or weeks such as 202412 and 202501 counted on, to be 1 apart. Other numbers stay."""
    if not 190_000 < numbers.min() <= numbers.max() < 210_000:
        return numbers
    years, parts = np.divmod(numbers, 100)
    length = 12 if parts.max() <= 12 else max(52, parts.max())
    return length * years + parts if np.isin(parts, range(1, 54)).all() else numbers


def mistyped_years(days: np.ndarray) -> np.ndarray:
    """The whole years `[N]` by which a few dates lie after their evident place among the rest.

    One late date would make every other look old. It is far beyond the rest, or else out of their
    order, and in another year it falls among them. An early one must be out of their order.
    """
    days = np.floor(days).astype(np.int32)
    distinct = np.unique(days)
    return _years_late(days, distinct, True) - _years_late(-days, -distinct[::-1], False)


def _years_late(days: np.ndarray, distinct: np.ndarray, may_be_end: bool) -> np.ndarray:
    excess, gaps = np.zeros(len(days), np.int16), np.diff(distinct)
    for cut in range(max(len(gaps) - 3, 0), len(gaps)):
        if gaps[cut] < max(30, 5 * gaps[:cut].max(initial=0)):
            continue
        is_late = days >= distinct[cut + 1]
        rows, steps = np.flatnonzero(is_late), np.diff(days[~is_late])
        is_sorted = np.all(steps >= 0) or np.all(steps <= 0)
        is_amid = is_sorted and rows[0] > 0 and rows[-1] < len(days) - 1
        is_one_day = cut == len(gaps) - 1 and (cut > 2 or gaps[cut] > 5 * _YEAR)
        is_few = len(rows) <= max(len(days) / (2 if is_one_day else 10), len(days) > 3)
        years = np.ceil((days[rows] - distinct[cut] - 31) / _YEAR)
        lands = (years > 0) & (days[rows] - years * _YEAR > distinct[0] - 31)
        if is_few and lands.all() and ((may_be_end and gaps[cut] > 300) or is_amid):
            excess[rows] = years
            break
    return excess


def years_earlier(days: np.ndarray, years: np.ndarray) -> np.ndarray:
    """The same days of the month, and times of day."""
    date = np.floor(days).astype("datetime64[D]")
    month = date.astype("datetime64[M]")
    earlier = month - years * np.timedelta64(12, "M")
    return days - (month.astype(date.dtype) - earlier.astype(date.dtype)).astype(int)
