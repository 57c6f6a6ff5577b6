"""Symbol files, in MXNet's JSON of every version."""

import itertools
import json
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gluonic._base.advice import did_you_mean, not_offered
from gluonic._base.collector import collector_paused
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath
from gluonic._ext.modes import api_level, is_np_shape
from gluonic._formats import json_text
from gluonic._formats.reader import FormatError
from gluonic._graph.control_flow import Subgraph
from gluonic._graph.nodes import Entry, Node, compose, depth_first
from gluonic._operators import casting
from gluonic._operators.attributes import as_text
from gluonic._operators.registry import OPERATORS, Operator, find, load_numpy_operators

OLD_NOTES = ("ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage")
_WHERE_FROM = "Such operators come from a fork of MXNet, or a plug-in: replace them, perhaps with Custom ones."
_REQUIRED_BY_MXNET = {  # attributes that have a default only here
    "Activation": "act_type",
    "_contrib_SyncBatchNorm": "key",
    "_split_v2": "indices",
    "slice_axis": "end",
    "smooth_l1": "scalar",
}
MAX_OUTPUTS = 1 << 16  # of one node
_COUNTS_OF_OUTPUTS = ("num_outputs", "num_weights", "num_tensors", "sections")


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
    record: dict[str, Any] = {
        "op": _name_in_files(node.operator, len(node.inputs)) if node.operator else "null",
        "name": node.name,
    }
    # Beside an operator's own attributes, only the underscores mark the user's.
    bare = {key for key in node.notes if node.operator and not _is_note(key)}
    attrs = {f"__{key}__" if key in bare else key: text for key, text in text_attributes(node).items()}
    if required := _REQUIRED_BY_MXNET.get(record["op"]):
        attrs.setdefault(required, as_text(node.parsed[required]))
    if attrs:
        record["attrs"] = attrs
    record["inputs"] = [[numbers[entry.node], entry.output, int(entry in node.states)] for entry in node.inputs]
    if "subgraphs" in node.attrs:
        record["subgraphs"] = [_document(graph.entries) for graph in node.attrs["subgraphs"]]
    return record


def _is_note(key: str) -> bool:
    return key.startswith("__") or key.endswith(OLD_NOTES)


def _name_in_files(operator: Operator, inputs: int) -> str:
    """Return the name by which the MXNet of the API level knows an operator."""
    if operator.name in ("_sample_categorical", "_sample_multinomial") and inputs == 1:
        return "_sample_multinomial" if api_level() == 1 else "_sample_categorical"
    if api_level() == 1:
        return operator.name
    if operator.name.endswith("DeformableConvolution"):
        return next(name for name in operator.names if name.startswith("_npx_"))
    renamed = operator.name.replace("_np_", "_npi_")
    return renamed if renamed in operator.names else operator.name


def load(path: FilePath) -> list[Entry]:
    return _read(json_text.read, path, f"'{os.fspath(path)}'")


def loads(text: str | bytes, source: str) -> list[Entry]:
    """Read a graph. `source` names it in errors."""
    return _read(json_text.parse, text, source)


@collector_paused()
def _read(parse: Callable[[Any], Any], given: Any, source: str) -> list[Entry]:
    try:
        document = parse(given)
        _require_operators(document)
        version = document.get("attrs", {}).get("mxnet_version", ["int", 800])[1]
        with casting.using(None):  # a file has all its casts as nodes
            heads = _heads(document, version)
    except (MXNetError, FormatError) as error:
        raise MXNetError(f"Cannot load {source}: {error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise MXNetError(
            f"Cannot load {source}: it is not a whole symbol file ({type(error).__name__}: {error}). "
            "Give the -symbol.json file that export() or Symbol.save() wrote."
        ) from None
    if not heads:
        raise MXNetError(f"Cannot load {source}: the graph has no outputs.")
    return heads


def _require_operators(document: dict[str, Any]) -> None:
    first_users = {record["op"]: record["name"] for record in reversed(list(_records(document)))}
    if first_users.keys() - OPERATORS.keys() - {"null"}:
        load_numpy_operators()
    if unknown := sorted(first_users.keys() - OPERATORS.keys() - {"null"}):
        listed = ", ".join(f"{name!r} (in {first_users[name]!r})" for name in unknown)
        is_quantized = any("quantize" in name for name in unknown)
        fix = "Use the model as it was before it was quantized." if is_quantized else _WHERE_FROM
        fix = next(filter(None, map(not_offered, unknown)), fix + did_you_mean(unknown[0], OPERATORS))
        raise MXNetError(f"gluonic has no operator named {listed}. {fix}")


def _records(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for record in document["nodes"]:
        yield record
        for graph in record.get("subgraphs", ()):
            yield from _records(graph)


def _heads(document: dict[str, Any], version: int) -> list[Entry]:
    nodes: list[Node] = []
    for record in document["nodes"]:
        nodes.append(_node(record, [_entry(nodes, *given) for given in record["inputs"]], version))
    return [_entry(nodes, *given) for given in document["heads"]]


def _entry(nodes: list[Node], number: int, output: int, version: int = 0) -> Entry:
    if not (
        type(number) is type(output) is int
        and 0 <= number < len(nodes)
        and 0 <= output < len(nodes[number].output_names)
    ):
        raise MXNetError(f"it refers to output {output!r} of node {number!r}, which does not exist.")
    return Entry(nodes[number], output)


def _node(record: dict[str, Any], inputs: list[Entry], version: int) -> Node:
    if not isinstance(name := record["name"], str):
        raise MXNetError(f"a node has the name {name!r}, which is no string.")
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
    parsed = operator.parse(attrs, f"{operator.name} {name!r}")
    if any((parsed.get(key) or 0) > MAX_OUTPUTS for key in _COUNTS_OF_OUTPUTS):
        raise MXNetError(f"{operator.name} {name!r} has more than {MAX_OUTPUTS:,} outputs, which is the limit.")
    used = operator.used_inputs(parsed)
    required = len(used) - len(operator.state)  # the oldest files lack the auxiliary states
    if len(inputs) < required or (len(inputs) > len(used) and not operator.is_variadic):
        raise MXNetError(f"{operator.name} {name!r} has {len(inputs)} inputs, but takes {', '.join(used)}.")
    named = dict(zip(used, inputs, strict=False))
    _upgrade_inputs(operator, named, notes, version)
    return compose(operator, [*map(named.get, operator.input_names), *inputs[len(used) :]], attrs, name, notes)


def _upgrade_inputs(operator: Operator, inputs: dict[str, Entry], notes: dict[str, str], version: int) -> None:
    """Give variables what old files note on their operator, as in `weight_lr_mult`, or leave to it."""
    for name, entry in inputs.items():
        if entry.node.operator is None:
            moved = {f"__{key}__": notes.pop(f"{name}_{key}") for key in OLD_NOTES if f"{name}_{key}" in notes}
            implied = operator.input_attrs.get(name, {}) if version < 904 else {}
            entry.node.notes = {**implied, **entry.node.notes, **moved}
