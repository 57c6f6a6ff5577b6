"""Normalization layers."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

from gluonic import _primitives as p
from gluonic._base import dtypes, settings
from gluonic._base.dtypes import DType
from gluonic._compiler.function import Result
from gluonic._ext.modes import api_level, is_np_array, is_training
from gluonic._operators.arranging import padded
from gluonic._operators.attributes import Count
from gluonic._operators.helpers import in_floats, one_axis, require
from gluonic._operators.registry import Attributes, operator
from gluonic._primitives import Value, f
from gluonic._primitives import normalization as fused


def _with_statistics(spread: str) -> Callable[[Attributes], list[str]]:
    return lambda attrs: ["output", "mean", spread] if attrs["output_mean_var"] else ["output"]


_batch_norm_operator = functools.partial(
    operator,
    outputs=_with_statistics("var"),
    state=("moving_mean", "moving_var"),
    input_attrs={"moving_mean": {"__init__": '["zero", {}]'}, "moving_var": {"__init__": '["one", {}]'}},
)


def _require_eps(eps: float) -> None:
    require(eps >= 0, f"eps must not be negative, but is {eps}.")


def _result_dtype(data: Value, promoted: DType) -> DType:
    """Half data keeps its dtype beside the float32 parameters that it usually comes with."""
    return data.dtype if dtypes.is_half(data.dtype) else promoted


@_batch_norm_operator("BatchNorm", "_npx_batch_norm", "CuDNNBatchNorm")
def batch_norm(
    data: Value,
    gamma: Value,
    beta: Value,
    moving_mean: Value,
    moving_var: Value,
    *,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    axis: int = 1,
    cudnn_off: bool = False,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> Result:
    """Normalize each channel: in training by the batch's statistics, which update the moving ones, else by those.

    `fix_gamma` scales by 1 in place of `gamma`. `output_mean_var` adds the mean and 1 / standard deviation as outputs.
    """
    require(min_calib_range is None and max_calib_range is None, "quantized output (calib_range) is not available.")
    _require_eps(eps)
    axis = one_axis(axis, data.shape)
    per_channel = {"gamma": gamma, "beta": beta, "moving_mean": moving_mean, "moving_var": moving_var}
    reason = f"that is the size of axis {axis} of data {data.shape}."
    for name, vector in per_channel.items():
        vector.expect_shape(data.shape[axis : axis + 1], name, reason)
    statistics_dtype, (x, scale, shift, mean, variance) = in_floats(data.move_axis(axis, -1), *per_channel.values())
    scale = p.full(scale.shape, 1, x.dtype) if fix_gamma else scale

    updates = {}
    if is_training() and not use_global_stats and data.size:
        y, *batch = p.batch_norm(x, scale, shift, eps=eps)
        for state, old, new in zip((moving_mean, moving_var), (mean, variance), batch, strict=True):
            updates[state] = (old * momentum + new * (1 - momentum)).astype(state.dtype)
        mean, variance = batch
    else:
        mean, variance = p.stop_gradient(mean), p.stop_gradient(variance)
        y = p.fixed_norm(x, mean, variance, scale, shift, eps=eps)

    outputs = [y.astype(_result_dtype(data, statistics_dtype)).move_axis(-1, axis)]
    if output_mean_var:
        outputs += [mean.astype(statistics_dtype), f.rsqrt(variance + eps).astype(statistics_dtype)]
    return Result(outputs, updates)


@_batch_norm_operator("_contrib_BatchNormWithReLU", "_npx_batch_norm_with_relu")
@functools.wraps(batch_norm, assigned=())
def batch_norm_with_relu(*inputs: Value, **attrs: Any) -> Result:
    """Apply `BatchNorm`, and rectify its output."""
    (out, *statistics), updates = batch_norm(*inputs, **attrs)
    return Result([f.relu(out), *statistics], updates)


@_batch_norm_operator("BatchNorm_v1")
def batch_norm_v1(
    data: Value,
    gamma: Value,
    beta: Value,
    moving_mean: Value,
    moving_var: Value,
    *,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
) -> Result:
    """Apply `BatchNorm` along axis 1, but with the variance itself as third output."""
    inputs = data, gamma, beta, moving_mean, moving_var
    (out, mean, inverse_std), updates = batch_norm(
        *inputs,
        eps=eps,
        momentum=momentum,
        fix_gamma=fix_gamma,
        use_global_stats=use_global_stats,
        output_mean_var=True,
    )
    return Result([out, mean, 1 / f.square(inverse_std) - eps] if output_mean_var else [out], updates)


@_batch_norm_operator("_contrib_SyncBatchNorm", "_npx_sync_batch_norm")
def sync_batch_norm(
    data: Value,
    gamma: Value,
    beta: Value,
    moving_mean: Value,
    moving_var: Value,
    *,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    ndev: Count = 1,
    key: str = "",
) -> Result:
    """Apply `BatchNorm_v1`, in training by the statistics of all ranks of a data-parallel job.

    Each rank takes one device, and the order of the calls pairs up the layers, so `key` decides nothing.
    """
    ranks, trains = settings.launched_ranks(), is_training() and not use_global_stats
    require(
        ndev in (1, ranks) or not trains,
        f"one process cannot share statistics among {ndev} devices: start a rank for each.",
    )
    flags: dict[str, Any] = {"fix_gamma": fix_gamma, "output_mean_var": output_mean_var}
    inputs, is_shared = (data, gamma, beta, moving_mean, moving_var), trains and ranks > 1
    alone = batch_norm_v1(*inputs, eps=eps, momentum=momentum, use_global_stats=use_global_stats or is_shared, **flags)
    if not is_shared:
        return alone
    dtype, (x, scale, shift, *moving) = in_floats(data.move_axis(1, -1), *inputs[1:])
    moments = fused.moments_over_ranks(x)
    y = p.fixed_norm(x, *moments, p.full(scale.shape, 1, x.dtype) if fix_gamma else scale, shift, eps=eps)
    outputs = [y.astype(_result_dtype(data, dtype)).move_axis(-1, 1), *(each.astype(dtype) for each in moments)]
    steps = zip(inputs[3:], moving, moments, strict=True)
    updates = {state: (old * momentum + new * (1 - momentum)).astype(state.dtype) for state, old, new in steps}
    return Result(outputs[: len(alone.outputs)], updates)


@operator("LayerNorm", "_npx_layer_norm", outputs=_with_statistics("std"), precision="float32")
def layer_norm(
    data: Value, gamma: Value, beta: Value, *, axis: int = -1, eps: float = 1e-5, output_mean_var: bool = False
) -> list[Value]:
    """Normalize along one axis, then scale and shift. `output_mean_var` adds the mean and standard deviation."""
    axis = one_axis(axis, data.shape)
    for name, vector in (("gamma", gamma), ("beta", beta)):
        vector.expect_shape(data.shape[axis : axis + 1], name, f"that is the size of axis {axis} of data {data.shape}.")
    dtype, (x, gamma, beta) = in_floats(data, gamma, beta)
    _require_eps(eps)
    if axis == x.ndim - 1 and not output_mean_var:
        return [fused.layer_norm(x, gamma, beta, eps=eps).astype(_result_dtype(data, dtype))]
    y, *statistics = fused.standardized(x, (axis,), eps)
    shape = p.with_size((1,) * x.ndim, axis, gamma.size)
    outputs = [y * gamma.reshape(*shape) + beta.reshape(*shape), *(statistics if output_mean_var else ())]
    return [out.astype(_result_dtype(data, dtype)) for out in outputs]


def _channels_of(data: Value) -> int:
    require(data.ndim > 1, f"data has shape {data.shape}, but needs a batch axis and a channel axis.")
    return data.shape[1]


def _in_groups(data: Value, gamma: Value, beta: Value, groups: int, count: int, eps: float) -> list[Value]:
    """Normalize each sample's groups of channels. There are `count` scales and shifts, for channels or for groups."""
    for name, vector in (("gamma", gamma), ("beta", beta)):
        vector.expect_shape((count,), name, f"data has shape {data.shape}, and is normalized in {groups} groups.")
    dtype, (x, gamma, beta) = in_floats(data, gamma, beta)
    batch, channels = data.shape[:2]
    x = x.reshape(batch, groups, channels // max(groups, 1), math.prod(data.shape[2:]))
    _require_eps(eps)
    y, *statistics = fused.standardized(x, (2, 3), eps)
    shape = groups, count // max(groups, 1), 1
    y = (y * gamma.reshape(*shape) + beta.reshape(*shape)).reshape(*data.shape)
    return [out.astype(_result_dtype(data, dtype)) for out in (y, *(s.reshape(batch, groups) for s in statistics))]


@operator("InstanceNorm", "_npx_instance_norm", precision="float32")
def instance_norm(data: Value, gamma: Value, beta: Value, *, eps: float = 1e-3) -> Value:
    """Normalize each channel of each sample over its positions, then scale and shift it."""
    channels = _channels_of(data)
    return _in_groups(data, gamma, beta, channels, channels, eps)[0] if channels else data


@operator("GroupNorm", "_npx_group_norm", outputs=_with_statistics("std"), precision="float32")
def group_norm(
    data: Value, gamma: Value, beta: Value, *, num_groups: Count = 1, eps: float = 1e-5, output_mean_var: bool = False
) -> list[Value]:
    """Normalize each group of a sample's channels. `gamma` and `beta` have an element for each group or each channel.

    `output_mean_var` adds the mean and standard deviation as outputs.
    """
    channels = _channels_of(data)
    require(channels % num_groups == 0, f"num_groups {num_groups} must divide the data's {channels} channels.")
    declared = gamma.shape if type(gamma) is Value else getattr(gamma, "partial", None)
    is_per_group = (
        declared == (num_groups,) if declared and min(declared) > 0 else api_level() < 2 and not is_np_array()
    )
    outputs = _in_groups(data, gamma, beta, num_groups, num_groups if is_per_group else channels, eps)
    return outputs if output_mean_var else outputs[:1]


@operator("L2Normalization", precision="float32")
def l2_normalization(
    data: Value, *, eps: float = 1e-10, mode: Literal["instance", "channel", "spatial"] = "instance"
) -> Value:
    """Divide by sqrt(sum of squares + eps): over each sample, the channels at each position, or each channel."""
    require(data.ndim > {"instance": 0, "channel": 1, "spatial": 2}[mode], f"{data.shape} has too few axes for {mode}.")
    axes = (1,) if mode == "channel" else tuple(range(1 if mode == "instance" else 2, data.ndim))
    dtype, (x,) = in_floats(data)
    return (x * f.rsqrt(p.reduce("sum", f.square(x), axes) + eps)).astype(dtype)


@operator("LRN", precision="float32")
def local_response_norm(
    data: Value, *, alpha: float = 1e-4, beta: float = 0.75, knorm: float = 2, nsize: Count
) -> Value:
    """Divide by (knorm + alpha * mean square of the `nsize` neighbouring channels) ** beta."""
    require(nsize % 2, f"nsize must be odd, not {nsize}.")
    channels = _channels_of(data)
    dtype, (x,) = in_floats(data)
    reach = min(nsize // 2, channels)
    squares = padded(f.square(x), 1, reach, reach)
    first, *others = (p.slice_along(squares, 1, start, start + channels) for start in range(2 * reach + 1))
    return (x * f.exp(-beta * f.log(knorm + alpha / nsize * sum(others, first)))).astype(dtype)
