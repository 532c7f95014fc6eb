"""Numbers as they are shown: with separators, units and percent signs, or as yes and no."""

import functools
import math
import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import NamedTuple

from jaxbandits.data.names import INVISIBLE

MISSING = r"(?i)|na|n/a|#n/a|n\.a\.|<na>|nan|nat|null|none|-+|–|—|−|\.|\?"  # noqa: RUF001
_YES = "true t yes y wahr ja vrai oui verdadero sí si vero sim waar tak да истина ✓"
_NO = "false f no n falsch nein faux non falso nee nej não onwaar nie нет ложь ✗"
_BOOLEANS = dict.fromkeys(_YES.split(), 1) | dict.fromkeys(_NO.split(), 0)
_CODES = "USD EUR GBP CHF JPY CNY CAD AUD NZD INR BRL MXN SEK NOK DKK PLN CZK HUF TRY ZAR SGD HKD"
_CURRENCY = r"[A-Z]{0,2}[$¢£¥\u20a0-\u20bf]|(?:kr|Fr|Rs|Rp)\.?|" + _CODES.replace(" ", "|")
_SHOWN = re.compile(
    rf"'?(?P<open>\()?(?P<sign>[-+]?) ?(?P<before>%|{_CURRENCY})? ?(?P<inner>[-(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?(?:\.(?!-))?(?:[eE][-+]?\d+)?|-)"
    r"(?:[.,]-|(?P<minus>-)(?!\w))?"  # "12,-" has no cents, and ledgers write "12-" for -12.
    rf" ?(?P<after>[%‰]|{_CURRENCY}|[^\W\d_]{{1,5}}\.?)?(?P<close>\))?",
)
_POWERS = {"%": -2, "‰": -3, "k": 3, "K": 3, "M": 6}
_STRAIGHT = str.maketrans("\u2212\u2013\u2019", "--'") | INVISIBLE


def _convention(mark: str, group: str) -> re.Pattern:
    thousands = rf"[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+"
    lakhs = r"[1-9]\d?(?:,\d\d)+,\d{3}" if group == "," else thousands
    return re.compile(rf"({thousands}|{lakhs}|\d*)(?:[{mark}](\d*))?([eE][-+]?\d+)?")


_CONVENTIONS = _convention(".", ","), _convention(",", ".")


class Numeral(NamedTuple):
    """A cell's value under a decimal `point` and under a decimal `comma`, or NaN, and its unit."""

    point: float
    comma: float
    unit: str = ""

    @property
    def is_doubtful(self) -> bool:
        """Whether both conventions give a value, and they differ."""
        return abs(self.point - self.comma) > 0

    @property
    def has_word(self) -> bool:
        """Whether its unit is a word, so that it may be a name such as 4K."""
        return self.unit[:1].isalpha() and not re.fullmatch(_CURRENCY, self.unit)


@functools.lru_cache(maxsize=2**17)
def numeral(cell: str) -> Numeral | None:
    """None for a cell that is no number under either convention."""
    text = unicodedata.normalize("NFKC", cell).translate(_STRAIGHT).strip()
    if not (shown := _SHOWN.fullmatch(text)):
        return None
    bracket, sign, before, inner, digits, minus, after, close = shown.groups("")
    if bool(close) != ("(" in (bracket, inner)) or (before and after in ("%", "m")):
        return None
    unit = before + after
    if digits == "-":  # Accountants write 0 as "$ -".
        return Numeral(0.0, 0.0, unit) if re.fullmatch(_CURRENCY, unit) else None
    sign = "-" if sign == "-" or inner or minus or close else ""
    shift = _POWERS.get(after or before, 0)

    def value(convention: re.Pattern) -> float:
        if not (parts := convention.fullmatch(digits)):
            return math.nan
        whole, fraction, exponent = parts.groups("")
        power = int(exponent[1:] or 0) + shift  # Dividing would round twice.
        return float(f"{sign}0{''.join(filter(str.isdigit, whole))}.{fraction}e{power}")

    point, comma = map(value, _CONVENTIONS)
    return None if math.isnan(point) and math.isnan(comma) else Numeral(point, comma, unit)


def is_missing(cell: str) -> bool:
    """Whether the cell stands for an empty one, among numbers."""
    return re.fullmatch(MISSING, cell) is not None


def value_of(cell: str, has_comma: bool = False) -> float:
    """The cell under one convention, or NaN."""
    if (found := numeral(cell)) is not None:
        return found.comma if has_comma else found.point
    return _BOOLEANS.get(cell.casefold(), math.nan)


def shows_comma(cells: Iterable[str]) -> bool | None:
    """Whether the cells that only one convention can read mostly have a decimal comma."""
    found = [each for each in map(numeral, cells) if each]
    lead = sum(math.isnan(each.point) - math.isnan(each.comma) for each in found)
    is_shown = any(math.isnan(each.point + each.comma) for each in found)
    return lead > 0 if is_shown else None


def is_amount(cell: str) -> bool:
    """Whether the cell is a number that cannot be a name."""
    return (found := numeral(cell)) is not None and not found.has_word


def are_flags(cells: Iterable[str]) -> bool:
    """Whether all that are filled say yes or no, or 1 or 0."""
    return all(value_of(cell) in (0, 1) or is_missing(cell) for cell in cells)


def odd_unit(cells: Collection[str]) -> str | None:
    """A cell whose unit is not the others'. A currency may be left off, and 0 needs no unit."""
    found = {cell: each for cell in cells if (each := numeral(cell)) and each.point != 0}
    if not are_flags(found) and (yes := [c for c in cells if _BOOLEANS.get(c.casefold())]):
        return yes[0]
    may_omit = not any(each.unit in ("%", "‰") or each.has_word for each in found.values())
    units = {cell: each.unit for cell, each in found.items() if each.unit or not may_omit}
    return next((cell for cell, unit in units.items() if unit != next(iter(units.values()))), None)
