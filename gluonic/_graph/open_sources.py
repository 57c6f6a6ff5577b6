"""Constants whose shape is left to their users, as `sym.zeros((0, 8))` leaves a recurrent state's batch size."""

from collections.abc import Sequence

from gluonic._base import dtypes
from gluonic._ext.modes import is_np_shape
from gluonic._graph.inference import UNKNOWN, Inference, as_partial
from gluonic._graph.nodes import Entry, Node, as_made, copied
from gluonic._primitives import Shape


def open_shapes(nodes: Sequence[Node]) -> dict[Node, Shape]:
    """Return the partial shape of each constant that leaves a size open."""
    found: dict[Node, Shape] = {}
    for node in nodes:
        name = node.operator and node.operator.name
        if name == "_arange" and node.parsed["infer_range"] and node.parsed["stop"] is None:
            found[node] = (UNKNOWN,)
        elif name in ("_zeros", "_ones", "_full"):
            found[node] = as_partial(node.parsed["shape"], zero_is_unknown=not is_np_shape()) or ()
    return {node: shape for node, shape in found.items() if UNKNOWN in shape}


def declare_open_shapes(inference: Inference, nodes: Sequence[Node]) -> None:
    for constant, shape in open_shapes(nodes).items():
        inference.declare(constant, shape, constant.parsed["dtype"] or dtypes.float32)


def _with_shape(node: Node, shape: Shape) -> Node:
    attrs, parsed = dict(node.attrs), node.parsed
    if "shape" in parsed:
        attrs["shape"] = shape
    else:  # half a step short of the next value, so that rounding cannot change the count
        attrs["stop"] = parsed["start"] + parsed["step"] * (shape[0] // parsed["repeat"] - 0.5)
    return Node(node.name, node.operator, attrs, (), node.notes)


def closed(entries: Sequence[Entry], inference: Inference) -> Sequence[Entry]:
    """Return the graph with the deduced shapes written into its constants. One that stays open keeps its attributes."""
    nodes = as_made(entries)
    deduced = {node: value for node in open_shapes(nodes) if (value := inference.known(Entry(node, 0)))}
    if not deduced:
        return entries
    replacements = {Entry(node, 0): Entry(_with_shape(node, value.shape), 0) for node, value in deduced.items()}
    return copied((node for node in nodes if node.operator and node not in deduced), entries, replacements)
