import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.core.errors import InputError
from jaxbandits.data.mind import read_mind, recentre_rates

NEWS = [
    'N2\tsports\tgolf\t"Never again, says champion\t\thttps://example.com/2\t[]\t[]',
    'N10\tfood\ttips\tA 12" crêpe\tIt\'s "huge", they say.\thttps://example.com/10\t[{"a": 1}]\t[]',
    "N3\tnews\tworld\tRarely shown\tOnce.\thttps://example.com/3\t[]\t[]",
    "N4\tnews\tworld\tOnly in histories\tNever shown.\thttps://example.com/4\t\t",
]
IMPRESSIONS = ["N2-1 N10-0", "N10-0 N2-0 N3-1", "N2-1"]


def write_split(folder, news=NEWS, impressions=IMPRESSIONS, newline="\n"):
    behaviors = [
        f"{row}\tU{row}\t11/11/2019 9:05:58 AM\t{'' if row % 2 else 'N4 N2'}\t{shown}"
        for row, shown in enumerate(impressions, start=1)
    ]
    folder.mkdir(exist_ok=True)
    for name, lines in (("news.tsv", news), ("behaviors.tsv", behaviors)):
        (folder / name).write_bytes("".join(line + newline for line in lines).encode())
    return folder


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_counts_and_text(tmp_path, newline):
    articles = read_mind(write_split(tmp_path, newline=newline), min_impressions=2)
    assert articles.ids.tolist() == ["N10", "N2"]
    assert articles.category.tolist() == ["food", "sports"]
    assert articles.text.tolist() == [
        'A 12" crêpe: It\'s "huge", they say.',
        '"Never again, says champion: ',
    ]
    assert articles.clicks.tolist() == [0, 2]
    assert articles.impressions.tolist() == [2, 3]
    assert articles.clicks.dtype == articles.impressions.dtype == np.int64


def test_default_keeps_articles_with_100_impressions(tmp_path):
    write_split(tmp_path, impressions=["N2-0 N3-1"] * 99 + ["N2-1"])
    assert read_mind(tmp_path).ids.tolist() == ["N2"]
    assert read_mind(tmp_path, min_impressions=0).ids.tolist() == ["N2", "N3"]
    with pytest.raises(InputError, match="no article has 101 or more"):
        read_mind(tmp_path, min_impressions=101)


@pytest.mark.parametrize("name", ["it's [a]", "id=7"])
def test_folder_name_is_taken_literally(tmp_path, name):
    write_split(tmp_path / "it's a", impressions=["N4-1"])
    articles = read_mind(write_split(tmp_path / name), min_impressions=1)
    assert articles.ids.tolist() == ["N10", "N2", "N3"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"impressions": ["N2 N10", "N3"]}, "behaviors.tsv: has no click labels"),
        ({"impressions": ["N2-1", "N2-0 N3"]}, "behaviors.tsv: impression 2 has 'N3'"),
        ({"impressions": ["N2-1", "N2-2"]}, "behaviors.tsv: impression 2 has 'N2-2'"),
        ({"impressions": ["N2-1", ""]}, "behaviors.tsv: impression 2 has ''"),
        ({"impressions": ["N2-1", "N2-0\tN3-0"]}, "behaviors.tsv: .*Line: 2.*Columns: 5 Found: 6"),
        ({"impressions": []}, "behaviors.tsv: no article has"),
        ({"impressions": ["N2-1", "N9-0"]}, "news.tsv: lacks article 'N9', which impression 2"),
        ({"news": [*NEWS, "N5\tnews"]}, "news.tsv: .*Line: 5.*Columns: 8 Found: 2"),
        ({"news": [*NEWS, NEWS[0]]}, "news.tsv: article 'N2' has more than one row"),
    ],
)
def test_bad_files(tmp_path, files, message):
    with pytest.raises(InputError, match=message) as caught:
        read_mind(write_split(tmp_path, **files), min_impressions=1)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", ["news.tsv", "behaviors.tsv"])
def test_missing_file(tmp_path, name):
    (write_split(tmp_path) / name).unlink()
    with pytest.raises(InputError, match=f"{name}: no such file"):
        read_mind(tmp_path)


def test_recentre_rates():
    # The odds 1/9 and 1 have a geometric mean of 1/3, so they become 1/3 and 3.
    np.testing.assert_allclose(recentre_rates([0, 0.1, 1, 0.5, 0]), [0, 0.25, 1, 0.75, 0])
    assert recentre_rates([0, 1]).tolist() == [0, 1]


@pytest.mark.parametrize("rate", [-0.1, 1.1, np.nan])
def test_recentre_refuses_what_is_not_a_rate(rate):
    with pytest.raises(InputError, match="between 0 and 1"):
        recentre_rates([0.5, rate])


def test_a_news_experiment_takes_a_mind_folder(tmp_path):
    shown = ["N2-1 N10-1"] * 10 + ["N2-0 N10-1"] * 40 + ["N2-0 N10-0"] * 50
    workspace = jb.Workspace(tmp_path / "pieces", data=write_split(tmp_path, impressions=shown))
    original, recentred = jb.reproduce("psar_figure10", workspace).rows
    assert (original["data"], original["mean"]) == ("MIND", pytest.approx(0.3))
    assert (recentred["mean"], recentred["std"]) == pytest.approx((0.5, 0.25))
