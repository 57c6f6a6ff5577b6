"""`foreach`, `while_loop` and `cond` as users call them: plain Python on arrays, and a node in a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gluonic._ext.array import Array, placeholder
from gluonic._ext.dispatch import array_class
from gluonic._ext.modes import current_trace
from gluonic._graph import nodes
from gluonic._graph.control_flow import Subgraph, row_type, stacked_and_padded
from gluonic._graph.nodes import Entry, Node
from gluonic._graph.tracing import Outputs, entry_of, is_np
from gluonic._operators.binary import is_number
from gluonic._operators.binding import ND, Family
from gluonic._operators.registry import find, front_end
from gluonic._primitives import Value


def _leaves(nested: Any) -> list[Any]:
    if isinstance(nested, list | tuple):
        return [leaf for item in nested for leaf in _leaves(item)]
    if isinstance(nested, Outputs) and len(nested._entries) > 1:
        return [type(nested)([entry]) for entry in nested._entries]
    return [] if nested is None else [nested]


def _like(nested: Any, leaves: Iterator[Any]) -> Any:
    """Return the nesting, as lists, with other leaves."""
    if isinstance(nested, list | tuple):
        return [_like(item, leaves) for item in nested]
    if isinstance(nested, Outputs) and len(nested._entries) > 1:
        return [next(leaves) for _ in nested._entries]
    return [] if nested is None else next(leaves)


def _listed(loop_vars: Any) -> list[Any]:
    return list(loop_vars) if isinstance(loop_vars, list | tuple) else [loop_vars]


class _Cut:
    """Builds a node from the subgraphs that Python functions trace. What they use from outside becomes its inputs."""

    def __init__(self, family: Family, operator: str, name: str | None, like: Sequence[Any]) -> None:
        self._operator, self._name = operator, nodes.node_name(None, name or operator)
        self._first_serial = Node("").serial
        self._family, self._like = family, next(iter(like), None)
        self.inputs: dict[Entry, int] = {}  # the outer entries, or the stand-ins for them, by position
        self._outer: list[Entry] = []

    def _operand(self, entry: Entry, like: Any) -> Any:
        if isinstance(like, Outputs):
            return type(like)([entry])
        return placeholder(array_class(self._family.is_np or is_np(like)), entry)

    def stand_ins(self, nested: Any, retype: Callable[[Value], Value] = lambda value: value) -> Any:
        """Add inputs, and return a variable for each, as the step functions see them."""
        variables = []
        for leaf in _leaves(nested):
            outer, variable = entry_of(leaf, self._operator), Node(f"{self._name}_input{len(self._outer)}")
            if (trace := current_trace()) and (known := trace.inference.solve([outer])[0]):
                trace.inference.declare(variable, *retype(known).type)
            self.inputs[Entry(variable, 0)] = len(self._outer)
            self._outer.append(outer)
            variables.append(self._operand(Entry(variable, 0), leaf))
        return _like(nested, iter(variables))

    def subgraph(self, results: Sequence[Any]) -> tuple[Subgraph, tuple[int, ...]]:
        """Return the graph behind the results, and the position of the input for each of its variables."""
        self._like = results[0] if self._like is None and results else self._like
        positions: dict[Node, int] = {}
        copies: dict[Entry, Entry] = {}

        def inner(entry: Entry) -> Entry:
            if entry not in copies:  # made outside, or a variable
                if entry not in self.inputs:
                    self.inputs[entry] = len(self._outer)
                    self._outer.append(entry)
                notes = None if entry.node.operator else entry.node.notes
                copies[entry] = Entry(Node(entry.node.output_names[entry.output], notes=notes), 0)
                positions[copies[entry].node] = self.inputs[entry]
            return copies[entry]

        entries = [entry_of(result, self._operator, "a result") for result in results]
        for node in sorted(nodes.depth_first(entries, skip=_Older(self._first_serial)), key=lambda node: node.serial):
            if node.operator:
                twin = node.with_inputs([*map(inner, node.inputs)])
                copies.update(zip(node.entries, twin.entries, strict=True))
        graph = Subgraph([*map(inner, entries)])
        return graph, tuple(positions[variable] for variable in graph.variables)

    def finish(self, subgraphs: Sequence[Subgraph], **attrs: Any) -> Iterator[Any]:
        attrs |= {"subgraphs": tuple(subgraphs), "num_args": len(self._outer) + len(subgraphs)}
        node = nodes.compose(find(self._operator), self._outer, attrs, self._name, {})
        return (self._operand(entry, self._like) for entry in node.entries)


class _Older:
    def __init__(self, serial: int) -> None:
        self._serial = serial

    def __contains__(self, node: Any) -> bool:
        return node.serial < self._serial


def _builds_graph(*operands: Any) -> bool:
    return current_trace() is not None or any(isinstance(leaf, Outputs) for leaf in _leaves(operands))


def _check_leaves(caller: str, what: str, nested: Any) -> None:
    if not all(isinstance(leaf, Array | Outputs) for leaf in _leaves(nested)):
        raise ValueError(f"{caller}: {what} must be an array or nested lists of arrays.")


def _check_count(caller: str, before: Any, after: Any) -> None:
    if len(_leaves(before)) != len(_leaves(after)):
        raise ValueError(f"{caller}: a step got {len(_leaves(before))} states, but returned {len(_leaves(after))}.")


@front_end("nd.contrib.foreach", "npx.foreach")
def foreach(family: Family, body: Callable[..., Any], data: Any, init_states: Any, name: str | None = None) -> Any:
    """Run `outputs, states = body(row, states)` down the data. Return the stacked outputs, and the last states."""
    _check_leaves("foreach", "each of data and init_states", (data, init_states))
    scanned = _leaves(data)
    if not scanned:
        raise ValueError("foreach: data must hold at least one array.")
    if not _builds_graph(data, init_states):
        if len({len(array) for array in scanned}) > 1 or not len(scanned[0]):
            raise ValueError(f"foreach: the data must be equally long, and not empty: {[x.shape for x in scanned]}.")
        steps, states = [], init_states
        for index in range(len(scanned[0])):
            outputs, states = body(_like(data, (array[index] for array in scanned)), states)
            steps.append(_leaves(outputs))
        return _like(outputs, (ND["stack"](*column) for column in zip(*steps, strict=True))), states

    cut = _Cut(family, "_foreach", name, scanned)
    outputs, states = body(cut.stand_ins(data, row_type), cut.stand_ins(init_states))
    _check_count("foreach", init_states, states)
    graph, positions = cut.subgraph(_leaves((outputs, states)))
    locations = [positions.index(position) if position in positions else -1 for position in range(len(cut.inputs))]
    first_state, first_other = len(scanned), len(_leaves((data, init_states)))
    results = cut.finish(
        [graph],
        num_outputs=len(graph.entries),
        num_out_data=len(_leaves(outputs)),
        in_data_locs=tuple(locations[:first_state]),
        in_state_locs=tuple(locations[first_state:first_other]),
        remain_locs=tuple(locations[first_other:]),
    )
    return _like(outputs, results), _like(states, results)


@front_end("nd.contrib.while_loop", "npx.while_loop")
def while_loop(
    family: Family,
    cond: Callable[..., Any],
    func: Callable[..., Any],
    loop_vars: Any,
    max_iterations: int | None = None,
    name: str | None = None,
) -> Any:
    """Run `outputs, loop_vars = func(*loop_vars)` while `cond(*loop_vars)`, at most `max_iterations` times.

    Return the outputs, stacked and padded with zeros to that length, and the last loop variables.
    """
    _check_leaves("while_loop", "loop_vars", loop_vars)
    if max_iterations is None or not _leaves(loop_vars):
        raise ValueError("while_loop needs max_iterations, and at least one loop variable.")
    limit = int(max_iterations)
    if not _builds_graph(loop_vars):
        steps: list[list[Any]] = []
        outputs = None
        while len(steps) < limit and cond(*_listed(loop_vars)):
            outputs, following = func(*_listed(loop_vars))
            _check_count("while_loop", loop_vars, following)
            steps.append(_leaves(outputs))
            loop_vars = following
        return _like(outputs, iter(stacked_and_padded(steps, limit))), _like(loop_vars, iter(_leaves(loop_vars)))

    cut = _Cut(family, "_while_loop", name, _leaves(loop_vars))
    variables = cut.stand_ins(loop_vars)
    condition, condition_inputs = cut.subgraph([cond(*_listed(variables))])
    outputs, following = func(*_listed(variables))
    _check_count("while_loop", loop_vars, following)
    # A loop variable is known by its place among the body's inputs, so the body must read each.
    unread = _unread(_leaves(variables), _leaves((outputs, following)))
    results = [*_leaves(outputs), *_leaves(following)]
    for variable in unread:
        results[-1] = results[-1]._family["_gluonic_after"](results[-1], variable)
    body, body_inputs = cut.subgraph(results)
    leaves = cut.finish(
        [condition, body],
        num_outputs=len(results),
        num_out_data=len(_leaves(outputs)),
        max_iterations=limit,
        cond_input_locs=condition_inputs,
        func_input_locs=body_inputs,
        func_var_locs=tuple(map(body_inputs.index, range(len(_leaves(variables))))),
    )
    return _like(outputs, leaves), _like(following, leaves)


def _unread(variables: Sequence[Any], results: Sequence[Any]) -> list[Any]:
    read = set(nodes.variables(entry_of(result, "while_loop", "a result") for result in results))
    return [variable for variable in variables if entry_of(variable, "while_loop").node not in read]


@front_end("nd.contrib.cond")
def cond(
    family: Family, pred: Any, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str | None = None
) -> Any:
    """Return `then_func()` if the single element of `pred` is not zero, else `else_func()`."""
    if is_number(pred) or not _builds_graph(pred):
        return then_func() if pred else else_func()
    cut = _Cut(family, "_cond", name, [pred])
    if_true, if_false = then_func(), else_func()
    if len(_leaves(if_true)) != len(_leaves(if_false)):
        raise ValueError(
            f"cond: one branch has {len(_leaves(if_true))} outputs, and the other {len(_leaves(if_false))}."
        )
    graphs, inputs = zip(*(cut.subgraph(_leaves(results)) for results in (pred, if_true, if_false)), strict=True)
    locations = dict(zip(("cond_input_locs", "then_input_locs", "else_input_locs"), inputs, strict=True))
    return _like(if_true, cut.finish(graphs, num_outputs=len(_leaves(if_true)), **locations))


@front_end("npx.cond")
def cond_on_inputs(
    family: Family,
    pred: Callable[..., Any],
    then_func: Callable[..., Any],
    else_func: Callable[..., Any],
    inputs: Any,
    name: str | None = None,
) -> Any:
    """Return `then_func(*inputs)` if `pred(*inputs)` is not zero, else `else_func(*inputs)`."""
    arrays = _listed(inputs)
    return cond(family, pred(*arrays), lambda: then_func(*arrays), lambda: else_func(*arrays), name)
