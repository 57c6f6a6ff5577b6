"""The table that `Block.summary` prints."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from gluonic.gluon._display import element_count
from gluonic.gluon.base_block import Block
from gluonic.gluon.nn import HybridSequential, Sequential
from gluonic.gluon.parameter import Parameter
from gluonic.ndarray.ndarray import NDArray

_WIDTH = 80


class _Row(NamedTuple):
    layer: str
    shapes: str
    parameters: list[Parameter]


def summary(net: Block, inputs: Sequence[Any]) -> str:
    """Run the network, and describe each call of a layer in the order that they finish."""
    if any(getattr(block, "_active", False) and block._children for block in net._walk_blocks()):
        raise AssertionError("summary cannot see the layers inside a hybridized block: call hybridize(False) first.")
    rows = [_Row("Input", _shapes(inputs), [])]

    def add_row(block: Block, _: Any, outputs: Any) -> None:
        rows.append(_Row(f"{type(block).__name__}-{len(rows)}", _shapes(outputs), block._own_parameters()))

    with contextlib.ExitStack() as hooks:
        for block in dict.fromkeys(net._walk_blocks()):
            if not isinstance(block, Sequential | HybridSequential):
                hooks.enter_context(block.register_forward_hook(add_row))
        net(*inputs)

    used = [parameter for row in rows for parameter in row.parameters]
    total, unique = element_count(used), element_count(list(dict.fromkeys(used)))
    trainable = element_count([parameter for parameter in used if parameter.grad_req != "null"])
    return "\n".join(
        [
            "-" * _WIDTH,
            _line("Layer (type)", "Output Shape", "Param #"),
            "=" * _WIDTH,
            *(_line(row.layer, row.shapes, element_count(row.parameters)) for row in rows),
            "=" * _WIDTH,
            "Parameters in forward computation graph, duplicate included",
            f"   Total params: {total}",
            f"   Trainable params: {trainable}",
            f"   Non-trainable params: {total - trainable}",
            f"Shared params in forward computation graph: {total - unique}",
            f"Unique parameters in model: {unique}",
            "-" * _WIDTH,
        ]
    )


def _line(layer: str, shapes: str, count: int | str) -> str:
    return f"{layer:>20}  {shapes:>42} {count:>15}"


def _shapes(nested: Any, is_inner: bool = False) -> str:
    if isinstance(nested, dict):
        nested = list(nested.values())
    if not isinstance(nested, list | tuple):
        return str(nested.shape if isinstance(nested, NDArray) else nested)
    items = ", ".join(_shapes(item, is_inner=True) for item in nested)
    return f"[{items}]" if is_inner else items
