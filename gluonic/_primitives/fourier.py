"""The Fourier transform of real rows into interleaved complex ones, and its transpose."""

from gluonic._primitives.core import Primitive, Type, Value, common_dtype
from gluonic._primitives.products import WIDE_FLOATS


@Primitive
def fourier(x: Value) -> Type:
    return (*x.shape[:-1], 2 * x.shape[-1]), common_dtype(x, among=WIDE_FLOATS)


@Primitive
def fourier_transpose(x: Value) -> Type:
    return (*x.shape[:-1], x.shape[-1] // 2), common_dtype(x, among=WIDE_FLOATS)


fourier.vjp(lambda grad, out, x: (fourier_transpose(grad),))
fourier_transpose.vjp(lambda grad, out, x: (fourier(grad),))
