"""Rows and columns that only total or average the others, known by their arithmetic."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.data.cells import listed
from jaxbandits.data.columns import Columns
from jaxbandits.data.grouping import Labels
from jaxbandits.data.names import FRAME_INDEX, positions_of
from jaxbandits.data.sheet import Sheet

# A name adds to the evidence of the numbers, which in a small table may agree by chance.
_TOTALS = r"(grand |sub)?totals?|gesamt(ergebnis)?|summe|total général|totale|totaal"
_SUMS = rf"sum|(.+ )?({_TOTALS})"
_MARGINS = r"all|overall"
_MEANS = r"average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|media|média"
_STATISTICS = r"std|stdev|std\.? dev\.?|sd|variance|min(imum)?|max(imum)?|median|count|n"
NO_TOTAL = "looks like a total, but does not add up: remove or rename it"
_MOST_CHANCE, _NAME_WEIGHT = 2e-3, 1e-3
_MOST_SUMMARIES, _MOST_SUBTOTALS, _ENOUGH_COLUMNS = 3, 500, 500


def drop_total_rows(
    sheet: Sheet,
    label: int,
    values: Sequence[int],
    counts: Collection[int] = (),
    keep: Collection[str] = (),
) -> None:
    """Leaves out the rows, by their `label`, that sum up the others' `values`.

    The names in `keep` are known to be arms. `counts` are the columns of whole numbers.
    """
    if sheet.size < 2:
        return
    labels = sheet.labels(label, allow_empty=True)
    if labels.names[0] == "" and len(labels.names) > 1:  # Each row without a label is its own line.
        blank = np.flatnonzero(labels.codes == 0)[1:][-_MOST_SUMMARIES:]
        codes = labels.codes.copy()
        codes[blank] = len(labels.names) + np.arange(len(blank))
        labels = Labels(np.append(labels.names, np.full(len(blank), "", object)), codes)
    if not (may_be := positions_of(labels.names, keep) < 0).any():
        return
    is_total = summaries(sheet.any_numbers(values, counts), labels, may_be)
    if is_total.any():
        names = listed(labels.names[is_total].tolist())
        sheet.drop(is_total[labels.codes], f"of totals or means ({names})")
    elif may_be[last := labels.codes[-1]] and np.sum(labels.codes == last) == 1:
        row, name = sheet.cell(sheet.size - 1, label)
        if _is_named(name, f"{_TOTALS}|sum|average"):
            raise InputError(f"row {row} {NO_TOTAL}")


def says_total(name: str) -> bool:
    """Whether the name is no arm's, as "sum" and "mean" may be."""
    return _is_named(name, _TOTALS)


def drop_totals_of_outcomes(sheet: Sheet, columns: Columns, keep: Collection[str] = ()) -> None:
    """For a table with an outcome a row: a last row of totals, or one for each task or arm."""
    counts = [sheet.find(name) for name in (columns.successes, columns.trials) if name]
    values = [sheet.find(name) for name in (columns.reward, columns.total) if name] + counts
    labels = [name for name in (columns.arm or columns.text, columns.task) if name]
    labels = labels or [name for _, name in columns.named() if sheet.find(name) not in values][:1]
    for name in labels:
        label = sheet.find(name)
        drop_total_rows(sheet, label, values, counts, keep if name == columns.arm else ())
    if not labels:
        drop_total_rows(sheet, values[0], values, counts)


def amounts(sheet: Sheet, but: int) -> list[int]:
    """The columns that a row of totals would add up, in a table of features."""
    others = [i for i, name in sheet.header.items() if i != but and not FRAME_INDEX.fullmatch(name)]
    return [i for i in others if not sheet.is_text(i)]


