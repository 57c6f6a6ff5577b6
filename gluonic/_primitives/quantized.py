"""Products of 8-bit integers, and the words in which a processor multiplies several narrow numbers at once."""

from typing import Any

import numpy as np

from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._primitives.core import Primitive, Type, Value, no_gradient
from gluonic._primitives.pointwise import elementwise, f
from gluonic._primitives.products import with_epilogue
from gluonic._primitives.shaping import behind_views, broadcast, reshape, viewed, with_size


def _shape_of(a: Value, b: Value, **how: Any) -> tuple[int, ...]:
    return with_epilogue.type_rule(Value(a.shape, dtypes.float32), Value(b.shape, dtypes.float32), **how)[0]


@Primitive
def integer_product(a: Value, b: Value, *, product: Primitive, **how: Any) -> Type:
    """The exact `matmul` or `convolution` of int8 or uint8 data with int8 weights."""
    return _shape_of(a, b, product=product, **how), dtypes.int32


@integer_product.decomposition
def _integer_product(a: Value, b: Value, *, product: Primitive, **how: Any) -> Value:
    return product(a.astype(dtypes.float64), b.astype(dtypes.float64), **how).astype(dtypes.int64).astype(dtypes.int32)


@Primitive
def scaled_product(a: Value, b: Value, scale: Value, *terms: Value, **how: Any) -> Type:
    """An `integer_product` times a float32 for each column, and then `with_epilogue`'s terms and options."""
    return _shape_of(a, b, **how), dtypes.float32


@scaled_product.decomposition
def _scaled_product(a: Value, b: Value, scale: Value, *terms: Value, **how: Any) -> Value:
    gains = scale.reshape(scale.size, *(1,) * (b.ndim - 1)) if "geometry" in how else scale
    return with_epilogue(a.astype(scale.dtype), b.astype(scale.dtype) * gains, *terms, **how)


@Primitive
def saturated(x: Value, *, within: DType, dtype: DType) -> Type:
    """The integers of `within` that are nearest to some floats, held in `dtype`. NaN gives 0."""
    return x.shape, dtype


@saturated.decomposition
def _saturated(x: Value, *, within: DType, dtype: DType) -> Value:
    limits = np.iinfo(within)
    highest = min(limits.max, 2**31 - 128)  # the largest float32 that int32 holds
    return f.rint_within(x, float(limits.min), float(highest)).astype(dtype)


@Primitive
def dequantized(x: Value, scale: Value) -> Type:
    """Integers times a float32 scale, which broadcasts to their shape."""
    return x.shape, scale.dtype


dequantized.decomposition(lambda x, scale: x.astype(scale.dtype) * scale)


@dequantized.shortcut
def _scale_in_product(x: Value, scale: Value) -> Value | None:
    """Where the integers come from a product, with or without a bias, its kernel gives floats at once."""
    sums, views = behind_views(x)
    biases = []
    if (addition := sums.made_by(elementwise)) and addition.attrs["function"] == "add":
        sums, spread = addition.inputs[0], addition.inputs[1].made_by(broadcast)
        if spread is None or spread.inputs[0].shape != sums.shape[-1:]:
            return None
        biases.append(spread.inputs[0])
    if (product := sums.made_by(integer_product)) is None or len(views) > 1:
        return None
    columns, axis = sums.shape[-1], x.ndim - 1
    if views and views[0].primitive is not reshape:
        axis = views[0].attrs["axes"].index(axis)
    if scale.size != 1 and not (scale.size == columns == x.shape[axis] == scale.shape[axis - x.ndim :][0]):
        return None
    scale = scale.flatten().broadcast_to((columns,))
    out = scaled_product(*product.inputs, scale, **product.attrs)
    return viewed(sum((bias.astype(scale.dtype) * scale for bias in biases), out), views)


saturated.vjp(no_gradient)
dequantized.vjp(no_gradient)
scaled_product.vjp(no_gradient)


@Primitive
def words(x: Value, *, axis: int) -> Type:
    """Each 4 bytes' worth of neighbours along an axis as one word, the first in its lowest bits."""
    return with_size(x.shape, axis, x.shape[axis] * x.dtype.itemsize // 4), dtypes.uint32


@Primitive
def word_product(a: Value, b: Value, *terms: Value, word: DType, **how: Any) -> Type:
    """`with_epilogue` of any product, on `words` along the summed axis. `word` is a dtype such as `(int16, 2)`.

    Sums of integers are int32, unless `scale` says that the last term turns them into floats.
    """
    is_whole = word.base.kind in "iu" and not how.get("scale")
    shape = _shape_of(a, b, **{name: value for name, value in how.items() if name != "scale"})
    return shape, dtypes.int32 if is_whole else dtypes.float32
