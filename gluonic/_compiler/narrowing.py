"""The pass that lets a product read and write half precision itself, on a device that has a kernel for that."""

from collections.abc import Container

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._compiler.graph import Graph
from gluonic._primitives import Node, Primitive, Value


def behind_views(value: Value) -> tuple[Value, list[Node]]:
    """Return what the value is a reshaped or transposed view of, and the nodes that lead from there to it."""
    views: list[Node] = []
    while node := value.made_by(p.reshape) or value.made_by(p.transpose):
        views.insert(0, node)
        value = node.inputs[0]
    return value, views


def viewed(value: Value, views: list[Node]) -> Value:
    for view in views:
        (value,) = view.with_inputs([value])
    return value


def narrow_products(graph: Graph, kernels: Container[Primitive]) -> Graph:
    """Drop the casts around a product whose factors were widened, and whose result is only rounded again."""

    def rule(cast: Node, new: dict[Value, Value]) -> bool:
        half, (result, views) = cast.outputs[0].dtype, behind_views(cast.inputs[0])
        node = next(filter(None, map(result.made_by, (*p.PRODUCTS, p.with_epilogue))), None)
        if node is None or node.attrs.get("packed") or not dtypes.is_half(half):
            return False
        if result.dtype != dtypes.float32 or any(len(graph.users[user.inputs[0]]) > 1 for user in (*views, cast)):
            return False
        factors = []
        for wide, factor_views in map(behind_views, node.inputs[:2]):
            widening = wide.made_by(p.cast)
            if widening is None or widening.inputs[0].dtype != half:
                return False
            factors.append(viewed(new[widening.inputs[0]], factor_views))
        terms, attrs = (new[term] for term in node.inputs[2:]), {"product": node.primitive} | node.attrs
        new[cast.outputs[0]] = viewed(p.narrow_product(*factors, *terms, **attrs), views)
        return True

    return graph.rewritten(rule, p.cast) if p.narrow_product in kernels else graph
