"""The Microsoft News Dataset (MIND), prepared as in Appendix E.4 of the autoregressive paper."""

import dataclasses
import glob
import re
from pathlib import Path

import duckdb
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from jaxbandits.core.errors import InputError

_NEWS_COLUMNS = dict.fromkeys(
    ["id", "category", "subcategory", "title", "abstract", "url", "title_tags", "abstract_tags"],
    "VARCHAR",
)
_BEHAVIOR_COLUMNS = {"id": "BIGINT"} | dict.fromkeys(
    ["user", "time", "history", "impressions"], "VARCHAR"
)

# Titles hold bare quotation marks, so nothing is quoted. Empty fields are empty strings.
_ROWS = """read_csv(
    $path, columns = $columns, force_not_null = $names, delim = '\t', quote = '', escape = '',
    header = false, auto_detect = false, hive_partitioning = false
)"""

_LOAD_NEWS = f"""
    CREATE TABLE news AS SELECT id, category, title || ': ' || abstract AS text FROM {_ROWS}
"""

# The pairs stream into a count of each distinct one ("N123-0"), so memory grows with the articles
# and not with the log, and each is parsed once.
_COUNT_PAIRS = f"""
    CREATE TABLE pairs AS
    SELECT pair, regexp_extract(pair, '^(.+)-[01]$', 1) AS id, count(*) AS n, min(row) AS first_row
    FROM (SELECT id AS row, unnest(string_split(trim(impressions), ' ')) AS pair FROM {_ROWS})
    GROUP BY pair
"""

_ARTICLES = """
    SELECT id AS ids, category, text,
        sum(n * ends_with(pair, '-1')::INTEGER)::BIGINT AS clicks, sum(n)::BIGINT AS impressions
    FROM pairs JOIN news USING (id)
    GROUP BY ALL HAVING impressions >= ? ORDER BY ids
"""


@dataclasses.dataclass(frozen=True)
class MindArticles:
    """One row per article, sorted by id as text. Every array is `[N]`.

    Attributes:
        ids: Such as "N123".
        category: Such as "sports".
        text: "title: abstract".
        clicks: The times that the article was clicked.
        impressions: The times that it was shown.
    """

    ids: np.ndarray
    category: np.ndarray
    text: np.ndarray
    clicks: np.ndarray
    impressions: np.ndarray


def read_mind(folder: str | Path, *, min_impressions: int = 100) -> MindArticles:
    """The articles of one split that were shown at least `min_impressions` times.

    Args:
        folder: Holds the split's `news.tsv` and `behaviors.tsv`.
        min_impressions: Articles that were never shown are left out even at 0.
    """
    news, behaviors = (Path(folder).expanduser() / name for name in ("news.tsv", "behaviors.tsv"))
    for path in (news, behaviors):
        if not path.is_file():
            raise InputError(f"{path}: no such file; a MIND split has news.tsv and behaviors.tsv")
    # Each thread has its own buffers and counts: a cap keeps memory the same on a large machine.
    with duckdb.connect(config={"threads": 4}) as database:
        database.execute("SET enable_progress_bar = false")
        _load(database, _LOAD_NEWS, news, _NEWS_COLUMNS)
        _load(database, _COUNT_PAIRS, behaviors, _BEHAVIOR_COLUMNS)
        _check(database, news, behaviors)
        articles = MindArticles(**database.execute(_ARTICLES, [min_impressions]).fetchnumpy())
    if not len(articles.ids):
        raise InputError(f"{behaviors}: no article has {min_impressions} or more impressions")
    return articles


def recentre_rates(rates: ArrayLike) -> np.ndarray:
    """Shifts the logits of `rates` `[N]` to a mean of 0, which keeps their order.

    Rates of exactly 0 or 1 have no finite logit: they stay, and are left out of the mean.
    """
    rates = np.asarray(rates, np.float64)
    if not np.all((rates >= 0) & (rates <= 1)):
        raise InputError("rates must lie between 0 and 1")
    logits = logit(rates)
    finite = logits[np.isfinite(logits)]
    return expit(logits - (finite.mean() if finite.size else 0))


def _load(
    database: duckdb.DuckDBPyConnection, query: str, path: Path, columns: dict[str, str]
) -> None:
    # DuckDB reads a path as a pattern.
    pattern = glob.escape(str(path.absolute()))
    try:
        database.execute(query, {"path": pattern, "columns": columns, "names": list(columns)})
    except duckdb.Error as error:
        # Keep the line's number and the cause; drop the line itself and the advice on options.
        report = re.sub(r"Original Line:.*", "", str(error)).partition("Possible")[0]
        raise InputError(f"{path}: {'; '.join(filter(None, report.splitlines()))}") from error


def _check(database: duckdb.DuckDBPyConnection, news: Path, behaviors: Path) -> None:
    def first(query: str) -> tuple | None:
        return database.execute(f"{query} ORDER BY ALL LIMIT 1").fetchone()

    if repeated := first("SELECT id FROM news GROUP BY id HAVING count(*) > 1"):
        raise InputError(f"{news}: article {repeated[0]!r} has more than one row")
    if malformed := first("SELECT first_row, pair FROM pairs WHERE id = ''"):
        if not first("SELECT id FROM pairs WHERE id <> ''"):
            raise InputError(f"{behaviors}: has no click labels, like the test split; use another")
        row, pair = malformed
        raise InputError(f"{behaviors}: impression {row} has {pair!r}, not a pair like N123-0")
    if unknown := first("SELECT first_row, id FROM pairs ANTI JOIN news USING (id)"):
        row, article = unknown
        raise InputError(f"{news}: lacks article {article!r}, which impression {row} shows")
