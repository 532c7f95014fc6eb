import re
from dataclasses import replace

import duckdb
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxbandits.core.errors import InputError
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood
from jaxbandits.core.likelihoods.learned_noise import LearnedNoise
from jaxbandits.core.likelihoods.revenue import Revenue
from jaxbandits.data.columns import Columns
from jaxbandits.data.reading import read_table
from jaxbandits.data.sources import open_sheet

WIDE = Columns()
LONG = Columns(task="task", arm="arm", reward="reward")
COUNTS = Columns(arm="item", successes="clicks", trials="views")
LOG = Columns(arm="arm", reward="reward")
CLEAN = "task,a,b\nx,0.25,1.5\ny,0.75,-2.5\n"


@pytest.fixture
def read(tmp_path):
    def read(content, columns=WIDE, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, columns)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Results\n\n" + CLEAN,
        "Results\n" + CLEAN.replace(",", ";"),
        "Results,,\n,,\ntask,a,b\nx,0.25,1.5\n\n,,\ny,0.75,-2.5\n\n",
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        "task,a,b\ny,0.75,-2.5\nx,0.25,1.5",
        "task,a,b\n#1,0.25,1.5\n'2,0.75,-2.5\n",
        "task,a,b\n007,0.25,1.5\nNA,0.75,-2.5\n",
        ",a,b\n3,0.25,1.5\n6,0.75,-2.5\n",
        ",site,a,b\n0,x,0.25,1.5\n1,y,0.75,-2.5\n",
        "a,b,task\n0.25,1.5,x\n0.75,-2.5,y\n",
        "task,a,b\n,-,-\nx,0.25,1.5\ny,0.75,-2.5\nz,,NA\n,,\nSource: the tills,,\n",
        "| task | a | b |\n|---|---|---|\n| x | 0.25 | 1.5 |\n| y | 0.75 | -2.5 |\n",
        'task,a,b\n"x \\"1\\", 2",0.25,1.5\ny,0.75,-2.5\n',
        "task,ym,a,b\nx,202311,0.25,1.5\ny,202311,0.75,-2.5\n",
        "shopId,a,b\n3,0.25,1.5\n6,0.75,-2.5\n",
    ],
)
def test_a_wide_file_reads_the_same_however_it_is_saved(read, content):
    table = read(content)
    assert table.arm_names == ("a", "b")
    assert table.means.tolist() == [[0.25, 1.5], [0.75, -2.5]]


def test_a_long_file_is_averaged_into_the_same_tasks(read):
    rows = " Task ,ARM,reward\ny,b,-2.5\nx,a,0\ny,a,0.75\nx,b,1.5\nx,a,0.5\n"
    long, wide = read(rows, LONG), read(CLEAN)
    assert_array_equal(long.means, wide.means)
    assert_array_equal(long.fingerprints, wide.fingerprints)


def test_averages_do_not_depend_on_the_order_of_rows(read):
    rewards = np.random.default_rng(0).lognormal(size=200)
    rows = [f"t{i % 2},a{i // 2 % 2},{reward}\n" for i, reward in enumerate(rewards)]
    forward, backward = (read("task,arm,reward\n" + "".join(r), LONG) for r in (rows, rows[::-1]))
    assert_array_equal(forward.means, backward.means)
    assert forward.means[0, 0] == pytest.approx(rewards[::4].mean())


def test_empty_cells_and_missing_pairs_are_holes(read):
    wide = read("task,a,b\nx,0.25,\ny,NA,-2.5\nz,1.5,2.5\n")
    long = read("task,arm,reward\nx,a,0.25\ny,a,\ny,b,-2.5\nz,a,1.5\nz,b,2.5\nw,a,\n", LONG)
    for table in (wide, long):
        assert_array_equal(table.means, [[0.25, np.nan], [np.nan, -2.5], [1.5, 2.5]])
        assert (table.counts, table.columns.task) == (None, "task")
        assert isinstance(table.likelihood, GaussianLikelihood)


def test_means_are_weighted_by_their_counts(read):
    rows = "task,arm,reward,n\nx,a,1,30\nx,a,0,10\nx,b,1,5\ny,a,,\ny,b,0,2\n"
    table = read(rows, replace(LONG, trials="n"))
    assert_array_equal(table.means, [[0.75, 1], [np.nan, 0]])
    assert table.counts.tolist() == [[40, 5], [0, 2]]
    assert isinstance(table.likelihood, GaussianLikelihood)


