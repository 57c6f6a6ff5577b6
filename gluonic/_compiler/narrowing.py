"""The pass that lets a product read and write half precision itself, on a device that has a kernel for that."""

from collections.abc import Container

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._compiler.graph import Graph
from gluonic._primitives import Node, Primitive, Value
from gluonic._primitives.shaping import behind_views, viewed


def before_widening(value: Value, half: DType) -> tuple[Value, list[Node]] | None:
    """If the value is a view of a cast from `half`, return what was cast, and the views."""
    wide, views = behind_views(value)
    cast = wide.made_by(p.cast)
    return (cast.inputs[0], views) if cast and cast.inputs[0].dtype == half else None


def narrow_products(graph: Graph, kernels: Container[Primitive]) -> Graph:
    """Drop the casts around a product whose factors were widened, and whose result is only rounded again."""

    def rule(cast: Node, new: dict[Value, Value]) -> bool:
        half, (result, views) = cast.outputs[0].dtype, behind_views(cast.inputs[0])
        node = next(filter(None, map(result.made_by, (*p.PRODUCTS, p.with_epilogue))), None)
        if node is None or node.attrs.get("packed") or not dtypes.is_half(half):
            return False
        if result.dtype != dtypes.float32 or any(len(graph.users[user.inputs[0]]) > 1 for user in (*views, cast)):
            return False
        sources = [before_widening(factor, half) for factor in node.inputs[:2]]
        if not all(sources):
            return False
        factors = [viewed(new[narrow], its_views) for narrow, its_views in filter(None, sources)]
        terms, attrs = (new[term] for term in node.inputs[2:]), {"product": node.primitive} | node.attrs
        new[cast.outputs[0]] = viewed(p.narrow_product(*factors, *terms, **attrs), views)
        return True

    return graph.rewritten(rule, p.cast) if p.narrow_product in kernels else graph
