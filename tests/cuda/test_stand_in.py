"""The stand-in driver runs sound programs, and catches the mistakes that it claims to."""

import ctypes
import functools
import gc
import os
import struct
import threading

import numpy as np
import pytest
import scipy.special
import stand_in
from pycuda import driver as cuda

SOURCE = r"""
#define KERNEL(name, ...) extern "C" __global__ void __launch_bounds__(256) name(__VA_ARGS__)
template <int N> struct Words { long long at[N]; };

KERNEL(store, float* out, long long index) { out[index] = 1; }
KERNEL(load, float* data, long long index) { data[0] = data[index]; }
KERNEL(count_up, const __grid_constant__ Words<2> words) {
    for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < words.at[1]; i += gridDim.x * blockDim.x)
        ((float*)words.at[0])[i] = i;
}
KERNEL(store_four, float* out, long long index) { *(float4*)(out + index) = make_float4(1, 2, 3, 4); }
KERNEL(index_shared, float* out, long long index) {
    __shared__ float first[8], second[8];
    first[index] = second[0] = 1;
    out[0] = first[0];
}
KERNEL(index_dynamic, float* out, long long index) {
    extern __shared__ __align__(16) float values[];
    values[index] = 1;
    out[0] = values[0];
}
KERNEL(reverse, float* data, long long waits) {
    __shared__ float values[64];
    values[threadIdx.x] = threadIdx.x;
    if (waits) __syncthreads();
    data[blockIdx.x * 64 + threadIdx.x] = values[63 - threadIdx.x];
}
KERNEL(split_barrier, float*, long long) {
    if (threadIdx.x < 7) __syncthreads();
    else __syncthreads();
}
KERNEL(split_shuffle, float* out, long long) {
    if (threadIdx.x < 7) out[0] = __shfl_xor_sync(~0u, 1.0f, 1);
    __syncthreads();
}
KERNEL(exchange, float* out, long long) {
    int me = threadIdx.x;
    float results[] = {
        float(__shfl_sync(~0u, me, 3, 8)), float(__shfl_up_sync(~0u, me, 2)),
        float(__shfl_down_sync(~0u, double(me), 2, 16)),
        float(__shfl_xor_sync(~0u, (long long)me, 5)), float(__popc(__ballot_sync(~0u, me % 3 == 0))),
        float(__syncthreads_count(me < 40)), float(__ffs(__match_any_sync(~0u, me / 4)))};
    for (int row = 0; row < 7; ++row) out[row * 64 + me] = results[row];
    atomicAdd(out + 7 * 64, 1.0f);
}
KERNEL(mathematics, double* data, long long count) {
    double x = data[threadIdx.x];
    double results[] = {erfinv(x), erfcinv(x + 1), normcdf(x), sinpi(9 * x), cospi(9 * x),
                        erfcx(99 * fabs(x)), cyl_bessel_i0(9 * x)};
    for (int row = 0; row < 7; ++row) data[row * count + threadIdx.x] = results[row];
}
"""


@functools.cache
def image(architecture):
    return stand_in.build_image(SOURCE, architecture, ["-std=c++17", "--fmad=false"])


@functools.cache
def primary_context(ordinal):
    return cuda.Device(ordinal).retain_primary_context()


class Card:
    def __init__(self, ordinal):
        self.context = primary_context(ordinal)
        self.image = image("sm_{}{}".format(*cuda.Device(ordinal).compute_capability()))

    def __enter__(self):
        self.context.push()
        self.module = cuda.module_from_buffer(self.image)
        return self

    def __exit__(self, *_):
        stand_in.recover()
        self.context.pop()

    def launch(self, name, data, number=0, block=(1, 1, 1), **options):
        self.module.get_function(name)(np.intp(int(data)), np.int64(number), block=block, **options)


@pytest.fixture
def card(emulated):
    cuda.init()
    with Card(0) as card:
        yield card


def read(data, count, dtype="float32"):
    return cuda.from_device(data, count, dtype)


def own_stream():
    return cuda.Stream(1)  # it does not wait for the legacy stream


def test_grid_stride_loop(card):
    data = cuda.mem_alloc(4 * 1001)
    with stand_in.launches() as names:
        card.launch("count_up", data, 1000, block=(96, 1, 1), grid=(3, 1))
    np.testing.assert_array_equal(read(data, 1001), [*range(1000), np.nan])
    assert names == ["count_up"]


