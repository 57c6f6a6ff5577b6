"""The methods that arrays and symbols share. Most are the operators of the same name."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gluonic._base import dtypes
from gluonic._base.errors import MXNetError, MXNetNotImplementedError, MXNetValueError
from gluonic._operators.binary import is_number
from gluonic._operators.binding import Family

ND_METHODS = """
    abs arccos arccosh arcsin arcsinh arctan arctanh argmax argmax_channel argmin argsort broadcast_axes broadcast_like
    broadcast_to cbrt ceil clip cos cosh degrees depth_to_space diag exp expand_dims expm1 fix flatten flip floor log
    log10 log1p log2 log_sigmoid log_softmax max mean min mish nanprod nansum norm one_hot ones_like pad pick prod
    radians rcbrt reciprocal relu repeat reshape_like rint round rsqrt shape_array sigmoid sign sin sinh size_array
    slice slice_axis slice_like softmax softmin sort space_to_depth split split_v2 sqrt square squeeze sum swapaxes take
    tan tanh tile topk transpose trunc zeros_like
""".split()  # noqa: SIM905
_FORWARDING: list[Callable[..., Any]] = []


def one_tuple(sizes: tuple[Any, ...]) -> Any:
    """Read `f(2, 3)` and `f((2, 3))` alike."""
    if len(sizes) == 1 and getattr(sizes[0], "shape", None):
        return sizes[0].tolist()
    return sizes[0] if len(sizes) == 1 and (sizes[0] is None or isinstance(sizes[0], tuple | list | range)) else sizes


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


def is_host_data(operand: object) -> bool:
    return isinstance(operand, list | tuple | range) or (
        hasattr(operand, "__array__") and not hasattr(operand, "_family")
    )


def require_row_major(caller: str, order: str, allowed: str = "C") -> None:
    if order not in tuple(allowed):
        raise MXNetNotImplementedError(f"{caller}: order={order!r} is not available: arrays are row-major.")


def _function(name: str) -> Callable[..., Any]:
    def method(self: "NpMethods", *args: Any, **kwargs: Any) -> Any:
        return self._family.public("np", name)(self, *args, **kwargs)

    method.__name__ = name
    method.__doc__ = f"Return `np.{name}` of this array and the arguments."
    _FORWARDING.append(method)
    return method


def show_np_parameters(family: Family) -> None:
    """Once `np`'s functions are loaded, have `help` show their parameters for the methods that forward to them."""
    for method in _FORWARDING:
        vars(method)["__wrapped__"] = family.public("np", method.__name__)


def _operators(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return the methods for a Python operator with the array on its left, and on its right."""

    def applied(family: Family, *operands: Any) -> Any:
        if not all(hasattr(x, "_family") or is_number(x) or is_host_data(x) for x in operands):
            return NotImplemented
        return family.public("np", name)(*operands)

    return lambda self, other: applied(self._family, self, other), lambda self, other: applied(
        self._family, other, self
    )


class NpMethods:
    """Where NumPy's methods differ from those."""

    __slots__ = ()
    _family: ClassVar[Family]

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__ = _operators("bitwise_right_shift")
    __matmul__, __rmatmul__ = _operators("matmul")
    __divmod__, __rdivmod__ = _operators("divmod")
    __invert__, __round__, __floor__, __ceil__, __trunc__ = map(
        _function, ("invert", "round", "floor", "ceil", "trunc")
    )

    all, any, argmax, argmin, max, min = map(_function, ("all", "any", "argmax", "argmin", "max", "min"))
    sum, prod, mean, std, var, ptp = map(_function, ("sum", "prod", "mean", "std", "var", "ptp"))
    cumsum, cumprod, round, dot, trace = map(_function, ("cumsum", "cumprod", "round", "dot", "trace"))
    argsort, sort, nonzero, take, diagonal = map(_function, ("argsort", "sort", "nonzero", "take", "diagonal"))
    ravel, repeat, squeeze, swapaxes, tile = map(_function, ("ravel", "repeat", "squeeze", "swapaxes", "tile"))

    def __abs__(self) -> Any:
        return self._family["_npi_absolute"](self)

    def __neg__(self) -> Any:
        return self._family["_npi_negative"](self)

    def astype(
        self, dtype: Any, order: str | bool = "K", casting: str = "unsafe", subok: bool = True, copy: bool = True
    ) -> Any:
        """Convert to another dtype. Without `copy`, an array that has it already is returned itself."""
        order, copy = ("K", order) if isinstance(order, bool) else (order, copy)  # `nd` has `copy` in that place
        require_row_major("astype", order, "KAC")
        dtype = dtypes.as_dtype(dtype)
        if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):  # type: ignore[arg-type]
            raise TypeError(f"astype: the rule {casting!r} does not allow a cast from {self.dtype} to {dtype}.")
        if not copy and getattr(self, "_has_data", False) and self.dtype == dtype:
            return self
        return self._family["_npi_cast"](self, dtype=dtype)

    def copy(self, order: str = "C") -> Any:
        """Return a copy on the same device."""
        require_row_major("copy", order, "KAC")
        return self._family["_npi_copy"](self)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, *, a_min: Any = None, a_max: Any = None) -> Any:
        """Limit the elements to [min, max], which may also be called `a_min` and `a_max`."""
        return self._family.public("np", "clip")(self, a_min, a_max, out, min=min, max=max)

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        """Return a copy with another shape, in which one size may be -1."""
        if not shape:
            raise TypeError("reshape needs a shape.")
        return self._family["_np_reshape"](self, newshape=one_tuple(shape), order=order)

    def flatten(self, order: str = "C") -> Any:
        """Return a copy with one axis."""
        return self.reshape(-1, order=order)

    def transpose(self, *axes: Any) -> Any:
        """Return a copy with the axes permuted, or by default reversed."""
        return self._family["_np_transpose"](self, axes=one_tuple(axes) or None)

    @property
    def mT(self) -> Any:
        """A copy with the last two axes swapped."""
        if getattr(self, "_has_data", False) and self.ndim < 2:
            raise MXNetValueError(f"mT: an array of shape {self.shape} holds no matrices.")
        return self._family["_npi_swapaxes"](self, -1, -2)
