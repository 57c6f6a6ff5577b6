"""`SymbolBlock`: a block made from a graph, such as an exported model."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from gluonic import symbol as sym
from gluonic._base.context import one_device
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath
from gluonic._ext.modes import current_trace
from gluonic._graph import nodes
from gluonic._graph.inference import declared_type
from gluonic._graph.open_sources import declare_open_shapes
from gluonic.gluon._compiled import TracedGraph, arrays_in, map_arrays
from gluonic.gluon.base_block import _flatten, _regroup
from gluonic.gluon.hybrid_block import HybridBlock
from gluonic.gluon.parameter import Parameter
from gluonic.gluon.parameter_dict import ParameterDict
from gluonic.symbol.symbol import Symbol


class SymbolBlock(HybridBlock):
    """Computes `outputs` from the variables `inputs`. The other variables are parameters, new or among `params`."""

    _in_format: Any = None  # here they belong to the graph, and can be set
    _out_format: Any = None
    _has_named_nodes = True

    def __init__(self, outputs: Any, inputs: Any, params: Mapping[str, Parameter] | None = None) -> None:
        super().__init__(prefix="")
        self._prefix, self._params = "", ParameterDict("")
        self._active = True  # a graph always runs compiled
        if isinstance(outputs, list | tuple) and len(outputs) == 1:
            outputs = outputs[0]
        input_symbols, self._in_format = _flatten([inputs] if isinstance(inputs, Symbol) else inputs, "input")
        output_symbols, self._out_format = _flatten(outputs, "output")
        self._symbol = sym.Group(output_symbols)
        input_nodes = [entry.node for entry in sym.Group(input_symbols)._entries]
        if computed := [node for node in input_nodes if node.operator]:
            raise MXNetError(f"SymbolBlock: an input must be a variable, not {computed[0].label}.")
        self._input_names = [node.name for node in input_nodes]

        given = dict(params or {})
        shared = {parameter._unique_name: parameter for parameter in given.values()} | given
        states = nodes.auxiliary_states(self._symbol._entries)
        for variable in sorted(nodes.variables(self._symbol._entries), key=states.__contains__):  # MXNet's order
            if variable.name not in self._input_names and variable.name not in self._params.keys():  # noqa: SIM118
                parameter = shared.get(variable.name) or _parameter_for(variable, variable in states)
                self._params.update({variable.name: parameter})
        self._paths = dict(zip(self._params.keys(), _without_common_prefix(list(self._params.keys())), strict=True))
        self._reg_params.update({self._paths[name]: parameter for name, parameter in self._params.items()})

    @staticmethod
    def imports(
        symbol_file: FilePath,
        input_names: str | Sequence[str],
        param_file: FilePath | None = None,
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        *,
        device: Any = None,
    ) -> SymbolBlock:
        """Load a model that `export` wrote, here or in MXNet. The inputs are 'data', or 'data0', 'data1' and on."""
        symbol = sym.load(symbol_file)
        names = [input_names] if isinstance(input_names, str) else list(input_names)
        if set(names).isdisjoint(symbol.list_inputs()):
            raise MXNetError(
                f"{os.fspath(symbol_file)} has no input named {' or '.join(names)}. "
                f"Its first variables are {', '.join(symbol.list_inputs()[:4])}."
            )
        block = SymbolBlock(symbol, [sym.var(name) for name in names])
        if param_file is not None:
            block.load_parameters(param_file, one_device(ctx, device), allow_missing, ignore_extra, True, "saved")
        return block

    def hybridize(self, active: bool = True, *args: Any, **kwargs: Any) -> None:
        """Check the options. A graph always runs compiled."""
        super().hybridize(True, *args, **kwargs)

    def forward(self, *args: Any) -> Any:
        """Run the graph."""
        trace = current_trace()
        if trace is None:
            return self._run(*args)
        inputs = arrays_in(args)
        if len(inputs) != len(self._input_names):
            raise MXNetError(f"SymbolBlock takes the inputs {self._input_names}, but was given {len(inputs)} arrays.")
        operands = {name: self._reg_params[path].data(trace.context) for name, path in self._paths.items()}
        operands.update(zip(self._input_names, inputs, strict=True))
        replacements = {v: trace.entry(operands[v.name]) for v in nodes.variables(self._symbol._entries)}
        entries = nodes.substituted(self._symbol._entries, replacements)
        declare_open_shapes(trace.inference, trace.inference.unsettled(entries))
        outputs = trace.placeholders(entries, False, inputs)
        return _regroup(outputs if isinstance(outputs, list) else [outputs], self._out_format)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(\n{self._symbol} : {len(self._input_names)} -> {len(self._symbol._entries)}\n)"


def block_like(graph: TracedGraph, converted: Symbol, arrays: Mapping[str, Any], contexts: Any) -> SymbolBlock:
    """Return a block that is called as a traced one is, and computes a conversion of its graph from these arrays."""
    unused = iter(converted._entries)
    outputs = map_arrays(lambda _: Symbol([next(unused)]), graph._template)
    block = SymbolBlock(outputs, [sym.var(variable.name) for variable in graph.inputs])
    block.load_dict(dict(arrays), contexts)
    return block


def _parameter_for(variable: nodes.Node, is_state: bool) -> Parameter:
    if int(variable.notes.get("__storage_type__", 0)) > 0:
        raise AssertionError(f"SymbolBlock cannot hold the sparse parameter {variable.name!r}: make it an input.")
    shape, dtype = declared_type(variable)
    init = variable.notes.get("__init__", "")  # a name or JSON, but in GluonCV's graphs the repr of an object
    return Parameter(
        variable.name,
        grad_req="null" if is_state else "write",
        shape=shape,
        dtype="float32" if dtype is None else dtype,
        lr_mult=float(variable.notes.get("__lr_mult__", 1)),
        wd_mult=float(variable.notes.get("__wd_mult__", 1)),
        init=init if init.isidentifier() or init.startswith(("[", "{")) else None,
        allow_deferred_init=True,
        differentiable=not is_state,
    )


def _without_common_prefix(names: list[str]) -> list[str]:
    """Return the keys that 1.9.1's `save_parameters` gives these parameters."""
    start = len(os.path.commonprefix(names)) if len(names) > 1 else 0  # noqa: RUF071 (names, not paths)
    return [name[start:] for name in names] if all(name[start:] for name in names) else names
