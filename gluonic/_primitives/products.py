"""Matrix products and convolutions. Each is linear in both inputs, so the family is closed under differentiation."""

import itertools
import math
from typing import Any, NamedTuple

from gluonic._base import dtypes
from gluonic._base.errors import MXNetError
from gluonic._primitives.core import Primitive, Shape, Type, Value, common_dtype
from gluonic._primitives.pointwise import f
from gluonic._primitives.shaping import concatenate, slice_along, update_window, window
from gluonic._primitives.sources import full

WIDE_FLOATS = (dtypes.float32, dtypes.float64)


@Primitive
def matmul(a: Value, b: Value) -> Type:
    """The product of two matrices, or of two stacks of equally many."""
    if a.ndim not in (2, 3) or a.ndim != b.ndim or a.shape[:-2] != b.shape[:-2] or a.shape[-1] != b.shape[-2]:
        raise MXNetError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}.")
    return (*a.shape[:-1], b.shape[-1]), common_dtype(a, b, among=(*WIDE_FLOATS, dtypes.int64))


matmul.vjp(lambda grad, out, a, b: (grad @ b.T, a.T @ grad))


class Geometry(NamedTuple):
    """How a window moves over the spatial axes. `pad` is the padding before the first element."""

    in_size: Shape
    out_size: Shape
    kernel: Shape
    stride: Shape
    pad: Shape
    dilation: Shape


@Primitive
def convolution(x: Value, weight: Value, *, geometry: Geometry, groups: int) -> Type:
    """Cross-correlate channels-last `x` with a weight of (filters, channels / groups, *kernel)."""
    return (x.shape[0], *geometry.out_size, weight.shape[0]), common_dtype(x, weight, among=WIDE_FLOATS)


@Primitive
def convolution_data_gradient(grad: Value, weight: Value, *, geometry: Geometry, groups: int) -> Type:
    return (grad.shape[0], *geometry.in_size, weight.shape[1] * groups), common_dtype(grad, weight, among=WIDE_FLOATS)


@Primitive
def convolution_weight_gradient(x: Value, grad: Value, *, geometry: Geometry, groups: int) -> Type:
    return (grad.shape[-1], x.shape[-1] // groups, *geometry.kernel), common_dtype(x, grad, among=WIDE_FLOATS)


convolution.vjp(
    lambda g, out, x, w, **how: (convolution_data_gradient(g, w, **how), convolution_weight_gradient(x, g, **how))
)
convolution_data_gradient.vjp(
    lambda g, out, dy, w, **how: (convolution(g, w, **how), convolution_weight_gradient(g, dy, **how))
)
convolution_weight_gradient.vjp(
    lambda g, out, x, dy, **how: (convolution_data_gradient(dy, g, **how), convolution(x, g, **how))
)

PRODUCTS = matmul, convolution, convolution_data_gradient, convolution_weight_gradient


@convolution_data_gradient.shortcut
def _spread_few_windows(grad: Value, weight: Value, *, geometry: Geometry, groups: int) -> Value | None:
    """Where a few huge windows cover the input, a correlation would multiply little but padding."""
    in_size, out_size, kernel, stride, pad, dilation = geometry
    batch, windows = grad.shape[0], math.prod(out_size)
    if groups > 1 or not 0 < windows <= 64 or 16 * windows > math.prod(kernel) or not (grad.size and weight.size):
        return None
    patches = (grad.as_matrix(-1) @ weight.as_matrix(1)).reshape(batch, windows, *weight.shape[1:])
    reach = zip(in_size, out_size, kernel, stride, pad, dilation, strict=True)
    padded = (max(n + before, (out - 1) * s + (k - 1) * d + 1) for n, out, k, s, before, d in reach)
    zeros = total = full((batch, weight.shape[1], *padded), 0, grad.dtype)
    for number, position in enumerate(itertools.product(*map(range, out_size))):
        patch = slice_along(patches, 1, number, number + 1).reshape(batch, *weight.shape[1:])
        starts = (0, 0, *(index * step for index, step in zip(position, stride, strict=True)))
        total = total + update_window(zeros, patch, starts=starts, steps=(1, 1, *dilation))
    inside = window(total, starts=(0, 0, *pad), sizes=(*total.shape[:2], *in_size), steps=(1,) * total.ndim)
    return inside.move_axis(1, -1)


@Primitive
def panels(weight: Value, *, width: int, axis: int) -> Type:
    """A weight as a product's kernel reads it: a matrix with a column for each place on `axis`, which is 0 or the last,
    in strips of `width` columns. Zeros fill up the last strip.
    """
    columns = weight.shape[axis]
    return (-(-columns // width), weight.size // columns, width), weight.dtype


@panels.decomposition
def _panels(weight: Value, *, width: int, axis: int) -> Value:
    matrix = weight if axis else weight.as_matrix(1).T
    rows, columns = matrix.shape
    if columns % width:
        matrix = concatenate(matrix.T, full((-columns % width, rows), 0, matrix.dtype), axis=0).T
    return matrix.T.reshape(-(-columns // width), width, rows).T


@Primitive
def with_epilogue(
    a: Value,
    b: Value,
    *terms: Value,
    product: Primitive,
    bias: bool = False,
    addend: bool = False,
    relu: bool = False,
    ceiling: float | None = None,
    packed: Shape | None = None,
    **attrs: object,
) -> Type:
    """A matrix product or a convolution, whose kernel adds a bias, then a whole array, and rectifies before it stores.

    If `packed` gives b's own shape, b comes in `panels`. A `ceiling` limits the ReLU from above.
    """
    return product.type_rule(a, Value(packed, b.dtype) if packed else b, **attrs)


@with_epilogue.decomposition
def _with_epilogue(a: Value, b: Value, *terms: Value, product: Primitive, **attrs: Any) -> Value:
    options = "bias", "addend", "relu", "ceiling", "packed"
    _, _, relu, ceiling, packed = (attrs.pop(option, None) for option in options)
    if packed:
        columns = slice_along(b.T.as_matrix(2), 0, 0, packed[product is matmul])
        b = columns.T if product is matmul else columns.reshape(*packed)
    out = sum(terms, product(a, b, **attrs))
    out = f.relu(out) if relu else out
    return f.minimum(out, ceiling) if ceiling else out


@Primitive
def narrow_product(a: Value, b: Value, *terms: Value, product: Primitive, **attrs: object) -> Type:
    """A product of half-precision factors that is summed in float32, takes `with_epilogue`'s terms, and rounds once."""
    wide = (Value(factor.shape, dtypes.float32) for factor in (a, b))
    return with_epilogue.type_rule(*wide, product=product, **attrs)[0], a.dtype
