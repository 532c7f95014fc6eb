"""A table that is written in a random style is read back as it was."""

import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import zipfile
from unittest import mock

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxbandits.data.columns import Columns
from jaxbandits.data.described import read_described
from jaxbandits.data.encoding import Encoding
from jaxbandits.data.features import FeatureEncoder
from jaxbandits.data.reading import read_table
from jaxbandits.live.bandit import Bandit
from jaxbandits.live.log import candidates_and_notes, read_log

DAYS = ["%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y"]
DAYS += ["%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%a, %d %b %Y"]
CLOCKS = [" %H:%M", " %H:%M:%S", " %I:%M %p", " %H:%M:%S.000Z", " %H:%M:%S +00:00", " %H:%M UTC"]
MARKS = [("", "."), (",", "."), ("'", "."), ("", ","), (".", ","), ("\xa0", ",")]
KINDS = ["text"] * 6 + ["xlsx", "jsonl", "parquet", "pandas", "polars", "arrow"]
SEEDS = range(20)
NAMES = ["Café", "Größe 2", 'a "b", c', "it's; fine", "007", "NA", "1+1", "Søren", "x|y"]
START = datetime.datetime(2024, 12, 13)


def pick(random, options):
    return options[random.integers(len(options))]


def saved(random, folder, header, rows):
    """A path or a frame. Floats have two decimals, and None is an empty cell."""
    kind = pick(random, KINDS)
    columns = dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))
    frames = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
    if kind in frames:
        return frames[kind](columns)
    path = folder / f"table.{pick(random, ['csv', 'TSV', 'txt']) if kind == 'text' else kind}"
    titles = pick(random, [[], [["Results"], []], [["Exported", "today"], []]])
    if kind == "parquet":
        pq.write_table(pa.table(columns), path)
    elif kind == "xlsx":
        book = openpyxl.Workbook()
        book.active.append(["See the next sheet"])
        sheet = book.create_sheet("Data")
        for row in [*titles, header, *rows]:
            sheet.append(row)
        book.save(path)
    elif kind == "jsonl":
        records = ({k: v for k, v in zip(header, r, strict=True) if v is not None} for r in rows)
        path.write_text("".join(json.dumps(record, default=str) + "\n" for record in records))
    else:
        path.write_bytes(_text(random, [*titles, header], rows))
    return _packed(random, path)


