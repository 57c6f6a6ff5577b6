"""Sparse forms of the elementwise operators, which apply the dense ones to the stored values, and of sums."""

import math
from typing import Any

from gluonic._base import dtypes
from gluonic._ext import modes
from gluonic._ext.executable import view
from gluonic._operators.binding import ND
from gluonic._operators.sparse import reduced_axes
from gluonic.ndarray.sparse._array import no_slots, recorded, same_on_tape, wrap
from gluonic.ndarray.sparse._dispatch import Call, check, converted, densified, is_sparse, off_tape, rule
from gluonic.ndarray.sparse._parts import Parts, Pattern, gather, summed_by, union

_KEEP_ZERO = """
    abs arcsin arcsinh arctan arctanh cbrt ceil degrees erf expm1 fix floor log1p negative radians relu rint round sign
    sin sinh softsign sqrt square tan tanh trunc
"""
_WITH_SCALAR = "plus minus rminus mul div mod power maximum minimum hypot equal not_equal greater greater_equal lesser"


def slots_at(array: Any, pattern: Pattern) -> Any:
    """Return the values that an array of the pattern's shape has in its slots."""
    if array.stype == pattern.stype:
        return array._parts.at(pattern.keys)
    return gather(view(densified(array).as_nd_ndarray(), pattern.slots), pattern.keys)


@rule(f"{_KEEP_ZERO} _scatter_plus_scalar _scatter_minus_scalar")
def _on_values(call: Call, data: Any) -> Any:
    return wrap(Parts(data._parts.pattern, call.on(data._parts.values)))


@rule("clip _contrib_quadratic _lesser_equal_scalar " + " ".join(f"_{name}_scalar" for name in _WITH_SCALAR.split()))
def _on_values_if_zero_stays(call: Call, data: Any) -> Any:
    if call.on(ND["_zeros"](shape=1, dtype=data._dtype)).item() == 0:
        return _on_values(call, data)
    return call.on_dense_copies()  # the result is dense in any case


@rule("identity Cast", records=True)
def _copy(call: Call, data: Any) -> Any:
    return same_on_tape(_on_values(call, data), data)


@rule("BlockGrad", records=True)
def _stop_gradient(call: Call, data: Any) -> Any:
    return _on_values(call, data)


@rule("cast_storage", records=True)
def _cast_storage(call: Call, data: Any) -> Any:
    return data.copy() if data.stype == call.attrs["stype"] else converted(data, call.attrs["stype"])


@rule("zeros_like", records=True)
def _zeros_like(call: Call, data: Any) -> Any:
    return no_slots(data.stype, data.shape, data.context, data._dtype)


@rule("ones_like", records=True)
def _ones_like(call: Call, data: Any) -> Any:
    return ND["_ones"](shape=data.shape, dtype=data._dtype, ctx=data.context)


def _are_alike(arrays: Any) -> bool:
    return len({(array.stype, array.shape) for array in arrays}) == 1


@rule("_maximum _minimum _hypot broadcast_maximum broadcast_minimum broadcast_hypot")
def _on_union(call: Call, *arrays: Any) -> Any:
    if not _are_alike(arrays):
        return None
    pattern = union([array._parts.pattern for array in arrays])
    return wrap(Parts(pattern, call.on(*(slots_at(array, pattern) for array in arrays))))


@rule("elemwise_add broadcast_add add_n elemwise_sub broadcast_sub", records=True)
def _add(call: Call, *arrays: Any) -> Any:
    if not _are_alike(arrays):
        return call.on_dense_copies()
    signs = [1, -1] if call.operator.name.endswith("sub") else [1] * len(arrays)
    result = _on_union(call, *arrays)
    return recorded(result, arrays, lambda gradient: [gradient if sign > 0 else -gradient for sign in signs])


