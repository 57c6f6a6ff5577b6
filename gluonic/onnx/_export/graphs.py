"""The walk over an operator graph, at all probes at once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gluonic import ndarray as nd
from gluonic import symbol as sym
from gluonic._formats.reader import HostArray
from gluonic._graph import nodes
from gluonic._graph.cached import graph_function, listed
from gluonic._graph.control_flow import Subgraph
from gluonic._graph.inference import Inference
from gluonic._graph.inferring import infer
from gluonic._graph.nodes import Entry, Node
from gluonic._graph.open_sources import closed
from gluonic._primitives import Value
from gluonic.onnx._common import Names
from gluonic.onnx._export import layers, loops, support
from gluonic.onnx._export.fragment import Fragment, Step, Unconvertible
from gluonic.onnx._export.primitives import with_wholes
from gluonic.onnx._export.sizes import STATIC, Tensor, is_regular, merged


class Conversion:
    """Gathers the constants of a model, and the faults of its operators. Steps go to the list of their own graph."""

    def __init__(
        self,
        parameters: Mapping[str, HostArray],
        inputs: Sequence[Tensor],
        probes: int,
        reserved: Sequence[str],
        custom_operators: Mapping[str, Callable[..., Any]],
    ) -> None:
        self.constants, self.probes = dict(parameters), probes
        self.faults: dict[tuple[str, str], list[str]] = {}  # (operator, reason) -> its nodes
        self._inputs, self._custom_operators = inputs, custom_operators
        self.fresh = Names([*parameters, *reserved]).fresh

    def subgraph(self, graph: Subgraph, operands: Sequence[Tensor], steps: list[Step]) -> list[Tensor]:
        outputs = self.graph(graph.entries, dict(zip(graph.variables, operands, strict=True)), steps)
        if not all(outputs):
            raise Unconvertible("the shapes of its results are not known before it runs")
        return [output for output in outputs if output]

    def graph(self, entries: Sequence[Entry], given: Mapping[Node, Tensor], steps: list[Step]) -> list[Tensor | None]:
        """Convert the nodes behind the entries. An output of unknown shape gives None."""
        dtypes = {variable: tensor.types[0].dtype for variable, tensor in given.items()}
        shapes = [{variable: tensor.types[k].shape for variable, tensor in given.items()} for k in range(self.probes)]
        inferences = [infer(entries, each, dtypes) for each in shapes]
        versions = zip(*(nodes.depth_first(closed(entries, inference)) for inference in inferences), strict=True)
        tensors = {Entry(variable, 0): tensor for variable, tensor in given.items()}
        for node, twins in zip(nodes.depth_first(entries), versions, strict=True):
            if node in given:
                continue
            outputs = [_types(entry, inferences) for entry in node.entries]
            names = node.output_names
            try:
                if node.operator and not support.is_supported(node.operator):
                    raise Unconvertible("ONNX has nothing like it")
                if node.operator and all(entry in tensors for entry in node.inputs):
                    operands = [tensors[entry] for entry in node.inputs]
                    names = self._node(twins, operands, outputs, given, steps)
            except Unconvertible as reason:
                assert node.operator
                kind = " ".join([node.operator.name, *filter(None, [node.attrs.get("op_type")])])
                self.faults.setdefault((kind, str(reason)), []).append(node.name)
            made = zip(node.entries, names, outputs, strict=True)
            tensors.update({entry: Tensor(name, types) for entry, name, types in made if types})
        return [tensors.get(entry) for entry in entries]

    def fragment(
        self,
        name: str,
        operands: Sequence[Tensor],
        steps: list[Step],
        rule: Callable[[Fragment, int, list[Value]], Sequence[Any]],
    ) -> list[str]:
        """Add what `rule(fragment, probe, operands)` makes at every probe, and return the names of its results."""
        prefix = self.fresh(f"/{name}")
        fragments, results = [Fragment(prefix) for _ in range(self.probes)], []
        for probe, fragment in enumerate(fragments):
            values = [fragment.value(tensor.name, tensor.types[probe].type) for tensor in operands]
            results.append([*map(fragment.name, rule(fragment, probe, values))])
        whole = merged(fragments, results, [*operands, *self._inputs], f"{prefix}/size")
        steps += whole.steps
        self.constants |= whole.constants
        return results[0]

    def _node(
        self,
        twins: Sequence[Node],
        operands: list[Tensor],
        outputs: list[list[Value]],
        given: Mapping[Node, Tensor],
        steps: list[Step],
    ) -> list[str]:
        node = twins[0]
        assert node.operator
        kind = node.operator.name
        if not all(outputs):
            raise Unconvertible("the shapes of its results are not known before it runs")
        if not all(map(is_regular, outputs)):
            raise Unconvertible(STATIC)
        if kind in loops.RULES:
            names = loops.RULES[kind](self, node, operands, outputs, steps)
        elif kind == "Custom":
            names = self._custom(node, operands, steps)
        else:
            extra = {}
            if kind in layers.READS_CONTENTS:
                extra["contents"] = self._contents(node.inputs[layers.READS_CONTENTS[kind]], given)
            rule = functools.partial(_operator, twins, outputs[0], extra)
            names = self.fragment(node.name, operands, steps, rule)
        public = [*map(self.fresh, node.output_names)]
        steps += (Step("Identity", (old,), (new,), {}) for old, new in zip(names, public, strict=True))
        return public

    def _contents(self, entry: Entry, given: Mapping[Node, Tensor]) -> HostArray | None:
        variables = nodes.variables([entry])
        names = [given[variable].name if variable in given else None for variable in variables]
        if not all(name in self.constants for name in names):
            return None
        arrays = [nd.array(array, dtype=array.dtype) for array in (self.constants[name] for name in names if name)]
        return graph_function(variables, [entry], "A constant")(*arrays).asnumpy()

    def _custom(self, node: Node, operands: list[Tensor], steps: list[Step]) -> list[str]:
        """Convert the user's equivalent on symbols. An operator without inputs is a constant, and needs none."""
        attrs = {key: str(value) for key, value in node.attrs.items() if key != "op_type"}
        if equivalent := self._custom_operators.get(node.attrs["op_type"]):
            variables = [sym.var(f"{node.name}_{name}") for name in node.input_names]
            entries = sym.Group(listed(equivalent(*variables, **attrs)))._entries
            graph = Subgraph(entries)
            by_variable = {each._entries[0].node: tensor for each, tensor in zip(variables, operands, strict=True)}
            if len(entries) != len(node.entries) or not by_variable.keys() >= set(graph.variables):
                raise Unconvertible("its equivalent must have as many outputs as it has, and no variables of its own")
            return [x.name for x in self.subgraph(graph, [by_variable[v] for v in graph.variables], steps)]
        if not operands:
            run = graph_function([], node.entries, node.label)
            first, second = ([array.asnumpy() for array in listed(run())] for _ in range(2))
            if all(map(np.array_equal, first, second)):
                return self.fragment(node.name, [], steps, lambda fragment, probe, values: first)
        raise Unconvertible("it runs Python code: give an equivalent on symbols in custom_operators")


def _types(entry: Entry, inferences: Sequence[Inference]) -> list[Value]:
    """Return the entry's type at each probe, or nothing."""
    types = [value for inference in inferences if (value := inference.known(entry))]
    return types if len(types) == len(inferences) else []


def _operator(
    twins: Sequence[Node],
    outs: Sequence[Value],
    extra: dict[str, Any],
    fragment: Fragment,
    probe: int,
    values: list[Value],
) -> Sequence[Any]:
    node = twins[probe]
    assert node.operator
    if layers.takes_as_they_are(node.operator.name, values):
        results = layers.LAYERS[node.operator.name](fragment, outs[probe], *values, **node.parsed, **extra)
        if results is not None:
            return listed(results)
    return fragment.lowered(with_wholes(list(node.apply(values).outputs)))
