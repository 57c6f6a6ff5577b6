"""These tests run on a card if there is one, and otherwise on the stand-in driver."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
import stand_in

from gluonic._backends.cuda import compiling

# In another process: a real driver, once loaded, would keep the stand-in out.
COUNT_CARDS = """
import ctypes
driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
raise SystemExit(driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or count.value == 0)
"""


def has_card():
    return subprocess.run([sys.executable, "-S", "-c", COUNT_CARDS], capture_output=True).returncode == 0


BUILD_BY_NVCC = compiling.build_image
IS_ON_CARD = importlib.util.find_spec("pycuda") is not None and has_card()
OBSTACLE = None if IS_ON_CARD else stand_in.obstacle()
if not IS_ON_CARD and not OBSTACLE:
    stand_in.install()
    compiling.build_image = stand_in.build_image
    os.environ["GLUONIC_KERNEL_CACHE"] = str(stand_in.IMAGES / "kernels")
    os.environ["GLUONIC_VENDOR_LIBRARIES"] = "0"  # the real ones need a real driver


class SkippedModule(pytest.Module):
    def collect(self):
        pytest.skip(OBSTACLE)


def pytest_pycollect_makemodule(module_path, parent):
    return SkippedModule.from_parent(parent, path=module_path) if OBSTACLE else None


@pytest.fixture
def build_by_nvcc():
    return BUILD_BY_NVCC


@pytest.fixture
def run_on_gpu(run_python):
    """Run a program in a new interpreter, on the card or the stand-in that these tests use."""
    start = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); import conftest, stand_in\n"
    start += "import gluonic as mx, numpy as np, pytest; from gluonic import autograd, nd\nif True:\n"
    return lambda program, **variables: run_python(start + program, **variables)


@pytest.fixture
def emulated():
    """The stand-in's controls. A test that asks for them is skipped on a card."""
    if IS_ON_CARD:
        pytest.skip("needs the stand-in driver")
    yield stand_in
    stand_in.recover()
