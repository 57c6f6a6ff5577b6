"""Looking into a block, and saving its structure."""

from pathlib import Path

import numpy
import pytest

import gluonic as mx
from gluonic import gluon, nd
from gluonic.gluon import nn

DATA = Path(__file__).parents[1] / "data"
X = numpy.arange(6, dtype="float32").reshape(2, 3)


class Named(gluon.Block):
    """Keys its children by their generated names, which differ from one instance to the next."""

    def __init__(self):
        super().__init__()
        for layer in (nn.Dense(4, activation="relu"), nn.Dense(2)):
            self.register_child(layer, layer.name)

    def forward(self, x):
        for layer in self._children.values():
            x = layer(x)
        return x


def chain(*blocks):
    net = nn.HybridSequential(prefix="")
    net.add(*blocks)
    net.initialize()
    return net


def test_summary_counts_each_call_and_each_parameter(capsys):
    shared = nn.Dense(3)
    net = chain(nn.BatchNorm(), shared, shared)
    net.summary(nd.array(X))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[3:7] == ["Input (2, 3) 0", "BatchNorm-1 (2, 3) 12", "Dense-2 (2, 3) 12", "Dense-3 (2, 3) 12"]
    assert [int(line.split()[-1]) for line in lines[9:14]] == [36, 30, 6, 12, 24]
    assert not shared._forward_hooks
    net.hybridize()
    with pytest.raises(AssertionError, match=r"hybridize\(False\)"):
        net.summary(nd.array(X))


def test_load_pairs_blocks_by_position_and_hybridizes(tmp_path):
    net, twin = Named(), Named()
    net.initialize()
    net.hybridize()
    expected = net(nd.array(X)).asnumpy()
    net.save(tmp_path / "m")
    twin.load(tmp_path / "m")
    assert numpy.array_equal(twin(nd.array(X)).asnumpy(), expected)
    assert all(layer._active for layer in twin._children.values())


@pytest.mark.parametrize("writer", ["mxnet-1.9.1", "mxnet-2.0.0b1", "gluonic"])
def test_load_reads_each_writer_s_files(writer):
    net = nn.HybridSequential()
    net.add(nn.Dense(2, activation="relu"))
    net.load(DATA / writer / "structure")
    assert net._active
    assert net(nd.array(X)).asnumpy().tolist() == [[1.5, 1.5], [6, 6]]  # every weight is 0.5


def test_load_refuses_another_network_and_a_broken_file(tmp_path):
    net = chain(nn.Dense(2, in_units=3))
    net.save(tmp_path / "m")
    with pytest.raises(mx.MXNetError, match=r"m-model\.json.*another network, without the BatchNorm at '0'"):
        chain(nn.BatchNorm()).load(tmp_path / "m")
    for text in ("{", "[]", '{"hybridsequential0": 3}'):
        (tmp_path / "m-model.json").write_text(text)
        with pytest.raises(mx.MXNetError, match=r"Cannot load '.*m-model\.json'"):
            net.load(tmp_path / "m")


def test_an_op_hook_sees_each_operator():
    net = chain(nn.Dense(2, activation="relu", prefix="fc_"))
    net.hybridize()
    net(nd.array(X))
    seen = {}
    net.register_op_hook(lambda name, operator, array: seen.update({name: (operator, array)}), monitor_all=True)
    output = net(nd.array(X))
    roles = b"fwd_data fwd_weight fwd_bias fwd_output relu_fwd_input0 relu_fwd_output".split()
    assert list(seen) == [b"fc_" + role for role in roles]
    operator, array = seen[b"fc_relu_fwd_output"]
    assert operator == b"Activation"
    assert numpy.array_equal(array.asnumpy(), output.asnumpy())


def test_optimize_for_makes_a_block_ready_to_export():
    net = chain(nn.Dense(2, prefix="fc_"))
    with pytest.raises(mx.MXNetError, match="no backend 'TensorRT'"):
        net.optimize_for(nd.array(X), backend="TensorRT")
    net.optimize_for(nd.array(X), backend="MKLDNN", static_alloc=True)
    assert list(net.export(None)[1]) == ["arg:fc_weight", "arg:fc_bias"]


def test_infer_type_settles_open_dtypes():
    layer = nn.Dense(2, dtype=None)
    layer.infer_type(nd.array(X, dtype="float64"))
    layer.initialize()
    assert layer(nd.array(X, dtype="float64")).dtype == layer.weight.data().dtype == numpy.float64


def test_under_api_2_a_child_can_be_called_as_a_weak_reference():
    mx.set_api(2)
    net = chain(nn.Dense(2), nn.HybridSequential())
    assert [child() for child in net._children.values()] == list(net)
