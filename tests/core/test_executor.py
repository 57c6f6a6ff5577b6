import numpy as np
import pytest

import gluonic as mx
from gluonic import nd, sym

a, b = sym.var("a"), sym.var("b")


def test_forward_and_backward_follow_the_bound_arrays():
    x, grad = nd.array([1, 2]), nd.ones(2)
    executor = (a * a * b).bind(mx.cpu(), [x, nd.array([3, 4])], {"a": grad}, {"a": "add"})
    (output,) = executor.outputs
    executor.forward(is_train=True)
    assert output.tolist() == [3, 16]
    executor.backward(nd.array([1, 0]))
    executor.backward()
    assert (grad.tolist(), executor.grad_dict["b"]) == ([13, 17], None)
    x[:] = 0
    assert executor.forward(b=np.ones(2))[0].tolist() == output.tolist() == [0, 0]


def test_simple_bind_deduces_shapes_and_dtypes_and_updates_states():
    net = sym.BatchNorm(sym.FullyConnected(a, num_hidden=2, name="fc"), momentum=0, name="bn")
    executor = net.simple_bind(mx.cpu(), type_dict={"a": "float16"}, a=(3, 5))
    assert (executor.arg_dict["fc_weight"].shape, executor.arg_dict["fc_weight"].dtype) == ((2, 5), np.float16)
    assert executor.arg_dict["bn_gamma"].dtype == np.float32
    executor.copy_params_from({"fc_bias": nd.array([1, 2])})
    for is_train, mean in ((False, [0, 0]), (True, [1, 2])):
        executor.forward(is_train)
        assert executor.aux_dict["bn_moving_mean"].tolist() == mean
    with pytest.raises(mx.MXNetError, match="cannot deduce the shape of 'a'"):
        net.simple_bind(mx.cpu())


def test_reshape_shares_what_fits():
    executor = sym.FullyConnected(a, num_hidden=2, name="fc").simple_bind(mx.cpu(), a=(4, 3))
    smaller = executor.reshape(a=(2, 3))
    smaller.arg_dict["a"][:] = 1
    assert executor.arg_dict["a"].sum().item() == 6
    assert smaller.arg_dict["fc_weight"] is executor.arg_dict["fc_weight"]
    for shapes, option in (({"a": (5, 3)}, "allow_up_sizing"), ({"a": (2, 2)}, "partial_shaping")):
        with pytest.raises(mx.MXNetError, match=option):
            executor.reshape(**shapes)


def test_a_monitor_sees_each_node():
    executor = sym.relu(sym.exp(a, name="e"), name="r").bind(mx.cpu(), [nd.zeros(1)])
    seen = []
    executor.set_monitor_callback(lambda name, array: seen.append((name, array.item())))
    executor.forward()
    assert seen == [(b"e_output", 1), (b"r_output", 1)]


def test_bad_bindings_are_refused():
    with pytest.raises(ValueError, match="no array for 'b'"):
        (a + b).bind(mx.cpu(), {"a": nd.ones(1)})
    with pytest.raises(mx.MXNetError, match=r"elemwise_add.*\(3,\)"):
        (a + b).bind(mx.cpu(), [nd.ones(2), nd.ones(3)])
    with pytest.raises(mx.MXNetError, match="gpu"):
        a.bind(mx.gpu(99), [nd.ones(1)])


def test_eval_and_cached_op():
    assert (a - b).eval(a=nd.ones(1), b=nd.zeros(1))[0].item() == 1
    assert nd.CachedOp(a - b)(nd.ones(1), nd.full(1, 3)).item() == -2


def test_shapes_flow_backwards_and_in_part():
    data = sym.var("data", shape=(0, 10, 0, 0))
    net = sym.relu(sym.Convolution(data, kernel=(3, 3), num_filter=4)) + sym.var("like", shape=(5, 0, 30, 8))
    assert net.infer_shape()[0][0] == (5, 10, 32, 10)
    assert (sym.cast(sym.exp(a), "float16") + b).infer_shape(b=(2, 3))[0] == [(2, 3), (2, 3)]
    assert sym.dot(a, b).infer_shape_partial(a=(0, 3), b=(3, 4))[1] == [(0, 4)]
    assert sym.dot(a, b).infer_shape_partial(a=(2, 3)) == ([(2, 3), ()], [()], [])
    with mx.np_shape():
        assert sym.transpose(a).infer_shape_partial(a=(-1, 0))[1] == [(0, -1)]
    with pytest.raises(mx.MXNetError, match=r"\(2, -1\).*\(3, -1\)"):
        (a + b).infer_shape_partial(a=(2, 0), b=(3, 0))


