"""The products of multi-head attention: on interleaved projections, and within sliding windows."""

import math

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._operators.arranging import is_within, positions, sizes_of
from gluonic._operators.attributes import Count
from gluonic._operators.helpers import in_floats, require
from gluonic._operators.registry import operator
from gluonic._primitives import Shape, Value, f
from gluonic._primitives.resampling import tap_dots, tap_sum
from gluonic._primitives.steering import unstack


@operator("_contrib_div_sqrt_dim")
def div_sqrt_dim(data: Value) -> Value:
    """Divide by the square root of the last axis's size."""
    require(data.ndim, "data must have at least one axis.")
    dtype, (x,) = in_floats(data)
    return (x / math.sqrt(x.shape[-1])).astype(dtype)


def _by_head(projections: Value, name: str, heads: int, kinds: int) -> list[Value]:
    """Separate `kinds` projections, interleaved by head, into arrays of (batch * heads, time, units)."""
    steps, batch, width = sizes_of(projections, name, "time", "batch", "features")
    require(width % (heads * kinds) == 0, f"{name} has {width} features, which {kinds} x {heads} heads do not divide.")
    parts = unstack(projections.reshape(steps, batch * heads, kinds, width // (heads * kinds)), 2)
    return [part.move_axis(0, 1) for part in parts]


def _attended(projections: Value, name: str, attention: Value, heads: int, kinds: int) -> Value:
    dtype, (projections, attention) = in_floats(projections, attention)
    values = _by_head(projections, name, heads, kinds)[-1]
    steps = sizes_of(attention, "attention", values.shape[0], "queries", values.shape[1])[1]
    return (
        (attention @ values).move_axis(1, 0).reshape(steps, projections.shape[1], heads * values.shape[2]).astype(dtype)
    )


@operator("_contrib_interleaved_matmul_selfatt_qk", "_npx_interleaved_matmul_selfatt_qk", precision="low")
def self_attention_scores(queries_keys_values: Value, *, heads: Count) -> Value:
    """Return scaled scores of (batch * heads, time, time), from projections of (time, batch, heads * 3 * units)."""
    dtype, (x,) = in_floats(queries_keys_values)
    queries, keys, _ = _by_head(x, "queries_keys_values", heads, 3)
    return (div_sqrt_dim(queries) @ keys.T).astype(dtype)


@operator("_contrib_interleaved_matmul_selfatt_valatt", "_npx_interleaved_matmul_selfatt_valatt", precision="low")
def self_attention_context(queries_keys_values: Value, attention: Value, *, heads: Count) -> Value:
    """Weigh the values among projections of (time, batch, heads * 3 * units), giving (time, batch, heads * units)."""
    return _attended(queries_keys_values, "queries_keys_values", attention, heads, 3)


@operator("_contrib_interleaved_matmul_encdec_qk", "_npx_interleaved_matmul_encdec_qk", precision="low")
def cross_attention_scores(queries: Value, keys_values: Value, *, heads: Count) -> Value:
    """Return scaled scores of queries against the keys among projections of (time, batch, heads * 2 * units)."""
    _, batch, width = sizes_of(queries, "queries", "time", "batch", "features")
    sizes_of(keys_values, "keys_values", "time", batch, 2 * width)
    dtype, (queries, keys_values) = in_floats(queries, keys_values)
    keys, _ = _by_head(keys_values, "keys_values", heads, 2)
    return (div_sqrt_dim(*_by_head(queries, "queries", heads, 1)) @ keys.T).astype(dtype)


@operator("_contrib_interleaved_matmul_encdec_valatt", "_npx_interleaved_matmul_encdec_valatt", precision="low")
def cross_attention_context(keys_values: Value, attention: Value, *, heads: Count) -> Value:
    """Weigh the values among projections of (time, batch, heads * 2 * units), for each query and head."""
    return _attended(keys_values, "keys_values", attention, heads, 2)


def _window_times(shape: Shape, dilation: Value, w: int, symmetric: bool) -> Value:
    """Return the times that each query attends to, as (time, heads, window)."""
    require(w >= 0, f"w must not be negative, but is {w}.")
    dilation.expect_shape(shape[2:3], "dilation", "there is one for each head.")
    distances = (p.iota(size=w * (1 + symmetric) + 1) - w) * dilation.astype(dtypes.int64).as_matrix(1)
    return positions(shape[1], dtypes.int64, 2) + distances


def _window_rows(shape: Shape, times: Value) -> Value:
    batch, steps, heads, _ = shape
    rows = (positions(batch, dtypes.int64, 3) * steps + times) * heads + positions(heads, dtypes.int64, 1)
    return f.where(is_within(times, 0, steps), rows, -1).as_matrix(-1)


def _as_rows(x: Value) -> Value:
    return x.reshape(1, *x.as_matrix(-1).shape)


@operator("_contrib_sldwin_atten_score", "_npx_sldwin_atten_score", precision="float32")
def sliding_window_scores(query: Value, key: Value, dilation: Value, *, w: int, symmetric: bool) -> Value:
    """Score each query against its own key, `w` earlier ones, and if `symmetric` `w` later ones, `dilation` apart."""
    shape = sizes_of(query, "query", "batch", "time", "heads", "units")
    dtype, (query, key) = in_floats(query, key.expect_shape(shape, "key", "that is the shape of query."))
    rows = _window_rows(shape, _window_times(shape, dilation, w, symmetric))
    return tap_dots(_as_rows(key), _as_rows(query), rows).reshape(*shape[:3], rows.shape[1]).astype(dtype)


@operator("_contrib_sldwin_atten_context", "_npx_sldwin_atten_context", precision="float32")
def sliding_window_context(score: Value, value: Value, dilation: Value, *, w: int, symmetric: bool) -> Value:
    """Sum the values in each sliding window, weighted by scores of (batch, time, heads, window)."""
    shape = sizes_of(value, "value", "batch", "time", "heads", "units")
    rows = _window_rows(shape, _window_times(shape, dilation, w, symmetric))
    score.expect_shape((*shape[:3], rows.shape[1]), "score", f"value has shape {shape}, and w is {w}.")
    dtype, (score, value) = in_floats(score, value)
    return tap_sum(_as_rows(value), score.as_matrix(-1), rows).reshape(*shape).astype(dtype)


@operator("_contrib_sldwin_atten_mask_like", "_npx_sldwin_atten_mask_like")
def sliding_window_mask(score: Value, dilation: Value, valid_length: Value, *, w: int, symmetric: bool) -> Value:
    """Return 1 for each sliding-window score whose query and key both lie within `valid_length`, and else 0."""
    shape = sizes_of(score, "score", "batch", "time", "heads", w * (1 + symmetric) + 1)
    valid_length.expect_shape(shape[:1], "valid_length", "there is one for each sample.")
    length = valid_length.astype(dtypes.int64).reshape(shape[0], 1, 1, 1)
    has_key = is_within(_window_times(shape, dilation, w, symmetric), 0, length)
    return f.logical_and(has_key, f.less(positions(shape[1], dtypes.int64, 2), length)).astype(score.dtype)
