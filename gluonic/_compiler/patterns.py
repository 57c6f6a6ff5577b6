"""Passes that hand a run of primitives to one fused kernel."""

from gluonic import _primitives as p
from gluonic._compiler.graph import Graph
from gluonic._primitives import Geometry, Node, Value


def bias_of(addition: Node) -> Value | None:
    """Return the vector that an addition broadcasts along its first operand's last axis."""
    spread = addition.inputs[1].made_by(p.broadcast)
    return spread.inputs[0] if spread and spread.inputs[0].shape == addition.outputs[0].shape[-1:] else None


def _tiles_its_input(geometry: Geometry) -> bool:
    in_size, out_size, kernel, stride, pad, _ = geometry
    whole_windows = tuple(size // width for size, width in zip(in_size, kernel, strict=True))
    return kernel == stride and pad == (0, 0) and out_size == whole_windows and kernel[0] * kernel[1] <= 255


def fuse_batch_norm(graph: Graph) -> Graph:
    """Fold the bias before a BatchNorm, and the ReLU and max pooling after it, into it.

    Subtracting the mean cancels the bias, so it only shifts the reported mean, and its gradient is exactly zero.
    """

    def rule(node: Node, new: dict[Value, Value]) -> bool:
        if node.attrs.get("relu") or node.attrs.get("pool"):
            return False
        x, gamma, beta = node.inputs
        addition = graph.sole_source(x, p.elementwise, function="add")
        bias = addition and bias_of(addition)
        if addition and bias:
            x = addition.inputs[0]
        relu = graph.sole_user(node.outputs[0], p.elementwise, function="relu")
        last = relu or node
        pool = graph.sole_user(last.outputs[0], p.max_pool)
        geometry = None
        if pool and _tiles_its_input(pool.attrs["geometry"]) and not graph.users[pool.outputs[1]]:
            last, geometry = pool, pool.attrs["geometry"]
        y, mean, variance, *_ = p.batch_norm(
            new[x], new[gamma], new[beta], eps=node.attrs["eps"], relu=bool(relu), pool=geometry
        )
        new.update({absorbed.outputs[0]: y for absorbed in (node, relu, last) if absorbed})
        new.update({node.outputs[1]: mean + new[bias] if bias else mean, node.outputs[2]: variance})
        return True

    return graph.rewritten(rule, p.batch_norm)


def fuse_cross_entropy(graph: Graph) -> Graph:
    def rule(node: Node, new: dict[Value, Value]) -> bool:
        source = graph.sole_source(node.inputs[0], p.softmax, log=True)
        if source is None:
            return False
        new[node.outputs[0]] = p.picked_log_softmax(new[source.inputs[0]], new[node.inputs[1]])
        return True

    return graph.rewritten(rule, p.pick)
