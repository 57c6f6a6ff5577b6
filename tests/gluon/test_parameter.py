import logging
import threading

import numpy as np
import pytest

import gluonic as mx
from gluonic import autograd, gluon, init, nd
from gluonic.base import MXNetError


def ready(*args, **kwargs):
    parameter = gluon.Parameter(*args, **kwargs)
    parameter.initialize()
    return parameter


def backward(parameter, factor=1):
    with autograd.record():
        out = parameter.data() * factor
    out.backward()


def test_reading_too_early_says_what_to_do():
    parameter = gluon.Parameter("w", shape=(2, 0), allow_deferred_init=True)
    with pytest.raises(RuntimeError, match=r"'w'.*call initialize"):
        parameter.data()
    parameter.initialize()
    with pytest.raises(gluon.DeferredInitializationError, match=r"'w'.*first forward pass"):
        parameter.data()
    with pytest.raises(ValueError, match="allow_deferred_init"):
        gluon.Parameter("w", shape=(2, 0)).initialize()


@pytest.mark.parametrize("unknown", [0, -1])
def test_shapes_merge_and_are_checked(unknown):
    parameter = gluon.Parameter("w", shape=(2, unknown))
    with mx.util.np_shape(True):
        assert parameter.shape == (2, -1)
    parameter.shape = (unknown, 3)
    assert parameter.shape == (2, 3)
    with pytest.raises(MXNetError, match=r"\(2, 3\).*\(2, 4\)"):
        parameter.shape = (2, 4)


def test_racing_threads_initialize_once():
    calls = []

    class Counting(init.Initializer):
        def _init_weight(self, name, arr):
            calls.append(name)
            threading.Event().wait(0.02)

    parameter = ready("w", shape=(0,), init=Counting(), allow_deferred_init=True)
    parameter.shape = (3,)
    threads = [threading.Thread(target=parameter._finish_deferred_init) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert calls == ["w"]


def test_set_data_before_the_shape_is_known_wins_over_the_initializer():
    layer = gluon.nn.Dense(1)
    layer.initialize()
    layer.weight.set_data(nd.array([[2, 3]]))
    assert layer(nd.ones((1, 2))).asscalar() == 5


def test_grad_req():
    parameter = ready("w", shape=2, grad_req="add")
    backward(parameter, 2)
    backward(parameter, 3)
    assert parameter.grad().asnumpy().tolist() == [5, 5]
    parameter.zero_grad()
    assert parameter.grad().asnumpy().tolist() == [0, 0]
    parameter.grad_req = "null"
    with pytest.raises(RuntimeError, match="grad_req is 'null'"):
        parameter.grad()
    parameter.grad_req = "write"
    backward(parameter, 2)
    backward(parameter, 3)
    assert parameter.grad().asnumpy().tolist() == [3, 3]


def test_the_np_flavour_is_one_cached_view_of_the_values_and_gradient():
    parameter = ready("w", shape=2, init="ones")
    plain = parameter.data()
    mx.npx.set_np()
    assert isinstance(parameter.data(), mx.np.ndarray)
    assert parameter.data() is parameter.data()
    backward(parameter, 4)
    parameter.data()[:] = 7
    assert plain.asnumpy().tolist() == [7, 7]
    assert parameter.grad().asnumpy().tolist() == parameter.data().grad.asnumpy().tolist() == [4, 4]


def test_a_scalar_parameter():
    parameter = ready("w", shape=(), init=init.Constant(3))
    backward(parameter, 2)
    assert (parameter.data().shape, parameter.data().item(), parameter.grad().item()) == ((), 3, 2)


def test_devices():
    parameter = gluon.Parameter("w", shape=2)
    parameter.initialize(ctx=[mx.cpu(0), mx.cpu(1)])
    first, second = parameter.list_data()
    assert np.array_equal(first.asnumpy(), second.asnumpy())
    assert parameter.data(device=mx.cpu(1)) is second
    assert parameter.data(mx.cpu_pinned()) is first
    with pytest.raises(RuntimeError, match=r"not on cpu\(2\)"):
        parameter.data(mx.cpu(2))
    with pytest.raises(MXNetError, match=r"gpu\(99\)"):
        parameter.reset_ctx(mx.gpu(99))
    parameter.reset_ctx(mx.cpu(2))
    assert parameter.list_ctx() == [parameter.grad().context] == [mx.cpu(2)]
    assert np.array_equal(parameter.data().asnumpy(), first.asnumpy())


def test_cast_keeps_the_values_and_a_gradient():
    parameter = ready("w", shape=2, init=init.Constant(0.5))
    parameter.cast("float16")
    backward(parameter, 2)
    assert parameter.data().dtype == parameter.grad().dtype == np.float16
    assert (parameter.data().asnumpy().tolist(), parameter.grad().asnumpy().tolist()) == ([0.5, 0.5], [2, 2])


def test_initializing_twice_needs_force():
    parameter = ready("w", shape=1, init="ones")
    with pytest.warns(UserWarning, match="force_reinit"):
        parameter.initialize(init.Zero())
    assert parameter.data().asscalar() == 1
    parameter.initialize(init.Zero(), force_reinit=True)
    assert parameter.data().asscalar() == 0


@pytest.mark.parametrize("arguments", [([1, 2],), ("c", [1, 2])])
def test_constant(arguments):
    constant = gluon.Constant(*arguments)
    constant.initialize(default_init=init.Zero())
    constant.grad_req = "write"
    assert (constant.data().asnumpy().tolist(), constant.grad_req) == ([1, 2], "null")


def test_an_unknown_storage_type_is_refused():
    with pytest.raises(MXNetError, match="sparse"):
        gluon.Parameter("w", stype="coo")


def test_a_dict_creates_finds_and_checks():
    params = gluon.ParameterDict("net_")
    weight = params.get("weight", shape=(2, 0), dtype="float32")
    assert params.get("weight", shape=(0, 3), dtype=np.float32) is weight
    assert (list(params), weight.shape) == (["net_weight"], (2, 3))
    assert params.get("absent", None) is None
    with pytest.raises(MXNetError, match="dtype"):
        params.get("weight", dtype="float64")
    with pytest.raises(ValueError, match="Two parameters are named 'net_weight'"):
        params.update({"net_weight": gluon.Parameter()})
    assert params.get_constant("c", [1]) is params.get_constant("c")


def test_a_dict_saves_and_loads_without_its_prefix(tmp_path):
    saved, loaded = gluon.ParameterDict("a_"), gluon.ParameterDict("b_")
    saved.get("w", shape=2).initialize(init.Constant([1, 2]))
    loaded.get("w")
    saved.save(tmp_path / "file", strip_prefix="a_")
    loaded.load(tmp_path / "file", restore_prefix="b_")
    assert loaded["b_w"].data().asnumpy().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("initializer", "deviation"),
    [
        (init.Uniform(0.3), 0.3 / 3**0.5),
        (init.Normal(0.2), 0.2),
        (init.Xavier(), (1 / 450) ** 0.5),
        (init.Xavier("gaussian", "in", 2), (2 / 360) ** 0.5),
        (init.MSRAPrelu("out", 1), (1 / 540) ** 0.5),
    ],
    ids=repr,
)
def test_random_initializers_have_their_spread_and_survive_json(initializer, deviation):
    assert init.create(initializer.dumps()) == initializer
    values = ready("a_bias", shape=(60, 40, 3, 3), init=initializer).data().asnumpy()
    assert values.std() == pytest.approx(deviation, rel=0.02)
    assert abs(values.mean()) < 0.03 * deviation


