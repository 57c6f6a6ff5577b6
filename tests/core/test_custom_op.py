import copy

import pytest

import gluonic as mx
from gluonic import autograd, nd, sym


class Scale(mx.operator.CustomOp):
    def __init__(self, factor):
        self.factor = factor

    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0].asnumpy() * in_data[1].asnumpy() * self.factor)
        self.assign(aux[0], "add" if is_train else "null", 1 / self.factor)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * in_data[1] * self.factor)


@mx.operator.register("scale")
class ScaleProp(mx.operator.CustomOpProp):
    def __init__(self, factor="1"):
        super().__init__()
        self.factor = int(factor)

    def list_arguments(self):
        return ["data", "weight"]

    def list_auxiliary_states(self):
        return ["calls"]

    def infer_shape(self, in_shape):
        return [in_shape[0], in_shape[0][-1:]], [in_shape[0]], [[1]]

    def create_operator(self, ctx, in_shapes, in_dtypes):
        return Scale(self.factor)


def test_on_arrays():
    x, calls = nd.array([[1, 2]]), nd.zeros(1)
    x.attach_grad()
    with autograd.record():
        y = nd.Custom(x, weight=nd.array([3, 4]), calls=calls, op_type="scale", factor=2) + 1
    y.backward()
    assert (y.tolist(), x.grad.tolist(), calls.item()) == ([[7, 17]], [[6, 8]], 0.5)


def test_in_a_graph_between_plans():
    net = copy.deepcopy(sym.Custom(sym.var("x") + 1, op_type="scale", factor=2, name="s") * 5)
    assert (net.list_arguments(), net.list_auxiliary_states()) == (["x", "s_weight"], ["s_calls"])
    executor = net.simple_bind(mx.cpu(), x=(1, 2))
    executor.forward(True, s_weight=nd.array([3, 4]))
    executor.backward()
    assert executor.outputs[0].tolist() == executor.grad_dict["x"].tolist() == [[30, 40]]


def test_failures_carry_their_cause():
    with pytest.raises(mx.MXNetError, match="'absent' is not registered"):
        nd.Custom(nd.ones(1), op_type="absent")
    with pytest.raises(mx.MXNetError, match=r"Custom: weight has shape \(3,\)"):
        nd.Custom(nd.ones(2), nd.ones(3), nd.ones(1), op_type="scale")
    with pytest.raises(mx.MXNetError, match="Custom: ZeroDivisionError"):
        nd.Custom(nd.ones(1), nd.ones(1), nd.ones(1), op_type="scale", factor=0)


@pytest.mark.parametrize("base", [mx.operator.NumpyOp, mx.operator.NDArrayOp])
def test_the_oldest_interface(base):
    class Square(base):
        def forward(self, in_data, out_data):
            out_data[0][:] = in_data[0] ** 2

        def backward(self, out_grad, in_data, out_data, in_grad):
            in_grad[0][:] = 2 * in_data[0] * out_grad[0]

    executor = Square()(data=sym.var("x")).bind(mx.cpu(), [nd.array([3])], [nd.zeros(1)])
    executor.backward()
    assert (executor.outputs[0].item(), executor.grad_arrays[0].item()) == (9, 6)
