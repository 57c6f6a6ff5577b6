"""The primitive graph, and what several passes ask of its nodes."""

from gluonic import _primitives as p
from gluonic._ext.graph import Graph, Node
from gluonic._primitives.steering import partition

__all__ = ["Graph", "is_view"]

_VIEWS = {p.boundary, p.stop_gradient, p.transpose, p.broadcast, p.window, partition}


def is_view(node: Node) -> bool:
    """Whether the node's outputs are the memory of its first input, and so cost nothing to make again."""
    if node.primitive is p.reshape:
        return not node.inputs[0].made_by(p.transpose)  # that one is a copy
    return node.primitive in _VIEWS
