"""The pass that moves what follows a matrix product or a convolution into its kernel, or into its weights."""

from collections.abc import Set

import numpy as np

from gluonic import _primitives as p
from gluonic._backends.schedule import Schedule
from gluonic._base import dtypes
from gluonic._compiler.graph import Graph
from gluonic._compiler.patterns import bias_of
from gluonic._compiler.words import word_for
from gluonic._primitives import Node, Value
from gluonic._primitives.sources import known_value

_HEADS = p.matmul, p.convolution, p.scaled_product


class _Tail:
    """A product, and what it can absorb of the nodes that are the only users of its result, in the kernel's order."""

    def __init__(self, graph: Graph, product: Node, steady: Set[Value], additions: set[Node], caps: bool) -> None:
        self._users, self._additions = graph.users, additions
        self.product = self.last = product
        self.nodes = [product]  # those on the way from the product to `last`
        self._views: list[Node] = []  # the reshapes and transposes among them
        self._look_ahead()
        self._bias = self._take_bias()
        self._norm = self._take_norm(steady)
        self._addend, self._views_to_addend = self._take_addend(), len(self._views)
        self._relu = (self._function == "relu" or self._bound("maximum") == 0) and self._take()
        ceiling = self._bound("minimum") if self._relu and caps else None
        self._ceiling = {"ceiling": ceiling} if ceiling and ceiling > 0 and self._take() else {}

    def _look_ahead(self) -> None:
        """Find the next node that computes, its scalar function if it has one, and the views before it."""
        node = self.last
        self._next: Node | None = None
        self._function: str | None = None
        self._ahead: list[Node] = []
        while len(users := self._users[node.outputs[0]]) == 1 and users[0] and users[0] not in self._additions:
            node = users[0]
            if node.primitive is not p.reshape and node.primitive is not p.transpose:
                self._next, self._function = node, node.attrs.get("function")
                return
            self._ahead.append(node)

    def _take(self) -> bool:
        assert self._next is not None
        self.last = self._next
        self._views += self._ahead
        self.nodes += *self._ahead, self.last
        self._look_ahead()
        return True

    def _bound(self, function: str) -> float | None:
        """Return the constant second operand of the next node, if that applies the function, as a clip's nodes do."""
        spread = self._next.inputs[1].made_by(p.broadcast) if self._next and self._function == function else None
        bound = spread and known_value(spread.inputs[0])
        return bound.item() if isinstance(bound, np.ndarray) and bound.size == 1 else None

    def _take_bias(self) -> Value | None:
        bias = bias_of(self._next) if self._next and self._function == "add" and not self._ahead else None
        return bias if bias and self._take() else None

    def _take_norm(self, steady: Set[Value]) -> Node | None:
        node, weight = self._next, self.product.inputs[1]
        is_stacked = self.product.primitive is p.matmul and weight.ndim == 3
        if node is None or node.primitive is not p.fixed_norm or self._ahead or is_stacked:
            return None
        is_steady = steady >= {weight, *node.inputs[1:], self._bias or weight}
        return node if (is_steady or self.product.primitive is p.scaled_product) and self._take() else None

    def _take_addend(self) -> Value | None:
        node = self._next
        if node is None or self._function != "add":
            return None
        other = node.inputs[node.inputs[0] is (self._ahead[-1] if self._ahead else self.last).outputs[0]]
        if other.made_by(p.broadcast):
            return None
        self._take()
        self._additions.add(node)
        return other

    def fused(self, new: dict[Value, Value], panel_width: int) -> Value:
        """Return the new value of `last`. Unless the width is 0, the weight is given to the kernel in panels."""
        product, x, weight = self.product.primitive, new[self.product.inputs[0]], new[self.product.inputs[1]]
        bias, addend = self._bias and new[self._bias], self._addend and new[self._addend]
        scales = [new[scale] for scale in self.product.inputs[2:]]  # a product of integers has one
        p.provenance.operator = self.product.operator
        if self._norm:
            statistics, attrs = [new[value] for value in self._norm.inputs[1:]], self._norm.attrs
            if scales:
                scales = [p.normalized_weight(*scales, *statistics, axis=0, **attrs)]
            else:
                weight = p.normalized_weight(weight, *statistics, axis=int(product is p.matmul), **attrs)
            bias = p.normalized_bias(*statistics, *filter(None, [bias]), **attrs)
        for view in reversed(self._views[: self._views_to_addend]):
            addend = addend and _undone(view, addend)
        how = {"bias": bool(bias), "addend": bool(addend), "relu": self._relu, "packed": None} | self.product.attrs
        if panel_width:
            how["packed"], weight = weight.shape, p.panels(weight, width=panel_width, axis=int(product is p.matmul))
        fused, how = product if scales else p.with_epilogue, {"product": product} | how | self._ceiling
        result = fused(x, weight, *scales, *filter(None, [bias, addend]), **how)
        for view in self._views:
            (result,) = view.with_inputs([result])
        return result


def _undone(view: Node, value: Value) -> Value:
    if view.primitive is p.reshape:
        return value.reshape(*view.inputs[0].shape)
    return value.transpose(*p.inverse(view.attrs["axes"]))


def fuse_epilogues(graph: Graph, target: type[Schedule], steady: Set[Value] = frozenset()) -> Graph:
    """Have a product add its bias and a residual, and rectify, while the result is in registers.

    A `steady` weight takes in a normalization by steady statistics, and is packed if the back end names a width.
    """
    if not graph.has(*_HEADS):
        return graph
    tails: dict[Node, tuple[_Tail, int]] = {}
    additions: set[Node] = set()
    for node in reversed(graph.applying(*_HEADS)):  # of two products that are added, the later one adds
        if dtypes.is_float(node.outputs[0].dtype):
            tail = _Tail(graph, node, steady, additions, target.caps_relu)
            is_packed = node.inputs[1] in steady and node.primitive is not p.scaled_product
            width = target.panel_width(node) if is_packed and word_for(node, target) is None else 0
            if tail.last is not node or width:
                tails[tail.last] = tail, width

    def rule(node: Node, new: dict[Value, Value]) -> bool:
        if node in tails:
            tail, width = tails[node]
            new[node.outputs[0]] = tail.fused(new, width)
        return node in tails or node in absorbed

    absorbed = {node for tail, _ in tails.values() for node in tail.nodes}
    return graph.rewritten(rule) if tails else graph
