"""An arm for each visitor of a table, as rows that become a log once rewards are added."""

import dataclasses
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.data.columns import Columns
from jaxbandits.data.described import read_features
from jaxbandits.data.formats import Source
from jaxbandits.data.grouping import Labels
from jaxbandits.data.names import FRAME_INDEX, folded
from jaxbandits.data.numerals import value_of
from jaxbandits.data.sheet import Sheet
from jaxbandits.data.sources import open_sheet
from jaxbandits.evaluation.reports import Row
from jaxbandits.live.answer import MOST_PLOTTED, Answer, arm_panels
from jaxbandits.live.bandit import Bandit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OUTCOMES = ("arm", "reward", "successes", "trials", "total", "orders", "squares")


@dataclasses.dataclass(frozen=True)
class Assignments(Answer):
    """What `decide` returns for visitors.

    Attributes:
        rule: The rule that chose.
        rows: One per visitor and place: the visitor's own columns, then `arm`; on request
            `propensity`; and for several places, `rank` and `p_shown`. See `Slates`.
        notes: How each input was read, and what else a reader should know.
    """

    rule: str
    rows: list[Row]
    notes: list[str]

    @property
    def pulls(self) -> dict[str, int]:
        """By arm, most first."""
        return dict(Counter(row["arm"] for row in self.rows).most_common())

    def remarks(self) -> tuple[list[str], list[str]]:
        return self.notes, [f"Rule: {self.rule}."]

    def record(self) -> dict[str, object]:
        return {"rule": self.rule, "next": self.pulls, "visitors": self.rows, "notes": self.notes}

    def plot(self) -> Figure:
        """How many visitors each of the leading arms is shown to."""
        pulls = self.pulls
        names = list(pulls)[:MOST_PLOTTED]
        figure, (panel,) = arm_panels(1, names, "Visitors by arm", len(pulls))
        panel.barh(range(len(names)), [pulls[name] for name in names], 0.6, color="C1")
        panel.locator_params(axis="x", integer=True, nbins=5)
        panel.set(xlabel="visitors")
        return figure


def assign(
    bandit: Bandit,
    visitors: Source,
    offered: list[str] | None,
    top: int | None,
    propensities: bool,
    notes: list[str],
) -> Assignments:
    """Reads the visitors, and begins their pulls. Columns of an earlier outcome are left out."""
    encoding, count = bandit.model.encoding, 1 if top is None else top
    outcomes = [name for role, name in encoding.columns.named() if role in _OUTCOMES]
    replaced = {*map(folded, outcomes), "arm", "reward", "propensity"}
    replaced |= {"rank", "p_shown"} if count > 1 else set()
    with open_sheet(visitors, Columns(), Columns(context=tuple(encoding.visitors.names))) as sheet:
        if not sheet.size:
            raise InputError("lists no visitors")
        contexts = read_features(sheet, (), encoding.visitors)
        if clash := [name for name in contexts if folded(name) in replaced]:
            raise InputError(f"the context {clash[0]!r} is named like a column of the answer")
        own = {
            name: np.repeat(_as_given(sheet, column), count)
            for column, name in sheet.header.items()
            if folded(name) not in replaced and not FRAME_INDEX.fullmatch(name)
        }
        notes, size = [*notes, *sheet.notes], sheet.size
    slates = bandit.choose_slates(contexts or size, count, offered, propensities=propensities)
    chosen = {
        "rank": np.tile(np.arange(1, count + 1), size) if count > 1 else None,
        "arm": slates.arms,
        "propensity": slates.propensities if propensities else None,
        "p_shown": slates.shown if propensities and count > 1 else None,
    }
    columns = {name: x.ravel().tolist() for name, x in (own | chosen).items() if x is not None}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return Assignments("thompson" if propensities else bandit.rule, rows, notes)


def _as_given(sheet: Sheet, column: int) -> np.ndarray:
    """The cells as text. A signed number stays a number, or a CSV file would quote it as text."""
    names, codes = sheet.labels(column, allow_empty=True)
    signed = [name.startswith(("-", "+")) and np.isfinite(value_of(name)) for name in names]
    cells = np.array(names, object)[codes]
    if any(signed) and not isinstance(numbers := sheet.feature(column), Labels):
        return np.where(np.isnan(numbers), None, numbers.astype(object))  # type: ignore[call-overload]
    return cells
