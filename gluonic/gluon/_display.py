"""How notebooks show blocks and parameters. Nothing here reads a value, so nothing waits or initializes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from gluonic._base import markup
from gluonic._base.dtypes import as_dtype

if TYPE_CHECKING:
    from gluonic.gluon.base_block import Block
    from gluonic.gluon.parameter import Parameter


def element_count(parameters: Iterable[Parameter]) -> int:
    return sum(math.prod(parameter.shape or ()) for parameter in parameters if parameter._shape_is_known())


def parameters_html(parameters: Mapping[str, Parameter]) -> str:
    rows = (
        (name, parameter.shape, parameter.dtype and as_dtype(parameter.dtype), parameter.grad_req, _place(parameter))
        for name, parameter in parameters.items()
    )
    return markup.table(("Parameter", "Shape", "Type", "Gradient", "Values"), rows, _total(parameters.values()))


def block_html(net: Block) -> str:
    caption = f"{type(net).__name__} {net.name}: {_total(net._all_parameters())}"
    return markup.table(("Block", "Layer", "Own parameters", "Size"), _block_rows(net, net.name, 0), caption)


def _block_rows(block: Block, key: str, depth: int) -> Iterator[tuple[str, ...]]:
    own = ", ".join(f"{name} {parameter.shape}" for name, parameter in block._reg_params.items())
    described = repr(block)
    is_one_line = "\n" not in described
    size = f"{element_count(set(block._all_parameters())):,}"
    yield "    " * depth + key, described if is_one_line else type(block).__name__, own, size
    if not is_one_line:  # else it has told of its children, as Dense does of its activation
        for name, child in block._children.items():
            yield from _block_rows(child, name, depth + 1)


def _place(parameter: Parameter) -> str:
    if parameter._data is not None:
        return "on " + ", ".join(map(str, parameter.list_ctx()))
    return "deferred to the first call" if parameter._deferred_init else "not initialized"


def _total(parameters: Iterable[Parameter]) -> str:
    distinct = set(parameters)
    unknown = sum(not parameter._shape_is_known() for parameter in distinct)
    return f"{element_count(distinct):,} values" + (f", and {unknown} of the shapes still unknown" if unknown else "")
