"""MXNet's dtypes, their codes in files, and how two of them combine.

Importing ml_dtypes can take a second, so bfloat16 is loaded on first use. Naming `bfloat16` or `ALL` here is a use.
"""

import functools
from typing import Any, TypeAlias

import numpy as np

from gluonic._base.errors import MXNetError

DType: TypeAlias = np.dtype[Any]

# In the order of their codes in MXNet's files. bfloat16 follows them.
_IN_NUMPY = tuple(map(np.dtype, ("f4", "f8", "f2", "u1", "i4", "i1", "i8", "?", "i2", "u2", "u4", "u8")))
float32, float64, float16, uint8, int32, int8, int64, bool_, int16, uint16, uint32, uint64 = _IN_NUMPY
NAMES = (*(dtype.name for dtype in _IN_NUMPY), "bfloat16")
_CODES = {dtype: code for code, dtype in enumerate(_IN_NUMPY)}

MXNET_BFLOAT16 = np.dtype([("bfloat16", "<u2")])  # how MXNet's programs and npy files spell it


@functools.cache
def _bfloat16() -> DType:
    import ml_dtypes

    return np.dtype(ml_dtypes.bfloat16)


def __getattr__(name: str) -> Any:
    if name not in ("bfloat16", "ALL"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _bfloat16() if name == "bfloat16" else (*_IN_NUMPY, _bfloat16())


def is_bfloat16(dtype: DType) -> bool:
    return dtype.type.__name__ == "bfloat16"


@functools.cache
def code_of(dtype: DType) -> int:
    return _CODES[dtype] if dtype in _CODES or not is_bfloat16(dtype) else len(_IN_NUMPY)


def from_code(code: int) -> DType:
    return _bfloat16() if code == len(_IN_NUMPY) else _IN_NUMPY[code]


def as_dtype(spec: Any) -> DType:
    """Return the dtype that a name, class or NumPy dtype stands for."""
    try:
        dtype = MXNET_BFLOAT16 if isinstance(spec, str) and spec == "bfloat16" else np.dtype(spec)
    except (TypeError, ValueError, SyntaxError):
        pass
    else:
        code = _CODES.get(dtype if dtype.isnative else dtype.newbyteorder())
        if code is not None:
            return _IN_NUMPY[code]
        if dtype == MXNET_BFLOAT16 or is_bfloat16(dtype):
            return _bfloat16()
    raise MXNetError(f"{spec!r} is not a supported dtype: use one of {', '.join(NAMES)}.")


def is_real(dtype: DType) -> bool:
    """Whether host data of this dtype holds numbers that an array can take."""
    return dtype.kind in "biuf" or is_bfloat16(dtype)


def is_float(dtype: DType) -> bool:
    return dtype.kind not in "biu"


def is_half(dtype: DType) -> bool:
    return dtype.itemsize == 2 and is_float(dtype)


def float_limits(dtype: DType) -> Any:
    """Return NumPy's `finfo`, for bfloat16 too."""
    if not is_bfloat16(dtype):
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)


def largest_exact_integer(dtype: DType) -> int:
    """Return the count up to which a dtype holds every integer."""
    if is_float(dtype):
        return 2 ** (8 if is_bfloat16(dtype) else np.finfo(dtype).nmant + 1)
    return 1 if dtype == bool_ else np.iinfo(dtype).max


@functools.lru_cache(maxsize=1024)
def promote(*dtypes: DType) -> DType:
    """Return the dtype that mixed operands are converted to: the widest, where any float outranks any integer."""
    candidates = {dtype for dtype in dtypes if is_float(dtype)} or set(dtypes)
    if len(candidates) == 1:
        return candidates.pop()
    if is_float(next(iter(candidates))):
        return float64 if float64 in candidates else float32
    return as_dtype(np.result_type(*candidates))


def working(dtype: DType) -> DType:
    """Return the dtype in which kernels compute on `dtype`: float32, float64, int64 or uint64."""
    if is_float(dtype):
        return float32 if dtype.itemsize == 2 else dtype
    return uint64 if dtype == uint64 else int64
