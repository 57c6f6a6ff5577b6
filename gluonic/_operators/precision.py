"""Operators for mixed precision: casts, and tests for overflow."""

import functools
from typing import Any

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._operators.attributes import Count
from gluonic._operators.binding import Family
from gluonic._operators.helpers import numbered_outputs, require, require_count
from gluonic._operators.registry import front_end, operator
from gluonic._primitives import Value, f


@operator("amp_cast", "_npi_amp_cast")
def amp_cast(data: Value, *, dtype: DType) -> Value:
    """Convert to another dtype. Unlike `cast`, it marks a conversion that mixed precision put in."""
    return data.astype(dtype)


@operator("amp_multicast", "_npi_amp_multicast", outputs=lambda attrs: numbered_outputs(attrs["num_outputs"]))
def amp_multicast(*data: Value, num_outputs: Count, cast_narrow: bool = False) -> list[Value]:
    """Convert the float arrays to the widest of their dtypes, or with `cast_narrow` to the narrowest."""
    require_count("num_outputs", num_outputs, data)
    floats = [array.dtype for array in data if dtypes.is_float(array.dtype)] or [dtypes.float32]
    common = min(floats, key=lambda dtype: dtype.itemsize) if cast_narrow else dtypes.promote(*floats)
    return [array.astype(common) if dtypes.is_float(array.dtype) else array for array in data]


@operator("multi_all_finite", "_npi_multi_all_finite")
def multi_all_finite(*data: Value, num_arrays: int | None = None, init_output: bool = True) -> Value:
    """Return float32 [1] if no array holds NaN or an infinity, else [0]."""
    require_count("num_arrays", num_arrays, data)
    require(init_output, "init_output=False adds to an earlier verdict, which must be given as out=.")
    faults = (p.reduce("sum", f.logical_not(f.isfinite(x)).flatten().astype(dtypes.float32), (0,)) for x in data)
    return f.equal(functools.reduce(f.add, faults), 0).astype(dtypes.float32)


@operator("all_finite", "_npi_all_finite")
def all_finite(data: Value, *, init_output: bool = True) -> Value:
    """Return float32 [1] if the array holds no NaN and no infinity, else [0]."""
    return multi_all_finite(data, init_output=init_output)


def _accumulating(name: str) -> None:
    def verdict(family: Family, *data: Any, init_output: bool = True, out: Any = None, **options: Any) -> Any:
        if init_output or out is None:
            return family[name](*data, init_output=init_output, out=out, **options)
        return family["elemwise_mul"](out, family[name](*data, **options), out=out)

    verdict.__name__ = verdict.__qualname__ = name
    verdict.__doc__ = "Return [1] if every element is finite, else [0]. Without `init_output`, a 0 in `out` stays."
    front_end(f"nd.{name}")(verdict)


def _test_of_elements(name: str, meaning: str) -> None:
    def test(family: Family, data: Any) -> Any:
        size = family["abs"](data)
        if name == "isnan":
            return family["_not_equal"](size, size)
        wide = family["cast"](size, dtype="float64")  # integers have no infinity to compare with
        found = family["_equal_scalar" if name == "isinf" else "_lesser_scalar"](wide, scalar=float("inf"))
        return family["cast"](found, dtype=data.dtype)

    test.__name__ = test.__qualname__ = name
    test.__doc__ = f"Return 1 where an element is {meaning}, else 0, in the array's dtype."
    front_end(f"nd.contrib.{name}")(test)


_accumulating("all_finite")
_accumulating("multi_all_finite")
_test_of_elements("isnan", "NaN")
_test_of_elements("isinf", "infinite")
_test_of_elements("isfinite", "finite")
