"""Products to run on a GPU and on the CPU. Their factors are small integers, so every order of summing agrees."""

import numpy as np

import gluonic as mx
from gluonic import autograd, gluon, nd


class Function(gluon.HybridBlock):
    """Each instance makes its own plans, under the settings of the moment."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def hybrid_forward(self, F, *inputs):
        return self.function(F, *inputs)


def outcome(function, shapes, dtype, context, differentiates, is_offset):
    random = np.random.default_rng(0)

    def draw(shape):
        flat = nd.array(random.integers(-3, 4, np.prod(shape, dtype=int) + is_offset), ctx=context, dtype=dtype)
        return (flat[1:] if is_offset else flat).reshape(shape)

    block, inputs = Function(function), [draw(shape) for shape in shapes]
    block.hybridize()
    if not differentiates:
        return [block(*inputs).asnumpy()]
    for array in inputs:
        array.attach_grad()
    with autograd.record():
        out = block(*inputs)
    out.backward(draw(out.shape))
    return [array.asnumpy() for array in (out, *(array.grad for array in inputs))]


def assert_agrees(function, *shapes, dtype="float32", differentiates=True, is_offset=False, device=0):
    """With `is_offset`, the inputs start one element into their memory."""
    results = [outcome(function, shapes, dtype, each, differentiates, is_offset) for each in (mx.gpu(device), mx.cpu())]
    for got, wanted in zip(*results, strict=True):
        assert got.dtype == wanted.dtype
        np.testing.assert_array_equal(got.astype(float), wanted.astype(float))


def dot(**flags):
    return lambda F, a, b: F.dot(a, b, **flags)


def batch_dot(**flags):
    return lambda F, a, b: F.batch_dot(a, b, **flags)


def dense_with_tail(F, x, weight, bias, residual):
    return F.relu(F.FullyConnected(x, weight, bias, num_hidden=12) + residual)


def convolution(x, filters, kernel, num_group=1, **how):
    """Return the function and its inputs' shapes."""

    def function(F, *inputs):
        return F.relu(F.Convolution(*inputs, num_filter=filters, kernel=kernel, num_group=num_group, **how))

    return function, x, (filters, x[1] // num_group, *kernel), (filters,)


CONVOLUTIONS = {
    "plain": convolution((2, 8, 7, 6), 12, (3, 3), pad=(1, 1)),
    "strided": convolution((2, 9, 9, 8), 10, (3, 2), stride=(2, 3), pad=(1, 2)),
    "grouped": convolution((2, 16, 8, 7), 24, (3, 3), num_group=2, stride=(2, 4), dilate=(2, 2), pad=(2, 1)),
    "depthwise": convolution((2, 5, 7, 6), 10, (3, 3), num_group=5, stride=(2, 1), pad=(1, 1)),
    "one axis": convolution((3, 8, 20), 8, (4,), stride=(3,), dilate=(2,), pad=(3,)),
    "three axes": convolution((2, 8, 4, 5, 4), 8, (2, 3, 1), stride=(1, 2, 2), pad=(1, 0, 1)),
}
