"""A history whose level moved while its arms had uneven traffic."""

import itertools

import numpy as np
import pytest

import jaxbandits as jb


def history(folder, swing):
    """Arm b is 20% better in each of 12 tests, but gets most of its traffic on the poor days."""
    random, lines = np.random.default_rng(0), ["test,arm,day,clicks,views"]
    for test, day, (arm, lift) in itertools.product(range(12), range(8), [("a", 1), ("b", 1.2)]):
        views = 90_000 if (arm == "a") == day % 2 else 10_000
        rate = 0.02 * lift * (1 + swing * (day % 2 - 0.5))
        lines.append(f"t{test},{arm},{10 * test + day},{random.binomial(views, rate)},{views}")
    (folder / "history.csv").write_text("\n".join(lines))
    return folder / "history.csv"


@pytest.mark.parametrize("role", ["task", "group"])
@pytest.mark.parametrize("swing", [0, 0.8])
def test_arms_of_a_history_are_compared_within_periods(tmp_path, role, swing, assert_mean):
    columns = jb.Columns(
        arm="arm", successes="clicks", trials="views", time="day", **{role: "test"}
    )
    table = jb.read_table(history(tmp_path, swing), columns)
    learned = jb.study_of_table(table, test_fraction=0).history
    a, b = np.transpose(learned.means) if role == "task" else np.reshape(learned.rates, (2, 12))
    assert_mean(b / a, 1.2, slack=0.01)
