"""Putting 8-bit layers in the place of float ones, in a graph and in its parameters."""

import warnings
from collections.abc import Callable, Mapping, Sequence

from gluonic import ndarray as nd
from gluonic._base import dtypes
from gluonic._base.errors import MXNetValueError
from gluonic._graph import nodes
from gluonic._graph.casts import without_casts
from gluonic._graph.inference import declared_type
from gluonic._graph.nodes import Entry, Node
from gluonic._operators.registry import find
from gluonic.contrib.quantization._calibration import Ranges
from gluonic.ndarray.ndarray import NDArray

Arrays = Mapping[str, NDArray]
_TWINS = {"Convolution": "_contrib_quantized_conv", "FullyConnected": "_contrib_quantized_fully_connected"}
_SUFFIX = "_quantize"
_FEWEST_CHANNELS = 8


def _variable(name: str, shape: Sequence[int], dtype: dtypes.DType) -> Entry:
    return Entry(Node(name, notes={"__shape__": str(tuple(shape)), "__dtype__": str(dtypes.code_of(dtype))}), 0)


def can_be_quantized(node: Node, parameters: Arrays, only_gains: bool) -> bool:
    """A layer needs float32 parameters of its own. One with groups, or with few inputs, gains no time."""
    if node.operator is None or node.operator.name not in _TWINS:
        return False
    arrays = [None if entry.node.operator else parameters.get(entry.node.name) for entry in node.inputs[1:]]
    if not all(x is not None and x._dtype == dtypes.float32 and x.stype == "default" and x.size for x in arrays):
        return False
    shape, layout = parameters[node.inputs[1].node.name].shape, node.parsed.get("layout") or "NC"
    return not only_gains or (node.parsed.get("num_group", 1) == 1 and shape[layout.index("C")] >= _FEWEST_CHANNELS)


def quantized_graph(
    outputs: Sequence[Entry], parameters: Arrays, is_chosen: Callable[[Node], bool], out_type: str, by_channel: bool
) -> tuple[list[Entry], dict[str, Entry]]:
    """Return the graph, and by their names in calibration, the entries of the given one that it rounds to 8 bits."""
    new: dict[Entry, Entry] = {}
    rounded: dict[Entry, Sequence[Entry]] = {}  # the integers, and the ends of their range
    watched: dict[str, Entry] = {}

    def round_operands(layer: Node) -> None:
        data, *weights = layer.inputs
        if data not in rounded:
            name = f"{layer.name}_data"
            while name in watched:  # nodes need not have names of their own
                name += "_"
            watched[name] = data
            quantizer = Node(
                name + _SUFFIX, find("_contrib_quantize_v2"), {"out_type": out_type}, [new.get(data, data)]
            )
            rounded[data] = quantizer.entries
        for entry in weights:
            name, shape = entry.node.name + _SUFFIX, parameters[entry.node.name].shape
            ends = (
                _variable(f"{name}_{end}", shape[:1] if by_channel else (1,), dtypes.float32) for end in ("min", "max")
            )
            rounded.setdefault(entry, [_variable(name, shape, dtypes.int8), *ends])

    for node in nodes.as_made(outputs):
        if node.operator and is_chosen(node):
            round_operands(node)
            operands = [rounded[entry] for entry in node.inputs]
            inputs = [*(integers for integers, *_ in operands), *(end for _, *ends in operands for end in ends)]
            layer = Node(f"quantized_{node.name}", find(_TWINS[node.operator.name]), node.attrs, inputs, node.notes)
            new[Entry(node, 0)] = Entry(Node(node.name, find("_contrib_dequantize"), {}, layer.entries), 0)
        elif node.operator:
            new.update(zip(node.entries, node.with_inputs([new.get(e, e) for e in node.inputs]).entries, strict=True))
    return list(without_casts([new.get(entry, entry) for entry in outputs], ())), watched


def calibrated_graph(outputs: Sequence[Entry], ranges: Ranges) -> list[Entry]:
    """Return a copy of a quantized graph, in which data is rounded within fixed ranges."""
    copy = nodes.substituted(outputs, {})
    for node in nodes.depth_first(copy):
        if node.operator is find("_contrib_quantize_v2") and "min_calib_range" not in node.attrs:
            if (name := node.name.removesuffix(_SUFFIX)) not in ranges:
                raise MXNetValueError(f"Calibration has no range for {name}: show the collector each layer's inputs.")
            low, high = map(float, ranges[name])
            if low < 0 and node.attrs.get("out_type") == "uint8":
                warnings.warn(f"uint8 makes zeros of the negative values of {name}: use 'auto'.", stacklevel=1)
                low, high = 0.0, max(high, 0.0)
            node.attrs = {**node.attrs, "min_calib_range": low, "max_calib_range": high}
            vars(node).pop("parsed", None)
    return copy


def quantized_parameters(outputs: Sequence[Entry], parameters: Arrays) -> dict[str, NDArray]:
    """Return the arrays that a quantized graph takes, made from float ones where those are not among them."""
    variables = {variable.name: variable for variable in nodes.variables(outputs)}
    arrays = {name: array for name, array in parameters.items() if name in variables}
    for name in variables.keys() - arrays.keys():
        if name.endswith(_SUFFIX) and (source := parameters.get(name.removesuffix(_SUFFIX))) is not None:
            rows = source.as_nd_ndarray().reshape(*declared_type(variables[f"{name}_max"])[0] or (1,), -1)
            reach = rows.abs().max(axis=1, keepdims=True)
            integers = nd.round(nd.broadcast_div(rows, nd.where(reach, reach, reach + 1)) * 127).astype("int8")
            made = integers.reshape(source.shape), -reach.reshape(-1), reach.reshape(-1)
            arrays.update(zip((name, f"{name}_min", f"{name}_max"), made, strict=True))
    return {name: arrays[name] for name in variables if name in arrays}
