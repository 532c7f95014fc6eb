"""What cells mean: numbers, dates, names and totals as people write them, and Python's values."""

import datetime
import decimal
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxbandits.core.errors import InputError
from jaxbandits.data.arrays import as_times
from jaxbandits.data.columns import Columns
from jaxbandits.data.described import read_described
from jaxbandits.data.encoding import Encoding, match_names
from jaxbandits.data.features import FeatureEncoder
from jaxbandits.data.grouping import Labels
from jaxbandits.data.item_table import ItemTable
from jaxbandits.data.logged import read_logged
from jaxbandits.data.reading import as_table, read_table
from jaxbandits.data.sources import open_sheet
from jaxbandits.data.totals import summaries

COUNTS = Columns(arm="item", successes="clicks", trials="views")
LONG = Columns(task="task", arm="arm", reward="reward")


@pytest.fixture
def read(tmp_path):
    def read(text, columns=None):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return as_table(tmp_path / "t.csv", columns)

    return read


@pytest.fixture
def column(tmp_path):
    """Cells, separated by bars, as (what a method of `Sheet` makes of them, its remarks)."""

    def column(cells, method="rewards"):
        rows = "".join(f"r{i};{cell}\n" for i, cell in enumerate(cells.split("|")))
        (tmp_path / "t.csv").write_text("id;x\n" + rows, encoding="utf-8")
        with open_sheet(tmp_path / "t.csv", Columns()) as sheet:
            return getattr(sheet, method)(1), " ".join(sheet.remarks)

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("$1,234.50|-$3|($2.25)|$ -|7", [1234.5, -3, -2.25, 0, 7]),
        ("1.234,50 €|1.234 €|\u22125 €", [1234.5, 1234, -5]),
        ("12%|0.7 %|0|-", [0.12, 0.007, 0, np.nan]),
        ("1\u202f234,5|2\xa0000", [1234.5, 2000]),
        ("12,34,567|1,234", [1234567, 1234]),
        ("1,234|0,5|1e3", [1.234, 0.5, 1000]),
        ("12 ms|7.5 ms", [12, 7.5]),
        ("Yes|no|TRUE|0|t|f", [1, 0, 1, 0, 1, 0]),
        ("Fr. 1'234.50|Fr. 12.-|Fr. 3.75-", [1234.5, 12, -3.75]),
        ("%12|%7,5", [0.12, 0.075]),
        ("$1.2k|$3k", [1200, 3000]),
        ("'12.5|\u200e3", [12.5, 3]),
    ],
)
def test_numbers_as_they_are_shown(column, cells, values):
    assert_array_equal(column(cells)[0], values)


def test_counts_are_whole_so_their_marks_are_thousands(column):
    for cells in ("1.234|3.000|5", "1,234|3,000|5"):
        assert column(cells, "counts")[0].tolist() == [1234, 3000, 5]


def test_another_column_settles_a_doubt(read):
    assert read("id;a;b\nx;1.234;0,5\ny;987;2\n").means.tolist() == [[1234, 0.5], [987, 2]]


@pytest.mark.parametrize(
    ("cells", "method", "message"),
    [
        ("987|1.234", "rewards", "row 3, column 'x': '1.234' is ambiguous, as 1.234 or 1234"),
        ("1.5|2.25|3,5", "rewards", "'3,5' has another decimal mark"),
        ("$5|$6|7 €", "rewards", "not in the unit"),
        ("900|800|1.2k", "rewards", "not in the unit"),
        ("2.5|3.5|yes", "rewards", "not in the unit"),
        ("€1.234|€2.500", "rewards", "is ambiguous"),
        ("15-Jan|17-Jan", "times", "is not a time"),
        ("15/12/24|15/01/25", "times", "not an unambiguous time"),
        ("1_2|3", "rewards", "not a finite number"),
        ("01/02/2024|03/02/2024", "times", "not an unambiguous time"),
        ("13/02/2024|14/02/2024|02/15/2024", "times", "'02/15/2024' is not a time like the rest"),
        ("20241230|20241231|20241232", "times", "'20241232' is not a time"),
        ("2024-01-01 10:00 PST|2024-01-02", "times", "time of day"),
    ],
)
def test_a_doubt_is_named(column, cells, method, message):
    with pytest.raises(InputError, match=re.escape(message)):
        column(cells, method)