def test_an_initializer_called_directly_goes_by_the_name():
    filled = {name: nd.full(1, 9) for name in ("a_weight", "a_bias", "a_gamma")}
    for name, array in filled.items():
        init.Constant(3)(init.InitDesc(name), array)
    assert [array.asscalar() for array in filled.values()] == [3, 0, 1]
    with pytest.raises(ValueError, match="'other'"):
        init.Constant(3)("other", nd.zeros(1))


def test_an_initializer_that_json_cannot_hold_works_hybridized():
    class Computed(init.Initializer):
        def _init_weight(self, name, arr):
            arr[:] = self._kwargs["function"]()

    layer = gluon.nn.Dense(1, weight_initializer=Computed(function=lambda: 2))
    layer.initialize()
    layer.hybridize()
    assert layer(nd.ones((1, 3))).item() == 6


def test_mixed_and_load_initialize_a_network():
    net = gluon.nn.Sequential()
    net.add(*(gluon.nn.Dense(1, in_units=1) for _ in range(3)))
    mixed = init.Mixed(["dense0", ".*"], [init.Constant(2), init.Constant(3)])
    net.initialize(init.Load({"arg:dense2_bias": nd.array([5])}, mixed))
    assert [parameter.data().asscalar() for parameter in net.collect_params().values()] == [2, 0, 3, 0, 3, 5]


def test_verbose_initialization_logs_each_parameter(caplog):
    with caplog.at_level(logging.INFO):
        gluon.nn.Dense(1, in_units=1).initialize(init.One(), verbose=True)
    assert caplog.messages == ["Initialized dense0_weight: 1.0", "Initialized dense0_bias: 0.0"]


def test_an_unknown_initializer_lists_the_known():
    with pytest.raises(ValueError, match=r"'xaver'.*xavier"):
        ready("w", shape=1, init="xaver")
