"""Between floats and integers. An integer array comes with a range, and its dtype's largest value stands for the
range's larger end. Zero always stands for zero.
"""

import contextlib
from typing import Literal

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._operators.arranging import positions
from gluonic._operators.attributes import Count
from gluonic._operators.helpers import require
from gluonic._operators.registry import Attributes, Undecided, operator
from gluonic._primitives import Value, f
from gluonic._primitives.ordering import running_sum
from gluonic._primitives.quantized import dequantized, saturated

BYTES = dtypes.int8, dtypes.uint8
OutType = Literal["auto", "int8", "uint8"]
Range = tuple[Value, Value]


def with_range(attrs: Attributes) -> list[str]:
    return ["output", "min_output", "max_output"]


def checked_range(low: Value, high: Value, name: str, channels: int = 1) -> Range:
    """Return the ends in float32. Each is one number, or where `channels` allows, one for each."""

    def checked(end: Value) -> Value:
        with contextlib.suppress(Undecided):
            if end.size in (1, channels):
                return end.flatten().astype(dtypes.float32)
        return end.expect_shape((1,), f"the range of {name}", "each end is one number.").astype(dtypes.float32)

    return checked(low), checked(high)


def require_dtype(x: Value, name: str, *allowed: DType) -> None:
    require(
        x.dtype in allowed, f"{name} is {x.dtype}, but must be {' or '.join(map(str, allowed))}: quantize it first."
    )


def reach(low: Value, high: Value) -> Value:
    return f.maximum(f.abs(low), f.abs(high))


def unit(dtype: DType, low: Value, high: Value) -> Value:
    """Return what 1 stands for. An empty range holds only zeros, for which any unit will do."""
    largest = reach(low, high)
    return f.where(f.equal(largest, 0), 1, largest) / float(np.iinfo(dtype).max)


def rounded(x: Value, dtype: DType) -> Value:
    return saturated(x, within=dtype, dtype=dtype)


def _scalar(end: Value) -> Value:
    return end.reshape() if end.size == 1 else end


def to_floats(data: Value, low: Value, high: Value) -> Value:
    return dequantized(data, _scalar(unit(data.dtype, low, high)))


def to_integers(x: Value, dtype: DType, low: Value, high: Value) -> list[Value]:
    """Return the integers and their range, which for a signed dtype is symmetric."""
    integers = rounded(x * _scalar(1 / unit(dtype, low, high)), dtype)
    return [integers, low, high] if dtype == dtypes.uint8 else [integers, -reach(low, high), reach(low, high)]


def calibrated_range(low: float | None, high: float | None) -> Range | None:
    require((low is None) == (high is None), "give both min_calib_range and max_calib_range, or neither.")
    if low is None or high is None:
        return None
    require(-np.inf < low <= high < np.inf, f"the calibrated range, {low} to {high}, must be finite and in order.")
    return p.full((1,), low, dtypes.float32), p.full((1,), high, dtypes.float32)


def _extremes(x: Value) -> Range:
    flat = x.flatten() if x.size else p.full((1,), 0, x.dtype)
    return p.reduce("min", flat, (0,)), p.reduce("max", flat, (0,))


def _chosen_dtype(out_type: OutType, low: float | None) -> DType:
    is_unsigned = out_type == "uint8" or (out_type == "auto" and low is not None and low >= 0)
    return dtypes.uint8 if is_unsigned else dtypes.int8


@operator("_contrib_quantize", "_npx_contrib_quantize", outputs=with_range, precision="float32")
def quantize(
    data: Value, min_range: Value, max_range: Value, *, out_type: Literal["int8", "uint8"] = "uint8"
) -> list[Value]:
    """Round floats to 8 bits within a given range. Return the integers and the ends of their range."""
    return to_integers(data.astype(dtypes.float32), np.dtype(out_type), *checked_range(min_range, max_range, "data"))


