"""The operators that hold whole graphs: `_foreach`, `_while_loop` and `_cond`. They run step by step, on the tape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gluonic._base import dtypes
from gluonic._base.errors import MXNetError
from gluonic._base.once import cached_property
from gluonic._graph import nodes
from gluonic._graph.cached import graph_function, listed
from gluonic._graph.deduction import deduce
from gluonic._graph.inference import Inference, OpenValue
from gluonic._graph.nodes import Entry
from gluonic._operators.attributes import Count, Opaque
from gluonic._operators.binding import ND
from gluonic._operators.helpers import as_nd_result, require
from gluonic._operators.registry import Attributes, Undecided, operator
from gluonic._primitives import Shape, Value


class Subgraph:
    """A graph as a function of its variables, in depth-first order."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries, self.variables = entries, nodes.variables(entries)

    def __reduce__(self) -> tuple[Any, ...]:
        return Subgraph, (self.entries,)

    @cached_property
    def _function(self) -> Any:
        return graph_function(self.variables, self.entries, "A subgraph")

    def __call__(self, arrays: Sequence[Any]) -> list[Any]:
        return listed(self._function(*arrays))

    def types(self, values: Sequence[Value]) -> list[Value]:
        """Return the outputs' types, and deduce the shapes of the values that lack one."""
        require(len(values) == len(self.variables), f"a subgraph has {len(self.variables)} inputs, not {len(values)}.")
        inference = Inference()
        for variable, value in zip(self.variables, values, strict=True):
            inference.declare(variable, value.partial if isinstance(value, OpenValue) else value.shape, value.dtype)
        deduce(inference, self.entries)
        for variable, value in zip(self.variables, values, strict=True):
            if found := inference.known(Entry(variable, 0)):
                value.expect_shape(found.shape, variable.name, "so the subgraph implies.")
        outputs = [inference.known(entry) for entry in self.entries]
        if not all(outputs):
            raise Undecided
        return [output for output in outputs if output]

    def state_positions(self, locations: Sequence[int]) -> list[int]:
        """Return which of an operator's inputs this graph updates, given the input for each variable."""
        states = nodes.auxiliary_states(self.entries)
        return [position for variable, position in zip(self.variables, locations, strict=False) if variable in states]


def _picked(items: Sequence[Any], locations: Shape) -> list[Any]:
    require(all(0 <= at < len(items) for at in locations), f"the locations {locations} must be below {len(items)}.")
    return [items[at] for at in locations]


def _type_of(array: Any) -> Value:
    return Value(array.shape, dtypes.as_dtype(array.dtype))


def _outputs(attrs: Attributes) -> list[str]:
    return [f"output{index}" for index in range(attrs["num_outputs"])] if attrs["num_outputs"] > 1 else ["output"]


def foreach_inputs(attrs: Attributes) -> Shape:
    """Return the operator's input for each variable of the body. A location of -1 marks an input that it ignores."""
    locations = [*attrs["in_data_locs"], *attrs["in_state_locs"], *attrs["remain_locs"]]
    by_location = sorted((at, position) for position, at in enumerate(locations) if at >= 0)
    return tuple(position for _, position in by_location)


def _run_foreach(*data: Any, subgraphs: Any, num_out_data: int, **attrs: Any) -> list[Any]:
    (body,) = subgraphs
    scanned, carried = len(attrs["in_data_locs"]), len(attrs["in_state_locs"])
    lengths = {array.shape[0] for array in data[:scanned]}
    require(len(lengths) == 1, f"the data must be equally long, but has shapes {[x.shape for x in data[:scanned]]}.")
    states, steps = list(data[scanned : scanned + carried]), []
    for index in range(lengths.pop()):
        results = body(
            _picked(
                [*(array[index] for array in data[:scanned]), *states, *data[scanned + carried :]],
                foreach_inputs(attrs),
            )
        )
        steps.append(results[:num_out_data])
        states = results[num_out_data:]
    if not steps:
        types = foreach(*map(_type_of, data), subgraphs=subgraphs, num_out_data=num_out_data, **attrs)
        return [
            *(ND["_zeros"](shape=out.shape, dtype=out.dtype) for out in types[:num_out_data]),
            *(x.copy() for x in states),
        ]
    return [*(ND["stack"](*column) for column in zip(*steps, strict=True)), *states]


@operator(
    "_foreach",
    "_npx_foreach",
    outputs=_outputs,
    eager=_run_foreach,
    state_positions=lambda attrs: attrs["subgraphs"][0].state_positions(foreach_inputs(attrs)),
)
def foreach(
    *data: Value,
    subgraphs: Opaque,
    num_args: int | None = None,
    num_outputs: Count,
    num_out_data: int,
    in_state_locs: Shape,
    in_data_locs: Shape,
    remain_locs: Shape,
) -> list[Value]:
    """Run a graph on each row of the data, carrying states. Returns the stacked outputs, then the last states."""
    locations = {"in_data_locs": in_data_locs, "in_state_locs": in_state_locs, "remain_locs": remain_locs}
    scanned = data[: len(in_data_locs)]
    require(scanned and all(value.ndim for value in scanned), "the data must be one or more arrays with rows.")
    rows = [row_type(value) for value in scanned]
    results = subgraphs[0].types(_picked([*rows, *data[len(rows) :]], foreach_inputs(locations)))
    for state, result in zip(data[len(rows) :], results[num_out_data:], strict=False):
        state.expect_shape(result.shape, "a state", "that is the shape that a step gives it.")
    return [
        *(Value((scanned[0].shape[0], *out.shape), out.dtype) for out in results[:num_out_data]),
        *results[num_out_data:],
    ]


