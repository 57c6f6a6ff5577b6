"""Matrix products and convolutions. Each is linear in both inputs, so the family is closed under differentiation."""

from typing import NamedTuple

from gluonic._base import dtypes
from gluonic._base.errors import MXNetError
from gluonic._primitives.core import Primitive, Shape, Type, Value, common_dtype
from gluonic._primitives.pointwise import f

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


@Primitive
def with_epilogue(a: Value, b: Value, *bias: Value, product: Primitive, relu: bool, **attrs: object) -> Type:
    """A matrix product or a convolution, whose kernel adds a bias and rectifies before it stores."""
    return product.type_rule(a, b, **attrs)


@with_epilogue.decomposition
def _with_epilogue(a: Value, b: Value, *bias: Value, product: Primitive, relu: bool, **attrs: object) -> Value:
    out = product(a, b, **attrs)
    out = out + bias[0] if bias else out
    return f.relu(out) if relu else out
