"""Rules for the operators that make, rearrange and index tensors."""

import itertools
import math
from typing import Any

import numpy as np

from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic.onnx._import.building import RULES, Builder, Rule, Tensor, converts, supported
from gluonic.onnx._import.sizes import Formula, formula, has_formulas
from gluonic.symbol.symbol import Symbol

_FAR = 2**31 - 1  # exporters write this, or more, for a slice without an end

RULES.update(
    Identity=lambda b, x: x,
    Shape=lambda b, x, *, start=0, end=None: np.array(b.shape(x)[start:end], object),
    Size=lambda b, x: np.array(math.prod(b.shape(x)), object),
    Concat=lambda b, *parts, axis=1: b("Concat", *parts, dim=axis),
    Transpose=lambda b, x, *, perm=(): b("transpose", x, axes=tuple(perm)),
    Squeeze=lambda b, x, axes=None: b("_np_squeeze", x, axis=tuple(b.numbers(axes, "axes", ())) or None),
    Tile=lambda b, x, repeats: b("_npi_tile", x, reps=tuple(b.numbers(repeats, "repeats"))),
    Trilu=lambda b, x, k=None, *, upper=1: b("_npi_triu" if upper else "_npi_tril", x, k=b.number(k, "k", 0)),
    SpaceToDepth=lambda b, x, *, blocksize: b("space_to_depth", x, block_size=blocksize),
    NonZero=lambda b, x: b("transpose", b("_npx_nonzero", x)),
)


@converts("Constant")
def _constant(b: Builder, **given: Any) -> Any:
    ((kind, value),) = given.items()
    supported(kind == "value" or kind.startswith(("value_float", "value_int")), f"a {kind}")
    return value if kind == "value" else np.array(value, np.float32 if "float" in kind else np.int64)


@converts("ConstantOfShape")
def _constant_of_shape(b: Builder, shape: Tensor, *, value: Any = None) -> Symbol:
    value = np.zeros((), np.float32) if value is None else value
    return b.full(b.numbers(shape, "shape"), value.item(), value.dtype)


@converts("Range")
def _range(b: Builder, start: Tensor, limit: Tensor, delta: Tensor) -> Symbol:
    first, end, step = (b.number(x, "bounds") for x in (start, limit, delta))
    return b("_arange", start=first, stop=end, step=step, dtype=start.dtype)


@converts("EyeLike")
def _eye_like(b: Builder, x: Tensor, *, k: int = 0, dtype: DType | None = None) -> Symbol:
    rows, columns = b.shape(x)
    return b("_npi_eye", N=rows, M=columns, k=k, dtype=dtype or x.dtype)


def _drawn(b: Builder, op: str, shape: Any, dtype: DType = dtypes.float32, seed: Any = None, **law: float) -> Symbol:
    supported(seed is None, "a seed")
    return b(op, shape=tuple(shape), dtype=dtype, **law)


def _like(op: str) -> Rule:
    return lambda b, x, **attrs: RULES[op](b, **{"shape": b.shape(x), "dtype": x.dtype, **attrs})


RULES.update(
    RandomUniform=lambda b, **attrs: _drawn(b, "_random_uniform", **attrs),
    RandomNormal=lambda b, *, mean=0.0, **attrs: _drawn(b, "_random_normal", loc=mean, **attrs),
    RandomUniformLike=_like("RandomUniform"),
    RandomNormalLike=_like("RandomNormal"),
)


@converts("Reshape")
def _reshape(b: Builder, x: Tensor, shape: Any, *, allowzero: int = 0) -> Symbol:
    sizes = list(b.numbers(shape, "shape"))
    if not sizes or (allowzero and 0 in sizes):
        return b("_np_reshape", x, newshape=tuple(sizes))
    sizes = [0 if size == b.size(x, axis) else size for axis, size in enumerate(sizes)]  # MXNet's codes, where they do
    if sum(isinstance(size, Formula) or size == -1 for size in sizes) == 1:
        sizes = [-1 if isinstance(size, Formula) else size for size in sizes]
    return b("Reshape", x, shape=tuple(sizes))


