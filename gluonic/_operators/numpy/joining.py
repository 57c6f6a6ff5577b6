"""Functions of `np` that join arrays and split them."""

from collections.abc import Callable, Iterable
from typing import Any

from gluonic._ext.modes import api_level
from gluonic._operators.binary import is_number
from gluonic._operators.binding import Family
from gluonic._operators.helpers import one_axis
from gluonic._operators.numpy.calling import each_output, on_host, require_value
from gluonic._operators.numpy.shapes import with_rank
from gluonic._operators.rearranging import part_names, split_at
from gluonic._operators.registry import front_end, operator
from gluonic._operators.shapes import concat
from gluonic._primitives import Shape, Value


def _converted(family: Family, arrays: Iterable[Any], caller: str) -> list[Any]:
    converted = [family.convert(array) for array in arrays]
    require_value(converted, f"{caller} needs at least one array.")
    return converted


@operator("_npi_concatenate", precision="widest")
def joined(*data: Value, axis: int | None = 0, dim: int | None = None, num_args: int | None = None) -> Value:
    """Join arrays along `axis`, which is also spelled `dim`, or for None, all their elements."""
    return concat(*data, dim=axis if dim is None else dim, num_args=num_args)


@front_end("np.concatenate", "np.concat")
def concatenate(family: Family, seq: Any, axis: int | None = 0, out: Any = None) -> Any:
    """Join arrays along an axis, or for None, all their elements."""
    arrays = _converted(family, seq, "concatenate")
    if api_level() == 2:  # each MXNet reads only its own spelling
        return family["Concat"](*arrays, dim=axis, out=out)
    return family["_npi_concatenate"](*arrays, axis=axis, out=out)


@front_end("np.append")
def append(family: Family, arr: Any, values: Any, axis: int | None = None) -> Any:
    """Join `values` to the end of `arr`: along an axis, or by default as vectors."""
    return concatenate(family, (arr, values), axis)


@front_end("np.stack")
def stack(family: Family, arrays: Any, axis: int = 0, out: Any = None) -> Any:
    """Join arrays of one shape along a new axis."""
    return family["_npi_stack"](*_converted(family, arrays, "stack"), axis=axis, out=out)


def _stacking(*names: str) -> Callable[[Callable[..., Value]], None]:
    """Register an operator on any number of arrays, and the functions that take a sequence of them."""

    def register(body: Callable[..., Value]) -> None:
        def function(family: Family, arrays: Any = (), out: Any = None, *, tup: Any = None) -> Any:
            return family[f"_npi_{names[0]}"](*_converted(family, arrays if tup is None else tup, names[0]), out=out)

        function.__name__, function.__qualname__, function.__doc__ = names[0], names[0], body.__doc__
        operator(f"_npi_{names[0]}", precision="widest")(body)
        front_end(*(f"np.{name}" for name in names))(function)

    return register


@_stacking("vstack", "row_stack")
def _vstack(*data: Value, num_args: int | None = None) -> Value:
    """Join arrays along the first axis. A vector counts as a row."""
    return concat(*(with_rank(array, 2) for array in data), dim=0, num_args=num_args)


@_stacking("hstack")
def _hstack(*data: Value, num_args: int | None = None, dim: int | None = None) -> Value:
    """Join arrays along the second axis, and vectors end to end. `dim`, which files may hold, does not decide that."""
    return concat(*(with_rank(array, 1) for array in data), dim=int(data[0].ndim > 1), num_args=num_args)


@_stacking("dstack")
def _dstack(*data: Value, num_args: int | None = None, dim: int | None = None) -> Value:
    """Join arrays along the third axis. `dim`, which files may hold, does not decide that."""
    return concat(*(with_rank(array, 3) for array in data), dim=2, num_args=num_args)


@_stacking("column_stack")
def _column_stack(*data: Value, num_args: int | None = None) -> Value:
    """Join arrays along the second axis. A vector counts as a column."""
    return concat(*(x if x.ndim > 1 else x.reshape(x.size, 1) for x in data), dim=1, num_args=num_args)


@operator("_npi_split", "_npi_dsplit", outputs=part_names)
def split_equally(
    data: Value, *, indices: Shape = (), axis: int = 1, squeeze_axis: bool = False, sections: int = 0
) -> list[Value]:
    """Cut an axis into `sections` equal parts, or else into parts that start at `indices`."""
    size = data.shape[one_axis(axis, data.shape)]
    require_value(not (sections and size % sections), f"axis {axis} of {data.shape} has no {sections} equal parts.")
    return split_at(data, indices=indices, axis=axis, squeeze_axis=squeeze_axis, sections=sections)


@operator("_npi_hsplit", outputs=part_names)
def split_columns(
    data: Value, *, indices: Shape = (), axis: int = 1, squeeze_axis: bool = False, sections: int = 0
) -> list[Value]:
    """Cut the second axis, or a vector's only one, as `split` does. `axis`, which files hold, does not decide that."""
    return split_equally(data, indices=indices, axis=int(data.ndim > 1), squeeze_axis=squeeze_axis, sections=sections)


def _parts(family: Family, name: str, ary: Any, cuts: Any, axis: int) -> list[Any]:
    cuts = on_host(cuts)
    if is_number(cuts):
        require_value(cuts >= 1, f"split: the number of sections must be positive, not {cuts}.")
        return each_output(family[name](family.convert(ary), indices=(), axis=axis, sections=cuts))
    return each_output(family[name](family.convert(ary), indices=(0, *cuts), axis=axis))


@front_end("np.split")
def split(family: Family, ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    """Cut an axis into that many equal parts, or at the given indices."""
    return _parts(family, "_npi_split", ary, indices_or_sections, axis)


@front_end("np.array_split")
def array_split(family: Family, ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    """Cut an axis into that many parts, as equal as can be, or at the given indices."""
    return _parts(family, "_split_v2", ary, indices_or_sections, axis)


@front_end("np.vsplit")
def vsplit(family: Family, ary: Any, indices_or_sections: Any) -> list[Any]:
    """Split along the first of at least two axes."""
    ary = family.convert(ary)
    require_value(not getattr(ary, "_has_data", False) or ary.ndim > 1, "vsplit: the array needs at least two axes.")
    return split(family, ary, indices_or_sections, 0)


@front_end("np.hsplit")
def hsplit(family: Family, ary: Any, indices_or_sections: Any) -> list[Any]:
    """Split along the second axis, or along a vector."""
    return _parts(family, "_npi_hsplit", ary, indices_or_sections, 1)


@front_end("np.dsplit")
def dsplit(family: Family, ary: Any, indices_or_sections: Any) -> list[Any]:
    """Split along the third axis."""
    return split(family, ary, indices_or_sections, 2)
