"""From a kernel's source to its handle: compiled on first use for the card's architecture, and cached on disk."""

import contextlib
import functools
import hashlib
import importlib
import threading
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from gluonic._base import settings
from gluonic._base.errors import MXNetError
from gluonic._base.files import atomic_write
from gluonic._ext.card import Card

_PACKAGE = Path(__file__).parents[2]
SOURCES = _PACKAGE / "cuda_src" if (_PACKAGE / "cuda_src").exists() else _PACKAGE.parent / "cuda_src"
_SHARED_HEADERS = _PACKAGE / "_ext" / "portable"  # which the CPU's kernels include too
# Contraction into FMA would make a fused chain round differently from its separate steps. Products ask for it by name.
# Warning 186 is of an unsigned number compared with zero, as formulas that serve all integers do.
_LANGUAGE = ("-std=c++17", "--fmad=false", "--diag-suppress=186")
OPTIONS = (*_LANGUAGE, "-I", str(SOURCES), "-I", str(_SHARED_HEADERS))


class Kernel(NamedTuple):
    """An entry point that calls a device function of `cuda_src`, with arguments drawn from its one parameter."""

    file: str
    call: str
    word_count: int
    threads: int
    definitions: tuple[str, ...] = ()  # generated code that the call needs

    @property
    def bounds(self) -> str:
        """A product asks for just one block at a time, or ptxas would spill a few registers to fit another."""
        return f"{self.threads}, 1" if self.call.startswith("multiply_") else str(self.threads)

    @property
    def name(self) -> str:
        function = self.call.partition("(")[0].partition("<")[0]
        return f"{function}_{digest(_headers_digest(), *map(str, self))}"


def digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:20]


@functools.cache
def _headers_digest() -> str:
    paths = sorted([*SOURCES.glob("*.cu*"), *_SHARED_HEADERS.glob("*.h")])
    return digest(*_LANGUAGE, *(path.read_text() for path in paths))


def module_source(kernels: Sequence[Kernel]) -> str:
    includes = dict.fromkeys(f'#include "{kernel.file}"' for kernel in kernels)
    definitions = dict.fromkeys(text for kernel in kernels for text in kernel.definitions)
    entries = (
        f'extern "C" __global__ void __launch_bounds__({kernel.bounds})\n'
        f"{kernel.name}(const __grid_constant__ Words<{kernel.word_count}> words) {{ {kernel.call}; }}"
        for kernel in kernels
    )
    return "\n".join([*includes, *definitions, *entries, ""])


def build_image(source: str, architecture: str, options: Sequence[str]) -> bytes:
    """The tests' stand-in for a driver replaces this function, and nothing else."""
    return run_nvcc(source, architecture, options, "cubin")


def run_nvcc(source: str, architecture: str, options: Sequence[str], target: str) -> bytes:
    nvcc = settings.nvcc()
    if nvcc is None:
        raise MXNetError("GPU kernels are compiled on first use, by nvcc: put it on PATH, or set CUDA_HOME.")
    compiler, driver = (importlib.import_module(f"pycuda.{name}") for name in ("compiler", "driver"))
    try:
        return compiler.compile(
            source, nvcc, list(options), no_extern_c=True, arch=architecture, cache_dir=False, target=target
        )
    except driver.CompileError as error:
        raise MXNetError(f"{nvcc} cannot compile a kernel for {architecture}:\n{error}") from None


class Modules:
    """The kernels that a card has loaded."""

    def __init__(self, card: Card, architecture: str) -> None:
        self._card, self.architecture, self._lock = card, architecture, threading.Lock()
        self._folder = settings.kernel_cache() / architecture
        self._modules: dict[str, int] = {}
        self.functions: dict[Kernel, int] = {}

    def load(self, kernels: Iterable[Kernel]) -> None:
        """Give each kernel its entry in `functions`. Those that were never compiled make one module."""
        with self._lock:
            unknown = [kernel for kernel in dict.fromkeys(kernels) if kernel not in self.functions]
            if missing := [kernel for kernel in unknown if not self._load_cached(kernel)]:
                image = build_image(module_source(missing), self.architecture, OPTIONS)
                module = self._card.load(image)
                self.functions.update({kernel: self._card.function(module, kernel.name) for kernel in missing})
                self._save(image, missing)

    def _load_cached(self, kernel: Kernel) -> bool:
        """A kernel's file names the image that holds it, and an image is named by its contents."""
        with contextlib.suppress(OSError, ValueError):
            name = (self._folder / kernel.name).read_text()
            if name not in self._modules:
                image = (self._folder / name).read_bytes()
                if _image_name(image) != name:
                    return False
                self._modules[name] = self._card.load(image)
            self.functions[kernel] = self._card.function(self._modules[name], kernel.name)
        return kernel in self.functions

    def _save(self, image: bytes, kernels: Sequence[Kernel]) -> None:
        name = _image_name(image)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            for path, contents in [(name, image), *((kernel.name, name.encode()) for kernel in kernels)]:
                with atomic_write(self._folder / path) as file:
                    file.write(contents)
        except (OSError, MXNetError):
            warnings.warn(f"Cannot keep GPU kernels in {self._folder}: set GLUONIC_KERNEL_CACHE.", stacklevel=1)


def _image_name(image: bytes) -> str:
    return hashlib.sha256(image).hexdigest()[:32] + ".cubin"
