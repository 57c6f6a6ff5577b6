"""Users' own kernels."""

import numpy as np
import pytest

import gluonic as mx
from gluonic import nd

SOURCE = """
extern "C" __global__ void reverse(const float *x, float *y, float scale) {
    extern __shared__ float staged[];
    staged[threadIdx.x] = x[blockIdx.x * blockDim.x + threadIdx.x];
    __syncthreads();
    y[blockIdx.x * blockDim.x + threadIdx.x] = scale * staged[blockDim.x - 1 - threadIdx.x] + OFFSET;
}
template <typename T> __global__ void add(T *x, char small, T large) { x[threadIdx.x] += small + large; }
"""
REVERSE = "const float *x, float *y, float scale"


@pytest.fixture(scope="module")
def module():
    return mx.rtc.CudaModule(SOURCE, "-DOFFSET=1", ["add<int>", "add<double>"])


def test_a_launch_keeps_its_turn_among_operators(module):
    x, y = nd.arange(8, ctx=mx.gpu()) + 1, nd.zeros(8, mx.gpu())
    module.get_kernel("reverse", REVERSE).launch([x, y, 2], mx.gpu(), (2, 1, 1), (4, 1, 1), 16)
    x[:] = 0
    assert (y - 1).tolist() == [8, 6, 4, 2, 16, 14, 12, 10]


@pytest.mark.parametrize(("kind", "dtype"), [("int", "int32"), ("double", "float64")])
def test_templates_are_exported_on_every_card(module, kind, dtype):
    add = module.get_kernel(f"add<{kind}>", f"{kind}*, char, {kind} large")
    for context in map(mx.gpu, range(mx.num_gpus())):
        x = nd.ones((2, 3), context, dtype)
        add.launch([x[1], -2, 10], context, (1, 1, 1), (3, 1, 1))
        assert x.tolist() == [[1, 1, 1], [9, 9, 9]]


def test_a_convolutions_result_is_given_row_major(module):
    x = nd.array(np.arange(8).reshape(1, 2, 2, 2), mx.gpu())
    x = nd.Convolution(x, nd.eye(2, ctx=mx.gpu()).reshape(2, 2, 1, 1), kernel=(1, 1), num_filter=2, no_bias=True)
    y = nd.zeros(8, mx.gpu())
    module.get_kernel("reverse", REVERSE).launch([x, y, 1], mx.gpu(), (1, 1, 1), (8, 1, 1), 32)
    assert y.tolist() == [8, 7, 6, 5, 4, 3, 2, 1]


def test_mistakes_are_named(module):
    with pytest.raises(mx.MXNetError, match=r"(?s)cannot compile.*nonsense"):
        mx.rtc.CudaModule("nonsense x;")
    with pytest.raises(mx.MXNetError, match=r"no kernel 'add<float>'.*exports"):
        module.get_kernel("add<float>", "")
    with pytest.raises(TypeError, match="cannot be a float4"):
        module.get_kernel("reverse", "float4 *x")
    with pytest.raises(ValueError, match="cannot read the parameter"):
        module.get_kernel("reverse", "float **x")
    kernel, x = module.get_kernel("reverse", REVERSE), nd.ones(4, mx.gpu())
    for arguments, context, block, cause in [
        ([x, x], mx.gpu(), (4, 1, 1), "takes 3 arguments"),
        ([x, x, x], mx.gpu(), (4, 1, 1), "argument 2 must be a number"),
        ([x, 1, 1], mx.gpu(), (4, 1, 1), "argument 1 must be a dense array"),
        ([nd.ones(4), x, 1], mx.gpu(), (4, 1, 1), r"argument 0 must be float32 on gpu\(0\)"),
        ([x, x, 1], mx.cpu(), (4, 1, 1), "cannot run on cpu"),
        ([x, x, 1], mx.gpu(), (4,), "three sizes"),
        ([x, x, 1], mx.gpu(), (4096, 1, 1), r"gpu\(0\) failed while launching reverse"),
    ]:
        with pytest.raises((mx.MXNetError, TypeError, ValueError), match=cause):
            kernel.launch(arguments, context, (1, 1, 1), block, 16)
    assert (x + 1).tolist() == [2] * 4