def row_type(value: Value) -> Value:
    return as_nd_result(Value(value.shape[1:], value.dtype))


def stacked_and_padded(steps: Sequence[Sequence[Any]], length: int) -> list[Any]:
    """Stack each output's steps, with zeros for those that did not run."""
    columns = list(zip(*steps, strict=True))
    for column in columns:
        if len({item.shape for item in column}) > 1:
            raise _StepError(f"while_loop: an output changes shape from step to step: {[x.shape for x in column]}.")
    stacks = [ND["stack"](*column) for column in columns]
    spare = length - len(steps)
    return [
        ND["concat"](stack, ND["_zeros"](shape=(spare, *stack.shape[1:]), dtype=stack.dtype, ctx=stack.context), dim=0)
        if spare
        else stack
        for stack in stacks
    ]


class _StepError(MXNetError, ValueError):
    """MXNet's imperative loop raised the one, and its operator the other."""


def _run_while_loop(*data: Any, subgraphs: Any, **attrs: Any) -> list[Any]:
    condition, body = subgraphs
    carried = _picked(attrs["func_input_locs"], attrs["func_var_locs"])
    arrays = list(data)
    steps: list[list[Any]] = []
    while len(steps) < attrs["max_iterations"] and condition(_picked(arrays, attrs["cond_input_locs"]))[0]:
        results = body(_picked(arrays, attrs["func_input_locs"]))
        steps.append(results[: attrs["num_out_data"]])
        for position, result in zip(carried, results[attrs["num_out_data"] :], strict=True):
            arrays[position] = result
    if steps:
        return [*stacked_and_padded(steps, attrs["max_iterations"]), *_picked(arrays, tuple(carried))]
    types = while_loop(*map(_type_of, data), subgraphs=subgraphs, **attrs)[: attrs["num_out_data"]]
    return [*(ND["_zeros"](shape=out.shape, dtype=out.dtype) for out in types), *(arrays[at].copy() for at in carried)]


@operator(
    "_while_loop",
    "_npx_while_loop",
    outputs=_outputs,
    eager=_run_while_loop,
    state_positions=lambda attrs: attrs["subgraphs"][1].state_positions(attrs["func_input_locs"]),
)
def while_loop(
    *data: Value,
    subgraphs: Opaque,
    num_args: int | None = None,
    num_outputs: Count,
    num_out_data: int,
    max_iterations: int,
    cond_input_locs: Shape,
    func_input_locs: Shape,
    func_var_locs: Shape,
) -> list[Value]:
    """Run a graph while another holds. Returns the outputs, stacked to `max_iterations`, then the loop variables."""
    condition, body = subgraphs
    inputs = _picked(data, func_input_locs)
    results = body.types(inputs)
    condition.types(_picked(data, cond_input_locs))
    for variable, result in zip(_picked(inputs, func_var_locs), results[num_out_data:], strict=False):
        variable.expect_shape(result.shape, "a loop variable", "that is the shape that a step gives it.")
    return [
        *(Value((max_iterations, *out.shape), out.dtype) for out in results[:num_out_data]),
        *results[num_out_data:],
    ]


def _run_cond(*data: Any, subgraphs: Any, **attrs: Any) -> list[Any]:
    condition, if_true, if_false = subgraphs
    if condition(_picked(data, attrs["cond_input_locs"]))[0]:
        return if_true(_picked(data, attrs["then_input_locs"]))
    return if_false(_picked(data, attrs["else_input_locs"]))


def _cond_states(attrs: Attributes) -> list[int]:
    branches = zip(attrs["subgraphs"][1:], (attrs["then_input_locs"], attrs["else_input_locs"]), strict=True)
    return [position for branch, locations in branches for position in branch.state_positions(locations)]


@operator("_cond", "_npx_cond", outputs=_outputs, eager=_run_cond, state_positions=_cond_states)
def cond(
    *data: Value,
    subgraphs: Opaque,
    num_args: int | None = None,
    num_outputs: Count,
    cond_input_locs: Shape,
    then_input_locs: Shape,
    else_input_locs: Shape,
) -> list[Value]:
    """Run one of two graphs, as a third decides."""
    locations = cond_input_locs, then_input_locs, else_input_locs
    _, if_true, if_false = (graph.types(_picked(data, at)) for graph, at in zip(subgraphs, locations, strict=True))
    if [value.type for value in if_true] != [value.type for value in if_false]:
        raise Undecided  # the data decides
    return if_true


@operator("_gluonic_after")
def after(data: Value, unread: Value) -> Value:
    """Return `data`. This keeps a loop variable that a step ignores among the step's inputs."""
    return data
