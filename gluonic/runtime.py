"""What this build, on this machine, can do."""

import importlib.util
import platform
import sys
from collections import OrderedDict
from typing import ClassVar, NamedTuple

from gluonic._base import settings
from gluonic._ext import isa, team

# The names that MXNet's builds report, which libraries ask about.
_ABSENT = """
    CUTENSOR TENSORRT SSE BLAS_OPEN BLAS_ATLAS BLAS_MKL BLAS_APPLE MKLDNN ONEDNN CAFFE CXX14 SIGNAL_HANDLER DEBUG TVM_OP
    JEMALLOC
"""


class Feature(NamedTuple):
    name: str
    enabled: bool

    def __repr__(self) -> str:
        return f"{'✔' if self.enabled else '✖'} {self.name}"


def _is_installed(module: str) -> bool:
    return sys.modules.get(module) is not None or importlib.util.find_spec(module) is not None


def feature_list() -> list[Feature]:
    """Return every feature. The CPU's say which instructions the kernels use, and a library's that it would be used."""
    has_avx2 = isa.NAME in ("avx2", "avx512")
    has_sse2 = platform.machine().lower() in ("x86_64", "amd64")
    has_vendors = _is_installed("pycuda") and settings.uses_vendor_libraries()
    present = {
        **dict.fromkeys(("CPU_SSE", "CPU_SSE2"), has_sse2),
        **dict.fromkeys(("CPU_SSE3", "CPU_SSE4_1", "CPU_SSE4_2", "CPU_AVX", "CPU_AVX2", "F16C"), has_avx2),
        "CPU_SSE4A": False,
        "CPU_AVX512": isa.NAME == "avx512",
        "CPU_AVX512_VNNI": isa.HAS_VNNI,
        "CPU_AVX512_BF16": isa.HAS_BFLOAT16,
        "CPU_NEON": isa.NAME == "neon",
        **dict.fromkeys(("CUDA", "CUDA_RTC"), _is_installed("pycuda")),
        "CUDNN": has_vendors and _is_installed("cudnn"),
        "CUBLAS": has_vendors and _is_installed("nvmath"),
        "NCCL": has_vendors and _is_installed("nccl") and _is_installed("mpi4py"),
        "DIST_KVSTORE": _is_installed("mpi4py"),
        "OPENCV": _is_installed("cv2") and settings.image_library() != "pillow",
        "ONNX": _is_installed("onnx"),
        "LAPACK": True,  # NumPy's
        "PROFILER": True,
        "OPENMP": team.has_openmp(),
        "INT64_TENSOR_SIZE": True,
    }
    return [Feature(*item) for item in {**present, **dict.fromkeys(_ABSENT.split(), False)}.items()]


class Features(OrderedDict[str, Feature]):
    """The features by name."""

    instance: ClassVar["Features | None"] = None

    def __new__(cls) -> "Features":
        if cls.instance is None:
            cls.instance = super().__new__(cls)
        return cls.instance

    def __init__(self) -> None:
        super().__init__((feature.name, feature) for feature in feature_list())

    def __repr__(self) -> str:
        return str(list(self.values()))

    def is_enabled(self, feature_name: str) -> bool:
        if feature_name.upper() not in self:
            raise RuntimeError(f"There is no feature named {feature_name!r}. The features are {', '.join(self)}.")
        return self[feature_name.upper()].enabled