def test_counts_and_a_raw_log_of_zeros_and_ones_are_the_same_tasks(read):
    counts = read(
        "task,arm,s,n\nx,a,1,2\nx,b,0,1\ny,a,1,1\ny,b,,50\n",
        Columns(task="task", arm="arm", successes="s", trials="n"),
    )
    log = read("task,arm,reward\nx,a,0\ny,a,1\nx,b,0\nx,a,1\ny,b,\n", LONG)
    for table in (counts, log):
        assert_array_equal(table.means, [[0.5, 0], [1, np.nan]])
        assert table.counts.tolist() == [[2, 1], [1, 0]]
        assert table.likelihood == BERNOULLI


@pytest.mark.parametrize("columns", [LONG, LOG])
def test_the_noise_is_the_pooled_spread_of_repeated_rewards(read, columns):
    rewards = np.random.default_rng(0).normal([[0], [10], [20]], 2, size=(3, 15))
    rows = [f"x,a{arm},{reward}\n" for (arm, _), reward in np.ndenumerate(rewards)]
    table = read("task,arm,reward\n" + "".join(rows), columns)
    assert table.likelihood.noise_std == pytest.approx(rewards.var(axis=1, ddof=1).mean() ** 0.5)
    for unclear in (rows[::3], ["x,a0,0.1\n", "x,a1,0.7\n"] * 30):
        assert np.isnan(read("task,arm,reward\n" + "".join(unclear), columns).likelihood.noise_std)


def test_items_may_have_real_valued_rewards_and_rows_with_none_yet(read):
    table = read("arm,reward\na,1\nb,0.5\nb,-2\na,\nc,\n", LOG)
    assert (table.names.tolist(), type(table.likelihood)) == (["a", "b"], LearnedNoise)
    assert (table.successes.tolist(), table.trials.tolist()) == ([1, -1.5], [1, 2])
    means = read("arm,reward,n\na,2.5,4\n", replace(LOG, trials="n"))
    assert (means.successes.tolist(), means.trials.tolist()) == ([10], [4])


def test_na_among_words_is_a_word(read):
    table = read(
        "arm,reward,region,title\na,1,NA,NA\nb,0,NA,None\nc,0,EU,x\n",
        replace(LOG, features=("region",), text="title"),
    )
    assert table.features["region"].tolist() == ["NA", "NA", "EU"]
    assert table.text.tolist() == ["NA", "None", "x"]


def test_groups_and_times_follow_their_tasks(read):
    table = read(
        "n,shop,day,a,b\n4,r,1970-01-05,5,6\n1,p,1970-01-02,1,2\n"
        "3,q,1970-01-01 02:00:00+01:00,3,4\n2,p,1970-01-03,3,4\n",
        Columns(task="n", group="shop", time="day"),
    )
    assert table.group.tolist() == [0, 0, 1, 2]
    assert table.time.tolist() == [1, 2, 1 / 24, 4]


def test_rows_of_an_item_in_one_group_are_added_up(read):
    table = read(
        "item,test,clicks,views,price,zip,week\n"
        '"a ""b"",\nc",1,1,10,1,01,5\n'
        "007,1,2,10,1,02,1\n007,1,3,30,5,03,2\n7,2,0,5,NA,,3\n"
        "NA,3,1,1,2,01,4\nunseen,4,0,0,1,09,9\n",
        replace(COUNTS, features=("price", "zip"), group="test", time="week"),
    )
    assert table.names.tolist() == ["007", "7", "NA", 'a "b",\nc']
    assert table.successes.tolist() == [5, 0, 1, 1]
    assert table.trials.tolist() == [40, 5, 1, 10]
    assert_array_equal(table.features["price"], [4, np.nan, 2, 1])
    assert table.features["zip"].tolist() == ["03", "", "01", "01"]
    assert table.group.tolist() == [0, 1, 2, 0]
    assert table.time.tolist() == [2, 3, 4, 5]


def test_a_log_counts_each_row_as_a_trial_in_its_context(read):
    table = read(
        "arm,reward,device\nb,TRUE,web\na,false,app\na,true,web\na,true,web\n",
        Columns(arm="arm", reward="reward", context="device", text="arm"),
    )
    assert table.text.tolist() == ["a", "b"]
    assert table.contexts.names == ("app", "web")
    assert table.contexts.successes.tolist() == [[0, 2], [0, 1]]
    assert table.contexts.trials.tolist() == [[1, 2], [0, 1]]


