"""Functions of `np` that change an array's shape, or the order of its axes."""

import numbers
from typing import Any, Literal

from gluonic import _primitives as p
from gluonic._operators import shapes
from gluonic._operators.binding import Family
from gluonic._operators.helpers import distinct_axes, numbered_outputs, one_axis, require, require_count
from gluonic._operators.numpy.calling import each_output, np_operator, require_value
from gluonic._operators.registry import front_end, operator
from gluonic._primitives import Shape, Value


@np_operator("_np_reshape", functions="np.reshape")
def reshape(a: Value, *, newshape: Shape, order: Literal["C", "F", "A"] = "C") -> Value:
    """Give the data another shape, in which one size may be -1. With order 'F', the first axis runs fastest."""
    shape = shapes.with_inferred_size(newshape, a.size)
    if order == "F":
        return shapes.transpose(shapes.transpose(a).reshape(*shape[::-1]))
    return a.reshape(*shape)


@front_end("np.ravel")
def ravel(family: Family, x: Any, order: str = "C") -> Any:
    """Return the elements as a vector."""
    return family["_np_reshape"](family.convert(x), -1, "C" if order == "K" else order)


@np_operator("_np_squeeze", "_npi_squeeze", functions="np.squeeze")
def squeeze(a: Value, *, axis: Shape | None = None) -> Value:
    """Remove the given axes, which must have size 1, or all such axes."""
    return a if not a.ndim and axis in ((0,), (-1,)) else shapes.squeezed(a, axis)


@front_end("np.expand_dims")
def expand_dims(family: Family, a: Any, axis: Any) -> Any:
    """Insert an axis of size 1, or several, at the given places of the result."""
    a = family.convert(a)
    if isinstance(axis, numbers.Integral):
        return family["_npi_expand_dims"](a, axis)
    for place in sorted(distinct_axes(axis, a.shape + (1,) * len(axis))):
        a = family["_npi_expand_dims"](a, place)
    return a


@np_operator("_np_transpose", "_npi_transpose", functions="np.transpose np.permute_dims")
def transpose(a: Value, *, axes: Shape | None = None) -> Value:
    """Permute the axes, or by default reverse them."""
    return shapes.transpose(a, axes=axes or ())


@front_end("np.swapaxes")
def swapaxes(family: Family, a: Any, axis1: int, axis2: int) -> Any:
    """Exchange two axes."""
    return family["_npi_swapaxes"](family.convert(a), axis1, axis2)


@np_operator("_np_moveaxis", "_npi_moveaxis", functions="np.moveaxis")
def moveaxis(a: Value, *, source: Shape, destination: Shape) -> Value:
    """Move an axis, or several, to new places. The others keep their order."""
    require_value(len(source) == len(destination), f"source {source} and destination {destination} differ in length.")
    moved = dict(zip(distinct_axes(destination, a.shape), distinct_axes(source, a.shape), strict=True))
    others = (axis for axis in range(a.ndim) if axis not in moved.values())
    return a.transpose(*(moved[axis] if axis in moved else next(others) for axis in range(a.ndim)))


@np_operator("_npi_rollaxis", functions="np.rollaxis")
def rollaxis(a: Value, *, axis: int, start: int = 0) -> Value:
    """Move an axis to just before the one that is now at `start`."""
    require(-a.ndim <= start <= a.ndim, f"start {start} is out of range for shape {a.shape}.")
    axis, start = one_axis(axis, a.shape), start + a.ndim * (start < 0)
    return a.move_axis(axis, start - (axis < start))


@np_operator("_npi_broadcast_to", functions="np.broadcast_to")
def broadcast_to(array: Value, *, shape: Shape = ()) -> Value:
    """Stretch axes of size 1 to `shape`, in which -2 keeps an axis as it is."""
    padded = (-2,) * (len(shape) - array.ndim) + array.shape
    return array.broadcast_to(tuple(old if new == -2 else new for new, old in zip(shape, padded, strict=False)))


@front_end("np.broadcast_arrays")
def broadcast_arrays(family: Family, *args: Any) -> list[Any]:
    """Stretch the arrays to one shape."""
    arrays = [family.convert(array) for array in args]
    shape = p.broadcast_shapes(*(array.shape for array in arrays), ())
    return [family["_npi_broadcast_to"](array, shape) for array in arrays]


def with_rank(array: Value, rank: int) -> Value:
    """Add axes of size 1 as `atleast_1d`, `atleast_2d` and `atleast_3d` do."""
    if array.ndim >= rank:
        return array
    return array.reshape(*with_rank(array, 2).shape, 1) if rank == 3 else array.reshape(*(1, array.size)[-rank:])


def _at_least(rank: int) -> None:
    name = f"atleast_{rank}d"

    def body(*arys: Value, num_args: int) -> list[Value]:
        require_count("num_args", num_args, arys)
        return [with_rank(array, rank) for array in arys]

    def function(family: Family, *arys: Any) -> Any:
        results = each_output(family[f"_np_{name}"](*map(family.convert, arys), num_args=len(arys))) if arys else []
        return results[0] if len(results) == 1 else results

    body.__doc__ = function.__doc__ = f"Return each array with at least {rank} axes, adding those of size 1."
    function.__name__ = function.__qualname__ = name
    operator(f"_np_{name}", f"_npi_{name}", outputs=lambda attrs: numbered_outputs(attrs["num_args"]))(body)
    front_end(f"np.{name}")(function)


for _rank in (1, 2, 3):
    _at_least(_rank)