@converts("Flatten")
def _flatten(b: Builder, x: Tensor, *, axis: int = 1) -> Symbol:
    if axis == 1:
        return b("Flatten", x)
    sizes = b.shape(x)
    return b("_np_reshape", x, newshape=(math.prod(sizes[:axis]), math.prod(sizes[axis:])))


@converts("Unsqueeze")
def _unsqueeze(b: Builder, x: Any, axes: Any) -> Symbol:
    places = b.numbers(axes, "axes")
    for axis in places if len(places) == 1 else sorted(axis % (x.rank + len(places)) for axis in places):
        x = b("expand_dims", x, axis=axis)
    return x


@converts("Expand")
def _expand(b: Builder, x: Tensor, shape: Tensor) -> Symbol:
    pairs = itertools.zip_longest(b.shape(x)[::-1], b.numbers(shape, "shape")[::-1], fillvalue=1)
    sizes = [formula("where", formula("equal", old, 1), new, old) for old, new in pairs]
    return b("_npi_broadcast_to", x, shape=tuple(sizes[::-1]))


def sliced(b: Builder, x: Any, cuts: dict[int, tuple[Any, Any, Any]]) -> Symbol:
    """Return `x` with a start, an end and a step on some axes."""
    begin, end, step = zip(*(cuts.get(axis, (None,) * 3) for axis in range(max(cuts) + 1)), strict=True)
    return b("slice", x, begin=begin, end=end, step=step)