def _text(random, heading, rows):
    (group, mark), unit = pick(random, MARKS), pick(random, ["{}", "{}", "${}", "{} €", "USD {}"])
    day, clock, empty = pick(random, DAYS), pick(random, CLOCKS), pick(random, ["", "-", "n/a"])
    truths = pick(random, [("no", "yes"), ("FALSE", "TRUE"), ("0", "1"), ("N", "Y")])

    def shown(value):
        if isinstance(value, bool):
            return truths[value]
        if isinstance(value, int | float):
            digits = f"{value:,.2f}" if isinstance(value, float) else f"{value:,}"
            digits = digits.translate(str.maketrans({",": group, ".": mark}))
            return unit.format(digits) if isinstance(value, float) else digits
        if isinstance(value, datetime.date):
            return value.strftime(day + clock * isinstance(value, datetime.datetime))
        return empty if value is None else value

    quoting = pick(random, [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text := io.StringIO(), delimiter=pick(random, ",;\t|"), quoting=quoting)
    writer.writerows([*heading, *(map(shown, row) for row in rows)])
    ends = pick(random, [["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"]])
    lines = "".join(line + pick(random, ends) for line in text.getvalue().splitlines())
    return lines.encode(pick(random, ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"]))


def _packed(random, path):
    suffix = pick(random, ["", "", "", "", ".gz", ".bz2", ".xz", ".zip"])
    packed = path.with_name(path.name + suffix)
    if suffix == ".zip":
        with zipfile.ZipFile(packed, "w") as archive:
            archive.write(path, path.name)
    elif suffix:
        codec = {".gz": gzip, ".bz2": bz2, ".xz": lzma}[suffix]
        packed.write_bytes(codec.compress(path.read_bytes()))
    return packed


def amounts(random, shape):
    return random.lognormal(pick(random, [0, 3, 7]), 1, shape).round(2)


def days(times):
    return (np.array(times, "datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "D")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_wide_table(seed, tmp_path):
    random = np.random.default_rng(seed)
    means = amounts(random, (random.integers(5, 30), random.integers(3, 6)))
    means[1, random.integers(3)] = np.nan
    arms, cells = random.permutation(NAMES)[: means.shape[1]].tolist(), means
    header, ids = ["Geschäft", *arms], [f"s{i:02}" for i in range(len(means))]
    summary = pick(random, [np.nansum, np.nanmean])
    if has_column := random.random() < 0.5:
        header, cells = [*header, "Yhteensä"], np.column_stack([cells, summary(cells, 1).round(2)])
    if has_row := random.random() < 0.5:
        ids, cells = [*ids, "Razem"], np.vstack([cells, summary(cells, 0).round(2)])
    cells = np.where(np.isnan(cells), None, cells).tolist()
    rows = [[name, *row] for name, row in zip(ids, cells, strict=True)]
    table = read_table(saved(random, tmp_path, header, rows))
    order = [table.arm_names.index(arm) for arm in arms]
    assert len(table.arm_names) == len(arms)
    assert_array_equal(table.means[:, order], means)
    assert ("Yhteensä" in table.notes[0], "Razem" in table.notes[0]) == (has_column, has_row)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_long_table(seed, tmp_path):
    random = np.random.default_rng(100 + seed)
    rewards, arms = amounts(random, (6, 3, 3)), sorted(random.permutation(NAMES)[:3].tolist())
    times = [START + datetime.timedelta(minutes=int(m)) for m in random.integers(0, 50_000, 6)]
    times[0] = START
    rows = [
        [times[task], f"t{task}", arms[arm].upper() if pull == 2 else arms[arm], float(reward)]
        for (task, arm, pull), reward in np.ndenumerate(rewards)
    ]
    source = saved(random, tmp_path, ["When", "Shop", "Arm", "Sales"], rows)
    table = read_table(source, Columns(task="shop", arm="arm", reward="sales", time="when"))
    assert table.arm_names == tuple(arms)
    assert_allclose(table.means, rewards.mean(axis=2), rtol=1e-12)
    assert_array_equal(table.time, days(times))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_table_of_items(seed, tmp_path):
    random = np.random.default_rng(200 + seed)
    views, price = random.integers(500, 90_000, 12), amounts(random, 12)
    clicks, promo = random.binomial(views, 0.05), random.random(12) < 0.5
    dates = [START.date() + datetime.timedelta(3 * i) for i in range(12)]
    names = [f"{i:02} {pick(random, NAMES)}" for i in range(12)]
    columns = [names, clicks.tolist(), views.tolist(), [None, *price[1:].tolist()], promo.tolist()]
    header = ["item", "clicks", "views", "price", "promo", "day"]
    source = saved(random, tmp_path, header, list(zip(*columns, dates, strict=True)))
    roles = {"arm": "item", "successes": "clicks", "trials": "views", "time": "day"}
    table = read_table(source, Columns(**roles, features=("price", "promo")))
    assert table.names.tolist() == names
    assert_array_equal([table.successes, table.trials, table.time], [clicks, views, days(dates)])
    for features in (table.features, read_described(source, "item").columns):
        assert_array_equal([features["price"], features["promo"]], [[np.nan, *price[1:]], promo])


def listener(encoding):
    """Stands in for a bandit, and records what it is told."""
    model = mock.Mock(encoding=encoding)
    return mock.Mock(Bandit, model=model, arms=list(encoding.arm_names), half_life=None)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_log(seed, tmp_path):
    random = np.random.default_rng(300 + seed)
    known = tuple(random.permutation(NAMES)[:3].tolist())
    arms, rewards = random.choice(known, 24).tolist(), amounts(random, 24).tolist()
    times = [START + datetime.timedelta(hours=25 * i) for i in range(24)]
    typed = [pick(random, [arm, arm.upper(), f" {arm} "]) for arm in arms]
    rows = list(zip(times, typed, [None, *rewards[1:]], strict=True))
    if random.random() < 0.5:
        rows.append((None, "Razem", round(sum(rewards[1:]), 2)))
    bandit = listener(Encoding(arm_names=known))
    read_log(bandit, saved(random, tmp_path, ["Zeit", "Arm", "Reward"], rows), Columns())
    (told, totals, trials), also = bandit.update_totals.call_args
    assert (told.tolist(), totals.tolist(), set(trials)) == (arms[1:], rewards[1:], {1})
    assert_array_equal(also["times"], days(times[1:]))
    assert bandit.add_pending.call_args.args[0] == {arms[0]: 1}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_list_of_candidates(seed, tmp_path):
    random = np.random.default_rng(400 + seed)
    names = random.permutation(NAMES)[: random.integers(3, 9)].tolist()
    price, promo = amounts(random, len(names)), random.random(len(names)) < 0.5
    columns = {"item": names, "price": [None, *price[1:].tolist()], "promo": promo.tolist()}
    columns = dict(list(columns.items())[: pick(random, [1, 3, 3])])
    features = FeatureEncoder.fit({name: np.arange(3.0) for name in columns if name != "item"})
    bandit = listener(Encoding(features=features, columns=Columns(arm="item")))
    source = saved(random, tmp_path, list(columns), list(zip(*columns.values(), strict=True)))
    assert candidates_and_notes(bandit, source, Columns())[0] == names
    (items,) = bandit.add_items.call_args.args
    assert set(items) == set(names)
    for name in features.names:
        assert_array_equal([items[item][name] for item in names], np.array(columns[name], float))
