"""Random arrays for the property-based tests: of any dtype, shape and layout, each beside its NumPy twin."""

import numpy as onp

from gluonic import gluon, np
from gluonic._base import dtypes

FLOATS = [dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64]
INTEGERS = [dtypes.bool_, *np.integer_dtypes]
DTYPES = [*INTEGERS, *FLOATS]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def any_shape(rng, fewest=0):
    return tuple(pick(rng, [0, 1, 2, 3, 5, 19][fewest:]) for _ in range(rng.integers(4)))


def stretchable_to(rng, shape):
    return tuple(size if rng.random() < 0.7 else 1 for size in shape[rng.integers(len(shape) + 1) :])


def values(rng, shape, dtype, low=-9.0, high=9.0):
    if dtype == dtypes.bool_:
        return onp.asarray(rng.random(shape) < 0.5)
    return onp.asarray(rng.uniform(max(low, 0) if dtype.kind == "u" else low, high, shape)).astype(dtype)


def in_any_layout(rng, host):
    """Return an array of these values: plain, from strided host memory, inside a larger buffer, or channels-last."""
    way = rng.integers(4)
    if way == 1 and host.ndim:
        return np.array(onp.repeat(host[::-1], 2, axis=-1)[::-1][..., ::2], dtype=host.dtype)
    if way == 2:
        return np.array(onp.stack([onp.ones_like(host), host]), dtype=host.dtype)[1]
    if way == 3 and host.ndim > 2:
        return np.array(onp.moveaxis(host, 1, -1), dtype=host.dtype).transpose(0, -1, *range(1, host.ndim - 1))
    return np.array(host, dtype=host.dtype)


class Applied(gluon.HybridBlock):
    """Gives a function `F.np` and the inputs."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def hybrid_forward(self, F, *inputs):
        return self.function(F.np, *inputs)


def hybridized(function):
    block = Applied(function)
    block.hybridize()
    return block


def through_strides(function, hosts):
    """Apply a function in a graph in which the kernels read each operand transposed and reversed."""

    def restored(x, host):
        return x.T[::-1] if host.ndim else x

    block = hybridized(lambda np, *inputs: function(np, *map(restored, inputs, hosts)))
    return block(*(np.array(host[::-1].T if host.ndim else host, dtype=host.dtype) for host in hosts))


def promoted(*given):
    """The promotion table, stated apart from the code under test."""
    floats = {dtype for dtype in given if dtype in FLOATS}
    if len(floats) > 1:
        return dtypes.float64 if dtypes.float64 in floats else dtypes.float32
    return floats.pop() if floats else onp.result_type(*given)


def epsilon(dtype):
    return float(np.finfo(dtype).eps) if dtype in FLOATS else 0.0


def assert_matches(result, expected, dtype, units, scale=0.0):
    """Check the dtype and shape, and the values: to so many of the dtype's epsilons, of themselves plus `scale`."""
    expected = onp.asarray(expected)
    assert (type(result), result.dtype, result.shape) == (np.ndarray, dtype, expected.shape)
    if dtype not in FLOATS:
        onp.testing.assert_array_equal(result.asnumpy(), expected.astype(dtype))
        return
    rounded, tolerance = expected.astype(dtype).astype(float), units * epsilon(dtype)
    floor = tolerance * (scale + float(np.finfo(dtype).tiny))
    onp.testing.assert_allclose(result.asnumpy().astype(float), rounded, rtol=tolerance, atol=floor)
