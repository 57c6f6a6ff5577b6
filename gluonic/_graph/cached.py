"""A whole graph as one callable. It compiles and replays exactly as a single operator does."""

from collections.abc import Sequence
from typing import Any

from gluonic import _primitives as p
from gluonic._base.errors import MXNetError
from gluonic._compiler.function import Compilation, Result
from gluonic._ext.dispatch import Dispatcher
from gluonic._ext.executable import Executable
from gluonic._graph.nodes import Entry, Node, as_made, substituted
from gluonic._primitives import Value


class GraphFunction(Dispatcher):
    """Takes an array for each of `variables`, and returns those of `outputs`: a list, unless there is just one."""

    def __init__(self, variables: Sequence[Node], outputs: Sequence[Entry], name: str, gives_np: bool = False) -> None:
        super().__init__(gives_np)
        self.variables, self.outputs, self.__name__ = variables, outputs, name

    def _scalar_arguments(self) -> tuple[tuple[int, ...], frozenset[str]]:
        return (), frozenset()

    def _compile(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Executable:
        compilation = Compilation()
        inputs = [compilation.stand_in(argument) for argument in args]
        if kwargs or len(inputs) != len(self.variables) or not all(isinstance(value, Value) for value in inputs):
            raise MXNetError(f"{self.__name__} takes {len(self.variables)} arrays, by position.")
        with compilation:
            result = self._evaluate(inputs)
        return compilation.finish(result)

    def _evaluate(self, inputs: list[Value]) -> Result:
        given = {Entry(variable, 0): value for variable, value in zip(self.variables, inputs, strict=True)}
        values = dict(given)
        for node in as_made(self.outputs):
            if node.operator is None:
                continue
            operands = [p.boundary(values[entry]) for entry in node.inputs]
            outputs, updates = node.apply(operands)
            values.update(zip(node.entries, outputs, strict=True))
            for entry, operand in zip(node.inputs, operands, strict=True):
                if operand in updates:  # later nodes see the new state
                    values[entry] = p.stop_gradient(updates[operand])
        changed = {value: values[entry] for entry, value in given.items() if values[entry] is not value}
        return Result([values[entry] for entry in self.outputs], changed)

    def _trace(self, trace: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        entries = substituted(self.outputs, dict(zip(self.variables, map(trace.entry, args), strict=True)))
        return trace.placeholders(entries, self.gives_np, args)
