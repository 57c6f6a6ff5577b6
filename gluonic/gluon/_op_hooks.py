"""`register_op_hook`: showing a callback each array inside a hybridized block, under MXNet's names."""

import dataclasses
from collections.abc import Callable
from typing import Any

from gluonic import autograd
from gluonic._graph.nodes import Node
from gluonic.ndarray.ndarray import NDArray
from gluonic.util import api_level

# MXNet names the inputs of its layers, but for these, and numbers those of its other operators.
_NUMBERED_INPUTS = ("Activation", "SoftmaxActivation", "Flatten", "Reshape", "Cast", "BlockGrad")


@dataclasses.dataclass(frozen=True)
class OpHook:
    """A graph's monitor."""

    callback: Callable[[Any, Any, NDArray], Any]
    monitor_all: bool
    keeps_names: bool  # or under API 2, nodes are numbered as that MXNet's tracing does

    def __call__(self, node: Node, inputs: list[NDArray], outputs: list[NDArray]) -> None:
        assert node.operator is not None
        operator = node.operator.name
        roles = node.input_names if operator[0].isupper() and operator not in _NUMBERED_INPUTS else []
        roles = [*roles, *(f"input{position}" for position in range(len(roles), len(inputs)))]
        seen = [*zip(roles, inputs, strict=False)] if self.monitor_all else []
        seen += zip(node.operator.outputs(node.parsed), outputs, strict=True)
        with autograd.pause():
            for role, array in seen:
                if api_level() == 1:
                    self.callback(f"{node.name}_{role}".encode(), operator.encode(), array.detach().as_nd_ndarray())
                else:
                    name = node.name if self.keeps_names else f"node_{node.serial}"
                    self.callback(f"{name}_{role}", operator, array.detach().as_nd_ndarray())
