import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxbandits.core.errors import InputError
from jaxbandits.data.splits import held_out_rows
from jaxbandits.data.task_table import TaskTable


def tasks(size, **labels):
    return TaskTable.from_arrays(np.arange(2 * size).reshape(size, 2), **labels)


@pytest.mark.parametrize("giant", [0, 35, 140])
def test_whole_groups_fill_the_fraction_whatever_the_largest(giant):
    group = np.where(np.arange(200) < giant, -1, np.arange(200) // 3)
    for seed in range(5):
        training, test = held_out_rows(tasks(200, group=group), fraction=0.2, seed=seed)
        assert sorted([*training, *test]) == list(range(200))
        assert 38 <= len(test) <= 40
        assert not set(group[training]) & set(group[test])
        assert -1 not in group[test]


def test_large_and_small_groups_are_equally_likely_to_be_held_out():
    table = tasks(1000, group=np.where(np.arange(1000) < 500, np.arange(1000) // 10, np.r_[:1000]))
    tests = [held_out_rows(table, fraction=0.2, seed=seed)[1] for seed in range(50)]
    assert np.mean(np.concatenate(tests) < 500) == pytest.approx(0.5, abs=0.05)


def test_the_seed_and_not_the_order_of_rows_decides():
    table = tasks(50)
    backward = TaskTable.from_arrays(table.means[::-1])
    test = held_out_rows(table, fraction=0.3, seed=1)[1]
    assert_array_equal(49 - held_out_rows(backward, fraction=0.3, seed=1)[1], test)
    assert set(held_out_rows(table, fraction=0.3, seed=2)[1]) != set(test)
    assert test.tolist() != sorted(test)


def test_the_latest_rows_are_held_out_and_their_groups_earlier_rows_are_unused():
    table = tasks(8, time=[1, 2, 3, 4, 5, 6, 6, 7], group=[0, 1, 2, 3, 4, 5, 6, 1])
    training, test = held_out_rows(table, fraction=0.4, seed=0)
    assert training.tolist() == [0, 2, 3, 4]
    assert sorted(test) == [5, 6, 7]


@pytest.mark.parametrize("time", [None, np.arange(90) % 17 + np.arange(90)])
def test_a_saved_prior_gets_its_own_split_back_and_never_a_seen_group(time):
    table = tasks(90, group=np.random.default_rng(0).integers(60, size=90), time=time)
    training, test = held_out_rows(table, fraction=0.2, seed=3)
    seen = table.fingerprints[training]
    again = held_out_rows(table, fraction=0.2, seed=3, seen=seen)
    assert_array_equal(again[0], training)
    assert_array_equal(again[1], test)
    other = held_out_rows(table, fraction=0.5, seed=4, seen=seen)[1]
    assert not set(table.group[other]) & set(table.group[training])


def test_a_fraction_of_zero_holds_nothing_out():
    training, test = held_out_rows(tasks(1), fraction=0, seed=0)
    assert (training.tolist(), test.tolist()) == ([0], [])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (tasks(4), {"fraction": 1}, "below 1"),
        (tasks(4, group=[0] * 4), {}, "too little data"),
        (tasks(4, time=[0] * 4), {}, "same time"),
        (tasks(4, time=[0, 0, 1, 1], group=[0, 1, 0, 1]), {}, "too little data"),
    ],
)
def test_impossible_splits_are_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        held_out_rows(table, **{"fraction": 0.5, "seed": 0, **options})


def test_a_duplicate_in_another_group_is_not_learned_from_but_a_tie_is():
    means = np.arange(240.0).reshape(120, 2)
    means[1::3], means[2::3] = means[np.roll(np.arange(0, 120, 3), 1)], 600
    table = TaskTable.from_arrays(means, group=np.arange(120) // 3)
    training, test = held_out_rows(table, fraction=0.25, seed=0)
    assert len(test) == 30
    assert set(means[training, 0]) & set(means[test, 0]) == {600}
