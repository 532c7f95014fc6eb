import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxbandits.core.errors import InputError
from jaxbandits.data.features import MAX_LEVELS, FeatureEncoder


def encoded(training, column=None):
    column = np.array(training if column is None else column)
    return FeatureEncoder.fit({"x": np.array(training)}).encode({"x": column}, len(column))


def test_no_columns_give_no_features():
    matrix = FeatureEncoder.fit({}).encode({}, 3)
    assert (matrix.shape, matrix.dtype) == ((3, 0), np.float32)


def test_numbers_do_not_depend_on_their_unit_or_on_an_outlier():
    values = np.random.default_rng(0).normal(size=1000)
    plain = encoded(values)
    assert 0.7 < plain.std() < 1
    assert_allclose(encoded(1e9 + 100 * values), plain, atol=1e-5)
    assert_allclose(encoded([*values, 1e30]), [*plain, [5]], atol=0.01)


def test_empty_constant_and_sparse_columns():
    assert encoded([1, np.nan, 3], [2, np.nan]).tolist() == [[0, 0], [0, 1]]
    assert encoded([7, 7], [7, 9, np.nan]).tolist() == [[0], [0], [0]]
    assert encoded([np.nan], [1.0]).tolist() == [[0, 0]]
    assert_allclose(encoded([0, 0, 0, 0, 1], [0, 1.5]), [[0], [np.arcsinh(1)]])


def test_rare_and_unseen_levels_share_a_column():
    matrix = encoded(list("aaabbbbc"), ["b", "a", "c", "new"])
    assert matrix.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1]]
    assert encoded([f"level {i % 500}" for i in range(2000)]).shape[1] == MAX_LEVELS + 1


def test_levels_are_recognised_when_a_new_file_reads_them_as_numbers():
    assert encoded(["1", "2+"] * 3, [1.0]).tolist() == [[1, 0, 0]]


def test_case_counts_only_where_training_had_both():
    found = encoded(["A", "a", "top news"] * 3, ["a", "A", "Top\u00a0News", "top"])
    assert found.argmax(axis=1).tolist() == [1, 0, 2, 3]


def test_a_mistyped_column_is_refused():
    with pytest.raises(InputError, match="held numbers"):
        encoded([1.0, 2.0], ["a"])
