"""Sparse forms of the operators that select or join rows."""

from typing import Any

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._ext.executable import view
from gluonic._operators.attributes import Scalar
from gluonic._operators.binding import ND
from gluonic._operators.registry import labelled
from gluonic._operators.selection import within
from gluonic._operators.sparse import edge_keys
from gluonic._primitives import Shape, Value, f, sparse
from gluonic.ndarray.sparse._array import recorded, wrap
from gluonic.ndarray.sparse._dispatch import Call, check, converted, densified, is_sparse, off_tape, rule
from gluonic.ndarray.sparse._parts import Parts, Pattern, gather, grouped, positions, routine, summed_by


@rule("_sparse_retain", records=True)
def _retain(call: Call, data: Any, indices: Any) -> Any:
    if data.stype != "row_sparse":
        return None
    with off_tape(), labelled("retain"):
        keys, _ = grouped(densified(indices), data.shape[0])
        keys = keys.as_in_context(data.context)
    result = wrap(Parts(Pattern(data.stype, data.shape, keys), data._parts.at(keys)))
    return recorded(result, [data], lambda gradient: [converted(gradient, "row_sparse").retain(keys)])


@routine
def _row_numbers(indices: Value, *, size: int, wraps: bool) -> Value:
    return within(indices, size, "wrap" if wraps else "clip")


@rule("Embedding _contrib_SparseEmbedding", records=True)
def _embedding(call: Call, data: Any, weight: Any) -> Any:
    shape = weight.shape
    if shape != (call.attrs["input_dim"], call.attrs["output_dim"]):
        check(call)
    if weight.stype == "csr":
        weight = densified(weight)
    with off_tape():
        rows = _row_numbers(densified(data).as_nd_ndarray(), size=shape[0], wraps=False)
        found = weight._parts.at(rows) if is_sparse(weight) else gather(weight, rows)
    is_dense = call.operator.name == "Embedding" and not call.attrs["sparse_grad"]

    def gradients(gradient: Any) -> list[Any]:
        table = _summed_rows(densified(gradient), rows, shape)
        return [densified(table) if is_dense else table]

    return recorded(view(found, (*data.shape, shape[1])), [weight], gradients)


def _summed_rows(gradient: Any, rows: Any, shape: tuple[int, ...]) -> Any:
    """Return a row-sparse table, to whose `rows` those of the gradient are added."""
    with off_tape():
        keys, places = grouped(rows, shape[0])
        values = summed_by(view(gradient.as_nd_ndarray(), (rows.size, shape[1])), places, size=keys.size)
    table, given = wrap(Parts(Pattern("row_sparse", shape, keys), values)), gradient.shape
    return recorded(table, [gradient], lambda second: [densified(second).take(rows).reshape(given)])


@routine
def _row_ranges(keys: Value, rows: Value, *, width: int) -> list[Value]:
    """Return where each row starts among the keys, and where it would if the rows lay end to end."""
    starts = sparse.count_below(keys, rows * width)
    return [starts, sparse.offsets(sparse.count_below(keys, (rows + 1) * width) - starts)]


@routine
def _copy_rows(
    values: Value, keys: Value, rows: Value, starts: Value, offsets: Value, *, count: int, width: int
) -> list[Value]:
    places = p.iota(size=count)
    owners = sparse.count_below(offsets, places + 1) - 1
    sources = places + p.gather(starts - p.slice_along(offsets, 0, 0, rows.size), owners, axis=0)
    shifts = (owners - p.gather(rows, owners, axis=0)) * width
    return [p.gather(keys, sources, axis=0) + shifts, p.gather(values, sources, axis=0)]


def _take_rows(parts: Parts, rows: Any) -> Parts:
    keys, width = parts.pattern.keys, parts.pattern.shape[1]
    starts, offsets = _row_ranges(keys, rows, width=width)
    count = view(offsets, (1,), rows.size).item()
    keys, values = _copy_rows(parts.values, keys, rows, starts, offsets, count=count, width=width)
    return Parts(Pattern("csr", (rows.size, width), keys), values)


@rule("take")
def _take(call: Call, a: Any, indices: Any) -> Any:
    mode = call.attrs["mode"]
    if a.stype != "csr" or call.attrs["axis"] not in (0, -2) or indices.ndim != 1 or mode == "raise":
        return None
    rows = _row_numbers(densified(indices).as_nd_ndarray(), size=a.shape[0], wraps=mode == "wrap")
    return wrap(_take_rows(a._parts, rows))


@routine
def _progression(*, start: Scalar, step: int, size: int) -> Value:
    return p.iota(size=size) * step + start.astype(dtypes.int64)


@routine
def _in_columns(rows: Value, columns: Value, *, start: int, stop: int) -> list[Value]:
    """Return whether each element lies in a range of columns, and the key that it has if so."""
    return [
        f.logical_and(f.greater_equal(columns, start), f.less(columns, stop)),
        rows * (stop - start) + columns - start,
    ]


@rule("slice")
def _slice(call: Call, data: Any) -> Any:
    if data.stype != "csr":
        return None
    check(call)
    begin, end, step = (call.attrs[name] for name in ("begin", "end", "step"))
    cuts = [*map(slice, begin, end, step or (None, None)), slice(None), slice(None)]
    rows, columns = (range(size)[cut] for size, cut in zip(data.shape, cuts, strict=False))
    if columns.step != 1:
        return None
    pattern, values = _take_rows(data._parts, _progression(start=rows.start, step=rows.step, size=len(rows)))
    if len(columns) == data.shape[1]:
        return wrap(Parts(pattern, values))
    is_inside, keys = _in_columns(*pattern.coordinates, start=columns.start, stop=columns.start + len(columns))
    kept = positions(is_inside)
    return wrap(Parts(Pattern("csr", (len(rows), len(columns)), gather(keys, kept)), gather(values, kept)))


@routine
def _stored_or_absent(keys: Value, values: Value, u: Value, v: Value, *, shape: Shape) -> Value:
    wanted = edge_keys(shape, u, v)
    places = sparse.count_below(keys, wanted)
    is_stored = f.greater(sparse.count_below(keys, wanted + 1), places)
    padded = p.concatenate(values, p.constant([-1], values.dtype), axis=0)
    return p.gather(padded, f.where(is_stored, places, -1), axis=0)


@rule("_contrib_edge_id")
def _edge_id(call: Call, data: Any, u: Any, v: Any) -> Any:
    if data.stype != "csr":
        return None
    check(call)
    return _stored_or_absent(data._parts.pattern.keys, data._parts.values, densified(u), densified(v), shape=data.shape)


@rule("Concat")
def _concatenate(call: Call, *arrays: Any) -> Any:
    first = arrays[0]
    if call.attrs["dim"] not in (0, -first.ndim) or any(array.stype != first.stype for array in arrays):
        return None
    check(call)
    keys, start = [], 0
    for array in arrays:
        keys.append(array._parts.pattern.keys + start)
        start += array._parts.pattern.slots[0]
    shape = (sum(map(len, arrays)), *first.shape[1:])
    values = ND["concat"](*(array._parts.values for array in arrays), dim=0)
    return wrap(Parts(Pattern(first.stype, shape, ND["concat"](*keys, dim=0)), values))
