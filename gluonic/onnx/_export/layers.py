"""Operators that ONNX has whole, and that their primitives would spell out or tie to one size.

A rule takes the fragment, the first output's type, the operands and the parsed attributes. It returns None for a case
that it leaves to the primitives.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._formats.reader import HostArray
from gluonic._operators.arranging import clamped, padded
from gluonic._operators.spatial import window_geometry
from gluonic._primitives import Shape, Value
from gluonic._primitives.steering import equal_parts, partition
from gluonic.onnx._export.fragment import Fragment, Rule, Unconvertible, integers, uniform_value

LAYERS: dict[str, Rule] = {}
# The operand whose contents a rule wants as the keyword `contents`, which is None unless parameters alone decide them.
READS_CONTENTS = {"RNN": 1}


def _layer(name: str) -> Callable[[Rule], Rule]:
    return lambda rule: LAYERS.setdefault(name, rule)


@_layer("Pooling")
def _pooling(fragment: Fragment, out: Value, x: Value, *, pool_type: str, **attrs: Any) -> str | None:
    if pool_type not in ("max", "avg") or (attrs["layout"] or "NC")[1] != "C":
        return None
    op = "MaxPool" if pool_type == "max" else "AveragePool"
    if attrs["global_pool"]:
        return fragment.node(f"Global{op}", x)
    if attrs["output_size"]:
        return _adaptive_pooling(fragment, out, x)
    convention = attrs["pooling_convention"]
    geometry = window_geometry(x.shape[2:], attrs["kernel"], attrs["stride"], attrs["pad"], (), convention)
    # ONNX has no window that lies wholly in the padding.
    is_inside = all(pad < k and (count - 1) * s < n + pad for n, count, k, s, pad, _ in zip(*geometry, strict=True))
    if convention == "same" or not is_inside:
        return None
    window = {"kernel_shape": geometry.kernel, "strides": geometry.stride, "ceil_mode": int(convention == "full")}
    if pool_type == "max" or attrs["count_include_pad"] is False or not any(geometry.pad):
        return fragment.node(op, x, pads=geometry.pad * 2, **window)
    if convention == "full":
        # Runtimes differ on whether count_include_pad counts the overhang too, and would fold a Pad into it.
        for axis, margin in enumerate(geometry.pad, 2):
            x = padded(x, axis, margin, margin)
        return fragment.node(op, x, **window)
    return fragment.node(op, x, pads=geometry.pad * 2, count_include_pad=1, **window)


@_layer("_contrib_AdaptiveAvgPooling2D")
def _adaptive_pooling(fragment: Fragment, out: Value, x: Value, **attrs: Any) -> str | None:
    return fragment.node("GlobalAveragePool", x) if out.shape == (*x.shape[:2], *(1,) * (x.ndim - 2)) else None


@_layer("LeakyReLU")
def _leaky_relu(fragment: Fragment, out: Value, x: Value, *gamma: Value, act_type: str, **attrs: Any) -> str | None:
    if act_type in ("leaky", "elu"):
        return fragment.node("LeakyRelu" if act_type == "leaky" else "Elu", x, alpha=float(attrs["slope"]))
    if act_type == "prelu" and gamma[0].ndim == 1:
        return fragment.node("PRelu", x, gamma[0].reshape(gamma[0].size, *(1,) * (x.ndim - 2)))
    return fragment.node("Selu", x) if act_type == "selu" else None


@_layer("hard_sigmoid")
def _hard_sigmoid(fragment: Fragment, out: Value, x: Value, **attrs: Any) -> str:
    numbers = {name: uniform_value(given) if isinstance(given, Value) else given for name, given in attrs.items()}
    return fragment.node("HardSigmoid", x, **{name: float(number) for name, number in numbers.items()})  # type: ignore[arg-type]


@_layer("SoftmaxOutput")
def _softmax_output(fragment: Fragment, out: Value, x: Value, label: Value, **attrs: Any) -> str | None:
    return fragment.node("Softmax", x, axis=1) if x.ndim == 2 else None


@_layer("clip")
def _clip(fragment: Fragment, out: Value, x: Value, *, a_min: Value | None, a_max: Value | None) -> str:
    return fragment.node("Clip", x, *(bound and bound.astype(x.dtype) for bound in (a_min, a_max)))


@_layer("InstanceNorm")
def _instance_norm(fragment: Fragment, out: Value, x: Value, gamma: Value, beta: Value, *, eps: float) -> str | None:
    return fragment.node("InstanceNormalization", x, gamma, beta, epsilon=float(eps)) if x.ndim > 2 else None


@_layer("LRN")
def _lrn(fragment: Fragment, out: Value, x: Value, *, alpha: float, beta: float, knorm: float, nsize: int) -> Any:
    attrs = {"alpha": float(alpha), "beta": float(beta), "bias": float(knorm), "size": nsize}
    return fragment.node("LRN", x, **attrs) if x.ndim == 4 else None


@_layer("Pad")
def _pad(fragment: Fragment, out: Value, x: Value, *, mode: str, pad_width: Shape, **attrs: Any) -> str | None:
    if mode == "constant":
        return None
    return fragment.node("Pad", x, integers(pad_width[::2] + pad_width[1::2]), mode=mode)


@_layer("slice_like")
def _slice_like(fragment: Fragment, out: Value, x: Value, like: Value, *, axes: Shape) -> str:
    """The node stays where it cuts nothing, since at other sizes it may."""
    axes = axes or tuple(range(x.ndim))
    return fragment.node("Slice", x, integers(0 for _ in axes), integers(out.shape[i] for i in axes), integers(axes))


@_layer("UpSampling")
def _upsampling(fragment: Fragment, out: Value, x: Value, *others: Value, scale: int, **attrs: Any) -> str | None:
    if others:
        return None
    scales = np.array([1, 1, scale, scale], np.float32)
    return fragment.node("Resize", x, None, scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


@_layer("_contrib_BilinearResize2D")
def _bilinear_resize(fragment: Fragment, out: Value, x: Value, *like: Value, align_corners: bool, **attrs: Any) -> str:
    mode = "align_corners" if align_corners else "pytorch_half_pixel"
    return fragment.node(
        "Resize", x, None, None, integers(out.shape), mode="linear", coordinate_transformation_mode=mode
    )


@_layer("ROIPooling")
def _roi_pooling(fragment: Fragment, out: Value, *inputs: Value, pooled_size: Shape, spatial_scale: float) -> str:
    return fragment.node("MaxRoiPool", *inputs, pooled_shape=pooled_size, spatial_scale=float(spatial_scale))


@_layer("_contrib_ROIAlign")
def _roi_align(fragment: Fragment, out: Value, x: Value, rois: Value, *, pooled_size: Shape, **attrs: Any) -> Value:
    if attrs["position_sensitive"]:
        raise Unconvertible("ONNX's RoiAlign is not position_sensitive")
    image, corners = partition(rois, axis=1, sizes=(1, 4))
    name = fragment.node(
        "RoiAlign",
        x,
        corners,
        p.f.maximum(image, 0).flatten().astype(dtypes.int64),
        output_height=pooled_size[0],
        output_width=pooled_size[1],
        sampling_ratio=max(attrs["sample_ratio"], 0),
        spatial_scale=float(attrs["spatial_scale"]),
        coordinate_transformation_mode="half_pixel" if attrs["aligned"] else "output_half_pixel",
    )
    return p.f.where(p.f.less(image, 0).reshape(image.size, 1, 1, 1), 0, fragment.value(name, out.type))


# ONNX's operator, and for each of its gates the place among MXNet's.
CELLS = {
    "lstm": ("LSTM", (0, 3, 1, 2)),
    "gru": ("GRU", (1, 0, 2)),
    "rnn_tanh": ("RNN", (0,)),
    "rnn_relu": ("RNN", (0,)),
}


def _recurrent_weights(flat: HostArray, gates: Shape, widths: list[int], directions: int, units: int) -> list[Any]:
    """Return ONNX's W, R and B for each layer, given the width of each one's input."""
    shapes: list[Shape] = [(len(gates), units, columns) for width in widths for columns in (width, units) * directions]
    shapes += [(len(gates), units)] * len(shapes)
    pieces = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes[:-1]]))
    arrays = [x.reshape(shape)[list(gates)].reshape(-1, *shape[2:]) for x, shape in zip(pieces, shapes, strict=True)]
    groups = [arrays[start : start + 2 * directions] for start in range(0, len(arrays), 2 * directions)]
    return [
        (np.stack(matrices[::2]), np.stack(matrices[1::2]), np.stack(biases).reshape(directions, -1))
        for matrices, biases in zip(groups, groups[len(widths) :], strict=False)
    ]


@_layer("RNN")
def _rnn(
    fragment: Fragment, out: Value, x: Value, flat: Value, *states: Value, contents: HostArray | None, **attrs: Any
) -> list[Value] | None:
    specials = attrs["projection_size"], attrs["lstm_state_clip_min"], attrs["lstm_state_clip_max"]
    if contents is None or specials != (None, None, None):
        return None
    (op, gates), units, layers = CELLS[attrs["mode"]], attrs["state_size"], attrs["num_layers"]
    (steps, batch, features), directions = x.shape, 1 + attrs["bidirectional"]
    lengths = clamped(states[-1].astype(dtypes.int32), 0, steps) if attrs["use_sequence_length"] else None
    lengths, states = lengths and fragment.lowered([lengths])[0], states[: 1 + (op == "LSTM")]
    options = {
        "hidden_size": units,
        "direction": "bidirectional" if directions == 2 else "forward",
        **({"linear_before_reset": 1} if op == "GRU" else {}),
        **({"activations": ["Relu"] * directions} if attrs["mode"] == "rnn_relu" else {}),
    }
    weights = _recurrent_weights(contents, gates, [features, *[directions * units] * (layers - 1)], directions, units)
    first_states = zip(*(fragment.lowered(equal_parts(state, 0, layers)) for state in states), strict=True)
    last_states = []
    for layer, first in zip(weights, first_states, strict=True):
        y, *last = fragment.nodes(1 + len(first), op, x, *layer, lengths, *first, **options)
        x = fragment.value(y, ((steps, directions, batch, units), x.dtype))
        x = (x.move_axis(1, 2) if directions == 2 else x).reshape(steps, batch, directions * units)
        finals = [fragment.value(name, first[0].type) for name in last]
        if lengths:  # ONNX gives zeros for a sample without steps
            finals = [
                p.f.where(p.f.greater(lengths, 0).reshape(batch, 1), *pair) for pair in zip(finals, first, strict=True)
            ]
        last_states.append(finals)
    finals = [p.concatenate(*kind, axis=0) for kind in zip(*last_states, strict=True)]
    return [x, *finals] if attrs["state_outputs"] else [x]


def takes_as_they_are(name: str, operands: list[Value]) -> bool:
    """Whether a layer's rule applies. ONNX's layers neither promote dtypes, nor take integers or empty arrays."""
    numbers = operands[:3] if name == "RNN" else operands  # its lengths may be of any dtype
    is_float = all(x.dtype == operands[0].dtype and x.dtype.kind == "f" and x.size for x in numbers)
    return name in LAYERS and (is_float or name == "slice_like")