def summaries(values: np.ndarray, labels: Labels, may_be: np.ndarray | bool = True) -> np.ndarray:
    """Marks the labels whose rows of `values` `[N, K]` are the sums or the means of the others'.

    Such lines are looked for at both ends, after any run of others, and anywhere if they are sums
    or are named like either. Other statistics that follow one are known by their names.
    """
    size, marks = len(labels.names), np.zeros(len(labels.names), bool)
    if size < 2:
        return marks
    values = values[:, :: 1 + values.shape[1] // _ENOUGH_COLUMNS]
    lines, may_be = _Lines(values, labels), np.broadcast_to(may_be, size)
    last_row = np.zeros(size, np.int64)
    last_row[labels.codes] = np.arange(len(values), dtype=np.int32)
    order = np.argsort(last_row)
    named = np.array([_is_named(name, f"|{_SUMS}|{_MARGINS}|{_MEANS}") for name in labels.names])

    def sums_up(line: int, rest: np.ndarray, may_be_mean: bool, places: int) -> bool:
        is_named = bool(named[line])
        chance = lines.chance(line, rest, may_be_mean or is_named, is_named)
        return may_be[line] and chance * (_NAME_WEIGHT if is_named else places) < _MOST_CHANCE

    run = order
    while len(run) > 2 - named.any() and marks.sum() < _MOST_SUBTOTALS:
        for at in lines.nearest_to_run(run):
            if sums_up(int(run[at]), np.isin(np.arange(size), run[:at]), True, 2 * size):
                marks[run[at]], run = True, run[at + 1 :]
                break
        else:
            break
    ends = [end for n in range(_MOST_SUMMARIES, 0, -1) for end in (order[-n:], order[:n])]
    inner = [*np.flatnonzero(named)[:10], lines.nearest_to_sum()]
    trials = [(np.flatnonzero(named)[:10], True), *((end, True) for end in ends)]
    for suspects, is_end in [*trials, *((np.array([line]), False) for line in inner)]:
        rest, suspects = ~marks, suspects[~marks[suspects]]
        rest[suspects] = False
        marks[suspects] = rest.any() and all(
            sums_up(line, rest, is_end, 1 if is_end else size)
            or (
                may_be[line]
                and _is_named(labels.names[line], _MARGINS)
                and lines.is_within(line, rest)
            )
            for line in suspects
        )
    for line in order[np.cumsum(marks[order]) > 0][-10:]:
        marks[line] |= may_be[line] and _is_named(labels.names[line], _STATISTICS)
    return marks


class _Lines:
    """The rows of each label, added up: all `[L, K]`."""

    def __init__(self, values: np.ndarray, labels: Labels) -> None:
        size = len(labels.names)
        self.counts, self.sums, self.squares = np.zeros((3, size, values.shape[1]))
        for i, column in enumerate(values.T):
            is_known = np.abs(column) < 1e100
            known = np.where(is_known, column, 0)
            self.counts[:, i] = np.bincount(labels.codes, is_known, size)
            self.sums[:, i] = np.bincount(labels.codes, known, size)
            self.squares[:, i] = np.bincount(labels.codes, np.square(known, out=known), size)
        self._values, self._codes = values, labels.codes

    def nearest_to_sum(self) -> int:
        """The line that comes closest to half of the whole."""
        scale = np.abs(self.sums).sum(axis=0) + 1e-300
        return int((np.abs(2 * self.sums - self.sums.sum(axis=0)) / scale).sum(axis=1).argmin())

    def nearest_to_run(self, run: np.ndarray) -> list[int]:
        """The places in `run` that come closest to the sum, and to the mean, of those before."""
        sums, counts = self.sums[run, :8], self.counts[run, :8].clip(1)
        before, rows = sums.cumsum(axis=0)[:-1], counts.cumsum(axis=0)[:-1]
        pairs = (sums[1:], before), (sums[1:] / counts[1:], before / rows)
        misses = (np.abs(own - due) / (np.abs(own) + np.abs(due) + 1e-300) for own, due in pairs)
        return [1 + int(miss.sum(axis=1).argmin()) for miss in misses]

    def is_within(self, line: int, rest: np.ndarray) -> bool:
        """Whether it lies between the others throughout, as a mean with unknown weights does."""
        with np.errstate(invalid="ignore"):
            means = self.sums / self.counts
        low, high = np.fmin.reduce(means[rest]), np.fmax.reduce(means[rest])
        return means.shape[1] > 2 and bool(np.all((low <= means[line]) & (means[line] <= high)))

    def chance(self, line: int, rest: np.ndarray, may_be_mean: bool, is_named: bool) -> float:
        """That a line would come so close to the sums or means of the `rest` by accident.

        It is infinite if any column is off by more than rounding. Columns may differ in which they
        are. A rate beside its trials may also be their weighted mean.
        """
        count, total, squares = (rest @ part for part in (self.counts, self.sums, self.squares))
        filled = (self.counts[line] > 0) & (count > 0)
        others = np.sum(self.counts[rest] > 0, axis=0).max(initial=0)
        is_too_many = np.any(self.counts[line] > self.counts[rest].max(axis=0)) and not is_named
        if not filled.any() or count.max() < 2 or is_too_many or others < 2 - is_named:
            return np.inf
        own, rows, count = self.sums[line], np.maximum(self.counts[line], 1), np.maximum(count, 1)
        step = _step(self._values[np.flatnonzero(self._codes == line)[:500]])
        parts = _step(self._values[np.flatnonzero(rest[self._codes[:500]])])
        mean, digit = total / count, np.minimum(step, parts)
        spread = np.sqrt(np.maximum(squares / count - mean**2, 0) / rows)

        def closeness(found: np.ndarray, due: np.ndarray, terms: np.ndarray) -> np.ndarray:
            """The width of the interval that it hits, in last digits, or infinity."""
            rounding = np.minimum(step, 1) * np.sqrt(terms) + np.minimum(parts, 1) * np.sqrt(terms)
            miss = np.abs(found - due)
            is_hit = miss <= rounding + 1e-6 * np.abs(due)
            return np.where(is_hit, np.maximum(2 * miss / digit, 1), np.inf)

        with np.errstate(divide="ignore", invalid="ignore"):
            # Counts that are meant to be equal still differ by about their square root.
            noise = np.maximum(np.sqrt(np.abs(total) * parts), spread * rows)
            # The more terms a sum has, the less can a line of that size be an ordinary one.
            oddness = np.fmin(np.abs(own / rows - mean) / spread, count / rows - 1).clip(1, 100)
            scale = 2.5 * noise * oddness
            found = [(closeness(own, total, count), scale)]
            if may_be_mean:
                found += [(closeness(own / rows, mean, np.ones(1)), 2.5 * spread)]
            if len(own) == 2:
                weighted = rest @ (self.sums[:, 0] * self.sums[:, 1] / self.counts[:, 0].clip(1))
                due = np.array([weighted / total[1], np.nan])
                found += [(closeness(own / rows, due, np.ones(1)), 2.5 * spread)]
            # Every column counts as if it missed like the worst, or many loose hits would add up.
            worst = np.min([hit for hit, _ in found], axis=0)[filled].max()
            chances = [
                np.where(hit > worst, 1, np.fmin(worst * digit / of, 1)) for hit, of in found
            ]
        return np.inf if np.isinf(worst) else float(np.min(chances, axis=0)[filled].prod())


def _step(values: np.ndarray) -> np.ndarray:
    """The largest power of ten `[K]` of which all the values `[N, K]` are multiples."""
    values = values[: 1 + 5000 // values.shape[1]]
    step, known = np.full(values.shape[1], 1e-12), np.where(np.abs(values) < 1e100, values, 0)
    for power in 10.0 ** np.arange(-11, 7):
        scaled = known / power
        step[np.all(np.abs(scaled - scaled.round()) <= 1e-13 * np.abs(scaled), axis=0)] = power
    return step


def _is_named(name: str, pattern: str) -> bool:
    return re.fullmatch(f"({pattern}):?", name.casefold()) is not None
