"""The compiler's attention, against the operators that spell it out."""

import numpy
import pytest

from gluonic import autograd, gluon, nd, np, npx


def heads(x):
    return x.reshape((0, 0, 3, -1)).transpose((0, 2, 1, 3)).reshape((-3, 0, 0))


def merged_heads(F, q, k, v, mask):
    return F.batch_dot(F.softmax(F.batch_dot(heads(q), heads(k), transpose_b=True) / 2), heads(v))


def masked_stack(F, q, k, v, mask):
    return F.batch_dot(F.softmax(F.broadcast_add(mask, F.batch_dot(q, k, transpose_b=True) * 0.3)), v)


class FourAxes(gluon.HybridBlock):
    def forward(self, q, k, v, mask):
        q, k, v = (x.reshape(2, -1, 3, x.shape[-1] // 3).transpose(0, 2, 1, 3) for x in (q, k, v))
        causal = np.where(np.arange(9).reshape(1, 9) > np.arange(7).reshape(7, 1), -numpy.inf, np.zeros((7, 9)))
        return np.matmul(npx.softmax(np.matmul(q, k.swapaxes(-1, -2)) + causal.astype(q.dtype)), v)


def with_weights(F, q, k, v, mask):
    weights = F.softmax(F.batch_dot(q, k, transpose_b=True))
    return F.batch_dot(weights, v) * weights.max()


BLOCKS = {
    "merged heads": (lambda: gluon.nn.HybridLambda(merged_heads), True),
    "a learned mask": (lambda: gluon.nn.HybridLambda(masked_stack), True),
    "four axes": (FourAxes, True),
    "weights that are used again": (lambda: gluon.nn.HybridLambda(with_weights), False),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", BLOCKS)
def test_attention_is_recognized_and_keeps_two_orders_of_gradients(name, dtype):
    make, is_fused = BLOCKS[name]
    block = make()
    inputs = [nd.random.normal(shape=shape, dtype=dtype) for shape in [(2, 7, 12), (2, 9, 12), (2, 9, 6), (1, 7, 9)]]
    inputs = [x.as_np_ndarray() for x in inputs] if make is FourAxes else inputs

    def results():
        for x in inputs:
            x.attach_grad()
        with autograd.record():
            out = block(*inputs)
            first = autograd.grad(out**2, inputs, create_graph=True)
            penalty = sum((gradient**2).sum() for gradient in first)
        second = autograd.grad(penalty, inputs)
        with autograd.record():
            squares = block(*inputs) ** 2
        return [x.asnumpy() for x in (out, *first, *second, *autograd.grad(squares, inputs))]

    expected = results()
    block.hybridize()
    for actual, wanted in zip(results(), expected, strict=True):
        tolerance = 100 * numpy.finfo(dtype).eps * abs(wanted).max()
        numpy.testing.assert_allclose(actual, wanted, rtol=0, atol=tolerance)
    kernels = [label.kernel for label in block._graphs.latest._function._executables[-1].plan.labels]
    assert ("attention" in kernels) == is_fused
