"""`gluonic inspect`: a model's inputs, layers, shapes and costs."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.errors import MXNetError
from gluonic._base.files import atomic_write
from gluonic._compiler.graph import Graph
from gluonic._graph import nodes
from gluonic._graph.inference import Inference
from gluonic._graph.nodes import Entry, Node
from gluonic._model_commands.model import Model, Shapes, shown
from gluonic._primitives import Value
from gluonic._primitives.recurrence import recur
from gluonic.symbol.symbol import Symbol
from gluonic.visualization import plot_network

_PLOT_FORMATS = ("svg", "pdf", "png", "dot")


def run(options: argparse.Namespace) -> None:
    model = Model.open(options)
    if model.symbol is None and (options.plot is not None or options.shape):
        model.require_both()
    if model.symbol is None:
        return _print_arrays(model)
    given = model.by_input("--shape", options.shape)
    shapes = model.shapes(given)
    _print_network(model, given, shapes)
    if options.plot is not None:
        _plot(model, shapes, Path(options.plot or f"{model.files[0].stem.removesuffix('-symbol')}.svg"))


def _print_table(rows: Sequence[Sequence[object]], numbers: int = 0) -> None:
    """Print aligned columns, of which the last `numbers` are flush right."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else shown(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = [str.ljust] * (len(widths) - numbers) + [str.rjust] * numbers
    for row in cells:
        print("  ".join(align(cell, width) for align, cell, width in zip(aligns, row, widths, strict=True)).rstrip())


def _described(value: Value | None) -> str:
    return "?" if value is None else f"{value.dtype} {value.shape}"


def _print_arrays(model: Model) -> None:
    arrays = {key: array for key, array in (model.saved or {}).items() if array is not None}
    print(f"{shown(model.files[0])} holds {len(arrays)} arrays, and has no graph beside it.\n")
    rows = [(key, _described(Value(x.shape, dtypes.as_dtype(x.dtype))), x.size) for key, x in arrays.items()]
    _print_table([("Array", "Type", "Elements"), *rows, ("Total", "", sum(x.size for x in arrays.values()))], 1)


def _print_network(model: Model, given: Shapes, shapes: Shapes | None) -> None:
    found = model.infer(shapes or given)
    uncounted = {variable for variable in model.variables if variable.name not in model.inputs}
    weights = [found.known(Entry(variable, 0)) for variable in uncounted]
    rows, costs = [], []
    for node in nodes.depth_first(model.entries):
        if node.operator:
            own = uncounted & {entry.node for entry in node.inputs}
            uncounted -= own
            count = sum(value.size for variable in own if (value := found.known(Entry(variable, 0))))
            costs.append(_flops(node, found))
            outputs = [str(value.shape) if (value := found.known(entry)) else "?" for entry in node.entries]
            output = outputs[0] + (f" and {len(outputs) - 1} more" if outputs[1:] else "")
            kind = node.parsed["op"] if node.operator.name == "_gluonic_sized" else node.operator.name
            rows.append((node.name, kind, output, count or "", "?" if costs[-1] is None else costs[-1] or ""))
    _print_table([("Layer", "Operator", "Output", "Parameters", "FLOPs"), *rows], 2)

    def remark(name: str) -> str:
        return "" if name in given else ", assumed: --shape sets it" if shapes else ": --shape gives it"

    known = [value for value in weights if value]
    size = f"{sum(x.size for x in known):,} in {sum(x.size * x.dtype.itemsize for x in known):,} bytes"
    flops = f"{sum(filter(None, costs)):,} in products and convolutions"
    summary = [
        *(("File", path) for path in model.files),
        ("Written by", model.writer or "?"),
        *(("Input", f"{k}  {_described(found.known(Entry(v, 0)))}{remark(k)}") for k, v in model.inputs.items()),
        *(("Output", f"{x.node.output_names[x.output]}  {_described(found.known(x))}") for x in model.entries),
        ("Layers", len(rows)),
        ("Parameters", size if all(weights) else f"at least {size}"),
        ("FLOPs", f"at least {flops}" if None in costs else flops),
    ]
    print()
    _print_table(summary)


def _flops(node: Node, found: Inference) -> int | None:
    """Count a multiplication and an addition for each term of the node's products."""
    operands = [value for entry in node.inputs if (value := found.known(entry))]
    if len(operands) < len(node.inputs) or "subgraphs" in node.attrs:
        return None
    if node.is_eager or not operands:
        return 0
    terms = 0
    for step in Graph(operands, node.apply(operands).outputs).applying(*p.PRODUCTS, recur):
        first, second = step.inputs[:2]
        if step.primitive is p.convolution_data_gradient:
            terms += first.size * math.prod(second.shape[1:])
        elif step.primitive is p.convolution:
            terms += step.outputs[0].size * math.prod(second.shape[1:])
        else:
            terms += (second if step.primitive is recur else step.outputs[0]).size * first.shape[-1]
    return 2 * terms


def _plot(model: Model, shapes: Shapes | None, path: Path) -> None:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in _PLOT_FORMATS:
        raise MXNetError(f"--plot takes a file that ends in one of .{', .'.join(_PLOT_FORMATS)}, not '{path}'.")
    found = model.infer(shapes or {})
    is_known = shapes and all(map(found.known, model.entries))
    sizes = {v.name: value.shape for v in model.variables if (value := found.known(Entry(v, 0)))}
    picture = plot_network(Symbol(model.entries), shape=sizes if is_known else None)
    try:
        contents = picture.source.encode() if kind == "dot" else picture.pipe(format=kind)
    except RuntimeError:  # graphviz's error for a missing program
        raise MXNetError(
            f"Drawing '{path}' needs Graphviz's program dot. Install it, or ask for a .dot file."
        ) from None
    with atomic_write(path) as file:
        file.write(contents)
    print(f"\nWrote {path}")
