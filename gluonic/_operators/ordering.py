"""Sorting. It is stable in both directions, and NaN counts as the largest value."""

from typing import Literal

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._operators.helpers import numbered_outputs, one_axis, require
from gluonic._operators.registry import operator
from gluonic._primitives import Value
from gluonic._primitives.ordering import order


class _Ranking:
    """The first `k` elements along an axis, or all of them. An axis of None stands for the flattened data."""

    def __init__(self, data: Value, axis: int | None, is_ascend: bool, k: int = 0) -> None:
        self._shape = data.shape
        data = data.flatten() if axis is None else data
        self._axis = one_axis(axis or 0, data.shape)
        self._lines = data.move_axis(self._axis, -1)
        rows = self._lines.as_matrix(-1)
        count, width = rows.shape
        require(k <= width, f"k is {k}, but axis {self._axis} of {data.shape} has only {width} elements.")
        self._columns = order(
            rows.astype(dtypes.working(data.dtype)), k=k if k > 0 else width, descending=not is_ascend
        )
        self._places = (self._columns + p.iota(size=count).reshape(count, 1) * width).flatten()

    def _along_axis(self, flat: Value, size: int) -> Value:
        return flat.reshape(*self._lines.shape[:-1], size).move_axis(-1, self._axis)

    def values(self) -> Value:
        return self._along_axis(p.gather(self._lines.flatten(), self._places, axis=0), self._columns.shape[1])

    def indices(self, dtype: DType) -> Value:
        width = self._lines.shape[-1]
        require(
            width - 1 <= dtypes.largest_exact_integer(dtype),
            f"{dtype} cannot hold every index of an axis of size {width}: pass dtype='int64'.",
        )
        return self._along_axis(self._columns.astype(dtype), self._columns.shape[1])

    def mask(self) -> Value:
        blank, marks = (p.full((x.size,), n, self._lines.dtype) for n, x in enumerate((self._lines, self._places)))
        marked = p.scatter_set(blank, marks, self._places, axis=0)
        return self._along_axis(marked, self._lines.shape[-1]).reshape(*self._shape)


@operator("sort", "_npi_sort")
def sort(data: Value, *, axis: int | None = -1, is_ascend: bool = True) -> Value:
    """Return the elements in order along `axis`."""
    return _Ranking(data, axis, is_ascend).values()


@operator("argsort", "_npi_argsort", precision="exact")
def argsort(data: Value, *, axis: int | None = -1, is_ascend: bool = True, dtype: DType = dtypes.float32) -> Value:
    """Return the indices that put the elements in order along `axis`."""
    return _Ranking(data, axis, is_ascend).indices(dtype)


@operator(
    "topk", "_npx_topk", outputs=lambda attrs: numbered_outputs(1 + (attrs["ret_typ"] == "both")), precision="exact"
)
def topk(
    data: Value,
    *,
    axis: int | None = -1,
    k: int = 1,
    ret_typ: Literal["indices", "value", "both", "mask"] = "indices",
    is_ascend: bool = False,
    dtype: DType = dtypes.float32,
) -> Value | list[Value]:
    """Find the `k` largest along `axis`, or with `is_ascend` the smallest. A `k` below 1 takes all.

    `ret_typ` picks their indices, their values, values and indices, or a mask of the data's shape that marks them.
    """
    ranking = _Ranking(data, axis, is_ascend, k)
    if ret_typ == "both":
        return [ranking.values(), ranking.indices(dtype)]
    if ret_typ == "indices":
        return ranking.indices(dtype)
    return ranking.values() if ret_typ == "value" else ranking.mask()
