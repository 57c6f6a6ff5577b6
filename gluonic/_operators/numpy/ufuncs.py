"""NumPy's functions that work element by element, on arrays, host data and numbers alike."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.errors import MXNetError, MXNetNotImplementedError
from gluonic._operators import binary, unary
from gluonic._operators.binary import Operation, is_number
from gluonic._operators.binding import Family
from gluonic._operators.helpers import in_floats
from gluonic._operators.registry import find, front_end, operator
from gluonic._primitives import Value, f

_DEFAULT_OPTIONS = {"where": True, "subok": True, "casting": "same_kind", "order": "K", "dtype": None}
_TESTS_OF_FLOATS = "isnan", "isinf", "isfinite", "isposinf", "isneginf"  # MXNet casts no result of these
_UNARY_SYNONYMS = {
    "absolute": "fabs",
    "bitwise_not": "invert bitwise_invert",
    "degrees": "rad2deg",
    "radians": "deg2rad",
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}


class _OptionError(MXNetNotImplementedError, TypeError):
    """An option that a ufunc does not have. MXNet raises the one for some functions, and the other for the rest."""


def _with_options(
    family: Family,
    name: str,
    function: Callable[..., Any],
    operands: tuple[Any, ...],
    out: Any,
    options: dict[str, Any],
) -> Any:
    """Honour a float `dtype`, in which the function then computes, and `where` beside `out`."""
    naming = {key: options.pop(key) for key in ("name", "attr") if key in options}
    mask = options.pop("where", True) if out is not None else True
    if options.get("dtype") is not None:
        try:
            dtype = dtypes.as_dtype(options["dtype"])
        except MXNetError as error:
            raise _OptionError(f"{name}: {error}") from None
        if dtypes.is_float(dtype):
            operands = tuple(x if is_number(x) else family.convert(x).astype(dtype) for x in operands)
            del options["dtype"]
    for key, value in options.items():
        default = _DEFAULT_OPTIONS.get(key, NotImplemented)
        if type(value) is not type(default) or value != default:
            raise _OptionError(
                f"{name}: {key}={value!r} is not available. It takes out=, where= beside out=, and a float dtype=."
            )
    if mask is True:
        return function(*operands, out=out, **naming)
    return family["_npi_where"](family.convert(mask), function(*operands).astype(out.dtype), out, out=out)


def _publish(function: Callable[..., Any], names: list[str], doc: str | None) -> None:
    function.__name__ = function.__qualname__ = names[0]
    function.__doc__ = doc
    front_end(*(f"np.{name}" for name in names))(function)


def _unary_ufunc(names: list[str], operator_name: str) -> None:
    on_number, is_test = getattr(np, names[0]), names[0] in _TESTS_OF_FLOATS

    def ufunc(family: Family, x: Any, out: Any = None, **kwargs: Any) -> Any:
        if out is None and is_number(x):
            return on_number(x, **kwargs)
        if is_test and getattr(out, "dtype", bool) != dtypes.bool_:
            raise TypeError(f"{names[0]}: out has dtype {out.dtype}, but must be bool.")
        if kwargs:
            return _with_options(family, names[0], family[operator_name], (family.convert(x),), out, kwargs)
        return family[operator_name](family.convert(x), out=out)

    _publish(ufunc, names, find(operator_name).body.__doc__)


def _binary_ufunc(row: Operation) -> None:
    on_numbers = getattr(np, row.function)

    def ufunc(family: Family, x1: Any, x2: Any, out: Any = None, **kwargs: Any) -> Any:
        if is_number(x1) and is_number(x2):
            if out is None:
                return on_numbers(x1, x2, **kwargs)
            x1 = family.convert(np.broadcast_to(x1, out.shape))
        if not kwargs:
            return binary.combine(family, row.function, x1, x2, out=out)

        def combined(*operands: Any, **options: Any) -> Any:
            return binary.combine(family, row.function, *operands, **options)

        return _with_options(family, row.function, combined, (x1, x2), out, kwargs)

    doc = f"Return {row.function} of two arrays or numbers, element by element, with broadcasting."
    _publish(ufunc, row.np.split(), doc)


for _function, _names, _commutes in (
    ("arctan2", "arctan2 atan2", False),
    ("bitwise_and", "bitwise_and", True),
    ("bitwise_or", "bitwise_or", True),
    ("bitwise_xor", "bitwise_xor", True),
    ("left_shift", "bitwise_left_shift left_shift", False),
    ("right_shift", "bitwise_right_shift right_shift", False),
    ("copysign", "copysign", False),
    ("fmax", "fmax", True),
    ("fmin", "fmin", True),
    ("fmod", "fmod", False),
    ("gcd", "gcd", True),
    ("lcm", "lcm", True),
    ("ldexp", "ldexp", False),
    ("logaddexp", "logaddexp", True),
):
    binary.define(Operation(_function, getattr(np, _function), "", "", "", "", _names, _function * _commutes))
for _row in binary.OPERATIONS.values():
    _binary_ufunc(_row)
for _name in unary.NP_NAMES:
    _unary_ufunc([_name, *_UNARY_SYNONYMS.get(_name, "").split()], f"_npi_{_name}")
_unary_ufunc(["positive"], "_npi_copy")


@front_end("np.copy")
def copy(family: Family, a: Any, out: Any = None) -> Any:
    """Return a copy."""
    return family["_npi_copy"](family.convert(a), out=out)


@front_end("np.real")
def real(family: Family, val: Any) -> Any:
    """Return the input, as no array holds complex numbers."""
    return val if is_number(val) else family.convert(val).as_np_ndarray()


@operator("_npi_around")
def rounded(x: Value, *, decimals: int = 0) -> Value:
    """Round to a number of decimals, which may be negative. Halves go to the even neighbour."""
    if decimals >= 0 and not dtypes.is_float(x.dtype):
        return p.stop_gradient(x)
    dtype, (wide,) = in_floats(p.stop_gradient(x))
    if not decimals:
        return f.rint(wide).astype(dtype)
    scale = 10.0 ** min(abs(decimals), 308 if wide.dtype == dtypes.float64 else 38)
    if decimals < 0:
        return (f.rint(wide / scale) * scale).astype(dtype)
    scaled = wide * scale
    return f.where(f.isinf(scaled), wide, f.rint(scaled) / scale).astype(dtype)


@front_end("np.around", "np.round", "np.round_")
def around(family: Family, x: Any, decimals: int | None = 0, out: Any = None, **kwargs: Any) -> Any:
    """Round to a number of decimals, which may be negative. Halves go to the even neighbour."""
    if out is None and is_number(x):
        return np.round(x, decimals or 0, **kwargs)
    return family["_npi_around"](family.convert(x), decimals=decimals, out=out, **kwargs)


@front_end("np.divmod")
def quotient_and_remainder(family: Family, x1: Any, x2: Any) -> tuple[Any, Any]:
    """Return `x1 // x2` and `x1 % x2`."""
    return binary.combine(family, "floor_divide", x1, x2), binary.combine(family, "mod", x1, x2)


@front_end("np.float_power")
def float_power(family: Family, x1: Any, x2: Any, out: Any = None) -> Any:
    """Return `x1 ** x2`, computed in float64."""
    return family.public("np", "power")(x1, x2, out, dtype=dtypes.float64)