def test_items_without_names_have_one_order(read):
    rows = ["0,10,1\n", "0,10,1\n", "3,7,2\n", "1,9,3\n"]
    columns = Columns(successes="s", trials="n", features=("x",))
    forward, backward = (read("s,n,x\n" + "".join(r), columns) for r in (rows, rows[::-1]))
    assert len(set(forward.fingerprints)) == 4
    assert_array_equal(forward.fingerprints, backward.fingerprints)
    assert_array_equal(forward.trials, backward.trials)
    assert dict(zip(forward.features["x"], forward.trials, strict=True)) == {1: 10, 2: 7, 3: 9}


def test_parquet_keeps_names_and_values(tmp_path):
    path = tmp_path / "table.parquet"
    duckdb.connect().execute(f"COPY (SELECT 7 AS id, 0.1::DOUBLE / 3 AS a, 2 AS b) TO '{path}'")
    table = read_table(path, Columns(task="id"))
    assert table.arm_names == ("a", "b")
    assert table.means.tolist() == [[0.1 / 3, 2]]
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"table\.parquet"):
        read_table(path)


def test_parquet_may_hold_booleans_times_and_unused_nested_columns(tmp_path):
    path = tmp_path / "log.parquet"
    rows = "SELECT {'a': [1]} AS meta, 7 AS arm, true AS reward, DATE '1970-01-02' AS day"
    duckdb.connect().execute(f"COPY ({rows}) TO '{path}'")
    table = read_table(path, replace(LOG, time="day"))
    assert (table.names[0], table.successes[0], table.time[0]) == ("7", 1, 1)


def test_a_list_is_not_split_at_a_mark_within_its_names(tmp_path):
    (tmp_path / "list.csv").write_text("arm\nNews | Sport\nYes, cats\n")
    with open_sheet(tmp_path / "list.csv", Columns(), expected=LOG) as sheet:
        assert sheet.labels(0).values.tolist() == ["News | Sport", "Yes, cats"]


def test_paths_and_names_are_only_text(read, tmp_path):
    read("task,a,b\nz,9.5,9.5\n", name="it's 1.csv")
    table = read('task,"a"");--",b\nx,0.5,1.5\n', name="it's [1].csv")
    assert table.arm_names == ('a");--', "b")
    assert table.means.tolist() == [[0.5, 1.5]]
    with pytest.raises(InputError, match="no such file"):
        read_table(tmp_path / "*.csv")


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("", WIDE, "is empty"),
        ("task,a,b\n", WIDE, "no rows"),
        (bytes(range(256)), WIDE, "is not text"),
        ('task,a,b\n"x, y",1,2\n"z,3,4\n', WIDE, "quote"),
        (CLEAN + "z,1,2,3\n", WIDE, "row 4 has more cells"),
        (CLEAN + "z,1\nw,1,2\n", WIDE, "row 4 has fewer cells"),
        (CLEAN + "Total,9,-7\n", WIDE, "row 4 looks like a total"),
        ("task,a,b,Total\nx,1.5,2,3.5\ny,2.5,4,9.5\n", WIDE, "column 'Total' looks like a total"),
        ("task,d,a,b\nx,45123,.5,.7\ny,45123,.1,.2\nz,45200,.3,.1\n", WIDE, "'d' may be an id"),
        ("task,a,notes,b\nx,1,,2\ny,3,NA,4\n", WIDE, "column 'notes' has no values"),
        ("task,a,b\nx,1,NA\ny,3,#DIV/0!\n", WIDE, "'#DIV/0!' is not a finite number"),
        ("shop,a,b\n1,.5,.7\n,.1,.2\n3,.3,.4\n", WIDE, "'shop' may be an id or an arm"),
        ("task,a,b\nx,.5,.7\n,.1,.2\n", WIDE, "row 3, column 'task': the cell is empty"),
        (CLEAN + "z,1,inf\n", WIDE, "row 4, column 'b': 'inf' is not a finite number"),
        (CLEAN + "z,1,soon\n", WIDE, "row 4, column 'b': 'soon'"),
        ("task;a;b\nx;1,234;2\ny;3;4\n", WIDE, "row 2, column 'a': '1,234' is ambiguous"),
        ("task,a,a\nx,1,2\n", WIDE, "2 arms are named 'a'"),
        ("task,a,,b\nx,1,2,3\n", WIDE, "column 3 has values but no name"),
        ("x,0.5,0.7\ny,0.1,0.2\n", WIDE, "add a header"),
        ("shop,a,b\n1,0.5,0.7\n2,0.1,0.2\n", WIDE, "'shop' may be an id or an arm"),
        ("a,b,shop\n.5,.7,1\n.1,.2,2\n.3,.4,3\n", WIDE, "'shop' may be an id or an arm"),
        ("task,run_id,a,b\nx,1,2,3\n", WIDE, "'run_id' looks like an id"),
        ("task,a,b\nx,1,2\n", Columns(time="day"), "`columns.time`: no columns are named 'day'"),
        ("task,t,a,b\nx,01/02/03,1,2\n", Columns(time="t"), "not an unambiguous time"),
        ("task,arm,reward\nx,a,\nx,b,\n", LONG, "no row has a reward"),
        ("item,clicks,views\na,1,\n", COUNTS, "row 2, column 'views': the cell is empty"),
        ("task,arm,reward\nx,a,1\nx,,1\n", LONG, "row 3, column 'arm': the cell is empty"),
        ("arm,reward,reward\na,1,0\n", LOG, "2 columns are named 'reward'"),
        ("arm,reward\na,1\n", replace(LOG, features=("reward",)), "both name"),
        ("item,clicks,views\na,1,9\na,3,2\n", COUNTS, "row 3, column 'clicks': '3' is more than"),
        ("item,clicks,views\na,-1,9\n", COUNTS, "negative"),
        ("item,clicks,views\na,0.5,9\n", COUNTS, "not a whole number"),
        ("item;clicks;views\na;1;3.000\n", COUNTS, "'3.000' is ambiguous"),
        ("arm,reward\n" + "a,1\n" * 2 + "a,\n" * 50, LOG, "only successes are filled in"),
        ("arm,reward\n" + "a,9.5\n" * 2 + "a,\n" * 50, LOG, "only successes are filled in"),
        (
            "arm,r,n\na,21,10\nb,190,100\nc,2100,1000\nd,95,50\n",
            replace(LOG, reward="r", trials="n"),
            "as totals do",
        ),
        (
            "arm,t,n,k\na,5,3,4\n",
            Columns(arm="arm", total="t", trials="n", orders="k"),
            "'4' is impossible",
        ),
        ("item,clicks,views\na,0,0\n", COUNTS, "too little data"),
        ("task,a,b\nx,5%,1\ny,0.2,3\n", WIDE, "is not in the unit of the rest"),
    ],
)
def test_a_fault_is_one_line_that_names_the_file_and_the_cause(read, content, columns, message):
    with pytest.raises(InputError, match=rf"table\.csv: .*{re.escape(message)}") as error:
        read(content, columns)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (Columns(successes="s"), "`columns.trials`"),
        (Columns(task="t", arm="a"), "`columns.reward`"),
        (Columns(successes="s", trials="n", reward="r"), "cannot be combined"),
        (Columns(features=("x",)), "`columns.features` is for a table of items"),
    ],
)
def test_columns_must_describe_one_form(columns, message):
    with pytest.raises(InputError, match=message):
        columns.form()


