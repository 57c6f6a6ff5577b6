"""The memory that loading takes, and a save that is killed half-way."""

import sys

import numpy as np
import pytest

import gluonic as mx
from gluonic import autograd, gluon, nd

LOADS = {
    "nd.load": "mx.nd.load('large')",
    "load_parameters": "net.load_parameters('large')",
    "ParameterDict.load": "net.collect_params().load('large', restore_prefix=net.prefix)",
}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("api", "route"), [*((1, route) for route in LOADS), (2, "load_parameters")])
@pytest.mark.parametrize("megabytes", [64, pytest.param(1024, marks=pytest.mark.full)])
def test_loading_holds_the_arrays_once(tmp_path, run_python, api, route, megabytes):
    weight = mx.np.ones((megabytes, 1 << 18))
    mx.npx.savez(tmp_path / "large", weight=weight) if api == 2 else nd.save(tmp_path / "large", {"weight": weight})
    del weight
    program = f"""
        import re, gluonic as mx
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
        net = mx.gluon.nn.Dense({megabytes}, use_bias=False)
        before = peak()
        loaded = {LOADS[route]}
        mx.waitall()
        print(peak() - before)
    """
    assert float(run_python(program, GLUONIC_API=str(api), GLUONIC_POISON_MEMORY="0")) < 1.05 * megabytes + 12


def test_a_large_gradient_starts_as_zeros_in_memory_that_was_used():
    for size in (1 << 16, 100_003):
        nd.full(size, 7).wait_to_read()
        weight = gluon.Parameter("weight", "add", size)
        weight.initialize(mx.init.One())
        assert not weight.grad().asnumpy().any()
        with autograd.record():
            (weight.data() * 2).backward()
        assert (weight.grad().asnumpy() == 2).all()


def test_a_loaded_dict_of_the_callers_is_copied():
    net, weight = gluon.nn.Dense(1, use_bias=False), nd.ones((1, 2))
    net.load_dict({"weight": weight})
    weight[:] = 5
    assert net.weight.data().asnumpy().tolist() == [[1, 1]]


@pytest.mark.parametrize("api", [1, 2])
def test_a_killed_save_leaves_the_previous_checkpoint_whole(tmp_path, run_python, api):
    program = """
        import os, resource, signal, gluonic as mx
        net = mx.gluon.nn.Dense(512, in_units=512, weight_initializer="ones")
        net.initialize()
        net.save_parameters("net.params")
        net.weight.data()[:] = 2
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))  # the kernel ends the process at that byte
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        net.save_parameters("net.params")
    """
    assert not run_python(program, check=False, GLUONIC_API=str(api))
    assert [path.stat().st_size for path in tmp_path.glob(".gluonic-*.tmp")] == [500_000]
    np.testing.assert_array_equal(nd.load(tmp_path / "net.params")["weight"].asnumpy(), np.ones((512, 512)))