def test_numbers_never_become_categories_unnoticed(column):
    values, remarks = column("-|-|-|$4|$5", "feature")
    assert_array_equal(values, [np.nan] * 3 + [4, 5])
    for cells, cause in (("1|2|ask", "ask"), ("5 kg|5 kg|20 g", "20 g"), ("01|12", "01")):
        values, remarks = column(cells, "feature")
        assert isinstance(values, Labels)
        assert f"read as categories, since it holds {cause!r}" in remarks
    assert column("NO|SE|NO", "feature")[1] == ""


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("20241231|20250101", "2024-12-31|2025-01-01"),
        ("20241231235900|2025010101", "2024-12-31T23:59|2025-01-01T01"),
        ("1/2/2024|1/13/2024|2024-01-05", "2024-01-02|2024-01-13|2024-01-05"),
        ("01.02.2024|02.02.2024", "2024-02-01|2024-02-02"),
        ("24/12/31|25/01/01", "2024-12-31|2025-01-01"),
        ("241231|250101", "2024-12-31|2025-01-01"),
        ("311224|010125", "2024-12-31|2025-01-01"),
        ("31122024|1012025", "2024-12-31|2025-01-01"),
        ("Mon Jan 15 10:00:00 UTC 2024|Tue Jan 16 09:30:00 2024", "2024-01-15T10|2024-01-16T09:30"),
        ("3. März 2024|1er août 2024|March 2nd, 2024", "2024-03-03|2024-08-01|2024-03-02"),
        ("Jan 2024|02/2024|2024-03|2024-Q2|2024-W02", "2024-01|2024-02|2024-03|2024-04|2024-01-08"),
        ("2024-01-01T12:30 AM|2024-01-01 12:30 pm", "2024-01-01T00:30|2024-01-01T12:30"),
        (
            "2024-07-01 12:00:00+02|2024-07-01T12:00+0530",
            "2024-07-01T10|2024-07-01T06:30",
        ),
    ],
)
def test_dates_as_they_are_written(column, cells, expected):
    days = np.array(expected.split("|"), "datetime64[m]").astype(float) / 1440
    assert_allclose(column(cells, "times")[0], days, rtol=1e-15)


@pytest.mark.parametrize(("year", "row"), [(2025, 19), (2042, 0), (2204, 7), (2023, 9)])
def test_a_mistyped_year_is_put_back(column, year, row):
    dates = [f"2024-03-{day:02}" for day in range(1, 21)]
    clean, _ = column("|".join(dates), "times")
    dates[row] = dates[row].replace("2024", str(year))
    days, remarks = column("|".join(dates), "times")
    assert_array_equal(days, clean)
    assert f"'{dates[row]}' in row {row + 2} is read as 2024-03-{row + 1:02}" in remarks


def test_months_are_counted_across_the_end_of_a_year(column):
    assert np.diff(column("202411|202412|202501", "times")[0]).tolist() == [1, 1]
    assert np.diff(column("202451|202452|202501", "times")[0]).tolist() == [1, 1]


def test_a_whole_day_in_the_wrong_year_is_put_back(column):
    dates = [f"2024-01-{day}" for day in range(11, 16) for _ in "ab"]
    days, _ = column("|".join(dates).replace("2024-01-15", "2025-01-15"), "times")
    assert_array_equal(days, np.array(dates, "datetime64[D]").astype(float))


def test_a_pause_is_no_mistake(column):
    for dates in ("2024-03-01|" * 20 + "2024-11-05", "2022-05-01|2023-05-01|" * 9 + "2024-05-01"):
        days, remarks = column(dates, "times")
        assert (np.datetime64(int(days[-1]), "D"), remarks) == (np.datetime64(dates[-10:]), "")


