"""Control flow: `_foreach` as Scan, `_while_loop` as Loop and `_cond` as If."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gluonic._base import dtypes
from gluonic._graph.control_flow import Subgraph, foreach_inputs, row_type
from gluonic._graph.nodes import Node
from gluonic._primitives import Value
from gluonic.onnx._export.fragment import Body, Fragment, Step, integers
from gluonic.onnx._export.sizes import Tensor

if TYPE_CHECKING:
    from gluonic.onnx._export.graphs import Conversion

Types = Sequence[Sequence[Value]]  # of each output, at each probe


def _body(conversion: Conversion, inputs: Sequence[Tensor], steps: list[Step], results: Sequence[Tensor]) -> Body:
    """Close a graph. It must make its outputs itself, and each under a name of its own."""
    outputs = [Tensor(conversion.fresh(f"{result.name}_result"), result.types) for result in results]
    steps += (Step("Identity", (old.name,), (new.name,), {}) for old, new in zip(results, outputs, strict=True))
    return Body([x.described({}) for x in inputs], steps, [x.described({}) for x in outputs])


def _stand_in(conversion: Conversion, tensor: Tensor) -> Tensor:
    return Tensor(conversion.fresh(f"{tensor.name}_step"), tensor.types)


def _scalar(conversion: Conversion, name: str, dtype: Any) -> Tensor:
    return Tensor(name, [Value((), dtype)] * conversion.probes)


def _decision(
    conversion: Conversion, node: Node, graph: Subgraph, operands: Sequence[Tensor], steps: list[Step]
) -> Tensor:
    results = conversion.subgraph(graph, operands, steps)
    (name,) = conversion.fragment(node.name, results, steps, lambda _, probe, x: [x[0].reshape().astype(dtypes.bool_)])
    return _scalar(conversion, name, dtypes.bool_)


def _add(
    conversion: Conversion, node: Node, op: str, inputs: Sequence[str], steps: list[Step], **attrs: Any
) -> list[str]:
    names = [conversion.fresh(f"{name}_{op}") for name in node.output_names]
    steps.append(Step(op, tuple(inputs), tuple(names), attrs))
    return names


def _foreach(
    conversion: Conversion, node: Node, operands: list[Tensor], outputs: Types, steps: list[Step]
) -> list[str]:
    attrs = node.parsed
    scanned, carried, stacked = len(attrs["in_data_locs"]), len(attrs["in_state_locs"]), attrs["num_out_data"]
    data, states, others = operands[:scanned], operands[scanned : scanned + carried], operands[scanned + carried :]
    sequences = conversion.fragment(
        node.name, data, steps, lambda _, probe, values: [x.reshape(x.shape[0], *row_type(x).shape) for x in values]
    )
    rows = [_stand_in(conversion, Tensor(x.name, [*map(row_type, x.types)])) for x in data]
    inner_states = [_stand_in(conversion, state) for state in states]
    inner, inner_steps = [*rows, *inner_states, *others], list[Step]()
    results = conversion.subgraph(attrs["subgraphs"][0], [inner[at] for at in foreach_inputs(attrs)], inner_steps)
    body = _body(conversion, [*inner_states, *rows], inner_steps, [*results[stacked:], *results[:stacked]])
    inputs = [*(state.name for state in states), *sequences]
    names = _add(conversion, node, "Scan", inputs, steps, body=body, num_scan_inputs=scanned)
    return [*names[carried:], *names[:carried]]


def _while_loop(
    conversion: Conversion, node: Node, operands: list[Tensor], outputs: Types, steps: list[Step]
) -> list[str]:
    attrs = node.parsed
    (condition, step), stacked = attrs["subgraphs"], attrs["num_out_data"]
    carried = [attrs["func_input_locs"][at] for at in attrs["func_var_locs"]]

    def given(variables: Sequence[Tensor], locations: str) -> list[Tensor]:
        current = dict(enumerate(operands)) | dict(zip(carried, variables, strict=True))
        return [current[at] for at in attrs[locations]]

    first = [operands[at] for at in carried]
    variables, inner_steps = [_stand_in(conversion, variable) for variable in first], list[Step]()
    results = conversion.subgraph(step, given(variables, "func_input_locs"), inner_steps)
    goes_on = _decision(conversion, node, condition, given(results[stacked:], "cond_input_locs"), inner_steps)
    counters = [
        _scalar(conversion, conversion.fresh(f"{node.name}_turn"), kind) for kind in (dtypes.int64, dtypes.bool_)
    ]
    body = _body(conversion, [*counters, *variables], inner_steps, [goes_on, *results[stacked:], *results[:stacked]])
    starts = _decision(conversion, node, condition, given(first, "cond_input_locs"), steps)
    (limit,) = conversion.fragment(node.name, [], steps, lambda *_: [np.array(attrs["max_iterations"], np.int64)])
    names = _add(conversion, node, "Loop", [limit, starts.name, *(x.name for x in first)], steps, body=body)

    def padded(fragment: Fragment, probe: int, values: list[Value]) -> list[str]:
        """Zeros stand for the steps that did not run. Without any step the rows have no shape, so pad them flat."""
        wholes = []
        for name, types in zip(names[len(carried) :], outputs, strict=False):
            flat = fragment.node("Reshape", name, integers([-1]))
            spare = fragment.node("Sub", integers([types[probe].size]), fragment.node("Shape", flat))
            flat = fragment.node("Pad", flat, fragment.node("Concat", integers([0]), spare, axis=0))
            wholes.append(fragment.node("Reshape", flat, integers(types[probe].shape)))
        return wholes

    return [*conversion.fragment(node.name, operands, steps, padded), *names[: len(carried)]]


def _cond(conversion: Conversion, node: Node, operands: list[Tensor], outputs: Types, steps: list[Step]) -> list[str]:
    attrs = node.parsed
    condition, *branches = attrs["subgraphs"]
    decision = _decision(conversion, node, condition, [operands[at] for at in attrs["cond_input_locs"]], steps)
    bodies = {}
    for side, branch in zip(("then", "else"), branches, strict=True):
        inner_steps: list[Step] = []
        results = conversion.subgraph(branch, [operands[at] for at in attrs[f"{side}_input_locs"]], inner_steps)
        bodies[f"{side}_branch"] = _body(conversion, [], inner_steps, results)
    return _add(conversion, node, "If", [decision.name], steps, **bodies)


RULES = {"_foreach": _foreach, "_while_loop": _while_loop, "_cond": _cond}
