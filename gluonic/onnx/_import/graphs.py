"""The walk over an ONNX graph. Its nodes are typed one by one, so that each profits from what was folded before it."""

from __future__ import annotations

import collections
import functools
import math
import re
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import defs, helper, numpy_helper

from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._base.errors import MXNetError
from gluonic._graph.cached import listed
from gluonic._graph.nodes import Node
from gluonic.onnx._import import arithmetic, arranging, layers, loops, sizes, vision  # noqa: F401 (they add the rules)
from gluonic.onnx._import.building import RULES, Builder, Tensor, Unsupported, supported
from gluonic.symbol.symbol import Symbol

Scope = MutableMapping[str, Tensor]

_LARGEST_FOLDED = 1024  # elements
_LARGEST_SETTING = 8  # elements of a float initializer that may be scales or bounds, rather than weights


class _Skipped(Exception):
    """An input is missing, because the node that makes it could not be imported."""


def dtype_of(code: int) -> DType:
    try:
        return dtypes.as_dtype(helper.tensor_dtype_to_np_dtype(code))
    except (KeyError, TypeError, MXNetError):
        name = onnx.TensorProto.DataType.Name(code) if code in onnx.TensorProto.DataType.values() else code
        raise Unsupported(f"MXNet has no dtype {name}") from None


def shape_of(type_proto: Any) -> tuple[int | None, ...] | None:
    if not type_proto.tensor_type.HasField("shape"):
        return None
    axes = type_proto.tensor_type.shape.dim
    return tuple(axis.dim_value if axis.HasField("dim_value") and axis.dim_value >= 0 else None for axis in axes)


def _type_proto(tensor: Tensor) -> Any:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(tensor.dtype), tensor.shape)


def _array(proto: Any) -> np.ndarray[Any, Any]:
    dtype = dtype_of(proto.data_type)
    return numpy_helper.to_array(proto).astype(dtype, copy=False)


