"""How each primitive reads in ONNX. One that is not here goes by its decomposition."""

import math
from typing import Any

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._compiler.graph import Graph
from gluonic._operators.arranging import clamped, is_within, positions
from gluonic._primitives import Geometry, Node, Primitive, Shape, Type, Value, f
from gluonic._primitives.greedy import suppress
from gluonic._primitives.normalization import layer_norm
from gluonic._primitives.ordering import order, running_sum
from gluonic._primitives.resampling import tap_dots, tap_spread, tap_sum
from gluonic._primitives.steering import partition, unstack
from gluonic._primitives.variates import all_hold
from gluonic.onnx._export.elementwise import computable
from gluonic.onnx._export.fragment import Fragment, Unconvertible, integers, lowers, uniform_value, unstretched

_FAR = np.iinfo(np.int64).max  # a slice's bound that lies past any end


@Primitive
def _mean(x: Value, *, axes: Shape) -> Type:
    return p.REDUCTIONS["sum"].type_rule(x, axes=axes)


def with_wholes(values: list[Value]) -> list[Value]:
    """Put together what ONNX has one node for: a product with its bias, and a sum with the division by its count."""

    def rule(node: Node, new: dict[Value, Value]) -> bool:
        source, function = node.inputs[0].node, node.attrs["function"]
        if source is None or len(node.inputs) != 2:
            return False
        inputs, term, shape = [new[x] for x in source.inputs], new[node.inputs[1]], node.outputs[0].shape
        if function == "add" and source.primitive in p.PRODUCTS and unstretched(term).shape == shape[-1:]:
            whole = p.with_epilogue(*inputs, unstretched(term), product=source.primitive, **source.attrs)
        elif function == "divide" and source.primitive is p.REDUCTIONS["sum"] and dtypes.is_float(term.dtype):
            if uniform_value(term) != term.dtype.type(math.prod(inputs[0].shape[i] for i in source.attrs["axes"])):
                return False
            whole = _mean(*inputs, **source.attrs)
        else:
            return False
        new[node.outputs[0]] = whole
        return True

    return Graph((), values).rewritten(rule, p.elementwise).outputs


# Sources


@lowers(p.literal)
def _literal(fragment: Fragment, out: Value, **attrs: Any) -> str:
    return fragment.name(p.known_value(out))


@lowers(p.scalar)
def _scalar(fragment: Fragment, out: Value, **attrs: Any) -> str:
    raise Unconvertible("it reads the state of gluonic's random numbers")


@lowers(p.iota)
def _iota(fragment: Fragment, out: Value, *, size: int) -> str:
    return fragment.node("Range", *(np.array(number, np.int64) for number in (0, size, 1)))


@lowers(p.uniform)
def _uniform(fragment: Fragment, out: Value, state: Value, *, shape: Shape, dtype: DType) -> str:
    return fragment.node("RandomUniformLike", p.full(shape, 0, dtype))


@lowers(p.normal)
def _normal(fragment: Fragment, out: Value, state: Value, *, shape: Shape, dtype: DType) -> str:
    return fragment.node("RandomNormalLike", p.full(shape, 0, dtype))


@lowers(all_hold)
def _all_hold(fragment: Fragment, out: Value, conditions: Value, *, failure: str) -> Value:
    return p.constant(True, dtypes.bool_)  # a model has no way to raise


# Shapes


@lowers(p.boundary, p.stop_gradient)
def _same(fragment: Fragment, out: Value, x: Value) -> Value:
    return x


@lowers(p.reshape)
def _reshape(fragment: Fragment, out: Value, x: Value, *, shape: Shape) -> str:
    if (known := p.known_value(x)) is not None:
        return fragment.name(known.reshape(shape))
    kept = next(
        (axis for axis, (a, b) in enumerate(zip(x.shape, shape, strict=False)) if a != b), min(x.ndim, out.ndim)
    )
    if kept and len(shape) == 2:
        return fragment.node("Flatten", x, axis=1)
    return fragment.node("Reshape", x, integers((0,) * kept + shape[kept:]))


@lowers(p.transpose)
def _transpose(fragment: Fragment, out: Value, x: Value, *, axes: Shape) -> str:
    return fragment.node("Transpose", x, perm=axes)


@lowers(p.broadcast)
def _broadcast(fragment: Fragment, out: Value, x: Value, *, shape: Shape) -> str:
    return fragment.node("Expand", unstretched(x), integers(shape))


