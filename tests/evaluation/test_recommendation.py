import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.evaluation.recommendation import recommend


def results(random, runs=200, **levels):
    """Independent regrets with a spread of 1 about each policy's level."""
    none = np.zeros(runs)
    return {
        name: jb.Results(
            np.ones(1), random.normal(level, 1, (runs, 1)), none, none, np.zeros((runs, 0)), 0, 0
        )
        for name, level in levels.items()
    }


def test_the_luckiest_of_many_equal_policies_is_seldom_a_finding():
    random, equal = np.random.default_rng(0), dict.fromkeys("abcdefghijklmnop", 10)
    found = [
        " saves"
        in recommend(results(random, 40, **equal), ["a"]).partition(":")[2].partition(":")[0]
        for _ in range(600)
    ]
    assert np.mean(found) < 0.025 + 4.5 * (0.025 * 0.975 / 600) ** 0.5  # One by one, it is 0.18.


@pytest.mark.parametrize(
    ("levels", "start"),
    [
        ({"simple": 10, "learned": 9, "mine": 8}, "use mine. Your policy saves"),
        ({"simple": 10, "mine": 8}, "use mine. Your policy saves"),
        ({"simple": 10, "learned": 9, "mine": 11}, "use learned. The learned prior saves"),
        ({"simple": 10, "learned": 12, "mine": 11}, "use simple. Your policy does not help"),
    ],
)
def test_custom_policies_compete(levels, start):
    played = results(np.random.default_rng(0), **levels)
    assert recommend(played, ["simple"], ["mine"]).startswith(f"Recommendation: {start}")