@operator("_contrib_quantize_v2", "_npx_contrib_quantize_v2", outputs=with_range, precision="float32")
def quantize_v2(
    data: Value,
    *,
    out_type: OutType = "int8",
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> list[Value]:
    """Round floats to 8 bits within the calibrated range, or else their own. 8-bit data passes unchanged.

    `auto` gives uint8 for a calibrated range that has no negative numbers, and otherwise int8.
    """
    ends = calibrated_range(min_calib_range, max_calib_range)
    if data.dtype in BYTES:
        highest = np.iinfo(data.dtype).max
        return [data, *(ends or calibrated_range(-highest * (data.dtype == dtypes.int8), highest) or ())]
    x = data.astype(dtypes.float32)
    return to_integers(x, _chosen_dtype(out_type, min_calib_range), *(ends or _extremes(x)))


@operator("_contrib_quantize_asym", outputs=lambda attrs: ["output", "scale", "shift"], precision="float32")
def quantize_asym(
    data: Value, *, min_calib_range: float | None = None, max_calib_range: float | None = None
) -> list[Value]:
    """Return `data * scale + shift` in uint8, the scale and the shift, which spread the range from 0 to 255."""
    x = data.astype(dtypes.float32)
    low, high = calibrated_range(min_calib_range, max_calib_range) or _extremes(x)
    scale = 1 / unit(dtypes.uint8, high - low, high - low)
    return [rounded((x - _scalar(low)) * _scalar(scale), dtypes.uint8), scale, -low * scale]


@operator("_contrib_dequantize", precision="float32")
def dequantize(data: Value, min_range: Value, max_range: Value, *, out_type: Literal["float32"] = "float32") -> Value:
    """Return the floats that int8, uint8 or int32 data stands for. The range may have an end for each channel."""
    require_dtype(data, "data", *BYTES, dtypes.int32)
    with contextlib.suppress(Undecided):
        if min_range.size > 1:
            ends = [
                end.expect_shape(min_range.shape, "max_range", "so has min_range.") for end in (min_range, max_range)
            ]
            fits = p.broadcast_shapes(data.shape, min_range.shape) == data.shape
            require(fits, f"the range, of shape {min_range.shape}, does not fit data of shape {data.shape}.")
            return to_floats(data, *(end.astype(dtypes.float32) for end in ends))
    return to_floats(data, *checked_range(min_range, max_range, "data"))


@operator("_contrib_requantize", "_npx_requantize", outputs=with_range, precision="float32")
def requantize(
    data: Value,
    min_range: Value,
    max_range: Value,
    *,
    out_type: OutType = "int8",
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> list[Value]:
    """Narrow a layer's int32 results to 8 bits, as `dequantize` and then `quantize_v2` do."""
    x = dequantize(data, min_range, max_range)
    return quantize_v2(x, out_type=out_type, min_calib_range=min_calib_range, max_calib_range=max_calib_range)


def _entropy_terms(counts: Value) -> Value:
    return counts * f.log(f.maximum(counts, 1e-30))


@operator(
    "_contrib_calibrate_entropy",
    "_npx_contrib_calibrate_entropy",
    outputs=lambda attrs: ["threshold", "divergence"],
    precision="float32",
)
def calibrate_entropy(hist: Value, hist_edges: Value, *, num_quantized_bins: Count = 255) -> list[Value]:
    """Return the threshold at which clipping a histogram, centred on zero, and merging its bins loses the least.

    The loss, which is returned too, is the Kullback-Leibler divergence of the merged histogram from the clipped one.
    """
    size, groups = hist.size, num_quantized_bins
    require(hist.ndim == 1 and size % 2 and size >= groups, f"hist needs an odd number of bins, from {groups} up.")
    hist_edges.expect_shape((size + 1,), "hist_edges", "hist has one bin fewer.")
    counts, zero = hist.astype(dtypes.float64), p.full((1,), 0, dtypes.float64)

    # A row for each threshold, with the edges of its groups of bins. The last group takes the remainder.
    start = positions(size // 2 - groups // 2 + 1, dtypes.int64, 1)
    number, stop = positions(groups + 1, dtypes.int64, 0), size - start
    edges = f.where(f.equal(number, groups), stop, start + number * f.floor_divide(stop - start, groups))

    def at(values: Value, places: Value) -> Value:
        return p.gather(values, places.flatten(), axis=0).reshape(*places.shape)

    def sums_before(terms: Value, places: Value) -> Value:
        return at(p.concatenate(zero, running_sum(terms, axis=0), axis=0), places)

    def group_sums(terms: Value) -> Value:
        before = sums_before(terms, edges)
        return p.slice_along(before, 1, 1, groups + 1) - p.slice_along(before, 1, 0, groups)

    total = f.maximum(p.reduce("sum", counts, (0,)), 1)
    below, above = sums_before(counts, start), total - sums_before(counts, stop)
    masses, occupied = group_sums(counts), group_sums(f.greater(counts, 0).astype(counts.dtype))
    own = p.reduce("sum", group_sums(_entropy_terms(counts)), (1,))
    clipped = masses
    for outliers, place, group in ((below, start, 0), (above, stop - 1, groups - 1)):  # they join the outermost bins
        count, is_group = at(counts, place), f.equal(p.slice_along(number, 0, 0, groups), group).astype(counts.dtype)
        own = own + _entropy_terms(count + outliers) - _entropy_terms(count)
        clipped = clipped + is_group * outliers
        occupied = occupied + is_group * f.logical_and(f.equal(count, 0), f.greater(outliers, 0)).astype(counts.dtype)
    merged = f.maximum(masses / f.maximum(occupied, 1), 1e-4)  # an empty bin would make the divergence infinite
    cross = p.reduce("sum", clipped * f.log(merged), (1,))
    kept = total - below - above
    divergences = f.where(f.greater(kept, 0), (own - cross) / total + f.log(kept / total), np.inf).flatten()
    best = p.reduce("argmin", divergences, (0,))
    return [at(hist_edges, size - best).astype(dtypes.float32), at(divergences, best).astype(dtypes.float32)]
