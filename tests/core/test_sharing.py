"""Arrays on memory that NumPy, or another library, also holds."""

import gc
import weakref

import numpy as np
import pytest

import gluonic as mx
from gluonic import nd


def test_from_numpy_takes_over_the_memory():
    host = np.arange(6).reshape(2, 3)
    shared = nd.from_numpy(host)
    shared[1] *= 2
    shared.wait_to_read()
    assert host.tolist() == [[0, 1, 2], [6, 8, 10]]
    assert shared.dtype == np.int64
    assert not host.flags.writeable


def test_from_numpy_copies_on_request_and_what_is_read_only():
    writable, frozen = np.ones(2), np.frombuffer(np.ones(2).tobytes())
    for host, copy in ((writable, nd.from_numpy(writable, zero_copy=False)), (frozen, nd.from_numpy(frozen))):
        copy += 1
        assert (copy.tolist(), host.tolist()) == ([2, 2], [1, 1])


@pytest.mark.parametrize(
    "host", [np.ones((2, 3)).T, np.ones(2, ">f4"), np.zeros(9, np.uint8)[1:].view(np.float32)], ids=["T", "big", "odd"]
)
def test_memory_that_kernels_cannot_use_is_refused(host):
    with pytest.raises(ValueError, match="shared"):
        nd.from_numpy(host)
    assert host.flags.writeable


def test_borrowed_memory_lasts_until_queued_work_has_read_it():
    host = np.ones((500, 500), np.float32)
    is_alive = weakref.ref(host)
    shared = nd.from_numpy(host)
    products = [nd.dot(shared, shared) for _ in range(4)]
    del host, shared
    assert is_alive() is None
    assert all((product.asnumpy() == 500).all() for product in products)


def test_dlpack_shares_in_both_directions():
    source = nd.arange(6).reshape(2, 3) + 1
    twin, host = nd.from_dlpack(source[1].to_dlpack_for_write()), np.from_dlpack(source)
    twin[:] = 0
    twin.wait_to_read()
    del source
    gc.collect()
    assert host.tolist() == [[1, 2, 3], [0, 0, 0]]
    assert nd.from_dlpack(np.arange(3, dtype=np.int8)).dtype == np.int8


def test_dlpack_exports_a_channels_last_array_in_row_major_order():
    image = nd.Convolution(nd.arange(18).reshape(1, 2, 3, 3), nd.ones((2, 2, 2, 2)), kernel=(2, 2), num_filter=2)
    np.testing.assert_array_equal(np.from_dlpack(image), image.asnumpy())


def test_what_dlpack_cannot_carry():
    with pytest.raises(TypeError, match="capsule"):
        nd.from_dlpack([1])
    with pytest.raises(mx.MXNetError, match="bfloat16"):
        nd.ones(1, dtype="bfloat16").to_dlpack_for_read()
