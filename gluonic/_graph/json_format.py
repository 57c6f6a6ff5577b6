"""Symbol files, in MXNet's JSON of every version."""

import json
from collections.abc import Sequence
from typing import Any

from gluonic._base.errors import MXNetError
from gluonic._ext.modes import api_level, is_np_shape
from gluonic._graph.nodes import Entry, Node, compose, depth_first
from gluonic._operators.attributes import as_text
from gluonic._operators.registry import Operator, find

_OLD_NOTES = ("ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage")


def dumps(entries: Sequence[Entry]) -> str:
    nodes = depth_first(entries)
    numbers = {node: number for number, node in enumerate(nodes)}
    rows = [0]
    for node in nodes:
        rows.append(rows[-1] + len(node.output_names))
    versions = {"mxnet_version": ["int", 10901]}
    if api_level() == 2:
        versions = {"mxnet_version": ["int", 20000], "is_np_shape": ["int", int(is_np_shape())]}
    rest = {
        "arg_nodes": [numbers[node] for node in nodes if node.operator is None],
        "node_row_ptr": rows,
        "heads": [[numbers[entry.node], entry.output, 0] for entry in entries],
        "attrs": versions,
    }
    node_lines = ",\n".join(f"    {json.dumps(_record(node, numbers), ensure_ascii=False)}" for node in nodes)
    other_lines = ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in rest.items())
    return f'{{\n  "nodes": [\n{node_lines}\n  ],\n{other_lines}\n}}\n'


def text_attributes(node: Node) -> dict[str, str]:
    return dict(sorted({**node.notes, **{key: as_text(value) for key, value in node.attrs.items()}}.items()))


def _record(node: Node, numbers: dict[Node, int]) -> dict[str, Any]:
    record: dict[str, Any] = {"op": _name_in_files(node.operator) if node.operator else "null", "name": node.name}
    if attrs := text_attributes(node):
        record["attrs"] = attrs
    record["inputs"] = [[numbers[entry.node], entry.output, int(entry in node.states)] for entry in node.inputs]
    return record


def _name_in_files(operator: Operator) -> str:
    renamed = operator.name.replace("_np_", "_npi_")
    return renamed if api_level() == 2 and renamed in operator.names else operator.name


def loads(text: str | bytes, source: str) -> list[Entry]:
    """Read a graph. `source` names it in errors."""
    try:
        document = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
        version = document.get("attrs", {}).get("mxnet_version", ["int", 800])[1]
        nodes: list[Node] = []
        for record in document["nodes"]:
            nodes.append(_node(record, [_entry(nodes, *given) for given in record["inputs"]], version))
        heads = [_entry(nodes, *given) for given in document["heads"]]
    except MXNetError as error:
        raise MXNetError(f"Cannot load {source}: {error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise MXNetError(
            f"Cannot load {source}: it is not a whole symbol file ({type(error).__name__}: {error}). "
            "Give the -symbol.json file that export() or Symbol.save() wrote."
        ) from None
    if not heads:
        raise MXNetError(f"Cannot load {source}: the graph has no outputs.")
    return heads


def _entry(nodes: list[Node], number: int, output: int, version: int = 0) -> Entry:
    if not (0 <= number < len(nodes) and 0 <= output < len(nodes[number].output_names)):
        raise MXNetError(f"it refers to output {output} of node {number}, which does not exist.")
    return Entry(nodes[number], output)


def _node(record: dict[str, Any], inputs: list[Entry], version: int) -> Node:
    name = str(record["name"])
    given = {key: str(value) for field in ("param", "attr", "attrs") for key, value in record.get(field, {}).items()}
    given = {f"__{key}__" if key in _OLD_NOTES else key: value for key, value in given.items()}
    if record["op"] == "null":
        return Node(name, notes=given)

    operator = find(record["op"])
    notes = {key: value for key, value in given.items() if key.startswith("__") or key.endswith(_OLD_NOTES)}
    if "param" in record:  # these files keep the user's attributes apart
        notes.update({key: value for key, value in given.items() if key not in record["param"]})
    attrs = {key: value for key, value in given.items() if key not in notes and key != "ctx"}
    if version < 905 and operator.name in ("argmax", "argmin") and attrs.get("axis") == "-1":
        del attrs["axis"]
    used = operator.used_inputs(operator.parse(attrs, f"{operator.name} {name!r}"))
    required = len(used) - len(operator.state)  # the oldest files lack the auxiliary states
    if len(inputs) < required or (len(inputs) > len(used) and not operator.is_variadic):
        raise MXNetError(f"{operator.name} {name!r} has {len(inputs)} inputs, but takes {', '.join(used)}.")
    named = dict(zip(used, inputs, strict=False))
    return compose(operator, [*map(named.get, operator.input_names), *inputs[len(used) :]], attrs, name, notes)
