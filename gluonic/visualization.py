"""A symbol as a table, or as a picture."""

import contextlib
import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from gluonic._base import dtypes, markup
from gluonic._graph import json_format, nodes
from gluonic._graph.inference import Inference
from gluonic._graph.inferring import infer, partial_shape
from gluonic._graph.nodes import Entry, Node
from gluonic.symbol.symbol import Symbol

_PARAMETER_ENDINGS = ("weight", "bias", "gamma", "beta", "moving_mean", "moving_var", "running_mean", "running_var")
_SHOWN_ATTRIBUTES = ("act_type", "pool_type", "kernel", "stride", "num_filter", "num_hidden")
_MAX_DRAWN_NODES = 300
_COLOURS = {
    "null": "#8fd3c7",
    "Convolution": "#f08a7e",
    "FullyConnected": "#f08a7e",
    "BatchNorm": "#c3bfe0",
    "Activation": "#fbf6b0",
    "LeakyReLU": "#fbf6b0",
    "Pooling": "#8ab6d6",
}


def _inferred(symbol: Symbol, shape: Mapping[str, Any] | None, dtype: Mapping[str, Any] | None = None) -> Inference:
    if not isinstance(symbol, Symbol):
        raise TypeError(f"Expected a Symbol, not {type(symbol).__name__}: call a block on sym.var('data') to get one.")
    shapes = symbol._by_variable((), shape or {}, partial_shape)
    found = infer(symbol._entries, shapes, symbol._by_variable((), dtype or {}, dtypes.as_dtype))
    if shape is not None and not all(map(found.known, symbol._entries)):
        raise ValueError(f"The shapes {dict(shape)} do not decide those of the outputs: give every input's.")
    return found


def _is_parameter(node: Node) -> bool:
    return node.operator is None and node.name.endswith(_PARAMETER_ENDINGS)


def _sample_shape(found: Inference, entry: Entry) -> str:
    value = found.known(entry)
    return "x".join(map(str, value.shape[1:])) if value else ""


def print_summary(
    symbol: Symbol,
    shape: Mapping[str, Any] | None = None,
    line_length: int = 120,
    positions: Sequence[float] = (0.44, 0.64, 0.74, 1.0),
) -> None:
    """Print each layer with its output shape, its count of parameters and its inputs. `positions` end the columns."""
    found = _inferred(symbol, shape)
    ends = [int(line_length * end) if positions[-1] <= 1 else int(end) for end in positions]

    def print_row(*cells: object) -> None:
        line = ""
        for cell, end in zip(cells, ends, strict=True):
            line = f"{line}{cell}"[:end].ljust(end)
        print(line)

    print("_" * line_length)
    print_row("Layer (type)", "Output Shape", "Param #", "Previous Layer")
    print("=" * line_length)
    counted, total = nodes.auxiliary_states(symbol._entries), 0
    for node in nodes.depth_first(symbol._entries):
        if _is_parameter(node):
            continue
        own = {entry for entry in node.inputs if _is_parameter(entry.node) and entry.node not in counted}
        counted.update(entry.node for entry in own)
        count = sum(math.prod(value.shape) for value in map(found.known, own) if value)
        total += count
        first, *others = [entry.node.name for entry in node.inputs if not _is_parameter(entry.node)] or [""]
        kind = node.operator.name if node.operator else "null"
        print_row(f"{node.name}({kind})", _sample_shape(found, node.entries[0]), count, first)
        for name in others:
            print_row("", "", "", name)
        print("_" * line_length)
    print(f"Total params: {total}")


def plot_network(
    symbol: Symbol,
    title: str = "plot",
    save_format: str = "pdf",
    shape: Mapping[str, Any] | None = None,
    dtype: Mapping[str, Any] | None = None,
    node_attrs: Mapping[str, str] | None = None,
    hide_weights: bool = True,
) -> Any:
    """Return a `graphviz.Digraph` of the symbol. With `shape` or `dtype`, its edges are labelled with those."""
    try:
        import graphviz
    except ImportError:
        raise ImportError("plot_network needs graphviz: run `pip install graphviz`.") from None
    found = _inferred(symbol, shape, dtype)
    everything = nodes.depth_first(symbol._entries)
    if repeated := [name for name, count in Counter(node.name for node in everything).items() if count > 1]:
        warnings.warn(f"There are multiple variables with the same name in your graph: {repeated}.", stacklevel=2)
    numbers = {node: str(n) for n, node in enumerate(everything) if not (hide_weights and _is_parameter(node))}
    picture = graphviz.Digraph(name=graphviz.escape(title), format=save_format)
    for node, number in numbers.items():
        kind = node.operator.name if node.operator else "null"
        attrs = json_format.text_attributes(node)
        lines = (
            [kind, " ".join(attrs[key] for key in _SHOWN_ATTRIBUTES if key in attrs)] if node.operator else [node.name]
        )
        style = {
            "shape": "box" if node.operator else "oval",
            "style": "filled",
            "fillcolor": _COLOURS.get(kind, "#f7d3e6"),
        }
        label = graphviz.nohtml("\\n".join(graphviz.escape(line) for line in lines if line))
        picture.node(number, label, **(style | dict(node_attrs or {})))
        for entry in node.inputs:
            if entry.node in numbers:
                words = [
                    _sample_shape(found, entry) if shape else "",
                    str(found.dtypes.get(entry, "")) if dtype else "",
                ]
                picture.edge(numbers[entry.node], number, " ".join(filter(None, words)))
    return picture


def _symbol_html(symbol: Symbol) -> str:
    """A picture for notebooks, or a table if Graphviz is missing or would take long."""
    layers = [node for node in nodes.depth_first(symbol._entries) if not _is_parameter(node)]
    if 0 < len(layers) <= _MAX_DRAWN_NODES:
        import subprocess

        with contextlib.suppress(ImportError, RuntimeError, subprocess.CalledProcessError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            drawing = plot_network(symbol).pipe(format="svg", encoding="utf-8", quiet=True)
            return f"<p>{markup.escaped(repr(symbol))}</p>{drawing[drawing.index('<svg') :]}"
    rows = (
        (node.name, node.operator.name if node.operator else "", ", ".join(entry.node.name for entry in node.inputs))
        for node in layers
    )
    return markup.table(("Node", "Operator", "Inputs"), rows, repr(symbol))
