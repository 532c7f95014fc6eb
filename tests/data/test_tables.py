import hashlib
import re
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxbandits.core.errors import InputError
from jaxbandits.data.item_table import ItemTable
from jaxbandits.data.task_table import TaskTable


def test_equal_rows_are_a_group_unless_groups_are_given():
    means = [[1, 0.0], [1, -0.0], [2, 3], [4, 5]]
    assert TaskTable.from_arrays(means).group.tolist() == [0, 0, 1, 2]
    assert TaskTable.from_arrays(means, group=list("pqqr")).group.tolist() == [0, 1, 1, 2]


def test_a_hole_and_a_count_of_zero_are_the_same():
    by_nan = TaskTable.from_arrays([[1, np.nan], [2, 3]], counts=4)
    by_count = TaskTable.from_arrays([[1, 9], [2, 3]], counts=[[4, 0], [4, 4]])
    for name in ("means", "counts", "fingerprints"):
        assert_array_equal(getattr(by_nan, name), getattr(by_count, name))


def test_a_task_fingerprint_ties_each_value_to_its_arm():
    def fingerprint(means, names):
        return TaskTable.from_arrays([means], names).fingerprints[0]

    assert fingerprint([1, 2], "ab") == fingerprint([2, 1], "ba")
    assert fingerprint([1, 2], "ab") != fingerprint([2, 1], "ab")


def test_fingerprints_keep_the_definition_that_saved_priors_rely_on():
    def text(name):
        return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little")

    def splitmix(bits):
        bits = (bits + 0x9E3779B97F4A7C15) % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        return bits ^ bits >> 31

    task = {"a": 0.5, "é": -2.0}
    bits = {arm: int.from_bytes(struct.pack("<d", mean), "little") for arm, mean in task.items()}
    expected = sum(splitmix(splitmix(bits[arm]) ^ text(arm)) for arm in task) % 2**64
    assert TaskTable.from_arrays([list(task.values())], task).fingerprints.tolist() == [expected]
    assert ItemTable.from_arrays([1], [2], names=["é"]).fingerprints.tolist() == [text("é")]


def test_items_without_names_keep_their_order_and_repeated_texts_share_a_group():
    table = ItemTable.from_arrays(
        [3, 0, 1, 1, 0],
        [5, 0, 2, 2, 1e9 + 1],
        features=np.arange(10).reshape(5, 2),
        text=["x", "y", "", "", "x"],
        time=np.arange(5).astype("datetime64[D]"),
    )
    assert table.trials.tolist() == [5, 2, 2, 1_000_000_001]
    assert table.features["1"].tolist() == [1, 5, 7, 9]
    assert table.group.tolist() == [0, 1, 2, 0]
    assert table.time.tolist() == [0, 2, 3, 4]


def test_rows_that_disagree_are_weighted_by_their_trials():
    table = ItemTable.from_arrays(
        [0, 0, 0, 0, 0, 0],
        [2, 2, 3, 7, 1, 9],
        {"x": [0.1, 0.1, 0.1, 1, 9, None], "kind": ["q", "q", "p", "z", "y", None]},
        names=list("aaabbb"),
    )
    assert_array_equal(table.features["x"], [0.1, 2])
    assert table.features["kind"].tolist() == ["q", "z"]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: TaskTable.from_arrays([1, 2]), "2 axes"),
        (lambda: TaskTable.from_arrays([[1, 2], [3]]), "array of numbers"),
        (lambda: TaskTable.from_arrays([[1, np.inf]]), "means[0, 1] is not a finite number"),
        (lambda: TaskTable.from_arrays([[1, np.nan]]), "means[:, 1] is an arm that no task"),
        (lambda: TaskTable.from_arrays([[1, 2], [None, None]]), "means[1] is a task with no"),
        (lambda: TaskTable.from_arrays([[1, 2]], counts=[[1, -1]]), "counts[0, 1] is negative"),
        (lambda: TaskTable.from_arrays([[1, 2]], is_binary=True), "means[0, 1] is not a rate"),
        (lambda: TaskTable.from_arrays([[1], [2]]), "at least 2 arms"),
        (lambda: TaskTable.from_arrays([[1, 2]], ["a"]), "1 arm names for 2 arms"),
        (lambda: TaskTable.from_arrays([[1, 2]], ["a", "a"]), "2 arms are named 'a'"),
        (lambda: TaskTable.from_arrays([[1, 2]], group=[1, 2]), "group must have shape (1,)"),
        (lambda: ItemTable.from_arrays([1, 3], [2, 2]), "successes[1] is more than"),
        (lambda: ItemTable.from_arrays([1, 1], [2]), "trials must have shape (2,)"),
        (lambda: ItemTable.from_arrays([1], [2], {"x": [np.inf]}), "features['x'][0]"),
    ],
)
def test_bad_arrays_are_refused(build, message):
    with pytest.raises(InputError, match=re.escape(message)):
        build()
