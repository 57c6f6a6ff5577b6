"""`gluonic diagnose`: what a bug report needs. It uses no network, and a part that fails does not stop the others."""

import argparse
import os
import platform
import re
import sys
from collections.abc import Callable
from pathlib import Path

import gluonic
from gluonic._base import namesake, settings

_PACKAGES = """
    numpy ml_dtypes pillow scipy opencv-python opencv-python-headless onnx onnxruntime graphviz mpi4py mpich pycuda
    nvmath-python nvidia-cudnn-frontend nccl4py mxnet torch gluoncv gluonnlp gluonts d2l
"""
_VARIABLE = re.compile(r"(GLUONIC|MXNET|HOROVOD|G?OMP|CUDA)_\w+")
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSWORD|KEY")
_SECRET_IN_URL = re.compile(r"(?<=://)[^/]*(?=@)|(?<=\?).*")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_report)


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{model[1] if model else platform.machine()}, {settings.usable_cores()} usable cores, {memory:.1f} GiB"


def _kernels() -> str:
    from gluonic._ext import isa, team

    engine = "naive" if settings.uses_naive_engine() else "threaded"
    return f"{isa.NAME} (of {', '.join(isa.USABLE)}), threads: {team.thread_count()}, {engine} engine"


def _gpus() -> str:
    return f"{gluonic.num_gpus()}, nvcc: {settings.nvcc() or 'not found'}"


def _features() -> str:
    return " ".join(feature.name for feature in gluonic.runtime.feature_list() if feature.enabled)


def _packages() -> str:
    from importlib import metadata

    found = ((name, next(iter(metadata.distributions(name=name)), None)) for name in _PACKAGES.split())
    return "\n".join(f"{name} {distribution.version}" for name, distribution in found if distribution)


def _variables() -> str:
    """Reports are made public, so credentials are left out."""
    return "\n".join(
        f"{name}={'***' if _SECRET_NAME.search(name) else _SECRET_IN_URL.sub('***', value)}"
        for name, value in sorted(os.environ.items())
        if _VARIABLE.fullmatch(name)
    )


def _trial() -> str:
    x = gluonic.nd.ones((256, 256))
    x.attach_grad()
    with gluonic.autograd.record():
        product = gluonic.nd.dot(x, x)
    product.backward()
    is_right = (product.asnumpy() == 256).all() and (x.grad.asnumpy() == 512).all()
    return f"a product and its gradient are {'right' if is_right else 'WRONG'}"


_PARTS: dict[str, Callable[[], str]] = {
    "gluonic": lambda: f"{gluonic.__version__} in {Path(gluonic.__file__).parent}, API {gluonic.util.api_level()}",
    "mxnet": lambda: namesake.conflict() or "`import mxnet` gives gluonic",
    "Python": lambda: f"{platform.python_version()} ({platform.python_compiler()}) at {sys.executable}",
    "System": platform.platform,
    "Processor": _processor,
    "Kernels": _kernels,
    "GPUs": _gpus,
    "Features": _features,
    "Packages": _packages,
    "Settings": _variables,
    "Trial": _trial,
}


def _report(options: argparse.Namespace) -> None:
    for title, describe in _PARTS.items():
        try:
            text = describe() or "none"
        except Exception as error:
            text = f"failed: {type(error).__name__}: {error}"
        print(f"{title:<11}" + text.replace("\n", "\n" + " " * 11), flush=True)  # in case the next part crashes