def test_exchanges_between_threads(card):
    data, me = cuda.to_device(np.zeros(8 * 64, "float32")), np.arange(64)
    card.launch("exchange", data, block=(64, 1, 1), grid=(2, 1))
    rows = [me // 8 * 8 + 3, np.where(me % 32 < 2, me, me - 2), np.where(me % 16 < 14, me + 2, me), me ^ 5]
    rows += [np.full(64, 11), np.full(64, 40), me % 32 // 4 * 4 + 1, 128 * (me == 0)]
    np.testing.assert_array_equal(read(data, (8, 64)), rows)


def test_mathematics(card):
    x = np.array([-0.999999, -0.7, -0.3, 2.0**-40, 0.1, 0.51, 0.93, 1 - 1e-15])
    data = cuda.to_device(np.tile(x, 7))
    card.launch("mathematics", data, len(x), block=(len(x), 1, 1))
    special = scipy.special
    rows = [special.erfinv(x), special.erfcinv(x + 1), special.ndtr(x), np.sin(9 * np.pi * x), np.cos(9 * np.pi * x)]
    rows += [special.erfcx(99 * abs(x)), special.i0(9 * x)]
    np.testing.assert_allclose(read(data, (7, len(x)), "float64"), rows, rtol=1e-13, atol=1e-14)


@pytest.mark.parametrize(
    ("kernel", "number", "options", "cause"),
    [
        ("store", 100, {}, "just outside an allocation"),
        ("store", -1, {}, "just outside an allocation"),
        ("store", 128, {}, "outside the device's allocations"),
        ("load", 128, {}, "outside the device's allocations"),
        ("store_four", 2, {}, "misaligned"),
        ("index_shared", 8, {}, "outside an array"),
        ("index_dynamic", 8, {"shared": 32}, "past the end of dynamic shared memory"),
        ("split_barrier", 0, {"block": (64, 1, 1)}, "different barriers"),
        ("split_shuffle", 0, {"block": (64, 1, 1)}, "never reach"),
    ],
)
def test_faults_are_sticky(card, kernel, number, options, cause):
    data = cuda.mem_alloc(400)
    card.launch(kernel, data, number, **options)
    with pytest.raises(cuda.Error):
        card.context.synchronize()
    assert stand_in.last_fault().startswith(kernel)
    assert cause in stand_in.last_fault()
    with pytest.raises(cuda.Error):
        cuda.mem_alloc(4)
    stand_in.recover()


def test_missing_barrier_and_unwritten_shared_memory_give_nan(card):
    data = cuda.mem_alloc(4 * 128)
    card.launch("reverse", data, 1, block=(64, 1, 1), grid=(2, 1))
    np.testing.assert_array_equal(read(data, (2, 64)), [np.arange(64)[::-1]] * 2)
    card.launch("reverse", data, 0, block=(64, 1, 1), grid=(2, 1))
    np.testing.assert_array_equal(np.isnan(read(data, (2, 64))), [np.arange(64) < 32, np.arange(64) >= 32])
    for index, expected in [(0, 1), (7, np.nan)]:
        card.launch("index_dynamic", data, index, shared=32)
        np.testing.assert_array_equal(read(data, 1), [expected])


def test_use_after_free(card):
    data = cuda.mem_alloc(4)
    address = int(data)
    data.free()
    card.launch("store", address)
    with pytest.raises(cuda.LogicError, match="illegal memory access"):
        card.context.synchronize()


@pytest.mark.parametrize("waits", [False, True])
def test_missing_event_wait_gives_stale_data(card, waits):
    data, result = cuda.mem_alloc(4), cuda.pagelocked_zeros(1, "float32")
    producer, consumer = own_stream(), own_stream()
    card.launch("store", data, stream=producer)
    if waits:
        consumer.wait_for_event(cuda.Event().record(producer))
    cuda.memcpy_dtoh_async(result, data, consumer)
    assert result[0] == 0
    consumer.synchronize()
    np.testing.assert_array_equal(result, [1 if waits else np.nan])


def test_only_pinned_memory_is_read_late(card):
    stream, data = own_stream(), cuda.mem_alloc(4)
    for source, expected in [(cuda.pagelocked_zeros(1, "float32"), 5), (np.zeros(1, "float32"), 0)]:
        cuda.memcpy_htod_async(data, source, stream)
        source[0] = 5
        stream.synchronize()
        assert read(data, 1) == expected


def test_polling_ends(card):
    stream, data = own_stream(), cuda.mem_alloc(4)
    card.launch("store", data, stream=stream)
    assert [stream.is_done(), stream.is_done()] == [False, True]
    event = cuda.Event().record(stream)
    assert [event.query(), event.query()] == [False, True]


@pytest.mark.parametrize(
    "options",
    [{"grid": (0, 1)}, {"grid": (1, 65536)}, {"block": (257, 1, 1)}, {"block": (1, 1, 65)}, {"shared": 49153}],
    ids=str,
)
def test_bad_geometry_is_not_sticky(card, options):
    data = cuda.mem_alloc(4)
    with pytest.raises(cuda.LogicError, match="invalid argument"):
        card.launch("store", data, **options)
    card.launch("store", data)
    assert read(data, 1) == 1


def test_parameters_packed_or_separate(card):
    data, driver, handle = cuda.mem_alloc(8), stand_in.install(), ctypes.c_void_p()
    with pytest.raises(cuda.LogicError, match="invalid argument"):
        card.module.get_function("store")(data, np.int32(0), block=(1, 1, 1))
    assert driver.cuModuleLoadData(ctypes.byref(handle), image("sm_80")) == 0
    assert driver.cuModuleGetFunction(ctypes.byref(handle), handle, b"store") == 0
    separate = (ctypes.c_char_p * 2)(struct.pack("q", int(data)), struct.pack("q", 1))
    assert driver.cuLaunchKernel(handle, 1, 1, 1, 1, 1, 1, 0, None, separate, None) == 0
    np.testing.assert_array_equal(read(data, 2), [np.nan, 1])


def test_devices_are_separate(card):
    near = cuda.to_device(np.float32([7]))
    card.context.synchronize()
    with pytest.raises(cuda.LogicError, match="invalid device ordinal"):
        cuda.Device(2)
    with Card(1) as other:
        far = cuda.mem_alloc(4)
        cuda.memcpy_dtod(far, near, 4)
        assert read(far, 1) == 7
        with pytest.raises(cuda.Error, match="no kernel image"):
            cuda.module_from_buffer(image("sm_80"))
        with pytest.raises(cuda.LogicError, match="invalid resource handle"):
            card.launch("store", far)
        other.launch("store", near)
        with pytest.raises(cuda.LogicError, match="illegal memory access"):
            other.context.synchronize()
    assert read(near, 1) == 7


def test_copies_stay_inside_allocations(card):
    with pytest.raises(cuda.LogicError, match="invalid argument"):
        cuda.memcpy_htod(cuda.mem_alloc(4), np.zeros(5, "uint8"))


def test_memory_limit(card):
    gc.collect()  # as PyCUDA does when an allocation fails
    with stand_in.memory_limit(0, stand_in.memory_used(0) + 1000):
        held = cuda.mem_alloc(600)
        assert cuda.mem_get_info()[0] == 400
        with pytest.raises(cuda.MemoryError):
            cuda.mem_alloc(600)
        held.free()
        cuda.mem_alloc(600)


def test_planned_failures(card):
    data = cuda.mem_alloc(4)
    stand_in.fail_next_launch()
    with pytest.raises(cuda.LaunchError, match="too many resources"):
        card.launch("store", data)
    stand_in.fail_next_launch(stand_in.ILLEGAL_ADDRESS)
    card.launch("store", data)
    with pytest.raises(cuda.LogicError, match="illegal memory access"):
        card.context.synchronize()
    stand_in.recover()


def test_contexts_are_current_per_thread(card):
    codes = []
    thread = threading.Thread(target=lambda: codes.append(stand_in.install().cuCtxSynchronize()))
    thread.start()
    thread.join()
    assert codes == [201]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_no_use_after_fork(card):
    if (child := os.fork()) == 0:
        os._exit(stand_in.install().cuCtxSynchronize())
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3


def test_compile_errors_name_the_line(emulated):
    with pytest.raises(stand_in.BuildError, match=r":2:.*missing"):
        stand_in.build_image('extern "C" __global__ void broken(float* out) {\n*out = missing; }', "sm_80", [])
