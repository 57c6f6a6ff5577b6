"""Reverse-mode differentiation of a primitive graph."""

from collections.abc import Sequence

from gluonic._base import dtypes
from gluonic._base.errors import MXNetError
from gluonic._compiler.graph import Graph
from gluonic._primitives import (
    Node,
    Value,
    batch_norm,
    boundary,
    cast,
    concatenate,
    convolution,
    f,
    fixed_norm,
    provenance,
    reshape,
    transpose,
    window,
)
from gluonic._primitives.shaping import behind_views, viewed
from gluonic._primitives.steering import partition

# No gradient passes through a comparison, but one of bool does pass where elements are only moved.
_MOVERS = {boundary, concatenate, partition, reshape, transpose, window}
_RECOMPUTED_SIZE = 1 << 19  # elements


def gradients(graph: Graph, seeds: Sequence[Value | None], wanted: Sequence[bool]) -> list[Value | None]:
    """Return the gradient of each wanted input, or None where it is zero. `seeds` are those of the first outputs."""
    active = {value for value, is_wanted in zip(graph.inputs, wanted, strict=True) if is_wanted}
    for node in graph.nodes:
        if not active.isdisjoint(node.inputs):
            active.update(x for x in node.outputs if x.dtype != dtypes.bool_ or node.primitive in _MOVERS)

    totals: dict[Value, Value] = {}
    has_casts = graph.has(cast)

    def receive(value: Value, gradient: Value | None) -> None:
        if gradient is not None and value in active:
            gradient = gradient.broadcast_to(value.shape)
            totals[value] = totals[value] + gradient if value in totals else gradient

    for output, seed in zip(graph.outputs, seeds, strict=False):
        receive(output, seed)
    for node in reversed(graph.nodes):
        incoming = [totals.pop(output, None) for output in node.outputs]
        if any(incoming):
            provenance.operator = f"_backward_{node.operator}"
            inputs = [_recomputed(x, graph) for x in node.inputs] if node.primitive is convolution else node.inputs
            inputs = [*map(_widened_anew, inputs)] if has_casts else inputs
            outgoing = _through(node, inputs, incoming, [value in active for value in node.inputs])
            for value, gradient in reversed(list(zip(node.inputs, outgoing, strict=False))):
                receive(value, gradient)
    return [totals.get(value) for value in graph.inputs]


def _recomputed(value: Value, graph: Graph) -> Value:
    """Make a large BatchNorm's result anew from what its own gradient keeps: a quick pass that saves much memory."""
    if conversion := value.made_by(cast):
        source = _recomputed(conversion.inputs[0], graph)
        return value if source is conversion.inputs[0] else source.astype(value.dtype)
    norm = value.made_by(batch_norm)
    if norm is None or norm.attrs.get("pool") or value.size < _RECOMPUTED_SIZE or value in graph.outputs:
        return value
    (x, gamma, beta), (_, center, variance) = norm.inputs, norm.outputs
    y = fixed_norm(_widened_anew(x), center, variance, gamma, beta, eps=norm.attrs["eps"])
    return f.relu(y) if norm.attrs.get("relu") else y


def _widened_anew(value: Value) -> Value:
    """Have the backward pass keep a half-precision input rather than its float32 copy, which is twice the size."""
    source, views = behind_views(value)
    widening = source.made_by(cast)
    if widening is None or not dtypes.is_half(widening.inputs[0].dtype):
        return value
    return viewed(widening.inputs[0].astype(source.dtype), views)


def _through(
    node: Node, inputs: Sequence[Value], incoming: list[Value | None], wanted: list[bool]
) -> Sequence[Value | None]:
    primitive = node.primitive
    if primitive.vjp_rule is not None:
        grad, out = (incoming, node.outputs) if len(incoming) > 1 else (incoming[0], node.outputs[0])
        return primitive.vjp_rule(grad, out, *inputs, **node.attrs)
    if primitive.decomposed is None:
        raise MXNetError(
            f"{node.operator}: {primitive} has no gradient. Apply it to detached arrays, or inside autograd.pause()."
        )
    # Stand-ins keep an input that is given twice, or is computed from another, from being counted twice.
    stand_ins = [Value(*value.type) for value in node.inputs]
    outputs = primitive.decomposed(*stand_ins, **node.attrs)
    found = gradients(Graph(stand_ins, [outputs] if isinstance(outputs, Value) else outputs), incoming, wanted)
    return _substituted(found, dict(zip(stand_ins, node.inputs, strict=True)))


def _substituted(values: list[Value | None], new: dict[Value, Value]) -> list[Value | None]:
    """Recompute, from the replacements in `new`, whatever depends on the values that they replace."""
    for node in Graph(list(new), [value for value in values if value]).nodes:
        if any(value in new for value in node.inputs):
            new.update(zip(node.outputs, node.with_inputs([new.get(x, x) for x in node.inputs]), strict=True))
    return [value and new.get(value, value) for value in values]
