"""A graph as a callable on arrays. It compiles and replays exactly as a single operator does."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from gluonic._base.collector import collector_paused
from gluonic._base.errors import MXNetError
from gluonic._base.once import cached_property
from gluonic._compiler.function import Compilation
from gluonic._compiler.steady import Steady
from gluonic._ext import tape
from gluonic._ext.dispatch import Dispatcher
from gluonic._ext.executable import Executable
from gluonic._ext.modes import is_recording, set_casting_policy
from gluonic._graph.expansion import Expansion
from gluonic._graph.nodes import Entry, Node, as_made
from gluonic._operators.binding import ND
from gluonic._operators.registry import labelled
from gluonic._primitives import Value

Monitor = Callable[[Node, list[Any], list[Any]], None]
PARAMETER_ROLES = {"weight", "bias", "gamma", "beta", "moving_mean", "moving_var", "parameters"}
PARAMETER_ROLES |= {"min_weight", "max_weight", "min_bias", "max_bias"}


def listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, list | tuple) else [results]


class Outline:
    """What the tape keeps of a `GraphFunction`. The function itself would close a cycle, and so hold its packed weights
    until the collector runs.
    """

    def __init__(self, inputs: Sequence[Entry], nodes: Sequence[Node], outputs: Sequence[Entry], name: str) -> None:
        self.inputs, self.nodes, self.outputs, self.__name__ = inputs, nodes, outputs, name


class GraphFunction(Dispatcher):
    """Runs `nodes` as one plan: from an array for each of `inputs`, to those of `outputs` (a list, or just one)."""

    def __init__(self, inputs: Sequence[Entry], nodes: Sequence[Node], outputs: Sequence[Entry], name: str) -> None:
        super().__init__()
        self.inputs, self.nodes, self.outputs, self.__name__ = inputs, nodes, outputs, name
        self.outline = Outline(inputs, nodes, outputs, name)

    def _scalar_arguments(self) -> tuple[tuple[int, ...], frozenset[str]]:
        return (), frozenset()

    @collector_paused()
    def _compile(self, args: tuple[Any, ...], kwargs: dict[str, Any], card: Any) -> Executable:
        compilation = Compilation(card)
        inputs = [compilation.stand_in(argument) for argument in args]
        if kwargs or len(inputs) != len(self.inputs) or not all(isinstance(value, Value) for value in inputs):
            raise MXNetError(f"{self.__name__} takes {len(self.inputs)} arrays, by position.")
        with compilation:
            result = self._expansion(inputs, compilation.wants_gradients)
        with labelled(self.__name__, inputs):
            return compilation.finish(result, self._steady)

    @cached_property
    def _expansion(self) -> Expansion:
        return Expansion(self.inputs, self.nodes, self.outputs)

    @cached_property
    def _steady(self) -> Steady | None:
        """Inputs that an operator takes as its parameters are likely to be the same from call to call."""
        roles = (
            (role, entry) for node in self.nodes for role, entry in zip(node.input_names, node.inputs, strict=False)
        )
        parameters = {entry for role, entry in roles if role in PARAMETER_ROLES}
        casts = (entry.node for entry in parameters if entry.node.operator and entry.node.operator.name == "amp_cast")
        parameters |= {node.inputs[0] for node in casts}
        positions = [position for position, entry in enumerate(self.inputs) if entry in parameters]
        return Steady(positions) if positions else None

    @cached_property
    def _node_by_node(self) -> "Interpreter":
        return Interpreter(self.inputs, self.nodes, self.outputs, self.__name__, lambda node, inputs, outputs: None)

    def _call_sparse(self, args: tuple[Any, ...], kwargs: dict[str, Any], out: Any) -> Any:
        return self._node_by_node(*args)


class Interpreter:
    """Runs a graph in stages: each eager node alone, and the nodes between as one plan, unless monitored."""

    before_node: Callable[[Node, list[Any]], list[Any]] | None = None  # may replace a lone node's operands

    def __init__(
        self,
        inputs: Sequence[Entry],
        nodes: Sequence[Node],
        outputs: Sequence[Entry],
        name: str,
        monitor: Monitor | None,
    ) -> None:
        self.inputs, self.outputs, self._monitor = inputs, outputs, monitor
        last_user = {entry: node for node in nodes for entry in node.inputs if entry not in outputs}
        self._stages: list[tuple[Any, Sequence[Entry], Sequence[Entry], list[Entry]]] = []
        for is_alone, group in itertools.groupby(nodes, lambda node: monitor is not None or node.is_eager):
            for run in [[node] for node in group] if is_alone else [list(group)]:
                members = set(run)
                needs = [*dict.fromkeys(entry for node in run for entry in node.inputs if entry.node not in members)]
                done = [entry for entry in needs if last_user.get(entry) in members]
                if is_alone:
                    self._stages.append((run[0], run[0].inputs, run[0].entries, done))
                    continue
                made = (entry for node in run for entry in node.entries)
                gives = [entry for entry in made if entry in outputs or last_user.get(entry, run[0]) not in members]
                self._stages.append((GraphFunction(needs, run, gives, name), needs, gives, done))

    def __call__(self, *arrays: Any) -> Any:
        values = dict(zip(self.inputs, arrays, strict=True))
        for stage, needs, gives, done in self._stages:
            operands = [values[entry] for entry in needs]
            results = self._run_alone(stage, operands) if isinstance(stage, Node) else listed(stage(*operands))
            values.update(zip(gives, results, strict=True))
            for entry in done:
                del values[entry]
        results = [values[entry].copy() if entry in self.inputs else values[entry] for entry in self.outputs]
        if is_recording() and (tracked := [array for array in arrays if array._is_tracked]):
            # As after one plan, every result is on the tape, though no gradient may pass through it.
            tape.record_call(tracked, [each for each in results if not each._is_tracked], lambda incoming: None)
        return results[0] if len(results) == 1 else results

    def _run_alone(self, node: Node, operands: list[Any]) -> list[Any]:
        assert node.operator is not None
        if self.before_node is not None:
            operands = self.before_node(node, operands)
        previous = set_casting_policy(node.casting)
        try:
            results = listed(ND[node.operator.name](*node.in_positions(operands), **node.attrs))
        finally:
            set_casting_policy(previous)
        if self._monitor is not None:
            self._monitor(node, operands, results)
        return results


def graph_function(
    variables: Sequence[Node], outputs: Sequence[Entry], name: str, monitor: Monitor | None = None
) -> Callable[..., Any]:
    """Return a function from an array for each variable to the outputs: a list, unless there is just one."""
    inputs = [Entry(variable, 0) for variable in variables]
    nodes = [node for node in as_made(outputs) if node.operator]
    if monitor is None and not any(node.is_eager for node in nodes):
        return GraphFunction(inputs, nodes, outputs, name)
    return Interpreter(inputs, nodes, outputs, name, monitor)
