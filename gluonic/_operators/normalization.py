"""Normalization layers."""

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._compiler.function import Result
from gluonic._ext.modes import is_training
from gluonic._operators.helpers import in_floats, one_axis, require
from gluonic._operators.registry import operator
from gluonic._primitives import Value, f


@operator(
    "BatchNorm",
    "_npx_batch_norm",
    "CuDNNBatchNorm",
    outputs=lambda attrs: ["output", "mean", "var"] if attrs["output_mean_var"] else ["output"],
    state=("moving_mean", "moving_var"),
    input_attrs={"moving_mean": {"__init__": '["zero", {}]'}, "moving_var": {"__init__": '["one", {}]'}},
)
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
    require(eps >= 0, f"eps must not be negative, but is {eps}.")
    axis = one_axis(axis, data.shape)
    per_channel = {"gamma": gamma, "beta": beta, "moving_mean": moving_mean, "moving_var": moving_var}
    for name, vector in per_channel.items():
        vector.expect_shape(data.shape[axis : axis + 1], name, f"that is the size of axis {axis} of data {data.shape}.")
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
        y = (x - mean) * (scale * f.rsqrt(variance + eps)) + shift

    # Half data keeps its dtype beside the float32 parameters that it usually comes with.
    outputs = [y.astype(data.dtype if dtypes.is_half(data.dtype) else statistics_dtype).move_axis(-1, axis)]
    if output_mean_var:
        outputs += [mean.astype(statistics_dtype), f.rsqrt(variance + eps).astype(statistics_dtype)]
    return Result(outputs, updates)
