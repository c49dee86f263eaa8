"""The comparison on which most other tests rely can fail."""

import ml_dtypes
import numpy as np
import pytest
from kernels import same


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (np.float32([1]), np.float64([1])),
        ([np.int32([1])], [np.int64([1])]),
        (np.float32([1, 1]), 1),
        (np.float32([0.1]), [0.1]),
        (np.int8([1]), [True]),
        (np.bool_([1]), [1]),
        (np.int32([1]), [1.0]),
        (np.array([1], ml_dtypes.int4), [1.0]),
        (None, None),
    ],
)
def test_same_tells_these_apart(actual, expected):
    with pytest.raises(AssertionError):
        same(actual, expected)