@converts("Slice")
def _slice(b: Builder, x: Tensor, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    starts, ends = b.numbers(starts, "starts"), b.numbers(ends, "ends")
    axes = [axis % x.rank if axis < 0 else axis for axis in b.numbers(axes, "axes", range(len(starts)))]
    steps = b.numbers(steps, "steps", [1] * len(starts))
    ends = [
        None if isinstance(end, int) and isinstance(step, int) and end * step >= _FAR else end
        for end, step in zip(ends, steps, strict=True)
    ]
    return sliced(b, x, dict(zip(axes, zip(starts, ends, steps, strict=True), strict=True))) if axes else x


@converts("Split")
def _split(b: Builder, x: Tensor, split: Any = None, *, axis: int = 0, num_outputs: int | None = None) -> list[Symbol]:
    sizes = b.numbers(split, "split") or [formula("ceil", b.shape(x)[axis] / b.outputs)] * b.outputs
    bounds = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [sliced(b, x, {axis % x.rank: (start, end, None)}) for start, end in bounds]


def padded(b: Builder, x: Any, befores: Any, afters: Any, mode: str = "constant", value: Any = 0) -> Any:
    widths = tuple(width for pair in zip(befores, afters, strict=True) for width in pair)
    return b("Pad", x, mode=mode, pad_width=widths, constant_value=value) if any(widths) else x


@converts("Pad")
def _pad(
    b: Builder, x: Tensor, pads: Any, value: Any = None, axes: Tensor | None = None, *, mode: str = "constant"
) -> Any:
    widths, places = b.numbers(pads, "pads"), [axis % x.rank for axis in b.numbers(axes, "axes", range(x.rank))]
    pairs = dict(zip(places, zip(widths, widths[len(places) :], strict=False), strict=True))
    befores, afters = ([formula("max", pairs.get(axis, (0, 0))[side], 0) for axis in range(x.rank)] for side in (0, 1))
    shrinking = {axis: pair for axis, pair in pairs.items() if has_formulas(pair) or min(pair) < 0}

    def cropped(v: Any) -> Any:
        cuts = {
            axis: (formula("max", 0 - before, 0), b.size(v, axis) + formula("min", after, 0), None)
            for axis, (before, after) in shrinking.items()
        }
        return sliced(b, v, cuts) if cuts else v

    if mode == "wrap":
        return b("_npi_pad", cropped(x), pad_width=tuple(zip(befores, afters, strict=True)), mode=mode)
    if mode != "constant":
        return padded(b, cropped(x), befores, afters, mode)
    if not isinstance(value, Tensor) or value.host is not None:
        return cropped(padded(b, x, befores, afters, mode, b.number(value, "value", 0)))
    is_inside = padded(b, b("ones_like", x), befores, afters)
    return cropped(b("_npi_where", is_inside, padded(b, x, befores, afters), value))


@converts("DepthToSpace")
def _depth_to_space(b: Builder, x: Any, *, blocksize: int, mode: str = "DCR") -> Symbol:
    if mode == "CRD":
        blocks = b("Reshape", x, shape=(0, -4, -1, blocksize**2, 0, 0))
        x = b("Reshape", b("SwapAxis", blocks, dim1=1, dim2=2), shape=(0, -3, 0, 0))
    return b("depth_to_space", x, block_size=blocksize)


@converts("Gather")
def _gather(b: Builder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Symbol:
    return b("take", x, indices, axis=axis, mode="wrap")


def _coordinates(b: Builder, x: Tensor, indices: Tensor, axis: int) -> Symbol:
    """Return, along a new first axis, the place in `x` that each index of GatherElements stands for."""
    own = b("_npi_mod_scalar", b.cast(indices, dtypes.int64), scalar=b.shape(x)[axis])
    others = [b.positions(size, x.rank, place) for place, size in enumerate(b.shape(indices))]
    return b("stack", *(own if i == axis % x.rank else b("broadcast_like", others[i], own) for i in range(x.rank)))


@converts("GatherElements")
def _gather_elements(b: Builder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Symbol:
    return b("gather_nd", x, _coordinates(b, x, indices, axis))


def _scattered(b: Builder, x: Tensor, coordinates: Symbol, updates: Tensor, reduction: str) -> Symbol:
    supported(reduction in ("none", "add"), f"the reduction {reduction!r}")
    shape = tuple(b.shape(x))
    if reduction == "add":
        return b("elemwise_add", x, b("_backward_gather_nd", updates, coordinates, shape=shape))
    return b("_scatter_set_nd", x, updates, coordinates, shape=shape)


@converts("Scatter ScatterElements")
def _scatter_elements(
    b: Builder, x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Symbol:
    return _scattered(b, x, _coordinates(b, x, indices, axis), updates, reduction)


def _last_axis_first(b: Builder, indices: Tensor) -> Symbol:
    return b("transpose", indices, axes=(indices.rank - 1, *range(indices.rank - 1)))


@converts("GatherND")
def _gather_nd(b: Builder, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Symbol:
    coordinates = _last_axis_first(b, indices)
    if batch_dims:
        like = b("slice_axis", coordinates, axis=0, begin=0, end=1)
        samples = (b.positions(size, indices.rank, 1 + i) for i, size in enumerate(b.shape(indices)[:batch_dims]))
        coordinates = b("Concat", *(b("broadcast_like", each, like) for each in samples), coordinates, dim=0)
    return b("gather_nd", x, coordinates)


@converts("ScatterND")
def _scatter_nd(b: Builder, x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Symbol:
    return _scattered(b, x, _last_axis_first(b, indices), updates, reduction)


@converts("OneHot")
def _one_hot(b: Builder, indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Symbol:
    count, rank = formula("trunc", b.number(depth, "depth")), indices.rank + 1
    places = b("expand_dims", b.cast(indices, dtypes.int64), axis=axis % rank)
    classes = b.positions(count, rank, axis)
    is_on = b(
        "_npi_logical_or", *(b("_npi_equal", places, x) for x in (classes, b("_minus_scalar", classes, scalar=count)))
    )
    return b("take", values, b.cast(is_on, dtypes.int64))


@converts("Compress")
def _compress(b: Builder, x: Tensor, condition: Tensor, *, axis: int | None = None) -> Symbol:
    places = b("_np_reshape", b("_npx_nonzero", condition), newshape=(-1,))
    return b("take", b("Reshape", x, shape=(-1,)) if axis is None else x, places, axis=axis or 0)


@converts("Unique")
def _unique(b: Builder, x: Tensor, *, axis: int | None = None, sorted: int = 1) -> list[Symbol]:
    supported(sorted, "sorted=0")
    return list(b("_npi_unique", x, return_index=True, return_inverse=True, return_counts=True, axis=axis))


@converts("ReverseSequence")
def _reverse_sequence(b: Builder, x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Symbol:
    turned = b("SequenceReverse", b("SwapAxis", x, dim1=0, dim2=time_axis), lengths, use_sequence_length=True)
    return b("SwapAxis", turned, dim1=0, dim2=time_axis)
