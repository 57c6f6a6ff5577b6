import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest

from gluonic._base.dtypes import float32, float64
from gluonic._base.errors import MXNetError
from gluonic._ext.kernels.pooling import max_pool, max_unpool, pool_take, sum_pool, sum_unpool


class Window(NamedTuple):
    batch: int
    channels: int
    in_size: tuple
    out_size: tuple
    kernel: tuple
    stride: tuple = (1, 1, 1)
    pad: tuple = (0, 0, 0)


WINDOWS = [
    Window(9, 32, (1, 28, 28), (1, 14, 14), (1, 2, 2), (1, 2, 2)),
    Window(2, 67, (1, 9, 11), (1, 5, 6), (1, 3, 3), (1, 2, 2), (0, 1, 1)),
    Window(2, 7, (5, 4, 6), (3, 4, 3), (2, 3, 2), (2, 1, 3), (1, 1, 0)),
    Window(3, 1, (1, 1, 10), (1, 1, 8), (1, 1, 3)),
    Window(2, 10, (1, 3, 3), (1, 5, 4), (1, 2, 2), (1, 2, 2), (0, 3, 2)),  # some lie wholly in the padding
    Window(1, 9, (1, 15, 17), (1, 1, 1), (1, 15, 17)),  # the largest with uint8 positions
    Window(2, 19, (1, 17, 16), (1, 4, 1), (1, 16, 16), (1, 6, 1)),
    Window(1, 3, (1, 0, 2), (1, 1, 1), (1, 2, 2), (1, 1, 1), (0, 1, 0)),
    Window(1, 3, (1, 1, 2), (1, 0, 1), (1, 2, 2)),
    Window(0, 3, (1, 2, 2), (1, 1, 1), (1, 2, 2)),
    Window(2, 0, (1, 2, 2), (1, 1, 1), (1, 2, 2)),
]


def taps(window):
    """For each position in the window: its number, and the outputs and inputs that it pairs."""
    for number, tap in enumerate(itertools.product(*map(range, window.kernel))):
        outputs, inputs = [], []
        for axis in range(3):
            places = np.arange(window.out_size[axis]) * window.stride[axis] - window.pad[axis] + tap[axis]
            outputs.append(np.flatnonzero((places >= 0) & (places < window.in_size[axis])))
            inputs.append(places[outputs[-1]])
        yield number, (slice(None), *np.ix_(*outputs)), (slice(None), *np.ix_(*inputs))


def check(launch, inputs, *expected):
    frames = [np.full(array.size + 16, 77, array.dtype) for array in expected]
    launch.run(*inputs, *frames)
    for frame, array in zip(frames, expected, strict=True):
        np.testing.assert_array_equal(frame, np.append(array, [77] * 16))


@pytest.mark.parametrize("dtype", [float32, float64], ids=str)
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_against_numpy(dtype, window):
    rng = np.random.default_rng(0)
    x, dy = (
        rng.integers(-9, 9, (window.batch, *size, window.channels)).astype(dtype)
        for size in (window.in_size, window.out_size)
    )
    x[rng.random(x.shape) < 0.2] = -np.inf if window.channels % 2 else 0
    x[rng.random(x.shape) < 0.1 / math.prod(window.kernel)] = np.nan
    top, winners, sums = np.full_like(dy, np.finfo(dtype).min), np.full(dy.shape, -1), np.zeros_like(dy)
    for number, outputs, inputs in taps(window):
        wins = (winners[outputs] < 0) | (x[inputs] > top[outputs]) | (np.isnan(x[inputs]) & ~np.isnan(top[outputs]))
        top[outputs] = np.where(wins, x[inputs], top[outputs])
        winners[outputs] = np.where(wins, number, winners[outputs])
        sums[outputs] += x[inputs]
    max_dx, sum_dx = np.zeros_like(x), np.zeros_like(x)
    for number, outputs, inputs in taps(window):
        max_dx[inputs] += np.where(winners[outputs] == number, dy[outputs], 0)
        sum_dx[inputs] += dy[outputs]
    index = winners.astype(np.uint8 if math.prod(window.kernel) <= 255 else np.int32)
    check(max_pool(dtype, window), [x], top, index)
    check(pool_take(dtype, window), [x, index], np.where(winners < 0, 0, top))
    check(max_unpool(dtype, window), [dy, index], max_dx)
    check(sum_pool(dtype, window), [x], sums)
    check(sum_unpool(dtype, window), [dy], sum_dx)


def test_a_zero_stride_is_refused():
    with pytest.raises(MXNetError, match="stride"):
        sum_unpool(float32, WINDOWS[0]._replace(stride=(1, 0, 1)))
