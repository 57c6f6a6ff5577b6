"""The `contrib` operators that belong to no larger family."""

import math

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._operators.arranging import is_within, positions, stacked
from gluonic._operators.attributes import Count, Scalar
from gluonic._operators.helpers import in_floats, one_axis, promoted, require
from gluonic._operators.registry import operator
from gluonic._primitives import Shape, Value, f
from gluonic._primitives.fourier import fourier, fourier_transpose


@operator("_contrib_arange_like", "_npx_arange_like", precision="exact")
def arange_like(
    data: Value, *, start: Scalar = 0, step: Scalar = 1, repeat: Count = 1, axis: int | None = None
) -> Value:
    """Count from `start` by `step`, each number `repeat` times: in the shape of `data`, or along one of its axes."""
    shape = data.shape if axis is None else (data.shape[one_axis(axis, data.shape)],)
    counts = f.floor_divide(p.iota(size=math.prod(shape)), repeat).astype(dtypes.float64)
    return (start.astype(counts.dtype) + counts * step.astype(counts.dtype)).astype(data.dtype).reshape(*shape)


@operator("_contrib_index_array")
def index_array(data: Value, *, axes: Shape | None = None) -> Value:
    """Return each element's own int64 coordinates, or those on `axes`, along a new last axis."""
    chosen = range(data.ndim) if axes is None else [one_axis(axis, data.shape) for axis in axes]
    coordinates = [positions(data.shape[axis], dtypes.int64, data.ndim - 1 - axis) for axis in chosen]
    shape = *data.shape, len(chosen)
    return stacked(coordinates).broadcast_to(shape) if chosen else p.full(shape, 0, dtypes.int64)


def _unwrapped(indices: Value, size: int) -> Value:
    """Return flat int64 indices of which a negative one fails, rather than counts from the end."""
    indices = p.stop_gradient(indices).astype(dtypes.int64).flatten()
    return f.where(is_within(indices, 0, size), indices, size)


@operator("_contrib_index_copy", precision="widest")
def index_copy(old_tensor: Value, index_vector: Value, new_tensor: Value) -> Value:
    """Return `old_tensor` with the rows that `index_vector` names replaced by those of `new_tensor`."""
    require(old_tensor.ndim and index_vector.ndim == 1, "old_tensor must have rows, and index_vector be a vector.")
    rows = old_tensor.shape[0]
    new_tensor.expect_shape((index_vector.size, *old_tensor.shape[1:]), "new_tensor", "each index has a row.")
    failure = f"index_copy: an index is out of range for {rows} rows."
    return p.scatter_set(*promoted(old_tensor, new_tensor), _unwrapped(index_vector, rows), axis=0, failure=failure)


@operator("_contrib_quadratic", precision="float32")
def quadratic(data: Value, *, a: float = 0, b: float = 0, c: float = 0) -> Value:
    """Return a * x**2 + b * x + c, element by element."""
    dtype, (x,) = in_floats(data)
    return ((a * x + b) * x + c).astype(dtype)


@operator("_contrib_allclose", precision="widest")
def allclose(a: Value, b: Value, *, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = True) -> Value:
    """Return a 0-d uint8 1 if |a - b| <= atol + rtol * |b| holds everywhere, and else 0."""
    _, (a, b) = in_floats(a, b.expect_shape(a.shape, "b", "that is the shape of a."))
    is_near = f.logical_and(f.less_equal(f.abs(a - b), atol + rtol * f.abs(b)), f.isfinite(b))
    is_close = f.logical_or(is_near, f.equal(a, b))
    if equal_nan:
        is_close = f.logical_or(is_close, f.logical_and(f.isnan(a), f.isnan(b)))
    misses = p.reduce("sum", f.logical_not(is_close).astype(dtypes.int64).flatten(), (0,))
    return f.equal(misses, 0).astype(dtypes.uint8).reshape()


@operator("_contrib_count_sketch", precision="float32")
def count_sketch(data: Value, h: Value, s: Value, *, out_dim: Count, processing_batch_size: int = 32) -> Value:
    """Hash the last axis into `out_dim` buckets: feature i, times the sign `s[i]`, is added to bucket `h[i]`."""
    require(data.ndim, "data must have at least one axis.")
    for name, table in (("h", h), ("s", s)):
        if type(table) is not Value or table.shape != data.shape[-1:]:
            table.expect_shape((1, data.shape[-1]), name, "there is one for each feature.")
    dtype, (x,) = in_floats(data)
    signed, failure = x * s.astype(x.dtype).flatten(), f"count_sketch: h names a bucket outside out_dim {out_dim}."
    return p.scatter_add(signed, _unwrapped(h, out_dim), axis=x.ndim - 1, size=out_dim, failure=failure).astype(dtype)


@operator("_contrib_fft", precision="float32")
def fft(data: Value, *, compute_size: int = 128) -> Value:
    """Return the Fourier transform of the last axis, with real and imaginary parts interleaved."""
    require(data.ndim and data.shape[-1], f"data has shape {data.shape}, but needs a last axis that is not empty.")
    dtype, (x,) = in_floats(data)
    return fourier(x).astype(dtype)


@operator("_contrib_ifft", precision="float32")
def ifft(data: Value, *, compute_size: int = 128) -> Value:
    """Return the real part of the inverse transform of interleaved complex numbers, not divided by their count."""
    width = data.shape[-1] if data.ndim else 0
    require(width and width % 2 == 0, f"data has shape {data.shape}, but needs pairs along its last axis.")
    dtype, (x,) = in_floats(data)
    return fourier_transpose(x).astype(dtype)
