"""cuBLAS and cuDNN through NVIDIA's real bindings: the real libraries on a card, and naive ones on the stand-in."""

import ctypes
import importlib.util

import pytest
import stand_in
from product_cases import CONVOLUTIONS, assert_agrees, batch_dot, dense_with_tail, dot

from gluonic._backends.cuda import vendors
from gluonic._backends.cuda.schedule import CudaSchedule

BINDINGS = {"cublas": "nvmath", "cudnn": "cudnn"}
TASKS = {"cublas": (dot(), (9, 20), (20, 12)), "cudnn": CONVOLUTIONS["plain"]}
full = pytest.mark.full


class Library:
    def __init__(self, name):
        self.name, self.steps = name, []
        self.naive = stand_in.install_library(name) if stand_in.is_installed() else None

    def setting(self, name):
        if self.naive is None:
            pytest.skip("needs the stand-in driver")
        return ctypes.c_int.in_dll(self.naive, f"stand_in_{name}")


@pytest.fixture
def library(request, monkeypatch, tmp_path):
    """A library on a machine that has no verdicts yet. `steps` are those that plans give to it."""
    name = request.param
    if importlib.util.find_spec(BINDINGS[name]) is None:
        pytest.skip(f"{BINDINGS[name]} is not installed")
    library, emit = Library(name), CudaSchedule.emit

    def watched(schedule, label, *arguments, **options):
        library.steps += [label] * label.startswith(name)
        return emit(schedule, label, *arguments, **options)

    monkeypatch.setattr(CudaSchedule, "emit", watched)
    monkeypatch.setattr(vendors, "FEWEST_FLOPS", 0)
    monkeypatch.setattr(vendors, "_verdict_folder", lambda: tmp_path)
    monkeypatch.setenv("GLUONIC_VENDOR_LIBRARIES", "1")
    yield library
    for switch in ("is_wrong", "is_failing") if library.naive else ():
        library.setting(switch).value = 0


def using(*names):
    return pytest.mark.parametrize("library", names, indirect=True)


@using("cublas")
@pytest.mark.parametrize("dtype", ["float32", *(pytest.param(d, marks=full) for d in ("float16", "float64"))])
def test_products_and_their_gradients(library, dtype):
    assert_agrees(batch_dot(transpose_b=True), (3, 9, 20), (3, 12, 20), dtype=dtype, is_offset=True)
    assert_agrees(dense_with_tail, (16, 20), (12, 20), (12,), (16, 12), dtype=dtype)
    assert len(library.steps) >= 6


@using("cudnn")
@pytest.mark.parametrize(
    "name", [name if name == "grouped" else pytest.param(name, marks=full) for name in CONVOLUTIONS]
)
def test_convolutions_and_their_gradients(library, name):
    assert_agrees(*CONVOLUTIONS[name], is_offset=True)
    assert len(set(library.steps)) == 3


@using("cudnn")
@pytest.mark.parametrize(("allows_tf32", "engine"), [("1", 1), ("0", 2)])
def test_engines_are_deterministic_and_as_precise_as_asked(library, monkeypatch, allows_tf32, engine):
    monkeypatch.setenv("MXNET_CUDA_ALLOW_TENSOR_CORE", allows_tf32)
    assert_agrees(*TASKS["cudnn"], differentiates=False)
    assert library.setting("last_mode").value == engine


@using("cudnn")
def test_the_search_times_each_candidate(library, monkeypatch):
    monkeypatch.setenv("MXNET_CUDNN_AUTOTUNE_DEFAULT", "1")
    assert_agrees(*TASKS["cudnn"], differentiates=False)
    assert len(library.steps) >= 2 * (1 + vendors._TRIALS)


@using(*TASKS)
@pytest.mark.parametrize(("switch", "cause"), [("is_wrong", "is wrong by"), ("is_failing", "failed")])
def test_a_bad_library_is_reported_and_replaced(library, switch, cause):
    library.setting(switch).value = 1
    with pytest.warns(RuntimeWarning, match=rf"(?s){cause}.*own kernels take its place"):
        assert_agrees(*TASKS[library.name], differentiates=False)
    library.steps.clear()
    assert_agrees(*TASKS[library.name], differentiates=False)
    assert library.steps == []


@using("cublas")
def test_a_machine_checks_each_path_once(library):
    for _ in range(2):
        vendors._verdicts.clear()  # as in a new process
        assert_agrees(*TASKS["cublas"], differentiates=False)
    assert len(library.steps) == 3