def test_a_stray_quote_loses_no_row(read):
    names = ['"Open', '"Best" shoes', *(f"item {i}" for i in range(200)), 'nails of 5"']
    table = read("item\tclicks\tviews\n" + "".join(f"{n}\t1\t9\n" for n in names), COUNTS)
    assert table.names.tolist() == sorted(names)
    assert read('item\tclicks\tviews\n"a\nb\t"\t1\t9\n', COUNTS).names.tolist() == ["a\nb\t"]


def test_a_quote_that_swallows_rows_is_refused(read):
    quoted = "".join(f'"hat, size {i}",1,9\n' for i in range(300))
    with pytest.raises(InputError, match="row 302 has a stray quote"):
        read(f'item,clicks,views\n{quoted}"Open,1,9\na,2,9\nnails of 5",1,9\n', COUNTS)
    table = read('clicks,item,views\n1,"a\nb",9\n2,c,9\n', COUNTS)
    assert table.names.tolist() == ["a\nb", "c"]


def test_the_first_quote_may_lie_far_down(read):
    rows = "".join(f"{i:04}{'x' * 2000},1,9\n" for i in range(80))
    assert read(f'item,clicks,views\n{rows}"z, z",1,9\n', COUNTS).names[-1] == "z, z"


def test_a_key_in_two_spellings_hides_no_reward(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"arm": "a", "reward": 1}\n{"arm": "b", "Reward": 0}\n')
    with pytest.raises(InputError, match="spells a key in two ways"):
        read_table(tmp_path / "t.jsonl", Columns(arm="arm", reward="reward"))


def test_cells_that_are_merged_down_count_in_each_row(tmp_path):
    rows = {"task": list("xxyy"), "arm": list("abab"), "reward": [1.5, 2.5, 4.5, 3.5]}
    pd.DataFrame(rows).set_index(["task", "arm"]).to_excel(tmp_path / "t.xlsx", merge_cells=True)
    assert read_table(tmp_path / "t.xlsx", LONG).means.tolist() == [[1.5, 2.5], [4.5, 3.5]]


def test_subtotals_are_left_out(read):
    means = np.random.default_rng(0).normal(50, 9, (6, 4)).round(2)
    frame = pd.DataFrame(means, list("pqrstu"), list("abcd"))
    frame.insert(2, "Ara toplam", frame.a + frame.b)
    halves = frame[:3], frame[3:]
    parts = [pd.concat([h, h.sum().to_frame(f"Bölge {i}").T]) for i, h in enumerate(halves)]
    assert_allclose(read_table(pd.concat([*parts, frame.sum().to_frame("Genel").T])).means, means)
    below = frame.agg(["mean", "std"]).set_axis(["Ortalama", "Std"])
    assert_allclose(read_table(pd.concat([frame, below])).means, means)
    long = "task,arm,reward\nx,a,1.5\nx,b,2.25\nx Total,,3.75\ny,a,3.5\ny,b,4.25\ny Total,,7.75\n"
    assert read(long + "Grand Total,,11.5\n", LONG).means.tolist() == [[1.5, 2.25], [3.5, 4.25]]


def test_what_is_no_arm_is_left_out_and_named(read):
    table = read(
        "Report\nshop,FY,opened,a,b,remark\nx,2023,3 Jan 2020,0.5,0.7,ok\n"
        "shop,FY,opened,a,b,remark\ny,2024,4 Jan 2020,0.1,0.4,\nSource: the tills\n"
    )
    assert table.means.tolist() == [[0.5, 0.7], [0.1, 0.4]]
    assert table.notes == (
        "Read t.csv as text with commas in ASCII: 2 rows, 6 columns. Left out 1 row above the "
        "header; 1 row below the table; 1 row repeating the header; 2 columns of dates "
        "('FY', 'opened'); 1 column of text ('remark').",
    )


