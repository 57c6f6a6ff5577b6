"""The back ends' strided views, against NumPy's."""

import hypothesis
import numpy as np
from hypothesis import strategies as st

from gluonic._backends.views import Buffer, View


@hypothesis.given(
    st.permutations(range(4)),
    st.lists(st.sampled_from([1, 2]), min_size=4, max_size=4),
    st.randoms(use_true_random=True),
)
def test_a_reshape_needs_a_copy_only_where_numpy_s_does(axes, steps, random):
    memory = np.arange(4 * 6 * 1 * 12)
    array = memory.reshape(4, 6, 1, 12)[tuple(slice(None, None, step) for step in steps)].transpose(axes)
    shape, left = [], array.size
    while left > 1:
        shape.append(random.choice([size for size in range(1, left + 1) if left % size == 0]))
        left //= shape[-1]
    expected = array.reshape(shape)
    strides = tuple(stride // array.itemsize for stride in array.strides)
    view = View(Buffer(memory.nbytes), memory.dtype, array.shape, strides).reshaped(tuple(shape))
    assert (view is not None) == np.shares_memory(expected, memory)
    if view is not None:
        actual = np.lib.stride_tricks.as_strided(memory, shape, [stride * array.itemsize for stride in view.strides])
        assert np.array_equal(actual, expected)
