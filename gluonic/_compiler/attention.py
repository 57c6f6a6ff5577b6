"""The pass that recognizes attention: a product, a scale, an added mask, a softmax and another product."""

from typing import NamedTuple

from gluonic import _primitives as p
from gluonic._compiler.graph import Graph
from gluonic._primitives import Node, Value
from gluonic._primitives.attention import attention, by_head
from gluonic._primitives.sources import known_value

_HEAD_BYTES = 5 << 19  # the most that one head's keys, twice, and its values may take, since the kernel packs them
_PANEL = 64  # the widest unit in which it does


class _Scores(NamedTuple):
    product: Node
    scale: float
    mask: Value | None


def fuse_attention(graph: Graph) -> Graph:
    def rule(node: Node, new: dict[Value, Value]) -> bool:
        if node.outputs[0].ndim != 3 or not node.inputs[0].size * node.inputs[1].size:
            return False
        softmax = graph.sole_source(_before_reshapes(graph, node.inputs[0]), p.softmax, log=False)
        scores = softmax and _scores(graph, softmax.inputs[0])
        if not scores or not _suits(scores.product, node.inputs[1]):
            return False
        queries, keys, values = (new[value] for value in (*scores.product.inputs, node.inputs[1]))
        merged = queries.made_by(p.reshape)
        has_heads = merged and merged.inputs[0].ndim == 4 and merged.inputs[0].shape[2:] == queries.shape[1:]
        stack = merged.inputs[0].shape[:2] if merged and has_heads else (queries.shape[0], 1)
        queries, keys, values = (by_head(_unmerged(x, stack)) for x in (queries, keys.T, values))
        mask = [_unmerged(new[scores.mask], stack)] if scores.mask else []
        out = attention(queries if scores.scale == 1 else queries * scores.scale, keys, values, *mask)
        new[node.outputs[0]] = by_head(out).reshape(*node.outputs[0].shape)
        return True

    return graph.rewritten(rule, p.matmul) if graph.has(p.softmax) else graph


def _suits(scores: Node, values: Value) -> bool:
    """A single query is a product with a vector, which packs nothing."""
    queries, keys = scores.inputs
    if queries.ndim != 3 or queries.shape[1] == 1 or not queries.size:
        return False
    count, key_width, value_width = (size + -size % _PANEL for size in (keys.shape[2], keys.shape[1], values.shape[2]))
    return count * (2 * key_width + value_width) * keys.dtype.itemsize <= _HEAD_BYTES


def _before_reshapes(graph: Graph, value: Value) -> Value:
    """Look through the reshapes that only regroup a stack of matrices."""
    while (reshape := graph.sole_source(value, p.reshape)) and reshape.inputs[0].shape[-2:] == value.shape[-2:]:
        value = reshape.inputs[0]
    return value


def _scores(graph: Graph, value: Value) -> _Scores | None:
    value = _before_reshapes(graph, value)
    if addition := graph.sole_source(value, p.elementwise, function="add"):
        for scaled, mask in (addition.inputs, addition.inputs[::-1]):
            if scores := _scaled_product(graph, scaled):
                return scores._replace(mask=mask)
    return _scaled_product(graph, value)


def _scaled_product(graph: Graph, value: Value) -> _Scores | None:
    value, scale = _before_reshapes(graph, value), 1.0
    scaling = graph.sole_source(value, p.elementwise)
    if scaling and scaling.attrs["function"] in ("multiply", "divide"):
        spread = scaling.inputs[1].made_by(p.broadcast)
        factor = spread and known_value(spread.inputs[0])
        if factor is None or factor.size != 1 or not 1e-10 < abs(factor.item()) < 1e10:  # type: ignore[union-attr]
            return None
        scale = factor.item() if scaling.attrs["function"] == "multiply" else 1 / factor.item()  # type: ignore[union-attr]
        value = _before_reshapes(graph, scaling.inputs[0])
    product = graph.sole_source(value, p.matmul)
    return _Scores(product, scale, None) if product else None


def _unmerged(x: Value, stack: tuple[int, ...]) -> Value:
    """Part a stack of matrices into batch and heads, in a way that cancels the reshape which merged them."""
    swap = x.made_by(p.transpose)
    if swap and swap.attrs["axes"] == (0, 2, 1):
        return _unmerged(swap.inputs[0], stack).T
    return x.reshape(*stack, *x.shape[-2:])
