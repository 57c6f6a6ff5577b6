"""Symbol files, in MXNet's JSON of every version."""

import itertools
import json
from collections.abc import Sequence
from typing import Any

from gluonic._base.errors import MXNetError
from gluonic._ext.modes import api_level, is_np_shape
from gluonic._graph.control_flow import Subgraph
from gluonic._graph.nodes import Entry, Node, compose, depth_first
from gluonic._operators import casting
from gluonic._operators.attributes import as_text
from gluonic._operators.registry import Operator, find

OLD_NOTES = ("ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage")


def dumps(entries: Sequence[Entry]) -> str:
    rest = _document(entries)
    rest["attrs"] = {"mxnet_version": ["int", 10901 if api_level() == 1 else 20000]}
    if is_np_shape():
        rest["attrs"]["is_np_shape"] = ["int", 1]
    node_lines = ",\n".join(f"    {json.dumps(record, ensure_ascii=False)}" for record in rest.pop("nodes"))
    other_lines = ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in rest.items())
    return f'{{\n  "nodes": [\n{node_lines}\n  ],\n{other_lines}\n}}\n'


def _document(entries: Sequence[Entry]) -> dict[str, Any]:
    nodes = depth_first(entries)
    numbers = {node: number for number, node in enumerate(nodes)}
    return {
        "nodes": [_record(node, numbers) for node in nodes],
        "arg_nodes": [numbers[node] for node in nodes if node.operator is None],
        "node_row_ptr": [0, *itertools.accumulate(len(node.output_names) for node in nodes)],
        "heads": [[numbers[entry.node], entry.output, 0] for entry in entries],
    }


def text_attributes(node: Node) -> dict[str, str]:
    attrs = {key: as_text(value) for key, value in node.attrs.items() if key != "subgraphs"}
    return dict(sorted({**node.notes, **attrs}.items()))


def _record(node: Node, numbers: dict[Node, int]) -> dict[str, Any]:
    record: dict[str, Any] = {"op": _name_in_files(node.operator) if node.operator else "null", "name": node.name}
    # Beside an operator's own attributes, only the underscores mark the user's.
    bare = {key for key in node.notes if node.operator and not _is_note(key)}
    if attrs := {f"__{key}__" if key in bare else key: text for key, text in text_attributes(node).items()}:
        record["attrs"] = attrs
    record["inputs"] = [[numbers[entry.node], entry.output, int(entry in node.states)] for entry in node.inputs]
    if "subgraphs" in node.attrs:
        record["subgraphs"] = [_document(graph.entries) for graph in node.attrs["subgraphs"]]
    return record


def _is_note(key: str) -> bool:
    return key.startswith("__") or key.endswith(OLD_NOTES)


def _name_in_files(operator: Operator) -> str:
    renamed = operator.name.replace("_np_", "_npi_")
    return renamed if api_level() == 2 and renamed in operator.names else operator.name


def loads(text: str | bytes, source: str) -> list[Entry]:
    """Read a graph. `source` names it in errors."""
    try:
        document = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
        version = document.get("attrs", {}).get("mxnet_version", ["int", 800])[1]
        with casting.using(None):  # a file has all its casts as nodes
            heads = _heads(document, version)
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


def _heads(document: dict[str, Any], version: int) -> list[Entry]:
    nodes: list[Node] = []
    for record in document["nodes"]:
        nodes.append(_node(record, [_entry(nodes, *given) for given in record["inputs"]], version))
    return [_entry(nodes, *given) for given in document["heads"]]


def _entry(nodes: list[Node], number: int, output: int, version: int = 0) -> Entry:
    if not (0 <= number < len(nodes) and 0 <= output < len(nodes[number].output_names)):
        raise MXNetError(f"it refers to output {output} of node {number}, which does not exist.")
    return Entry(nodes[number], output)


def _node(record: dict[str, Any], inputs: list[Entry], version: int) -> Node:
    name = str(record["name"])
    given = {key: str(value) for field in ("param", "attr", "attrs") for key, value in record.get(field, {}).items()}
    given |= {f"__{key}__": given[key] for key in OLD_NOTES if key in given}
    if record["op"] == "null":
        return Node(name, notes=given)

    operator = find(record["op"])
    notes = {key: value for key, value in given.items() if _is_note(key) or not operator.attributes}
    if "param" in record:  # these files keep the user's attributes apart
        notes.update({key: value for key, value in given.items() if key not in record["param"]})
    attrs: dict[str, Any] = {key: value for key, value in given.items() if key not in notes and key != "ctx"}
    if "subgraphs" in record:
        attrs["subgraphs"] = tuple(Subgraph(_heads(graph, version)) for graph in record["subgraphs"])
    operator = operator.specialized(attrs)
    if version < 905 and operator.name in ("argmax", "argmin") and attrs.get("axis") == "-1":
        del attrs["axis"]
    used = operator.used_inputs(operator.parse(attrs, f"{operator.name} {name!r}"))
    required = len(used) - len(operator.state)  # the oldest files lack the auxiliary states
    if len(inputs) < required or (len(inputs) > len(used) and not operator.is_variadic):
        raise MXNetError(f"{operator.name} {name!r} has {len(inputs)} inputs, but takes {', '.join(used)}.")
    named = dict(zip(used, inputs, strict=False))
    return compose(operator, [*map(named.get, operator.input_names), *inputs[len(used) :]], attrs, name, notes)
