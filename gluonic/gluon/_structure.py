"""`Block.save` and `Block.load`: the parameters, with the tree of blocks that they belong to.

`PREFIX-model.json` nests one object for each block, keyed by its class and its number in depth-first order. The keys of
a block's children may differ from one process to the next, so loading pairs the two trees by position.
"""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath, atomic_write
from gluonic._formats import json_text
from gluonic._formats.reader import FormatError
from gluonic.gluon import _storage

if TYPE_CHECKING:
    from gluonic.gluon.base_block import Block

_MISPLACED_PARAMS = "MyModel-model.params"  # MXNet 2.0 writes this, whatever the prefix


def save(net: Block, prefix: FilePath) -> None:
    net.save_parameters(f"{os.fspath(prefix)}-model.params")
    with atomic_write(f"{os.fspath(prefix)}-model.json") as file:
        file.write(json.dumps(_describe(net, itertools.count())).encode())


def load(net: Block, prefix: FilePath) -> None:
    path, params_path = f"{os.fspath(prefix)}-model.json", f"{os.fspath(prefix)}-model.params"
    if not os.path.exists(params_path) and os.path.exists(beside := _beside(params_path, _MISPLACED_PARAMS)):
        params_path = beside
    try:
        pairs = list(_pair(net, json_text.read(path), itertools.count(), "", ""))
    except FormatError as error:
        raise MXNetError(f"Cannot load '{path}': {error} Pass the prefix that was given to save().") from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise MXNetError(f"Cannot load '{path}': {error}. Pass the prefix that was given to save().") from None
    new_paths = {saved: current for _, _, saved, current in pairs}
    arrays = _storage.Spare((_moved(key, new_paths), array) for key, array in _storage.read_arrays(params_path).items())
    net.load_dict({"params": arrays, "filename": params_path})
    for block, entry, _, _ in pairs:
        if entry.get("hybridized") or entry.get("active"):
            block.hybridize()


def _beside(path: str, name: str) -> str:
    return os.path.join(os.path.dirname(path), name)


def _key(block: Block, numbers: Iterator[int]) -> str:
    return f"{type(block).__name__.lower()}{next(numbers)}"


def _describe(block: Block, numbers: Iterator[int]) -> dict[str, Any]:
    key = _key(block, numbers)
    entry = {
        "hybridized": False,  # MXNet's word for "the graph is in this file"
        "active": getattr(block, "_active", False),
        "orig_name": block.name,
        "children": {child.name: attribute for attribute, child in block._children.items()},
        "attributes": list(block._children),  # names need not be distinct
        "params": {attribute: parameter._unique_name for attribute, parameter in block._reg_params.items()},
    }
    for child in block._children.values():
        entry |= _describe(child, numbers)
    return {key: entry}


def _pair(
    block: Block, parent: dict[str, Any], numbers: Iterator[int], saved: str, current: str
) -> Iterator[tuple[Block, dict[str, Any], str, str]]:
    """Yield each block with its entry, and the starts of its parameters' paths in the file and in the network."""
    key = _key(block, numbers)
    if key not in parent:
        raise ValueError(f"it is of another network, without the {type(block).__name__} at '{current[:-1] or 'top'}'")
    entry = parent[key]
    yield block, entry, saved, current
    old_names = entry.get("attributes") or _named_children(entry) or []
    for (name, child), old in zip(block._children.items(), [*old_names, *block._children], strict=False):
        yield from _pair(child, entry, numbers, f"{saved}{old}.", f"{current}{name}.")


def _named_children(entry: dict[str, Any]) -> list[str] | None:
    """Return the children's keys in a file of MXNet 1.9.1, unless two have one name and so only one key."""
    names = [child["orig_name"] for child in entry.values() if isinstance(child, dict) and "orig_name" in child]
    return [entry["children"][name] for name in names] if len(set(names)) == len(names) else None


def _moved(key: str, new_paths: dict[str, str]) -> str:
    start = key
    while start:
        start = start[: start.rfind(".", 0, -1) + 1]
        if start in new_paths:
            return new_paths[start] + key[len(start) :]
    return key
