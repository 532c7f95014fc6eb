"""The benchmark of live decisions: what each side is given, and how the ratios are judged."""

import numpy as np

from jaxbandits.benchmark import waits
from jaxbandits.benchmark.baselines.services import Service
from jaxbandits.benchmark.timing import Timing


def test_rewards_come_back_in_batches_from_the_chosen_arms():
    events, arms = [], iter([1, 0, 0, 1])

    def choose():
        events.append("choose")
        return next(arms)

    service = Service(choose, int, lambda arm, reward: events.append(reward))
    waits._play(service, np.arange(8).reshape(4, 2), batch=2)
    assert events == ["choose", "choose", 1, 2, "choose", "choose", 4, 7]


def test_ratios_are_ours_over_theirs_at_the_same_size(tmp_path):
    seconds = {"jaxbandits": 2, "Vowpal Wabbit": 5, "MABWiser": 8, "import jax": 1}
    measured = {(c.work, c.size, c.by): Timing(seconds[c.by]) for c in waits.cases(tmp_path)}
    rows = waits.ratio_rows(measured)
    assert len(rows) == 8
    assert {(row["against"], row["ratio"], row["verdict"]) for row in rows} == {
        ("Vowpal Wabbit", 0.4, "met"),
        ("Vowpal Wabbit", 0.4, ""),
        ("MABWiser", 0.25, ""),
        ("import jax", 2, "missed"),
    }
