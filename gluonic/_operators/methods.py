"""The methods that arrays and symbols share. Most are the operators of the same name."""

from typing import TYPE_CHECKING, Any, ClassVar

from gluonic._base.errors import MXNetError
from gluonic._operators.binding import Family

ND_METHODS = """
    abs arccos arccosh arcsin arcsinh arctan arctanh argmax argmax_channel argmin argsort broadcast_axes broadcast_like
    broadcast_to cbrt ceil clip cos cosh degrees depth_to_space diag exp expand_dims expm1 fix flatten flip floor log
    log10 log1p log2 log_sigmoid log_softmax max mean min mish nanprod nansum norm one_hot ones_like pad pick prod
    radians rcbrt reciprocal relu repeat reshape_like rint round rsqrt shape_array sigmoid sign sin sinh size_array
    slice slice_axis slice_like softmax softmin sort space_to_depth split split_v2 sqrt square squeeze sum swapaxes take
    tan tanh tile topk transpose trunc zeros_like
""".split()  # noqa: SIM905
NP_METHODS = ["argmax", "argmin", "clip", "dot", "max", "mean", "min", "prod", "squeeze", "sum", "swapaxes"]


def one_tuple(sizes: tuple[Any, ...]) -> Any:
    """Read `f(2, 3)` and `f((2, 3))` alike."""
    return sizes[0] if len(sizes) == 1 and (sizes[0] is None or isinstance(sizes[0], tuple | list)) else sizes


class NdMethods:
    __slots__ = ()
    _family: ClassVar[Family]
    __array_priority__ = 1000.0  # NumPy then leaves `numpy_array + x` to x

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def reshape(self, *shape: Any, **kwargs: Any) -> Any:
        """Give the data another shape, with the codes of the `reshape` operator."""
        if shape:
            kwargs["shape"] = one_tuple(shape)
        elif not kwargs:
            raise MXNetError("reshape needs a shape.")
        return self._family["reshape"](self, **kwargs)

    def astype(self, dtype: Any, **kwargs: Any) -> Any:
        """Convert to another dtype."""
        return self._family["cast"](self, dtype=dtype, **kwargs)

    @property
    def T(self) -> Any:
        """A copy with the axes reversed."""
        return self.transpose()

    def __abs__(self) -> Any:
        return self._family["abs"](self)

    def __neg__(self) -> Any:
        return self._family["negative"](self)

    def __pos__(self) -> Any:
        return self._family["identity"](self)

    def __matmul__(self, other: Any) -> Any:
        return self._family["_npi_matmul"](self, self._family.convert(other))


class NpMethods:
    """Where NumPy's methods differ from those."""

    __slots__ = ()
    _family: ClassVar[Family]

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        """Return a copy with another shape, in which one size may be -1."""
        return self._family["_np_reshape"](self, newshape=one_tuple(shape), order=order)

    def flatten(self, order: str = "C") -> Any:
        """Return a copy with one axis."""
        return self.reshape(-1, order=order)

    def transpose(self, *axes: Any) -> Any:
        """Return a copy with the axes permuted, or by default reversed."""
        return self._family["_np_transpose"](self, axes=one_tuple(axes) or None)