class Importer:
    def __init__(self, opset: int) -> None:
        self.builder, self._opset = Builder(), opset
        self.faults: dict[tuple[str, str], list[str]] = {}  # (operator, reason) -> its nodes

    def graph(self, graph: Any, outer: Mapping[str, Tensor], *inputs: Tensor) -> list[Tensor]:
        """Import a graph, given its inputs and the tensors around it."""
        scope = collections.ChainMap({}, dict(outer))
        for proto in graph.initializer:
            array = _array(proto)
            scope[proto.name] = Tensor(proto.name, array.dtype, array.shape, None, array, dtypes.is_float(array.dtype))
        scope.update(zip((value.name for value in graph.input if value.name not in scope.maps[0]), inputs, strict=True))
        self._nodes(graph.node, scope, self._opset, {value.name for value in graph.output})
        if missing := [value.name for value in graph.output if value.name not in scope]:
            raise _Skipped if self.faults else MXNetError(f"nothing computes its output {missing[0]!r}.")
        return [scope[value.name] for value in graph.output]

    def outputs(self, graph: Any, inputs: Sequence[Tensor]) -> list[Symbol]:
        """Return the outputs of a model's graph, or nothing if there are faults."""
        try:
            symbols = [*map(self.builder.symbol, self.graph(graph, {}, *inputs))]
        except _Skipped:
            return []
        for symbol, value in zip(symbols, graph.output, strict=True):  # so that an export gives them these names again
            node = symbol._entries[0].node
            if node.operator and len(node.output_names) == 1 and node.name != value.name:
                node.rename(self.builder.names.fresh(value.name))
        return symbols

    def _nodes(self, nodes: Sequence[Any], scope: Scope, opset: int, results: set[str]) -> None:
        read = results | {name for node in nodes for name in _reads(node)}
        for node in nodes:
            name = node.name or next(filter(None, node.output), node.op_type)
            if read.isdisjoint(node.output):
                continue
            try:
                outputs = self._node(node, name, scope, opset)
                unmade = [output for output in node.output[len(outputs) :] if output and output in read]
                supported(not unmade, f"its output number {len(outputs) + 1}")
                scope.update(zip(node.output, outputs, strict=False))
            except _Skipped:
                pass
            except (Unsupported, MXNetError, ValueError, TypeError, LookupError, ArithmeticError) as error:
                self.faults.setdefault((node.op_type, _reason(error)), []).append(name)

    def _node(self, node: Any, name: str, scope: Scope, opset: int) -> list[Tensor]:
        op = node.op_type
        is_standard = node.domain in ("", "ai.onnx") and defs.has(op, opset)
        schema = defs.get_schema(op, opset) if is_standard else None
        if schema is None or not (op in RULES or schema.has_function or schema.has_context_dependent_function):
            raise Unsupported("gluonic has nothing like it")
        if missing := [each for each in node.input if each and each not in scope]:
            raise _Skipped if self.faults else Unsupported(f"nothing computes its input {missing[0]!r}")
        inputs = [scope[each] if each else None for each in node.input]
        if op not in RULES:
            return self._inlined(node, name, schema, inputs, opset)
        attrs = {each.name: self._attribute(each, scope) for each in node.attribute if each.name != "consumed_inputs"}
        given = [x for x in inputs if x]
        types = _output_types(node, schema, scope, opset)
        if op in ("Reshape", "Expand", "ConstantOfShape") and given[-1].host is not None and not given[-1].is_constant:
            types = [(types[0][0], _partly_known(op, given))]
        builder, first_serial = self.builder, Node("").serial
        builder.opset, builder.outputs, builder.name = opset, len(node.output), name
        results = self._on_sizes(op, inputs, attrs) or listed(RULES[op](builder, *inputs, **attrs))

        is_fixed = all(x.is_constant and not _is_trained(x) for x in given) and not op.startswith("Random")
        tensors = []
        for output, result, (dtype, shape) in zip(node.output, results, types, strict=False):
            if isinstance(result, Tensor):  # a weight under a second name is a second parameter
                is_copy = result.is_weight and result.host is not None
                tensors.append(
                    Tensor(output, result.dtype, result.shape, None, result.host, True) if is_copy else result
                )
                continue
            if not isinstance(result, Symbol):
                dtype = dtype or (result.dtype if op == "Constant" else given[0].dtype)
                host = result if op == "Constant" else sizes.settled(result, op, dtype)
                tensors.append(Tensor(output, dtype, host.shape, host=host))
                continue
            is_small = shape is not None and None not in shape and math.prod(shape) <= _LARGEST_FOLDED
            if is_fixed and is_small and (host := builder.evaluated(result)) is not None:
                tensors.append(Tensor(output, host.dtype, host.shape, host=host))
                continue
            made = result._entries[0].node
            if not tensors and made.operator and made.serial > first_serial:
                made.rename(builder.names.fresh(name))
            tensors.append(Tensor(output, dtype or given[0].dtype, shape, result))
        return tensors

    def _on_sizes(self, op: str, inputs: Sequence[Tensor | None], attrs: Mapping[str, Any]) -> list[Any]:
        given = [x for x in inputs if x]
        if op not in sizes.ON_SIZES or any(x.host is None for x in given) or all(x.is_constant for x in given):
            return []
        if any(x.host is not None and x.host.size > _LARGEST_FOLDED for x in given):
            return []
        try:
            hosts = [None if x is None or x.host is None else x.host.astype(object) for x in inputs]
            return [np.asarray(sizes.ON_SIZES[op](*hosts, **attrs), object)]
        except TypeError:
            return []

    def _attribute(self, attribute: Any, scope: Scope) -> Any:
        value = helper.get_attribute_value(attribute)
        if attribute.type == attribute.GRAPH:
            return functools.partial(self.graph, value, scope)
        if attribute.type == attribute.TENSOR:
            return _array(value)
        if attribute.name in ("to", "dtype"):
            return dtype_of(onnx.TensorProto.DataType.Value(value.decode()) if isinstance(value, bytes) else value)
        if attribute.type == attribute.STRINGS:
            return [text.decode() for text in value]
        return value.decode() if isinstance(value, bytes) else value

    def _inlined(self, node: Any, name: str, schema: Any, inputs: list[Tensor | None], opset: int) -> list[Tensor]:
        """Import the definition that ONNX gives of an operator in terms of others."""
        body = onnx.FunctionProto()
        if schema.has_context_dependent_function:
            version = _latest(schema.context_dependent_function_opset_versions, opset)
            types = [(_type_proto(x) if x else onnx.TypeProto()).SerializeToString() for x in inputs]
            text = schema.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), types)
        else:
            text = schema.get_function_with_opset_version(version := _latest(schema.function_opset_versions, opset))
        body.ParseFromString(text)
        supported(body.node, "this use of it")
        attrs = {key: each.default_value for key, each in schema.attributes.items() if each.default_value.type}
        attrs |= {each.name: each for each in node.attribute}
        scope = {formal: x for formal, x in zip(body.input, inputs, strict=False) if x}
        for inner in body.node:
            inner.name = f"{name}_{inner.op_type}"
            inner.input[:] = ["" if each in body.input and each not in scope else each for each in inner.input]
            for attribute in [each for each in inner.attribute if each.ref_attr_name]:
                inner.attribute.remove(attribute)
                if attribute.ref_attr_name in attrs:
                    inner.attribute.append(attrs[attribute.ref_attr_name])
                    inner.attribute[-1].name = attribute.name
        wanted = {formal for formal, actual in zip(body.output, node.output, strict=False) if actual}
        self._nodes(body.node, scope, version, wanted)
        if not wanted <= scope.keys():
            raise _Skipped
        return [scope.get(formal, Tensor(formal, dtypes.float32, None)) for formal in body.output]


