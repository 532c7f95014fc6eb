import csv
import io

from jaxbandits.evaluation.reports import csv_bytes, text_table


def test_text_stays_text_in_a_csv_file_and_numbers_stay_numbers():
    names = ["=1+1", "@x", "-a", 'say "hi",\nthen', "007"]
    written = csv_bytes([{"arm": name, "mean": -0.5} for name in names]).decode()
    rows = list(csv.DictReader(io.StringIO(written)))
    assert [row["arm"] for row in rows] == ["'=1+1", "'@x", "'-a", *names[3:]]
    assert {row["mean"] for row in rows} == {"-0.5"}


def test_a_printed_row_is_one_aligned_line():
    rows = [{"arm": "a\nb", "mean": 0.123456}, {"arm": "\x1b[2J", "mean": 123456.7}]
    assert text_table(rows).splitlines() == [
        "arm        mean",
        "a\\nb     0.1235",
        "\\x1b[2J  123457",
    ]
