"""The norms of `np.linalg`. Where a norm is 0, so is its gradient."""

import math
from typing import Any

from gluonic import _primitives as p
from gluonic._operators.binding import Family
from gluonic._operators.helpers import distinct_axes, power_in_norm
from gluonic._operators.numpy.calling import as_floats, as_vector, each_output, require_value
from gluonic._operators.registry import front_end, operator
from gluonic._primitives import Shape, Value, f, spectra

# The operator's `flag`, as files have it: take `ord` over everything, take `ord`, or one of two matrix norms.
_FLAT, _BY_ORDER, _FROBENIUS, _NUCLEAR = -2, -1, 1, 2


def _extreme(sizes: Value, axis: int, is_largest: bool) -> Value:
    return p.reduce("sum" if not sizes.shape[axis] else "max" if is_largest else "min", sizes, (axis,))


def _of_vectors(x: Value, axes: Shape, order: float) -> Value:
    if math.isinf(order):
        return _extreme(f.abs(x), axes[0], order > 0)
    if order in (0, 1):
        return p.reduce("sum", f.abs(x) if order else f.not_equal(x, 0).astype(x.dtype), axes)
    total = p.reduce("sum", f.square(x) if order == 2 else power_in_norm(f.abs(x), order), axes)
    return power_in_norm(total, 1 / order)


def _of_matrices(x: Value, axes: Shape, order: float, flag: int) -> Value:
    if flag == _NUCLEAR or abs(order) == 2:
        matrices = x.transpose(*(axis for axis in range(x.ndim) if axis not in axes), *axes)
        sizes = spectra.singular_values(matrices, name="linalg.norm")
        return p.reduce("sum", sizes, (-1,)) if flag == _NUCLEAR else _extreme(sizes, -1, order > 0)
    require_value(abs(order) in (1, math.inf), f"matrices have no norm of order {order}.")
    summed, compared = axes if abs(order) == 1 else axes[::-1]
    return _extreme(p.reduce("sum", f.abs(x), (summed,)), compared, order > 0)


@operator("_npi_norm", precision="float32")
def norm_by_flag(
    data: Value, *, ord: float = 2, axis: Shape | None = None, keepdims: bool = False, flag: int = _BY_ORDER
) -> Value:
    """Return norms over one axis or two. `flag` is -1 to go by `ord`, 1 for Frobenius's, 2 for the nuclear norm."""
    dtype, (x,) = as_floats(data)
    axes = tuple(range(x.ndim)) if axis is None else distinct_axes(axis, x.shape)
    require_value(flag == _FLAT or len(axes) in (1, 2), f"a norm is over one axis or two, not {axes} of {x.shape}.")
    if flag in (_FLAT, _FROBENIUS):
        result = _of_vectors(x, axes, 2)
    elif len(axes) == 2:
        result = _of_matrices(x, axes, ord, flag)
    else:
        require_value(flag != _NUCLEAR, "vectors have no nuclear norm.")
        result = _of_vectors(x, axes, ord)
    sizes = (1 if index in axes else size for index, size in enumerate(x.shape) if keepdims or index not in axes)
    return result.reshape(*sizes).astype(dtype)


@front_end("np.linalg.norm")
def norm(family: Family, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """Return the norms of vectors along one axis, or of matrices along two. By default, the length of all the data."""
    flags = {None: _FLAT if axis is None else _FROBENIUS, "fro": _FROBENIUS, "f": _FROBENIUS, "nuc": _NUCLEAR}
    return family["_npi_norm"](family.convert(x), 2 if ord in flags else ord, axis, keepdims, flags.get(ord, _BY_ORDER))


@front_end("np.linalg.matrix_norm")
def matrix_norm(family: Family, x: Any, ord: Any = "fro", axis: Any = (-2, -1), keepdims: bool = False) -> Any:
    """Return the norms of the matrices along two axes."""
    require_value(isinstance(axis, tuple | list) and len(axis) == 2, f"linalg.matrix_norm: axis {axis} must be a pair.")
    return norm(family, x, ord, axis, keepdims)


@front_end("np.linalg.vector_norm")
def vector_norm(family: Family, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """Return the norms of vectors along an axis. Several axes, by default all, are first merged into a leading one."""
    x = family.convert(x)
    if axis is None:
        x, axis = as_vector(family, x), 0
    elif isinstance(axis, tuple | list):
        x = family["expand_dims"](family["_np_moveaxis"](x, axis, tuple(range(len(axis)))), 0)
        for _ in axis:
            x = family["_npx_reshape"](x, (-5, -4))
        axis = 0
    return norm(family, x, ord, axis, keepdims)


@front_end("np.linalg.cond")
def cond(family: Family, x: Any, p: Any = None) -> Any:
    """Return each matrix's condition number in the norm of order `p`, by default 2. A singular matrix gives inf."""
    x, where = family.convert(x), family.public("np", "where")
    if p in (None, 2, -2):
        above, below = matrix_norm(family, x, p or 2), matrix_norm(family, x, -(p or 2))
        return where(below == 0, math.inf, above / below)
    sign, _ = each_output(family["_npi_slogdet"](x))
    is_singular = sign == 0
    regular = where(family["_npx_reshape"](is_singular, (-4, 1, 1)), family["_npi_eye"](x.shape[-1], dtype=x.dtype), x)
    return where(is_singular, math.inf, matrix_norm(family, x, p) * matrix_norm(family, family["_npi_inv"](regular), p))
