import weakref

import numpy as np

from vadflow.core.memoization import memoize_arrays


def test_result_is_reused_only_for_equal_arrays():
    calls = []

    @memoize_arrays(8)
    def count_calls(array):
        calls.append(array.shape)
        return len(calls)

    array = np.zeros((2, 4), np.uint8)
    assert count_calls(array) == count_calls(array.copy()) == 1
    others = array.reshape(4, 2), array.view(np.int8), array[:, ::2], array + 1
    assert list(map(count_calls, others)) == [2, 3, 4, 5]


def test_arguments_are_not_kept_alive():
    compute_sum = memoize_arrays(8)(lambda array: int(array.sum()))
    array = np.ones(3)
    reference = weakref.ref(array)
    assert compute_sum(array) == 3
    del array
    assert reference() is None
