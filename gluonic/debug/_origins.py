"""Where in the user's program an operator was called."""

import linecache
import sys
from types import FrameType
from typing import NamedTuple

from gluonic.gluon import Block

_BLOCK_CALL = Block.__call__.__code__


class Origin(NamedTuple):
    operator: str
    blocks: tuple[Block, ...]  # those being called, outermost first
    file: str
    line: int

    def __str__(self) -> str:
        inside = f" in {describe(self.blocks)}" if self.blocks else ""
        source = linecache.getline(self.file, self.line).strip()
        return f"{self.operator}{inside}, called at {self.file}, line {self.line}" + (source and f":\n    {source}")


def from_stack(operator: str) -> Origin:
    """Describe the call that this thread is making."""
    blocks: list[Block] = []
    user = None
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code is _BLOCK_CALL and frame.f_locals["self"] not in blocks[-1:]:
            blocks.append(frame.f_locals["self"])
        if user is None and frame.f_globals.get("__name__", "").partition(".")[0] not in ("gluonic", "contextlib"):
            user = frame
        frame = frame.f_back
    file, line = (user.f_code.co_filename, user.f_lineno) if user else ("<gluonic>", 0)
    return Origin(operator, tuple(reversed(blocks)), file, line)


def describe(blocks: tuple[Block, ...]) -> str:
    """Name the innermost of nested blocks, with its attribute path from the outermost: `Dense 'Net.features.0'`."""
    path = type(blocks[0]).__name__
    for parent, block in zip(blocks, blocks[1:], strict=False):  # noqa: RUF007
        path += "." + paths_of(parent).get(block, type(block).__name__)
    return path if len(blocks) == 1 else f"{type(blocks[-1]).__name__} '{path}'"


def paths_of(root: Block) -> dict[Block, str]:
    """Return the attribute path of each block below the root: the first, if it has several."""
    paths: dict[Block, str] = {}
    for name, child in root._children.items():
        below = {block: f"{name}.{path}" for block, path in paths_of(child).items()}
        paths = {child: name} | below | paths
    return paths
