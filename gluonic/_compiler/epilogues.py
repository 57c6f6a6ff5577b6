"""Passes that move what follows a matrix product or a convolution into its kernel, or into its weights."""

from collections.abc import Container, Sequence

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._compiler.graph import Graph
from gluonic._compiler.patterns import bias_of
from gluonic._primitives import Node, Value


class _Tail:
    """A product's result, followed through the nodes that are its only users."""

    def __init__(self, graph: Graph, product: Node, taken: Container[Node] = ()) -> None:
        self._graph, self._taken = graph, taken
        self.product, self.last = product, product
        self._views: list[Node] = []  # from the product to `last`

    def next(self) -> tuple[Node | None, list[Node]]:
        """Return the next node that computes, and the reshapes and transposes before it."""
        node, views = self.last, []
        while len(users := self._graph.users[node.outputs[0]]) == 1 and users[0] and users[0] not in self._taken:
            node = users[0]
            if node.primitive is not p.reshape and node.primitive is not p.transpose:
                return node, views
            views.append(node)
        return None, []

    def take_bias(self) -> Value | None:
        addition = self._graph.sole_user(self.last.outputs[0], p.elementwise, function="add")
        if addition is None or addition in self._taken or (bias := bias_of(addition)) is None:
            return None
        self.last = addition
        return bias

    def take_addend(self) -> tuple[Value, list[Node]] | None:
        """Return another whole array that is added, and the views that lead to its shape."""
        node, views = self.next()
        if node is None or node.attrs.get("function") != "add":
            return None
        own = (views[-1] if views else self.last).outputs[0]
        other = node.inputs[node.inputs[0] is own]
        if other.made_by(p.broadcast):
            return None
        self.last, self._views = node, self._views + views
        return other, self._views

    def take_relu(self) -> bool:
        node, views = self.next()
        if node is None or node.attrs.get("function") != "relu":
            return False
        self.last, self._views = node, self._views + views
        return True

    def viewed(self, result: Value) -> Value:
        for view in self._views:
            (result,) = view.with_inputs([result])
        return result


def _unviewed(value: Value, views: Sequence[Node]) -> Value:
    for view in reversed(views):
        shape = view.inputs[0].shape
        value = (
            value.reshape(*shape) if view.primitive is p.reshape else value.transpose(*p.inverse(view.attrs["axes"]))
        )
    return value


def _is_product(node: Node) -> bool:
    return (node.primitive is p.matmul or node.primitive is p.convolution) and dtypes.is_float(node.outputs[0].dtype)


def fuse_epilogues(graph: Graph) -> Graph:
    """Have a product add its bias and a residual, and rectify, while the result is in registers."""
    fused: dict[Node, tuple[_Tail, Value | None, tuple[Value, list[Node]] | None, bool]] = {}
    taken: set[Node] = set()
    for node in filter(_is_product, reversed(graph.nodes)):  # of two products that are added, the later one adds
        tail = _Tail(graph, node, taken)
        bias, addend = tail.take_bias(), tail.take_addend()
        if addend:
            taken.add(tail.last)
        relu = tail.take_relu()
        if tail.last is not node:
            fused[tail.last] = tail, bias, addend, relu

    def rule(node: Node, new: dict[Value, Value]) -> bool:
        if node not in fused:
            return False
        tail, bias, addend, relu = fused[node]
        inputs = [new[x] for x in (*tail.product.inputs, bias) if x]
        inputs += [_unviewed(new[addend[0]], addend[1])] if addend else []
        p.provenance.operator = tail.product.operator
        how = {"product": tail.product.primitive, "bias": bool(bias), "addend": bool(addend), "relu": relu}
        new[node.outputs[0]] = tail.viewed(p.with_epilogue(*inputs, **how, **tail.product.attrs))
        return True

    return graph.rewritten(rule) if fused else graph


def fold_norms(graph: Graph, steady: Container[Value]) -> Graph:
    """Fold a normalization by fixed statistics into the weights and the bias before it, if all those are steady."""
    folded: dict[Node, tuple[Node, Value | None]] = {}
    for node in filter(_is_product, graph.nodes):
        tail = _Tail(graph, node)
        bias = tail.take_bias()
        norm, views = tail.next()
        is_stacked = node.primitive is p.matmul and node.inputs[1].ndim == 3
        if norm and norm.primitive is p.fixed_norm and not views and not is_stacked:
            operands = node.inputs[1], *norm.inputs[1:], *filter(None, [bias])
            if all(operand in steady for operand in operands):
                folded[norm] = node, bias

    def rule(node: Node, new: dict[Value, Value]) -> bool:
        if node not in folded:
            return False
        product, bias = folded[node]
        x, weight, *statistics = (new[value] for value in (*product.inputs, *node.inputs[1:]))
        p.provenance.operator = product.operator
        weight = p.normalized_weight(weight, *statistics, axis=int(product.primitive is p.matmul), **node.attrs)
        shift = p.fixed_norm(new[bias] if bias else p.full(statistics[0].shape, 0, x.dtype), *statistics, **node.attrs)
        new[node.outputs[0]] = product.with_inputs([x, weight])[0] + shift
        return True

    return graph.rewritten(rule) if folded else graph