def test_oboe(shared_data):
    table = read_table(shared_data / "oboe_errors.csv")
    assert table.means.shape == (418, 219)
    assert table.means[0, 0] == 0.03465158192567405
    assert len(set(table.group)) == 408


def test_upworthy(shared_data):
    table = read_table(
        shared_data / "upworthy.csv",
        Columns(
            arm="headline", group="clickability_test_id", successes="clicks", trials="impressions"
        ),
    )
    assert len(set(table.names)) == 12_353  # 34 more differ only in case or spacing.
    assert table.trials.sum() == 81_024_151
    assert len(set(table.group)) == 4873


def test_totals_are_not_means_and_their_orders_show_revenue(read):
    rows, totals = (
        "arm,sales,n,k\na,900,1000,30\na,300,200,10\nb,0,50,0\n",
        Columns(arm="arm", total="sales", trials="n"),
    )
    assert read(rows, totals).means.tolist() == [1, 0]
    assert isinstance(read(rows, replace(totals, orders="k")).likelihood, Revenue)


def test_rows_that_are_left_out_are_counted_with_their_reasons(read, tmp_path):
    rows = "arm,reward,day\n" + "a,1,1\n" * 3 + "a,,2\n" * 17 + "a,error,3\n" + "a,1,9\na,,10\n"
    (tmp_path / "late.csv").write_text(rows)
    table = read_table(tmp_path / "late.csv", replace(LOG, time="day"), conversion_window=5)
    assert (table.successes.tolist(), table.trials.tolist()) == ([3], [20])
    assert table.notes == (
        "Read late.csv as text with commas in ASCII: 23 rows, 3 columns.",
        "Left out 2 of 23 rows: still within the conversion window.",
        "Left out 1 of 23 rows: the pull failed.",
    )
    assert read("arm,reward\na,1\na,0\na,\n", LOG).notes[1:] == (
        "Left out 1 of 3 rows: no reward yet.",
    )
