import copy
import pickle

import numpy as np
import pytest

import gluonic as mx
from gluonic import autograd, gluon, init, nd
from gluonic.base import MXNetError
from gluonic.gluon import nn
from gluonic.gluon.block import _flatten, _regroup

both_apis = pytest.mark.parametrize("api", [1, 2])


class Affine(gluon.HybridBlock):
    """In the style of 2.0, with both parameters left at the default name."""

    def __init__(self):
        super().__init__()
        self.scale = gluon.Parameter(shape=(1,), init=init.Constant(2))
        self.shift = gluon.Parameter(shape=(1,), init="ones")

    def forward(self, x):
        return x * self.scale.data() + self.shift.data()


def chain(*blocks, prefix=None):
    net = nn.HybridSequential(prefix=prefix)
    net.add(*blocks)
    return net


def mlp(hidden=3, prefix=None):
    net = nn.HybridSequential(prefix=prefix)
    with net.name_scope():
        net.add(nn.Dense(hidden, "tanh", in_units=2), nn.Dense(1, in_units=hidden))
    net.initialize(init.Normal(1))
    return net


def values(net):
    return [parameter.data().asnumpy().tolist() for parameter in net.collect_params().values()]


@both_apis
def test_parameters_are_found_by_name_and_by_path(api):
    mx.set_api(api)
    net = mlp(prefix="net_")
    found = net.collect_params()
    assert found["net_dense1_bias"] is found["1.bias"] is net[1].params["bias"] is net[1].bias
    for pattern in ("net_dense0", r"0\."):
        assert list(net.collect_params(pattern).values()) == [net[0].weight, net[0].bias]


@both_apis
@pytest.mark.parametrize("hybridize", [False, True])
def test_bare_parameters_stay_distinct(api, hybridize):
    mx.set_api(api)
    net = chain(Affine(), Affine())
    net.initialize()
    net.hybridize(hybridize)
    net[1].shift.set_data(nd.array([10]))
    assert len(net.collect_params()) == 4
    assert net(mx.np.ones(1)).item() == 16


def test_an_np_input_turns_the_flags_on_and_the_parameters_keep_its_flavour():
    seen = []
    net = mlp()
    net[0].register_forward_pre_hook(lambda *_: seen.append((mx.util.is_np_array(), mx.util.is_np_shape())))
    assert isinstance(net(mx.np.ones((1, 2))), mx.np.ndarray)
    assert isinstance(net[0].weight.data(), mx.np.ndarray)
    assert not isinstance(net(nd.ones((1, 2))), mx.np.ndarray)
    assert seen == [(True, True), (False, False)]


def test_hooks_see_inputs_and_outputs_until_detached():
    calls = []
    layer = nn.Lambda(lambda x: x + 1)
    before = layer.register_forward_pre_hook(lambda block, inputs: calls.append((block, inputs)))
    with layer.register_forward_hook(lambda block, inputs, out: calls.append(out)):
        layer(1)
    before.detach()
    layer(5)
    assert calls == [(layer, (1,)), 2]


def test_replacing_and_deleting_attributes_updates_the_tree():
    block = nn.Block()
    block.first, block.second, block.third = nn.Dense(1), nn.Dense(2), nn.Dense(3)
    block.first = nn.Dense(4, prefix="new_")
    block.second = None
    del block.third
    block.first.bias = None
    assert list(block.collect_params()) == ["new_weight"]


def test_common_slips_are_explained():
    class Forgetful(nn.Block):
        def __init__(self):
            self.dense = nn.Dense(1)

    with pytest.raises(AttributeError, match=r"super\(\).__init__"):
        Forgetful()
    block = nn.Block()
    block.layers = [nn.Dense(1)]
    with pytest.warns(UserWarning, match=r"Block\.layers holds blocks"):
        block.collect_params()
    with pytest.raises(TypeError, match=r"nn\.Lambda"):
        nn.Sequential().add(nd.relu)


def test_params_shares_as_in_version_1():
    first = nn.Dense(2)
    second = nn.Dense(2, in_units=3, params=first.collect_params())
    assert (second.weight, second.bias, first.weight.shape) == (first.weight, first.bias, (2, 3))


@both_apis
def test_share_parameters_reaches_a_compiled_network(api):
    mx.set_api(api)
    source, net, x = mlp(), mlp(), nd.ones((1, 2))
    net.hybridize()
    assert net(x).item() != source(x).item()
    assert net.share_parameters(source.collect_params())(x).item() == source(x).item()
    assert list(net.collect_params().values()) == list(source.collect_params().values())


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
@pytest.mark.parametrize("hybridize", [False, True])
def test_a_copy_trains_on_its_own(clone, hybridize):
    net, x = mlp(), nd.ones((1, 2))
    net.hybridize(hybridize)
    net(x)
    before, twin = values(net), clone(net)
    assert values(twin) == before
    with autograd.record():
        out = twin(x)
    out.backward()
    gluon.Trainer(twin.collect_params(), "sgd").step(1)
    assert values(net) == before != values(twin)