@pytest.mark.parametrize("first", ["-|-|0.5", "5%|6%|7%", "3 ms|3 ms|5.5 ms"])
def test_an_arm_is_not_the_ids(read, first):
    rows = (f"{cell},{i}.5,{i * i}.25\n" for i, cell in enumerate(first.split("|")))
    assert read("a,b,c\n" + "".join(rows)).arm_names == ("a", "b", "c")


@pytest.mark.parametrize("summary", ["sum", "mean"])
@pytest.mark.parametrize("name", ["All", "Összesen"])
def test_the_margins_of_a_pivot_table_are_left_out(summary, name):
    means = np.random.default_rng(0).normal(50, 9, (6, 4))
    rows = pd.DataFrame([(f"t{t}", f"a{a}", x) for (t, a), x in np.ndenumerate(means)])
    pivot = rows.pivot_table(2, 0, 1, summary, margins=True, margins_name=name)
    melted = pivot.stack().rename_axis(["task", "arm"]).to_frame("reward")
    for table in (read_table(pivot), read_table(melted, LONG)):
        assert_allclose(table.means, means)
        assert table.notes[0].count(name) == 2


def test_totals_and_means_under_items_are_left_out(read):
    rows = "item,clicks,views\na,31,412\nb,57,530\nc,44,477\nd,12,205\n"
    for below in ("Yhteensä,144,1624\n", ",144,1624\n", "合计,144,1624\n平均,36,406\n"):
        assert read(rows + below, COUNTS).names.tolist() == list("abcd")
    log = "item,click\n" + "a,1\nb,0\nb,0\na,0\n" * 30 + "Yhteensä,30\n"
    assert read(log, Columns(arm="item", reward="click")).names.tolist() == ["a", "b"]
    means = "item,rate,n\na,0.0752,412\nb,0.1075,530\nc,0.0922,477\nd,0.0585,205\nΣ,0.0887,1624\n"
    assert len(read(means, Columns(arm="item", reward="rate", trials="n"))) == 4


def test_lines_that_are_no_totals_are_hardly_ever_taken_for_them():
    random, alarms = np.random.default_rng(0), 0
    for _ in range(500):
        size = random.integers(3, 9)
        views = random.integers(1, 4, size) * 10 ** random.integers(1, 5)
        counts = np.column_stack([random.binomial(views, 0.1), views])
        for values in (counts, random.normal(5, 1, (size, random.integers(1, 4))).round(1)):
            alarms += summaries(values.astype(float), Labels.of(range(size))).any()
    assert alarms <= 5  # At the 0.2% that each end is allowed, 4 are expected.


def test_loose_hits_in_many_columns_make_no_total():
    shapes = np.random.default_rng(0).integers([3, 4], [30, 12], (400, 2))
    tables = (np.random.default_rng(i).poisson(3, shape) + 0.0 for i, shape in enumerate(shapes))
    assert sum(summaries(table, Labels.of(range(len(table)))).any() for table in tables) <= 4


def test_spellings_of_one_name_are_joined(read):
    rows = "task,arm,reward\n1,Low,1\n1.0,low,3\n1,low ,5\n1,top  up,2\n2,top up,4\n2,top up,6\n"
    table = read(rows, LONG)
    assert (table.names.tolist(), table.arm_names) == (["1", "2"], ("low", "top up"))
    assert_array_equal(table.means, [[3, 2], [np.nan, 5]])
    assert "Column 'task': '1.0' is read as '1'." in table.notes
    assert match_names(["B", "1.0"], ("1", "b"), "arm") == [1, 0]
    assert match_names(["'-5%", '="007"', "\u200bc\0"], ("-5%", "007", "c"), "arm") == [0, 1, 2]
    log = pd.DataFrame({"arm": ["Low", "low", "low", "top"], "reward": [1, 0, 0, 1]})
    with open_sheet(log, Columns()) as sheet:
        assert read_logged(sheet, "arm", "reward", None, ()).names == ["low", "top"]
    assert read_table(log, Columns(label="arm")).names.tolist() == ["low", "top"]
    with pytest.raises(InputError, match="'low' is listed twice"):
        read_described(log[:2], "arm")


