import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import DataConversionWarning

from gasvm_gpu.errors import InputError
from gasvm_gpu.targets import target_of
from gasvm_gpu.targets.classes import encode_labels


@pytest.mark.parametrize(
    "y",
    [[3, -1, 3], ["b", "a", "b"], [True, False, True], np.float32([2, 1, 2]), pd.Series(list("bab"), dtype="category")],
)
def test_classes_are_sorted_and_keep_their_type(y):
    classes, labels = encode_labels(y, 3)
    assert (classes.dtype, labels.dtype) == (np.asarray(y).dtype, np.int32)
    assert labels.tolist() == [1, 0, 1]
    assert classes[labels].tolist() == list(y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed"),
        ([0, 1], "inconsistent numbers of samples"),
        ([0, np.nan, 1], "1 missing label, the first at position 1"),
        (["a", np.nan, "b"], "missing label"),
        (pd.array([0, None, 1], "Int64"), "missing label"),
        ([0, np.inf, 1], "infinity"),
        ([0.5, 1, 2], "Unknown label type: continuous"),
        (pd.Series([1, "a", 2]), "int and str"),
        (["a"] * 3, "one class"),
        (np.eye(3), "1d array"),
    ],
)
def test_bad_labels_are_refused_by_cause(y, message):
    with pytest.raises(InputError, match=message):
        target_of(y, 3)


def test_the_limit_on_classes_is_256():
    assert len(encode_labels(np.arange(256), 256)[0]) == 256
    with pytest.raises(InputError, match="257 classes and the limit is 256"):
        encode_labels(np.arange(257), 257)


def test_a_column_vector_draws_scikit_learns_warning():
    with pytest.warns(DataConversionWarning):
        assert encode_labels([[1], [0]], 2)[1].tolist() == [1, 0]
