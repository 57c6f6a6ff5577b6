import itertools

import numpy as np
import pytest

from gluonic._ext.kernels.transpose import permute

SHAPES = [(), (7,), (70001,), (0, 3), (4, 4), (3, 5000), (131, 257), (9, 49, 64), (5, 1, 3, 67), (6, 5, 3, 3)]


def check(view):
    frame = np.full(view.size + 64, 0xAB, view.dtype)
    permute(view.itemsize, view.shape, [stride // view.itemsize for stride in view.strides]).run(view, frame[32:])
    np.testing.assert_array_equal(frame, np.pad(view.ravel(), 32, constant_values=0xAB))


@pytest.mark.parametrize("itemsize", [1, 2, 4, 8])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_views_are_copied(itemsize, shape):
    rng = np.random.default_rng(0)
    x = np.array(rng.integers(0, 256**itemsize, shape, f"u{itemsize}"))
    for order in itertools.permutations(range(len(shape))):
        view = x.transpose(order)
        check(view)
        check(view[(*(slice(None, None, int(rng.choice([1, 2, -1]))) for _ in shape), ...)])
        check(np.broadcast_to(view[(*(slice(rng.choice([1, None])) for _ in shape), ...)], view.shape))


def test_other_item_sizes_are_refused():
    with pytest.raises(ValueError, match="3-byte"):
        permute(3, (2,), (1,))