def test_dtypes_are_inferred_without_shapes():
    net = sym.FullyConnected(sym.cast(a, "float64"), num_hidden=2)
    assert net.infer_type(a="int8") == ([np.int8, np.float64, np.float64], [np.float64], [])
    assert net.infer_type_partial()[0] == [None, np.float64, np.float64]
    assert net.infer_type() == (None, None, None)


def test_attribute_scopes_nest():
    with mx.AttrScope(group="outer", mood="calm"), mx.AttrScope(group="inner"):
        layer = sym.FullyConnected(a, num_hidden=1, name="fc", lr_mult=2)
    assert [layer.attr(key) for key in ("group", "mood", "__lr_mult__")] == ["inner", "calm", "2"]
    assert sym.load_json(layer.tojson()).attr("group") == "inner"
    assert sym.var("later").list_attr() == {}


def test_the_current_scopes_can_be_read_and_replaced():
    with mx.name.NameManager(), mx.AttrScope(), mx.cpu():
        mx.name.NameManager.current, mx.AttrScope.current = mx.name.Prefix("my_"), mx.AttrScope(mood="calm")
        mx.Context.default_ctx = mx.cpu(2)
        assert (sym.exp(a).name, sym.exp(a).attr("mood"), nd.ones(1).context) == ("my_exp0", "calm", mx.cpu(2))
    assert mx.Context.default_ctx == mx.cpu(0)


def test_a_made_array_takes_its_unknown_sizes_from_its_users():
    net = a + sym.ones((0, 2)) + sym.transpose(sym.full((-1, -1), 3))
    assert net.eval(a=nd.zeros((1, 2)))[0].tolist() == [[4, 4]]
    assert (sym.arange(1, step=2, infer_range=True) * a).eval(a=nd.ones(3))[0].tolist() == [1, 3, 5]
    assert sym.zeros((0, 2)).eval()[0].shape == (0, 2)
    block = mx.gluon.nn.HybridLambda(lambda F, x: x + F.ones((0, 2)))
    block.hybridize()
    assert [block(nd.ones((rows, 2))).sum().item() for rows in (1, 3)] == [4, 12]


def test_summary_and_picture(capsys):
    net = sym.relu(sym.FullyConnected(sym.var("<b>\\n"), num_hidden=4, name="fc"))
    mx.viz.print_summary(net, {"<b>\\n": (1, 3)})
    assert "Total params: 16" in capsys.readouterr().out
    source = mx.viz.plot_network(net, shape={"<b>\\n": (1, 3)}).source
    assert r'label="<b>\\n"' in source
    assert "fc_weight" not in source


def test_a_head_gradient_of_another_shape_is_refused_unless_nothing_reads_it():
    x = sym.var("x")
    executor = sym.Group([sym.shape_array(x), x * 2]).simple_bind(x=(3,))
    executor.forward(is_train=True)
    executor.backward([nd.ones(7), nd.ones(3)])
    assert executor.grad_dict["x"].tolist() == [2, 2, 2]
    with pytest.raises(mx.MXNetError, match=r"\(3,\).*\(7,\)"):
        executor.backward([nd.ones(1), nd.ones(7)])


def test_training_keeps_a_fixed_gamma_at_one():
    net = sym.BatchNorm(sym.BatchNorm(sym.var("x"), name="fixed"), fix_gamma=False, name="free")
    executor = net.simple_bind(mx.cpu(), x=(4, 2))
    executor.forward(is_train=True, fixed_gamma=nd.full(2, 0.5), free_gamma=nd.full(2, 0.5))
    assert [executor.arg_dict[f"{name}_gamma"][0].item() for name in ("fixed", "free")] == [1, 0.5]


def test_surplus_gradients_are_reported():
    executor = (a * 2).bind(mx.cpu(), [nd.ones(1)], [nd.zeros(1)])
    executor.forward(is_train=True)
    with pytest.warns(UserWarning, match="1 outputs, but 2 gradients"):
        executor.backward([nd.array([3]), nd.ones(1)])
    assert executor.grad_arrays[0].tolist() == [6]