def _places(shape: Shape, shift: tuple[Value, ...], **window: Shape) -> Value:
    """Return the row-major places of a window's elements."""
    places = p.window(p.iota(size=math.prod(shape)).reshape(*shape), **window).flatten()
    return sum((offset.astype(dtypes.int64) for offset in shift), places)


@lowers(p.window)
def _window(fragment: Fragment, out: Value, x: Value, *shift: Value, starts: Shape, sizes: Shape, steps: Shape) -> Any:
    if shift:
        places = _places(x.shape, shift, starts=starts, sizes=sizes, steps=steps)
        return p.gather(x.flatten(), places, axis=0).reshape(*sizes)
    cuts = []
    for axis, (length, start, size, step) in enumerate(zip(x.shape, starts, sizes, steps, strict=True)):
        if size != length or step != 1:
            end = start + size * step
            cuts.append((start, _FAR if end >= length else -_FAR if end < 0 else end, axis, step))
    return fragment.node("Slice", x, *map(integers, zip(*cuts, strict=True)))


@lowers(p.update_window)
def _update_window(
    fragment: Fragment, out: Value, base: Value, update: Value, *shift: Value, starts: Shape, steps: Shape
) -> Any:
    if not update.size:
        return base
    filling = uniform_value(base)
    if filling is not None and base.ndim and not shift and set(steps) == {1} and computable(base.dtype) == base.dtype:
        ends = (whole - start - size for whole, start, size in zip(base.shape, starts, update.shape, strict=True))
        return fragment.node("Pad", update, integers((*starts, *ends)), filling)
    places = _places(base.shape, shift, starts=starts, sizes=update.shape, steps=steps)
    return p.scatter_set(base.flatten(), update.flatten(), places, axis=0).reshape(*base.shape)


@lowers(p.concatenate)
def _concatenate(fragment: Fragment, out: Value, *parts: Value, axis: int) -> Any:
    first, *others = [part for part in parts if part.shape[axis]] or parts[:1]
    return fragment.node("Concat", first, *others, axis=axis) if others else first


@lowers(partition)
def _partition(fragment: Fragment, out: Value, x: Value, *, axis: int, sizes: Shape) -> Any:
    return fragment.nodes(len(sizes), "Split", x, integers(sizes), axis=axis) if sizes[1:] else x


# Reductions and indices


def _lower_reduction(primitive: Primitive, op: str) -> None:
    @lowers(primitive)
    def rule(fragment: Fragment, out: Value, x: Value, *, axes: Shape) -> Any:
        if x.dtype != computable(x.dtype):
            return primitive(x.astype(computable(x.dtype)), axes=axes).astype(out.dtype)
        if op == "ReduceSum":
            return fragment.node(op, x, integers(axes))
        if op.startswith("Reduce"):
            return fragment.node(op, x, axes=axes)
        if len(axes) == 1:
            return fragment.node(op, x, axis=axes[0])
        rows = x.transpose(*(axis for axis in range(x.ndim) if axis not in axes), *axes).as_matrix(x.ndim - len(axes))
        return primitive(rows, axes=(1,)).reshape(*out.shape)


for _kind in ("sum", "prod", "max", "min"):
    _lower_reduction(p.REDUCTIONS[_kind], f"Reduce{_kind.capitalize()}")
_lower_reduction(_mean, "ReduceMean")
_lower_reduction(p.REDUCTIONS["argmax"], "ArgMax")
_lower_reduction(p.REDUCTIONS["argmin"], "ArgMin")


@lowers(p.REDUCTIONS["any"])
def _any(fragment: Fragment, out: Value, x: Value, *, axes: Shape) -> Value:
    return f.greater(p.reduce("sum", f.not_equal(x, 0).astype(dtypes.int64), axes), 0).astype(out.dtype)


@lowers(p.REDUCTIONS["all"])
def _all(fragment: Fragment, out: Value, x: Value, *, axes: Shape) -> Value:
    return f.equal(p.reduce("sum", f.equal(x, 0).astype(dtypes.int64), axes), 0).astype(out.dtype)


@lowers(running_sum)
def _running_sum(fragment: Fragment, out: Value, x: Value, *, axis: int, in_float16: bool = False) -> Value:
    wide = x.astype(computable(x.dtype))
    return fragment.value(fragment.node("CumSum", wide, np.array(axis, np.int64)), wide.type).astype(out.dtype)


@lowers(order)
def _order(fragment: Fragment, out: Value, x: Value, *, k: int, descending: bool) -> str:
    return fragment.nodes(2, "TopK", x.astype(computable(x.dtype)), integers([k]), largest=int(descending))[1]


