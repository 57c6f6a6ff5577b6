"""What GluonCV, GluonNLP and GluonTS rely on, checked without them. `tests/downstream` runs the libraries."""

import numpy as np
import pytest

import gluonic as mx
from gluonic import gluon, nd, sym


def test_an_initializer_object_as_an_attribute_leaves_the_choice_to_the_block():
    data = sym.var("data")
    dense = sym.FullyConnected(data, num_hidden=2, name="fc", attr={"__init__": mx.init.Xavier(), "rank": 3})
    assert dense.attr("rank") == "3"
    block = gluon.SymbolBlock(sym.load_json(dense.tojson()), data)
    block.initialize(mx.init.One())
    assert block(nd.ones((1, 3))).asnumpy().tolist() == [[4, 4]]


def test_an_operator_without_attributes_warns_of_an_axis_or_a_dtype():
    with pytest.warns(UserWarning, match="zeros_like has no attribute dtype"):
        assert nd.zeros_like(nd.ones(2), dtype="int64").dtype == np.float32
    with pytest.warns(UserWarning, match="broadcast_mul has no attribute axis"):
        assert nd.broadcast_mul(nd.ones(1), nd.ones(1) * 2, axis=-1).item() == 2


def test_moving_a_parameter_without_values_is_a_value_error():
    with pytest.raises(ValueError, match="has not been initialized"):
        gluon.Parameter("weight", shape=(2,)).reset_ctx(mx.cpu())


def test_saved_formats_give_an_imported_block_its_nesting(tmp_path):
    block = gluon.nn.HybridLambda(lambda F, x, pair: (x + pair[0], [x * pair[1], -x]))
    block.hybridize()
    x = nd.ones(1)
    block(x, [x, 3 * x])
    assert (block._in_format, block._out_format) == ([0, [0, 0]], [0, [0, 0]])
    imported = gluon.SymbolBlock.imports(block.export(tmp_path / "model")[0], ["data0", "data1", "data2"])
    imported._in_format, imported._out_format = block._in_format, block._out_format
    total, (product, negative) = imported(x, [x, 3 * x])
    assert [total.item(), product.item(), negative.item()] == [2, 3, -1]


def test_a_parameter_that_was_swapped_in_keeps_its_name_when_shared():
    first = gluon.nn.Dense(2, in_units=2, prefix="tied_")
    swapped = first._reg_params["weight"] = first.params._params["tied_weight"] = gluon.Parameter("tied_weight")
    second = gluon.nn.Dense(2, in_units=2, params=first.params)
    assert second.weight is swapped
    assert list(second.collect_params()) == ["tied_weight", "tied_bias"]


def test_a_nested_block_may_edit_its_callers_list():
    class Doubler(gluon.HybridBlock):
        def hybrid_forward(self, F, layers):
            layers[0] = layers[0] * 2
            return layers

    class Outer(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.double = Doubler()

        def hybrid_forward(self, F, x):
            layers = [x]
            assert self.double(layers) is layers
            return layers[0]

    block = Outer()
    block.hybridize()
    assert block(nd.ones(1)).item() == 2


def test_nodes_have_mxnets_names():
    x = sym.var("x")
    made = x * 2, -x, 1 - x, x > 1, sym.maximum(x, 0), sym.contrib.box_iou(x, x), sym.linalg.gemm2(x, x)
    names = "_mulscalar0 _mulscalar1 _rminusscalar0 _greater_scalar0 _maximumscalar0 box_iou0 gemm20"
    assert [symbol.name for symbol in made] == names.split()
    assert sym.contrib.SyncBatchNorm(x).list_arguments() == ["x", "syncbatchnorm0_gamma", "syncbatchnorm0_beta"]


def test_a_symbol_block_lists_its_states_last():
    x = sym.var("x")
    block = gluon.SymbolBlock(sym.FullyConnected(sym.BatchNorm(x, name="a"), num_hidden=1, name="b"), x)
    assert " ".join(block.collect_params()) == "a_gamma a_beta b_weight b_bias a_moving_mean a_moving_var"


def test_a_saved_graph_has_the_attributes_that_mxnet_requires():
    assert '"end": "None"' in sym.var("x").slice_axis(axis=0, begin=1, end=None).tojson()


def test_a_scope_of_mixed_precision_counts_as_initialized():
    with mx.amp.autocast():
        assert mx.amp.amp._amp_initialized
    assert not mx.amp.amp._amp_initialized


def test_pooling_takes_an_equal_pad_for_each_side():
    x = nd.arange(36).reshape((1, 1, 6, 6))
    by_side, by_axis = (nd.Pooling(x, kernel=(3, 3), pad=(1,) * count).asnumpy() for count in (4, 2))
    np.testing.assert_array_equal(by_side, by_axis)
    with pytest.raises(mx.MXNetError, match="needs 2 numbers"):
        nd.Pooling(x, kernel=(3, 3), pad=(1, 0, 2, 2))
