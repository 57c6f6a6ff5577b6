"""Devices, memory, copies and errors."""

import gc
import os
import pickle
import threading
from pathlib import Path

import numpy as np
import pytest

import gluonic as mx
from gluonic import autograd, nd
from gluonic._backends.cuda import compiling, staging
from gluonic._base.context import opened_gpu

two_cards = pytest.mark.skipif(mx.num_gpus() < 2, reason="needs two GPUs")
ENGINES = ["ThreadedEnginePerDevice", "NaiveEngine"]


def test_arrays_keep_their_device_and_values(tmp_path):
    host = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    x = nd.array(host, mx.gpu())
    assert "@gpu(0)" in repr(x)
    x[0, 1], x[1] = 7, nd.array(host[0])
    host[0, 1], host[1] = 7, np.arange(12).reshape(3, 4)
    assert x[nd.array([1, 0])].context == x[1].context == pickle.loads(pickle.dumps(x)).context == mx.gpu()
    nd.save(str(tmp_path / "x"), [x])
    for copy in (x.as_in_context(mx.cpu()), x.copyto(nd.empty(x.shape)), nd.load(str(tmp_path / "x"))[0]):
        np.testing.assert_array_equal(copy.asnumpy(), host)
    assert nd.zeros((0, 3), mx.gpu()).as_in_context(mx.cpu()).shape == (0, 3)
    assert nd.ones(2, dtype="int32").copyto(nd.zeros(2, mx.gpu())).tolist() == [1.0, 1.0]


def test_uploads_are_free_of_their_source(monkeypatch):
    monkeypatch.setattr(staging, "_PIECE_BYTES", 1 << 12)
    monkeypatch.setattr(staging, "_MOST_IN_FLIGHT", 1 << 14)
    host, arrays = np.zeros(3000, np.float32), []
    for number in range(8):
        host[:] = number
        arrays.append(nd.array(host, mx.gpu()))
    assert [set(array.tolist()) for array in arrays] == [{number} for number in range(8)]


@two_cards
def test_a_copy_between_cards_keeps_its_turn_on_both():
    for number in range(3):
        source = nd.full(100, number, mx.gpu(0)) + 1
        copy = source.as_in_context(mx.gpu(1))
        source += 5
        del source
        later = nd.full(100, -1, mx.gpu(0))  # takes a block that the copy reads
        if number:
            later.wait_to_read()
        assert set(copy.tolist()) == {number + 1}


@two_cards
def test_gradients_of_every_order_cross_devices():
    x = nd.array([1, 2])
    x.attach_grad()
    with autograd.record():
        y = (x.as_in_context(mx.gpu(0)) * 2).as_in_context(mx.gpu(1))
        (slope,) = autograd.grad(y * y, [x], create_graph=True)
    slope.backward()
    assert (slope.context, slope.tolist(), x.grad.tolist()) == (mx.cpu(), [8, 16], [8, 8])


def test_operands_on_two_devices_are_named():
    with pytest.raises(mx.MXNetError, match=r"add.*gpu\(0\) and on cpu\(0\).*as_in_context"):
        nd.ones(2, mx.gpu()) + nd.ones(2)


def test_threads_share_a_card():
    results = {}

    def work(number):
        x = nd.array(np.full(100, number), mx.gpu())
        for _ in range(30):
            x = x + number
        results[number] = set(x.tolist())

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {number: {31 * number} for number in range(4)}


def test_a_bad_index_fails_its_results_alone():
    x = nd.arange(4, ctx=mx.gpu())
    with pytest.raises(IndexError, match=rf"(?s)out of (range|bounds).*{Path(__file__).name}"):
        (nd.take(x, nd.array([4], mx.gpu()), mode="raise") + 1).as_in_context(mx.cpu()).asnumpy()
    assert (x + 1).tolist() == [1, 2, 3, 4]


def test_a_failed_factorization_raises_at_the_call():
    with pytest.raises(mx.MXNetError, match="not positive definite"):
        nd.linalg.potrf(-nd.ones((2, 2), mx.gpu()))
    assert nd.linalg.potrf(nd.ones((1, 1), mx.gpu()) * 4).asscalar() == 2


def test_the_pool_is_emptied_before_memory_is_said_to_be_out(emulated):
    gc.collect()
    mx.gpu().empty_cache()
    with emulated.memory_limit(0, emulated.memory_used(0) + (5 << 20)):
        nd.empty(3 << 20, mx.gpu(), "uint8")
        assert mx.context.gpu_memory_info()[0] <= 2 << 20
        kept = nd.empty(4 << 20, mx.gpu(), "uint8")
        with pytest.raises(MemoryError, match=r"gpu\(0\) has no memory left for 2,097,152 bytes") as caught:
            nd.empty(2 << 20, mx.gpu(), "uint8")
        assert isinstance(caught.value, mx.MXNetError)
        del kept
        assert nd.ones(1, mx.gpu()).asscalar() == 1


def test_a_steady_loop_allocates_nothing():
    x, card = nd.ones(1000, mx.gpu()), opened_gpu(0)
    sizes = set()
    for _ in range(20):
        x = x + 1
        sizes.add(card.live_bytes + card.spare_bytes)
    assert len(sizes) == 1