def _stretched_at(dense: Any, pattern: Pattern) -> Any:
    """Return what a dense array that broadcasts to the pattern's shape has in its slots, or None if it does not."""
    shape = (1,) * (len(pattern.shape) - dense.ndim) + dense.shape
    if len(shape) != len(pattern.shape) or any(a not in (1, b) for a, b in zip(shape, pattern.shape, strict=True)):
        return None
    if shape == pattern.shape:
        return slots_at(dense, pattern)
    dense = dense.as_nd_ndarray()
    if pattern.stype == "row_sparse":
        return view(dense, shape) if shape[0] == 1 else gather(view(dense, shape), pattern.keys)
    flat = view(dense, (dense.size,))
    return flat if dense.size == 1 else gather(flat, pattern.coordinates[shape[0] == 1])


@rule("elemwise_mul broadcast_mul")
def _multiply(call: Call, lhs: Any, rhs: Any) -> Any:
    if is_sparse(lhs) and is_sparse(rhs):
        return _on_union(call, lhs, rhs)
    if call.operator.name == "elemwise_mul" and lhs.shape != rhs.shape:
        check(call)
    return _scale(call, *((lhs, rhs) if is_sparse(lhs) else (rhs, lhs)))


def _scale(call: Call, data: Any, dense: Any) -> Any:
    pattern, values = data._parts
    factors = _stretched_at(dense, pattern)
    return None if factors is None else wrap(Parts(pattern, call.on(values, factors)))


@rule("broadcast_div")
def _divide(call: Call, lhs: Any, rhs: Any) -> Any:
    return None if is_sparse(rhs) or lhs.shape == rhs.shape else _scale(call, lhs, rhs)


@rule("_scatter_elemwise_div")
def _divide_stored(call: Call, lhs: Any, rhs: Any) -> Any:
    check(call)
    if not is_sparse(lhs):
        return call.on_dense_copies()
    pattern, values = lhs._parts
    return wrap(Parts(pattern, call.on(values, slots_at(rhs, pattern))))


def _summed(parts: Parts, axes: tuple[int, ...]) -> Any:
    """Sum, keeping the axes. Rows that are kept stay sparse."""
    pattern, values = parts
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(pattern.shape))
    if pattern.stype == "csr":
        if len(axes) == 2:
            return view(values.sum(), shape)
        return view(summed_by(values, pattern.coordinates[1 - axes[0]], size=math.prod(shape)), shape)
    sums = values.sum(axis=axes, keepdims=True)
    return sums if 0 in axes else wrap(Parts(Pattern("row_sparse", shape, pattern.keys), sums))


@rule("sum mean norm _square_sum")
def _reduce(call: Call, data: Any) -> Any:
    name, attrs, (pattern, values) = call.operator.name, call.attrs, data._parts
    check(call)
    axes = reduced_axes(data.shape, attrs["axis"], attrs.get("exclude", False))
    is_exotic = attrs.get("ord", 2) != 2 or attrs.get("out_dtype") is not None
    if not axes or is_exotic or not dtypes.is_float(data._dtype):
        return None
    wide = values.astype(dtypes.working(data._dtype), copy=False)
    total = _summed(Parts(pattern, wide.square() if name in ("norm", "_square_sum") else wide), axes)
    if name == "_square_sum" and attrs["keepdims"]:
        return total.astype(data._dtype, copy=False)
    total = densified(total)
    if name != "sum" and name != "_square_sum":
        total = total.sqrt() if name == "norm" else total / math.prod(data.shape[axis] for axis in axes)
    kept = tuple(size for axis, size in enumerate(total.shape) if attrs["keepdims"] or axis not in axes)
    return view(total.astype(data._dtype, copy=False), kept if kept or modes.is_np_shape() else (1,))


@rule("_contrib_getnnz", records=True)
def _count_stored(call: Call, data: Any) -> Any:
    if data.stype != "csr":
        return None
    check(call)
    pattern, axis = data._parts.pattern, call.attrs["axis"]
    ones = pattern.keys.ones_like()
    with off_tape():
        return ones.sum() if axis is None else _summed(Parts(pattern, ones), (axis % 2,)).reshape(-1)