@lowers(p.gather)
def _gather(fragment: Fragment, out: Value, x: Value, indices: Value, *, axis: int, failure: str | None = None) -> str:
    return fragment.node("Gather", x, indices.flatten(), axis=axis)


@lowers(p.scatter_set)
def _scatter(
    fragment: Fragment, out: Value, base: Value, updates: Value, indices: Value, *, axis: int, **how: Any
) -> Value:
    base, updates = base.move_axis(axis, 0), updates.move_axis(axis, 0)
    name = fragment.node("ScatterND", base, indices.reshape(indices.size, 1), updates)
    return fragment.value(name, base.type).move_axis(0, axis)


@lowers(p.scatter_add)
def _scatter_add(fragment: Fragment, out: Value, updates: Value, indices: Value, *, axis: int, **how: Any) -> str:
    # ONNX Runtime's ScatterND shares its indices among threads, which race where one occurs twice.
    places = indices.reshape(*p.with_size((1,) * out.ndim, axis, indices.size)).broadcast_to(updates.shape)
    return fragment.node(
        "ScatterElements", p.full(out.shape, 0, out.dtype), places, updates, axis=axis, reduction="add"
    )


def _taps(x: Value, indices: Value) -> Value:
    """Return `x[:, indices]`, with zeros for the indices that are out of range."""
    outer, size, inner = x.shape
    taps = p.gather(x, clamped(indices, 0, size - 1).flatten(), axis=1).reshape(outer, *indices.shape, inner)
    return f.where(is_within(indices, 0, size).reshape(*indices.shape, 1), taps, 0)


@lowers(tap_sum)
def _tap_sum(fragment: Fragment, out: Value, x: Value, weights: Value, indices: Value) -> Value:
    return p.reduce("sum", _taps(x, indices) * weights.reshape(*indices.shape, 1), (2,)).reshape(*out.shape)


@lowers(tap_dots)
def _tap_dots(fragment: Fragment, out: Value, x: Value, rows: Value, indices: Value) -> Value:
    products = _taps(x, indices) * rows.reshape(*rows.shape[:2], 1, rows.shape[2])
    return p.reduce("sum", products, (0, 3)).reshape(*out.shape)


@lowers(tap_spread)
def _tap_spread(fragment: Fragment, out: Value, rows: Value, weights: Value, indices: Value, *, size: int) -> Value:
    outer, count, inner = rows.shape
    shares = f.where(is_within(indices, 0, size), weights, 0).reshape(*indices.shape, 1)
    terms = (rows.reshape(outer, count, 1, inner) * shares).reshape(outer, indices.size, inner)
    return p.scatter_add(terms, clamped(indices, 0, size - 1).flatten(), axis=1, size=size)


@lowers(suppress)
def _suppress(
    fragment: Fragment, out: Value, corners: Value, classes: Value, eligible: Value, *, threshold: float, limit: int
) -> Value:
    """ONNX wants a score for each class and box, so a box scores its rank in its own class, and -1 in the others."""
    batch, count = eligible.shape
    left, top, right, bottom = (side.reshape(batch, count, 1) for side in unstack(corners.astype(dtypes.float32), 2))
    boxes = p.concatenate(left, top, f.maximum(left, right), f.maximum(top, bottom), axis=2)  # none turned inside out
    present = fragment.node("Unsqueeze", fragment.node("Unique", classes.flatten()), integers([1]))
    is_own = fragment.node("Equal", classes.reshape(batch, 1, count), present)
    ranks = f.where(eligible, count - positions(count, dtypes.float32), -1).reshape(batch, 1, count)
    scores = fragment.node("Where", is_own, ranks, np.array(-1, np.float32))
    thresholds = (np.array([number], np.float32) for number in (min(max(threshold, 0), 1), 0))
    chosen = fragment.node("NonMaxSuppression", boxes, scores, integers([count]), *thresholds)  # sample, class, box
    places = fragment.node("Gather", chosen, integers([0, 2]), axis=1)
    ones = fragment.node("Expand", np.array(1, np.int64), fragment.node("Shape", chosen, end=1))
    kept = fragment.value(fragment.node("ScatterND", p.full(out.shape, 0, dtypes.int64), places, ones), classes.type)
    return f.logical_and(kept, f.less_equal(running_sum(kept, axis=1), limit).astype(kept.dtype) if limit > 0 else kept)


# Layers


@lowers(p.with_epilogue)
def _biased(fragment: Fragment, out: Value, *inputs: Value, product: Primitive, **attrs: Any) -> Any:
    rules = {p.matmul: _matmul, p.convolution: _convolution, p.convolution_data_gradient: _deconvolution}
    return rules[product](fragment, out, *inputs, **attrs)


