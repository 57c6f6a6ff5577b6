"""Two ranks, each with a card: through NCCL's real binding, and through the host."""

import importlib.util
from pathlib import Path

import pytest

import gluonic as mx

PROGRAM = """
sys.path.insert(0, {folder!r})
import ctypes, conftest, stand_in, numpy as np
from mpi4py import MPI

os.environ["GLUONIC_VENDOR_LIBRARIES"] = "{has_nccl:d}"
naive = stand_in.install_library("nccl") if {has_nccl} and stand_in.is_installed() else None

@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int)
def reduce(address, count, kind, operation):
    values = np.ctypeslib.as_array(({{7: ctypes.c_float, 4: ctypes.c_int64}}[kind] * count).from_address(address))
    MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, values, [MPI.SUM, MPI.PROD, MPI.MAX, MPI.MIN][operation])

if naive:
    ctypes.c_void_p.in_dll(naive, "stand_in_reduce").value = ctypes.cast(reduce, ctypes.c_void_p).value
hvd.init()
for context in (mx.gpu(hvd.rank()), mx.gpu(0), mx.gpu(0) if hvd.rank() else mx.cpu()):  # NCCL takes only the first
    own = [nd.array([hvd.rank() + 1] * 3, context, dtype) for dtype in ("float32", "int64")]
    assert [each.tolist() for each in hvd.grouped_allreduce(own, op=hvd.Sum)] == [[3] * 3] * 2
    assert hvd.allreduce(own[0], op=hvd.Max).tolist() == hvd.broadcast(own[0], 1).tolist() == [2] * 3
assert not naive or ctypes.c_int.in_dll(naive, "stand_in_calls").value == 3
"""


@pytest.mark.skipif(mx.num_gpus() < 2, reason="needs two GPUs")
@pytest.mark.parametrize("has_nccl", [False, True])
def test_arrays_on_cards_are_reduced(launch, has_nccl):
    if has_nccl and importlib.util.find_spec("nccl") is None:
        pytest.skip("nccl4py is not installed")
    job = launch(2, PROGRAM.format(folder=str(Path(__file__).parent), has_nccl=has_nccl))
    assert job.returncode == 0, job.stderr
