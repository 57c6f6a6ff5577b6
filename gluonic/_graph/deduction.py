"""Inference beyond what running the bodies gives: partial shapes, shapes that flow backwards, and dtypes alone.

Operators have no rules for these. Each is found by *probing*: running a body on made-up sizes, and watching the result.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._base.errors import MXNetError
from gluonic._graph.inference import UNKNOWN, Inference, OpenValue, declared_type
from gluonic._graph.nodes import Entry, Node, depth_first
from gluonic._operators.registry import Undecided
from gluonic._primitives import Shape, Value, with_size

_SMALL, _LARGE = 120, 240  # stand-ins for an unknown size, which most splits and strides divide


def _probe(node: Node, values: Sequence[Value]) -> list[Value] | None:
    """Return the node's inputs, with the shapes that it deduced, and then its outputs. None if it refuses them."""
    try:
        return [Value(*value.type) for value in (*values, *node.apply(values).outputs)]
    except (MXNetError, Undecided):
        return None


def _shapes_after(node: Node, shapes: Sequence[Shape | None]) -> list[Shape] | None:
    values = [OpenValue(None, dtypes.float32) if shape is None else Value(shape, dtypes.float32) for shape in shapes]
    try:
        outputs = node.apply(values).outputs
        return [value.shape for value in (*values, *outputs)]
    except (MXNetError, Undecided):
        return None


def _keeps_shape(node: Node) -> bool:
    """Whether the node's inputs and outputs must all have one shape."""
    count = len(node.inputs)
    for shape in ((61, 67, 3), (59, 2, 5, 3)):
        if not count or set(_shapes_after(node, [shape] * count) or ()) != {shape}:
            return False
    unlike = ((2, 3, 5), (1, 3, 5)), ((2, 3, 5), (5, 3, 2)), ((2, 1), (2,))  # the last, as a label may lack an axis
    pairs = (*unlike, unlike[0][::-1])  # `broadcast_like` stretches only its first input
    return count == 1 or not any(_shapes_after(node, [usual] * (count - 1) + [odd]) for usual, odd in pairs)


def deduce(inference: Inference, entries: Sequence[Entry]) -> None:
    """Learn all that can be learnt of the shapes behind the entries."""
    keepers: dict[Node, bool] = {}
    by_kind: dict[Hashable, bool] = {}
    probed: dict[Hashable, list[Shape] | None] = {}
    while True:
        inference.solve(entries)
        pending = [node for node in inference.unsettled(entries) if node.operator]
        for node in pending:
            if (key := (node.kind, len(node.inputs))) not in by_kind:
                by_kind[key] = _keeps_shape(node)
            keepers[node] = by_kind[key]
        sweep = [*pending, *reversed(pending)]
        news = [_share(inference, node) if keepers[node] else _probe_sizes(inference, node, probed) for node in sweep]
        if not any(news):
            return


def _share(inference: Inference, node: Node) -> bool:
    alike = [*node.inputs, *node.entries]
    source = next((entry for entry in alike if entry in inference.shapes), None)
    if source is None:
        return False
    try:
        gathered = [inference.learn(source, inference.shapes[entry]) for entry in alike if entry in inference.shapes]
    except MXNetError as error:
        raise MXNetError(f"{node.label}: {error}") from None
    return any([*gathered, *(inference.learn(entry, inference.shapes[source]) for entry in alike)])