@lowers(p.matmul)
def _matmul(fragment: Fragment, out: Value, a: Value, b: Value, *bias: Value) -> Any:
    if a.ndim == 2 and dtypes.is_float(a.dtype) and (bias or b.made_by(p.transpose)):
        is_transposed = b.made_by(p.transpose) is not None
        return fragment.node("Gemm", a, b.T if is_transposed else b, *bias, transB=int(is_transposed))
    return sum(bias, fragment.value(fragment.node("MatMul", a, b), out.type))


def _channels_first(fragment: Fragment, out: Value, op: str, x: Value, *others: Any, **attrs: Any) -> Value:
    """Apply an ONNX layer to a channels-last value. In a channels-first network, both transposes cancel."""
    name = fragment.node(op, x.move_axis(-1, 1), *others, **attrs)
    return fragment.value(name, out.move_axis(-1, 1).type).move_axis(1, -1)


def _spare(geometry: Geometry) -> list[int]:
    """Return how many positions of the padded input lie beyond the last window. Fewer than 0 mean that it overhangs."""
    return [n + 2 * pad - ((count - 1) * s + (k - 1) * d + 1) for n, count, k, s, pad, d in zip(*geometry, strict=True)]


def _filter_attributes(geometry: Geometry, groups: int) -> dict[str, Any]:
    _, _, kernel, stride, pad, dilation = geometry
    return {"kernel_shape": kernel, "strides": stride, "pads": pad * 2, "dilations": dilation, "group": groups}


@lowers(p.convolution)
def _convolution(fragment: Fragment, out: Value, *inputs: Value, geometry: Geometry, groups: int) -> Value:
    return _channels_first(fragment, out, "Conv", *inputs, **_filter_attributes(geometry, groups))


@lowers(p.convolution_data_gradient)
def _deconvolution(fragment: Fragment, out: Value, *inputs: Value, geometry: Geometry, groups: int) -> Value:
    attrs = _filter_attributes(geometry, groups)
    return _channels_first(fragment, out, "ConvTranspose", *inputs, output_padding=_spare(geometry), **attrs)


def _pooled(fragment: Fragment, out: Value, op: str, x: Value, geometry: Geometry, filling: float) -> Value:
    """Pool with the padding spelled out, which serves for any geometry."""
    ends = (max(pad - spare, 0) for pad, spare in zip(geometry.pad, _spare(geometry), strict=True))
    pads = integers((0, 0, *geometry.pad, 0, 0, *ends))
    padded = fragment.node("Pad", x.move_axis(-1, 1), pads, np.array(filling, x.dtype))
    name = fragment.node(op, padded, kernel_shape=geometry.kernel, strides=geometry.stride)
    return fragment.value(name, out.move_axis(-1, 1).type).move_axis(1, -1)


@lowers(p.max_pool)
def _max_pool(fragment: Fragment, out: Value, x: Value, *, geometry: Geometry) -> Value:
    return _pooled(fragment, out, "MaxPool", x, geometry, float(np.finfo(x.dtype).min))


@lowers(p.sum_pool)
def _sum_pool(fragment: Fragment, out: Value, x: Value, *, geometry: Geometry) -> Value:
    return _pooled(fragment, out, "AveragePool", x, geometry, 0) * math.prod(geometry.kernel)


@lowers(p.fixed_norm)
def _fixed_norm(
    fragment: Fragment, out: Value, x: Value, center: Value, variance: Value, gamma: Value, beta: Value, *, eps: float
) -> Value:
    if x.ndim < 2:  # ONNX wants a batch axis
        return p.fixed_norm(x.reshape(1, x.size), center, variance, gamma, beta, eps=eps).flatten()
    scale = gamma if (fixed := uniform_value(gamma)) is None else np.full(gamma.shape, fixed)
    return _channels_first(fragment, out, "BatchNormalization", x, scale, beta, center, variance, epsilon=float(eps))


@lowers(layer_norm)
def _layer_norm(fragment: Fragment, out: Value, *inputs: Value, eps: float) -> str:
    return fragment.node("LayerNormalization", *inputs, epsilon=float(eps))


@lowers(p.softmax)
def _softmax(fragment: Fragment, out: Value, x: Value, *, log: bool) -> Value:
    transpose = x.made_by(p.transpose)
    source, axes = (transpose.inputs[0], transpose.attrs["axes"]) if transpose else (x, range(x.ndim))
    name = fragment.node("LogSoftmax" if log else "Softmax", source, axis=axes[-1])
    return fragment.value(name, source.type).transpose(*axes)
