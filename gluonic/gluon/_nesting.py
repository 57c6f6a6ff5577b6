"""Turning a block's nested inputs or outputs into a flat list and back."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from gluonic.ndarray.ndarray import NDArray
from gluonic.symbol.symbol import Symbol

# 0 for an array or symbol, -1 for None, n for a symbol of n outputs, and a list for a list. Libraries save these.
Format: TypeAlias = "int | list[Format]"


def flatten(args: Any, inout_str: str) -> tuple[list[Any], Format]:
    """Return the leaves, each None among them, and the format from which `regroup` restores the nesting."""
    leaves: list[Any] = []

    def visit(item: Any) -> Format:
        if isinstance(item, list | tuple):
            return [visit(part) for part in item]
        leaves.append(item)
        if isinstance(item, NDArray):
            return 0
        if isinstance(item, Symbol):
            return outputs if (outputs := len(item.list_outputs())) > 1 else 0
        if item is None:
            return -1
        raise ValueError(
            f"The {inout_str} of a hybridized block must be arrays, None or nested lists of them, but one is of type "
            f"{type(item).__name__}. Make it an array, or an attribute of the block."
        )

    return leaves, visit(args)


def regroup(args: Sequence[Any], fmt: Format) -> Any:
    """Undo `flatten`."""
    return _take(iter(args), fmt)


def _take(leaves: Iterator[Any], fmt: Format) -> Any:
    if isinstance(fmt, int):
        return [next(leaves) for _ in range(fmt)] if fmt > 0 else next(leaves)
    return [_take(leaves, part) for part in fmt]