@both_apis
@pytest.mark.parametrize("hybridize", [False, True])
def test_a_layer_and_its_deep_copy_share_a_network_but_not_their_weights(tmp_path, api, hybridize):
    mx.set_api(api)
    layer = nn.Dense(1, use_bias=False)
    net = chain(layer, copy.deepcopy(layer))
    net.initialize(init.Constant(2))
    net.hybridize(hybridize)
    net[1].weight.set_data(nd.array([[3]]))
    assert net(nd.ones((1, 1))).item() == 6
    net.save_params(tmp_path / "file")
    net.initialize(force_reinit=True)
    net.load_parameters(tmp_path / "file")
    assert values(net) == [[[2]], [[3]]]


def test_flatten_and_regroup():
    a, b, c = (nd.zeros(size) for size in (1, 2, 3))
    leaves, layout = _flatten([a, None, (b, [c])], "input")
    assert (len(leaves), layout) == (4, [0, -1, [0, [0]]])
    assert _regroup(["a", None, "b", "c"], layout) == ["a", None, ["b", ["c"]]]
    with pytest.raises(ValueError, match=r"input.*str"):
        _flatten(["text"], "input")


@both_apis
@pytest.mark.parametrize("save", ["save_parameters", "save_params"])
def test_saved_parameters_load_under_another_prefix(tmp_path, api, save):
    mx.set_api(api)
    saved, loaded = mlp(), mlp()
    getattr(saved, save)(tmp_path / "file")
    loaded.load_parameters(tmp_path / "file")
    assert values(loaded) == values(saved)


@both_apis
def test_a_network_loads_its_own_export(tmp_path, api):
    mx.set_api(api)
    net = chain(nn.Dense(2), nn.BatchNorm())
    net.initialize()
    net.hybridize()
    net(nd.ones((1, 3)))
    before = values(net)
    net.export(str(tmp_path / "m"))
    net.initialize(force_reinit=True)
    net.load_parameters(tmp_path / "m-0000.params")
    assert values(net) == before


def test_a_failed_load_names_every_problem_and_changes_nothing(tmp_path):
    net = mlp()
    before = values(net)
    saved = {"0.bias": nd.ones(3), "0.weight": nd.ones((3, 5)), "1.bias": nd.ones(1, dtype="float64"), "x": nd.ones(1)}
    nd.save(str(tmp_path / "bad.params"), saved)
    with pytest.raises(MXNetError) as caught:
        net.load_parameters(tmp_path / "bad.params")
    assert str(caught.value).splitlines() == [
        f"The parameters in '{tmp_path / 'bad.params'}' do not fit the network, which is unchanged:",
        "  '0.weight' has shape (3, 5), but the network needs (3, 2)",
        "  '1.bias' is float64, but the network needs float32 (cast_dtype=True converts it)",
        "  missing (allow_missing=True skips them): '1.weight'",
        "  not in the network (ignore_extra=True skips them): 'x'",
    ]
    assert values(net) == before


@pytest.mark.parametrize(("source", "dtype"), [("current", np.float32), ("saved", np.float64)])
def test_a_lenient_load(source, dtype):
    net = mlp()
    saved = {"1.bias": nd.array([7], dtype="float64"), "x": nd.ones(1)}
    net.load_dict(saved, allow_missing=True, ignore_extra=True, cast_dtype=True, dtype_source=source)
    assert (net[1].bias.data().asscalar(), net[1].bias.data().dtype) == (7, dtype)


def test_a_file_without_names_is_refused(tmp_path):
    nd.save(str(tmp_path / "list"), [nd.ones(1)])
    with pytest.raises(MXNetError, match="no names"):
        mlp().load_parameters(tmp_path / "list")


def test_a_shared_parameter_can_be_saved_once(tmp_path):
    def tied():
        first = nn.Dense(2, in_units=2, use_bias=False)
        return chain(first, nn.Dense(2, use_bias=False, params=first.params))

    saved, loaded = tied(), tied()
    saved.initialize()
    saved.save_parameters(tmp_path / "file", deduplicate=True)
    loaded.load_parameters(tmp_path / "file")
    assert list(nd.load(str(tmp_path / "file"))) == ["1.weight"]
    assert values(loaded) == values(saved)


def test_a_child_can_choose_its_keys_in_the_file(tmp_path):
    class Renaming(nn.Dense):
        def _collect_params_with_prefix(self, prefix=""):
            return {f"{prefix}.old.{key}": value for key, value in super()._collect_params_with_prefix().items()}

    saved, loaded = (chain(Renaming(1, in_units=1)) for _ in range(2))
    saved.initialize()
    saved.save_parameters(tmp_path / "file")
    loaded.load_parameters(tmp_path / "file")
    assert list(nd.load(str(tmp_path / "file"))) == ["0.old.weight", "0.old.bias"]
    assert values(loaded) == values(saved)
