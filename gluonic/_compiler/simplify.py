"""Passes that remove work without changing any arithmetic."""

from collections.abc import Container

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._compiler.graph import Graph
from gluonic._primitives import Node, Primitive, Value
from gluonic._primitives.steering import partition


def drop_idle_boundaries(graph: Graph) -> Graph:
    """Remove the boundaries that order no sum of gradients, so that patterns can reach across operators."""

    def rule(node: Node, new: dict[Value, Value]) -> bool:
        if len(graph.users[node.inputs[0]]) > 1:
            return False
        new[node.outputs[0]] = new[node.inputs[0]]
        return True

    return graph.rewritten(rule, p.boundary)


def cancel_joins(graph: Graph) -> Graph:
    """Use the parts themselves where a join is only cut up again, as a recurrent layer's matrices are."""

    def rule(node: Node, new: dict[Value, Value]) -> bool:
        join = graph.sole_source(node.inputs[0], p.concatenate, axis=node.attrs["axis"])
        if join is None or [part.type for part in join.inputs] != [part.type for part in node.outputs]:
            return False
        new.update(zip(node.outputs, [new[part] for part in join.inputs], strict=True))
        return True

    return graph.rewritten(rule, partition)


def sink_transposes(graph: Graph) -> Graph:
    """Apply a unary function before a transpose, which then cancels against the next convolution's."""

    def rule(node: Node, new: dict[Value, Value]) -> bool:
        source = graph.sole_source(node.inputs[0], p.transpose) if len(node.inputs) == 1 else None
        if source is None:
            return False
        new[node.outputs[0]] = p.transpose(p.elementwise(new[source.inputs[0]], **node.attrs), **source.attrs)
        return True

    return graph.rewritten(rule, p.elementwise) if graph.has(p.transpose) else graph


def rectify_before_rounding(graph: Graph) -> Graph:
    """A ReLU commutes with a cast to half precision, and before it can join the kernel that makes the floats."""

    def rule(node: Node, new: dict[Value, Value]) -> bool:
        cast = graph.sole_source(node.inputs[0], p.cast) if node.attrs["function"] == "relu" else None
        if cast is None or cast.inputs[0].dtype != dtypes.float32 or not dtypes.is_half(cast.outputs[0].dtype):
            return False
        new[node.outputs[0]] = p.f.relu(new[cast.inputs[0]]).astype(cast.outputs[0].dtype)
        return True

    return graph.rewritten(rule, p.elementwise) if graph.has(p.cast) and graph.has(p.batch_norm) else graph


def canonicalize(graph: Graph, kernels: Container[Primitive]) -> Graph:
    """After differentiation: drop its markers, expand what has no kernel, and compute equal nodes once."""
    seen: dict[object, Node] = {}
    expanded: list[Node] = []

    def is_foreign(primitive: Primitive) -> bool:
        return primitive is p.stop_gradient or (primitive.decomposed is not None and primitive not in kernels)

    def rule(node: Node, new: dict[Value, Value]) -> bool:
        inputs = [*map(new.get, node.inputs, node.inputs)]
        first = seen.setdefault((node.primitive, *inputs, *node.attrs.items()), node)
        if node.primitive in (p.boundary, p.stop_gradient):
            outputs = inputs
        elif first is not node:
            outputs = [new[value] for value in first.outputs]
        elif node.primitive.decomposed and is_foreign(node.primitive):
            outputs = node.primitive.decomposed(*inputs, **node.attrs)
            expanded.append(node)
        else:
            return False
        new.update(zip(node.outputs, [outputs] if isinstance(outputs, Value) else outputs, strict=True))
        return True

    canonical = graph.rewritten(rule)
    # A decomposition may use primitives that need one in turn.
    is_done = not expanded or not any(is_foreign(node.primitive) for node in canonical.nodes)
    return canonical if is_done else canonicalize(canonical, kernels)


def absorb_transposed_products(graph: Graph) -> Graph:
    """(AB)' is B'A', whose transposes are free. So a weight's gradient is written in the weight's layout."""

    def rule(node: Node, new: dict[Value, Value]) -> bool:
        swaps_last_two = node.attrs["axes"] in ((1, 0), (0, 2, 1))
        product = graph.sole_source(node.inputs[0], p.matmul) if swaps_last_two else None
        if product is None:
            return False
        new[node.outputs[0]] = new[product.inputs[1]].T @ new[product.inputs[0]].T
        return True

    return graph.rewritten(rule, p.transpose) if graph.has(p.matmul) else graph
