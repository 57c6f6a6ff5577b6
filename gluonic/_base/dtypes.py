"""MXNet's dtypes, their codes in files, and how two of them combine."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from gluonic._base.errors import MXNetError

DType: TypeAlias = np.dtype[Any]

# In the order of their codes in MXNet's files.
ALL: tuple[DType, ...] = (
    *map(np.dtype, ("f4", "f8", "f2", "u1", "i4", "i1", "i8", "?", "i2", "u2", "u4", "u8")),
    np.dtype(ml_dtypes.bfloat16),
)
float32, float64, float16, uint8, int32, int8, int64, bool_, int16, uint16, uint32, uint64, bfloat16 = ALL
CODES = {dtype: code for code, dtype in enumerate(ALL)}
HALVES = (float16, bfloat16)
FLOATS = (float32, float64, *HALVES)

_MXNET_BFLOAT16 = np.dtype([("bfloat16", np.uint16)])  # how MXNet programs spell it


def as_dtype(spec: Any) -> DType:
    """Return the dtype that a name, class or NumPy dtype stands for."""
    try:
        dtype = np.dtype(spec)
    except (TypeError, ValueError):
        pass
    else:
        if dtype == _MXNET_BFLOAT16:
            return bfloat16
        code = CODES.get(dtype if dtype.isnative else dtype.newbyteorder())
        if code is not None:
            return ALL[code]
    raise MXNetError(f"{spec!r} is not a supported dtype: use one of {', '.join(known.name for known in ALL)}.")


def is_float(dtype: DType) -> bool:
    return dtype in FLOATS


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
    if dtype in HALVES:
        return float32
    return dtype if dtype in (float32, float64, uint64) else int64