def _reason(error: Exception) -> str:
    if unknown := re.search(r"unexpected keyword argument '(\w+)'", str(error)):
        return f"the attribute {unknown[1]} is not supported"
    return (str(error) if isinstance(error, Unsupported) else f"its attributes or inputs do not suit: {error}").rstrip(
        "."
    )


def _partly_known(op: str, inputs: Sequence[Tensor]) -> tuple[int | None, ...]:
    """Return what a shape with formulas in it tells of a result. ONNX makes nothing of such a shape."""
    assert inputs[-1].host is not None
    least = 2 if op == "Expand" else 1  # the smaller numbers are codes
    stated = [size if isinstance(size, int) and size >= least else None for size in inputs[-1].host.ravel().tolist()]
    return (*[None] * (inputs[0].rank - len(stated) if op == "Expand" else 0), *stated)


def _latest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def _is_trained(tensor: Tensor) -> bool:
    return tensor.is_weight and tensor.host is not None and tensor.host.size > _LARGEST_SETTING


def _reads(node: Any) -> set[str]:
    graphs = [attribute.g for attribute in node.attribute if attribute.type == attribute.GRAPH]
    inner = {name for graph in graphs for each in graph.node for name in _reads(each)}
    return {*node.input, *inner, *(value.name for graph in graphs for value in graph.output)}


def _output_types(node: Any, schema: Any, scope: Scope, opset: int) -> list[tuple[DType | None, Any]]:
    """Return each output's dtype and partial shape, as far as ONNX can tell them."""
    if node.op_type in ("LessOrEqual", "GreaterOrEqual"):  # older releases of onnx infer nothing for these
        node, schema = helper.make_node("Less", node.input, node.output), defs.get_schema("Less", opset)
    known = {name: scope[name] for name in _reads(node) if name in scope}
    types = {name: _type_proto(x) for name, x in known.items()}
    small = {name: x.host for name, x in known.items() if x.is_constant and x.host.size <= _LARGEST_FOLDED}  # type: ignore[union-attr]
    data = {name: numpy_helper.from_array(host) for name, host in small.items()}
    try:
        found = onnx.shape_inference.infer_node_outputs(
            schema, node, types, data, opset_imports=[helper.make_opsetid("", opset)]
        )
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise Unsupported(f"ONNX finds fault with it: {str(error).splitlines()[0]}") from None
    protos = [found.get(name, onnx.TypeProto()) for name in node.output]
    return [(dtype_of(x.tensor_type.elem_type) if x.tensor_type.elem_type else None, shape_of(x)) for x in protos]