def test_decimals_in_parquet_are_counts(tmp_path):
    numbers = {"clicks": [decimal.Decimal("3.000")], "views": [decimal.Decimal("120.000")]}
    pq.write_table(pa.table({"item": [7.0], **numbers}), tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet", COUNTS)
    assert (table.names[0], table.successes[0], table.trials[0]) == ("7", 3, 120)


def test_frames_keep_their_names_and_their_decimal_points():
    data = {"id": [4, 7], "a": [1.234, 987.0], "b": [0.1, None]}
    indexed = pd.DataFrame(data).set_index("id").astype("float32")
    frames = [
        pl.DataFrame(data).cast({"id": pl.Int128}),
        pa.table(data),
        pd.DataFrame(data).astype({"b": "Sparse"}),
    ]
    frames += [pd.DataFrame(data).iloc[::-1], pd.DataFrame(data).set_index("id", drop=False)]
    for frame in (*frames, indexed, pd.concat({"sales": indexed}, axis=1)):
        table = read_table(frame)
        assert (table.names.tolist(), table.arm_names) == (["4", "7"], ("a", "b"))
        assert_array_equal(table.means, [[1.234, 0.1], [987, np.nan]])
    assert as_table(table) is table
    months = pd.period_range("1970-01", periods=2, freq="M")
    dated = read_table(pd.DataFrame(data).assign(month=months), Columns(time="month"))
    assert dated.time.tolist() == [0, 31]
    unfilled = pl.DataFrame({"item": ["a"], "clicks": [1], "views": [9], "note": [None]})
    assert len(read_table(unfilled, COUNTS)) == 1
    assert read_table(pd.DataFrame([[0.5, 0.25], [0.1, 0.2]])).arm_names == ("0", "1")
    for other in ([[1, 2]], pl.LazyFrame(data), pd.Series([1]), None):
        with pytest.raises(InputError, match="neither a path nor a table"):
            read_table(other)


def test_any_time_from_python_is_in_days():
    paris, noon = datetime.timezone(datetime.timedelta(hours=1)), "1970-01-02T12:00"
    times = [np.datetime64(noon, unit) for unit in ("h", "s", "ns", "ps")]
    times += [datetime.datetime(1970, 1, 2, 13, tzinfo=paris), pd.Timestamp(noon), noon, 1.5]
    times += [np.timedelta64(36, "h"), datetime.timedelta(1.5), datetime.datetime(1970, 1, 2, 12)]
    assert [as_times([time], 1)[0] for time in times] == [1.5] * len(times)
    assert as_times([datetime.date(1970, 2, 1), np.datetime64("1970-02")], 2).tolist() == [31, 31]
    assert as_times(pd.Series(pd.to_datetime([noon], utc=True)), 1).tolist() == [1.5]
    for missing in (None, pd.NaT, np.datetime64("NaT", "s")):
        with pytest.raises(InputError, match="not a finite number"):
            as_times([missing], 1)


def test_values_in_records_mean_what_they_do_in_a_file():
    past = {"promo": [0.0, 1.0] * 3, "old": ["yes", "no"] * 3, "size": ["1", "2+"] * 3}
    encoding = Encoding(features=FeatureEncoder.fit({k: np.array(v) for k, v in past.items()}))
    records = [
        {"promo": 1, "old": "yes", "size": "1"},
        {"promo": True, "old": True, "size": 1},
        {"Promo": "Yes", "old": np.True_, "size": np.float32(1)},
    ]
    together = encoding.record_features("abc", records)
    apart = [encoding.record_features("a", [record])[0] for record in records]
    assert_array_equal([*together, *apart], [together[0]] * 6)
    assert ItemTable.from_arrays([1, 2], [5, 5], names=[7.0, 8]).names.tolist() == ["7", "8"]