def test_a_refused_launch_harms_nothing_else(emulated):
    x = nd.ones(2, mx.gpu())
    emulated.fail_next_launch()
    with pytest.raises(mx.MXNetError, match=r"gpu\(0\) failed while launching a kernel: .*OUT_OF_RESOURCES"):
        x + 1
    assert (x + 1).tolist() == [2, 2]


def test_after_a_sticky_error_the_cpu_carries_on(emulated, run_on_gpu):
    program = """
    x = nd.ones(2, mx.gpu())
    stand_in.fail_next_launch(stand_in.ILLEGAL_ADDRESS)
    for use in (lambda: (x + 1).asnumpy(), lambda: x + 1, lambda: nd.array([1], mx.gpu()), x.wait_to_read):
        with pytest.raises(mx.MXNetError, match=r"gpu\\(0\\).*ILLEGAL_ADDRESS.*restart the process"):
            use()
    del x
    mx.random.seed(1)
    mx.waitall()
    print(nd.random.uniform(shape=3).size)
    """
    assert run_on_gpu(program) == "3"


@pytest.mark.parametrize("engine", ENGINES)
def test_mxnets_faults_on_gpus(run_on_gpu, engine):
    program = """
    with pytest.raises(mx.MXNetError, match=r"gpu\\(99\\): invalid device ordinal"):
        nd.ones(1, mx.gpu(99))
    mx.random.seed(1)
    mx.random.seed(1, mx.gpu(0))
    assert not mx._backends.cuda.devices._devices

    host = np.float32([[0, 1, 0], [0, 0, 0], [2, 0, 3]])
    for stype in ("csr", "row_sparse"):
        back = nd.array(host).tostype(stype).copyto(mx.gpu()).copyto(mx.cpu())
        assert (back.stype, back.context, back.asnumpy().tolist()) == (stype, mx.cpu(), host.tolist())

    x, gamma = nd.array(host, mx.gpu()), nd.array([1, 2, 3], mx.gpu())
    x.attach_grad()
    with autograd.record(train_mode=False):
        y = nd.BatchNorm(x, gamma, gamma, gamma, gamma * gamma, eps=0, fix_gamma=False)
    y.backward(train_mode=False)
    print(x.grad.asnumpy().round(4).tolist() == [[1, 1, 1]] * 3)
    """
    assert run_on_gpu(program, MXNET_ENGINE_TYPE=engine) == "True"


def test_a_forked_child_is_told_why_it_has_no_gpu(run_on_gpu):
    program = """
    import os
    x = nd.ones(2, mx.gpu())
    if (child := os.fork()) == 0:
        with pytest.raises(mx.MXNetError, match="fork.*spawn"):
            x + 1
        del x
        mx.waitall()
        sys.exit(mx.num_gpus() + int(nd.zeros(1).asscalar()))
    print(os.waitpid(child, 0)[1], (x + 1).tolist())
    """
    assert run_on_gpu(program) == "0 [2.0, 2.0]"


def test_without_a_driver_or_pycuda_the_message_says_which(emulated, run_python):
    program = "import sys, gluonic as mx; {}; print(mx.num_gpus()); mx.nd.ones(1, mx.gpu())"
    assert "NVIDIA's driver cannot be loaded" in run_python(program.format("pass"), check=False)
    assert "PyCUDA is not installed" in run_python(program.format("sys.modules['pycuda'] = None"), check=False)


def test_kernels_are_compiled_once_and_a_damaged_cache_is_mended(tmp_path, monkeypatch):
    monkeypatch.setenv("GLUONIC_KERNEL_CACHE", str(tmp_path))
    builds, build_image, card = [], compiling.build_image, opened_gpu(0)
    monkeypatch.setattr(compiling, "build_image", lambda *arguments: builds.append(1) or build_image(*arguments))
    kernel = compiling.Kernel("indexing.cu", "iota(words.address(0), words.integer(1))", 2, 256)

    def load():
        compiling.Modules(card, card.modules.architecture).load([kernel])
        return len(builds)

    assert (load(), load()) == (1, 1)
    (image,) = tmp_path.rglob("*.cubin")
    os.truncate(image, 100)
    assert (load(), load()) == (2, 2)


def test_dlpack_shares_a_cards_memory():
    x = nd.arange(4, ctx=mx.gpu()) + 1
    assert x.__dlpack_device__() == (2, 0)
    for twin in (nd.from_dlpack(x), nd.from_dlpack(x.to_dlpack_for_write()), mx.np.from_dlpack(x.__dlpack__(stream=1))):
        twin += 1
        assert twin.context == mx.gpu()
    assert x.tolist() == [4, 5, 6, 7]
    assert nd.from_dlpack(x.__dlpack__(dl_device=(1, 0))).context == mx.cpu()
    with pytest.raises(BufferError, match="cannot be shared"):
        x.__dlpack__(dl_device=(1, 0), copy=False)


def test_the_cuda_array_interface_gives_finished_data():
    x = nd.arange(6, ctx=mx.gpu()).reshape(2, 3) * 2
    interface, host = x[1].__cuda_array_interface__, np.empty(3, np.float32)
    with opened_gpu(0).current("reading") as driver:
        driver.memcpy_dtoh(host, interface["data"][0])  # on the default stream, which ours does not hold up
    assert (interface["shape"], interface["typestr"], host.tolist()) == ((3,), "<f4", [6, 8, 10])
    assert not hasattr(nd.ones(1), "__cuda_array_interface__")