def _probe_sizes(inference: Inference, node: Node, probed: dict[Hashable, list[Shape] | None]) -> bool:
    """Sizes that stay put when the unknown ones vary are known. One that follows an unknown size tells that size."""
    partial = [inference.shapes.get(entry) for entry in node.inputs]
    axes = {axis for shape in partial for axis, size in enumerate(shape or ()) if size == UNKNOWN}

    def with_large(chosen: set[int], rest: int = _SMALL) -> list[Shape] | None:
        def filled(shape: Shape) -> Shape:
            return tuple(n if n != UNKNOWN else _LARGE if i in chosen else rest for i, n in enumerate(shape))

        shapes = tuple(shape and filled(shape) for shape in partial)
        if (node.kind, shapes) not in probed:
            probed[node.kind, shapes] = _shapes_after(node, shapes)
        return probed[node.kind, shapes]

    base, varied = (with_large(set()), with_large(axes)) if axes else (None, None)
    if not base or not varied or list(map(len, base)) != list(map(len, varied)):
        return False
    empty = with_large(set(), 0)  # shows up a size that only looks fixed, such as a slice's end
    probes = [base, varied, empty] if empty and list(map(len, empty)) == list(map(len, base)) else [base, varied]
    news = [
        inference.learn(
            entry, tuple(sizes[0] if len(set(sizes)) == 1 else UNKNOWN for sizes in zip(*shapes, strict=True))
        )
        for entry, *shapes in zip([*node.inputs, *node.entries], *probes, strict=True)
    ]
    # The two directions of a recurrent layer take the same input, so their unknown sizes count as one.
    are_equal = node.operator is not None and node.operator.name == "_rnn_param_concat"
    for axis in axes:
        unknown = [
            entry
            for entry, shape in zip(node.inputs, partial, strict=True)
            if (shape or ())[axis : axis + 1] == (UNKNOWN,)
        ]
        moved, others = with_large({axis}), with_large(axes - {axis})
        if not (moved and others):
            continue
        for index, entry in enumerate(node.entries, len(node.inputs)):
            for sizes in zip(inference.shapes[entry], base[index], moved[index], others[index], strict=False):
                size = _solved(*sizes, sources=1 if are_equal else len(unknown))
                for source in unknown if size else ():
                    news.append(inference.learn(source, with_size(inference.shapes[source], axis, size)))
    return any(news)


def _solved(wanted: int, small: int, large: int, when_others_grow: int, sources: int) -> int:
    """Return the unknown size that makes an output size the `wanted` one, given what the stand-ins make it, or 0."""
    growth = large - small
    if wanted == UNKNOWN or when_others_grow != small or growth <= 0:
        return 0
    if sources > 1 and growth != _LARGE - _SMALL:  # sizes that add up cannot be told apart, unlike equal ones
        return 0
    steps, rest = divmod((wanted - small) * (_LARGE - _SMALL), growth)
    return 0 if rest else max(_SMALL + steps, 0)


def infer_dtypes(entries: Sequence[Entry], given: Mapping[Node, DType], default: DType | None) -> dict[Entry, DType]:
    """Return the dtypes that can be told without shapes. A variable follows its user's data, else takes `default`."""
    nodes = depth_first(entries)
    declared = {node: given.get(node) or declared_type(node)[1] for node in nodes if node.operator is None}
    found = {Entry(node, 0): dtype for node, dtype in declared.items() if dtype is not None}
    for fallback in (None, None, default):  # the second sweep serves users that come before the one that decides
        for node in nodes:
            if node.operator and node.entries[0] not in found:
                infer_node_dtypes(node, found, fallback)
    if default is not None:
        found.update({Entry(node, 0): default for node in declared if Entry(node, 0) not in found})
    return found


def infer_node_dtypes(node: Node, found: dict[Entry, DType], fallback: DType | None) -> None:
    """Add the dtypes of a node's outputs, and of its variables, to those that are found."""
    assert node.operator is not None
    stated: Any = node.parsed.get("dtype") or node.parsed.get("out_dtype")
    known = [found[entry] for entry in node.inputs if entry in found]
    if known or fallback is not None:
        for position, entry in enumerate(node.inputs):
            if entry not in found and entry.node.operator is None:
                found[entry] = _dtype_of_variable(node, position, known, stated, fallback)
    inputs = [found[entry] for entry in node.inputs if entry in found]
    if len(inputs) < len(node.inputs):
        if stated is not None:
            found.update(dict.fromkeys(node.entries, stated))
        return
    probed = _probe(node, [Value((2, 2), dtype) for dtype in inputs])
    inputs = node.casting.input_dtypes(node.operator, node.parsed, inputs) if node.casting else inputs
    guess = stated or (inputs[0] if inputs else None) or dtypes.float32
    outputs = [value.dtype for value in probed[len(inputs) :]] if probed else [guess] * len(node.entries)
    found.update(zip(node.entries, outputs, strict=True))


def _dtype_of_variable(
    node: Node, position: int, known: list[DType], stated: DType | None, fallback: DType | None
) -> DType:
    assert node.operator is not None
    if node.operator.name.endswith("Embedding") and position:
        return stated or dtypes.float32
    if not known:
        return fallback or dtypes.float32
    if node.operator.name == "amp_multicast":
        return dtypes.promote(*known)
    if dtypes.is_half(known[0]) and (node.operator.state or node.casting):  # statistics and master weights need float32
        return dtypes.float32
    is_index = position < len(node.input_names) and node.input_names[position] in ("indices", "index")
    return known[0] if (dtypes.is_float(known[0]) and not is_index) or _keeps_shape(node) else dtypes.float32
