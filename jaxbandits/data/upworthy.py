"""The Upworthy Research Archive (Matias et al. 2021, doi:10.1038/s41597-021-00934-7)."""

from pathlib import Path

from jaxbandits.core.likelihoods.base import Reports
from jaxbandits.data.arrays import check_counts, refuse_entry
from jaxbandits.data.columns import Columns
from jaxbandits.data.grouping import Labels, connected
from jaxbandits.data.item_table import ItemTable
from jaxbandits.data.sources import open_sheet

_COLUMNS = Columns(
    arm="headline",
    successes="clicks",
    trials="impressions",
    group="clickability_test_id",
    time="test_week",
)
# The archive's authors report that readers were not properly randomised in these weeks.
_FAULTY_WEEKS = (201326, 201402)


def read_upworthy(path: str | Path, *, min_impressions: int = 1) -> ItemTable:
    """Headlines as items with text. Tests that share one are a group, in which it is one item."""
    reports, headline, test = _rows(path, min_impressions)
    stories = Labels.of(connected(headline.codes, test.codes)[headline.codes])
    return ItemTable.from_rows(reports, (), text=headline, names=headline, group=stories, time=None)


def read_upworthy_tests(path: str | Path) -> ItemTable:
    """Each test as a group of its own headlines, without features."""
    reports, headline, test = _rows(path, 1)
    return ItemTable.from_rows(reports, (), text=None, names=headline, group=test, time=None)


def _rows(path: str | Path, min_impressions: int) -> tuple[Reports, Labels, Labels]:
    """With their headlines and tests, and without the weeks of faulty randomisation."""
    with open_sheet(Path(path).expanduser(), _COLUMNS) as sheet:
        column = {role: sheet.find(name) for role, name in _COLUMNS.named()}
        clicks, views, week = (
            sheet.counts(column[role]) for role in ("successes", "trials", "time")
        )
        check_counts(clicks, views, refuse_entry)
        rows = ((week < _FAULTY_WEEKS[0]) | (week > _FAULTY_WEEKS[1])) & (views >= min_impressions)
        headline, test = (sheet.labels(column[role]).take(rows) for role in ("arm", "group"))
        return Reports(clicks[rows], views[rows]), headline, test
