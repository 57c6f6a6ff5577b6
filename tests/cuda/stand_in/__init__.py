"""A stand-in for NVIDIA's driver, on which the real PyCUDA and the real kernel sources run without a card.

There are two devices, an sm_80 and an sm_75. Work runs only when something waits for it. A kernel's fault is a sticky
error, and its cause goes to stderr.

It catches: accesses outside an allocation, a local or a shared array; misaligned accesses; reads of unwritten memory,
as NaN; divergent barriers and shuffles; most missing barriers; missing waits; another device's pointers; and calls that
break the driver's rules.

It cannot show: speed, register use, races in memory ordering, missing atomics, how the device's functions round,
casts of out-of-range floats to integers (the device saturates), or host pointers given to a kernel.
"""

import contextlib
import ctypes
import functools
import importlib.util
import os
import platform
import re
import shutil
import sys
from pathlib import Path

from .compiler import IMAGES, build_image
from .toolchain import CACHE, SOURCES, BuildError, build_once, digest, run, toolkit_folder

ILLEGAL_ADDRESS, OUT_OF_RESOURCES = 700, 701
_MAJOR_VERSIONS = {"cudnn": 9, "nccl": 2}  # cuBLAS has the toolkit's


def obstacle():
    """Why the stand-in cannot run here, or None."""
    if importlib.util.find_spec("pycuda") is None:
        return "PyCUDA is not installed; tests/cuda/build_pycuda.py builds it without a driver"
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "the stand-in driver needs Linux on x86-64"
    return next((f"{tool} is not on the PATH" for tool in ("g++", "nvcc") if shutil.which(tool) is None), None)


@functools.cache
def install():
    """Load the stand-in as `libcuda.so.1`, and return it. Call this before PyCUDA or a real driver is loaded."""
    extension = next(Path(importlib.util.find_spec("pycuda").origin).parent.glob("_driver*.so"))
    wanted = sorted(set(re.findall(rb"(?<=\0)cu[A-Z]\w+(?=\0)", extension.read_bytes())))
    unsupported = "".join(f"__attribute__((weak)) int {name.decode()}(void) {{ return 801; }}\n" for name in wanted)
    units = [SOURCES / name for name in ("driver.cpp", "threads.cpp", "mathematics.cpp")]
    headers = sorted(set(SOURCES.glob("*.h")) - {SOURCES / "shim.h"})

    def build(path):
        options = ("-shared", "-fPIC", "-O1", "-fcf-protection=none", "-U_FORTIFY_SOURCE", "-pthread")
        settings = (f"-I{toolkit_folder() / 'include'}", f'-DSCRATCH_FOLDER="{path.parent}"')
        linking = ("-Wl,-soname,libcuda.so.1,-Bsymbolic-functions,--no-as-needed", "-ldl", "-lm", "-o", path)
        run("g++", "-std=c++17", *options, *settings, *units, "-xc", "-", *linking, text=unsupported)

    folder = CACHE / f"driver-{digest(unsupported, str(CACHE), *units, *headers)}"
    driver = ctypes.CDLL(str(build_once(folder / "libcuda.so.1", build)))
    size, text = ctypes.c_size_t, ctypes.c_char_p
    for name, result, parameters in [
        ("set_memory_limit", size, [ctypes.c_int, size]),
        ("memory_used", size, [ctypes.c_int]),
        ("launch_log", text, [size]),
        ("launch_log_size", size, []),
        ("last_fault", text, []),
    ]:
        function = getattr(driver, f"stand_in_{name}")
        function.restype, function.argtypes = result, parameters
    return driver


@functools.cache
def install_library(name):
    """Load a naive "cublas", "cudnn" or "nccl" for NVIDIA's real binding to find, and return it."""
    driver, sources = install()._name, SOURCES / "libraries"
    major = re.search(r"define CUDA_VERSION (\d+)\d{3}", (toolkit_folder() / "include/cuda.h").read_text())[1]

    def load(file, source):
        def build(path):
            options = ("-std=c++17", "-shared", "-fPIC", "-O1", f"-I{toolkit_folder() / 'include'}")
            run("g++", *options, f"-Wl,-soname,{file}", "-xc++", source, "-xnone", driver, "-o", path)

        folder = CACHE / f"library-{digest(driver, source, sources / 'library.h')}"
        return ctypes.CDLL(str(build_once(folder / file, build)))

    if name == "cublas":
        load(f"libcublasLt.so.{major}", Path(os.devnull))  # the binding loads it first
    return load(f"lib{name}.so.{_MAJOR_VERSIONS.get(name, major)}", sources / f"{name}.cpp")


def is_installed():
    return install.cache_info().currsize > 0


@contextlib.contextmanager
def memory_limit(ordinal, size):
    """Give a device just `size` bytes, counting those in use."""
    earlier = install().stand_in_set_memory_limit(ordinal, size)
    try:
        yield
    finally:
        install().stand_in_set_memory_limit(ordinal, earlier)


def memory_used(ordinal):
    return install().stand_in_memory_used(ordinal)


def launched(since=0):
    """The names of the kernels launched by this process, in order."""
    return install().stand_in_launch_log(since).decode().split()


@contextlib.contextmanager
def launches():
    """Give a list that, after the block, holds the names of the kernels launched in it."""
    names, start = [], install().stand_in_launch_log_size()
    yield names
    names += launched(start)


def fail_next_launch(error=OUT_OF_RESOURCES):
    """Have the next launch return this error. A sticky one, such as ILLEGAL_ADDRESS, comes in the kernel's turn."""
    install().stand_in_fail_next_launch(error)


def last_fault():
    """The kernel, thread and cause of the latest fault."""
    return install().stand_in_last_fault().decode()


def recover():
    """Forget sticky errors, which no real driver can."""
    install().stand_in_recover()
