"""`export_model`: its arguments, and the order of the work."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gluonic import ndarray, symbol
from gluonic._base import dtypes
from gluonic._base.errors import MXNetValueError
from gluonic._base.files import FilePath
from gluonic._formats.reader import HostArray
from gluonic._graph import nodes
from gluonic._graph.inferring import infer
from gluonic._graph.labels import detach_labels
from gluonic._graph.nodes import Entry
from gluonic._primitives import Value
from gluonic.initializer._base import _without_role
from gluonic.onnx._common import predicting, raise_faults, require_onnx
from gluonic.onnx._export import support, tidying
from gluonic.onnx._export.fragment import OPSET, Step
from gluonic.onnx._export.graphs import Conversion
from gluonic.onnx._export.sizes import Axis, Shapes, Tensor, probe_shapes
from gluonic.symbol.symbol import Symbol


def get_operator_support(opset_version: int | None = None) -> list[str]:
    """Return the names of the operators that can be exported to an opset. Models are written in opset 17."""
    return support.supported_names() if opset_version is None or opset_version >= OPSET else []


def export_model(
    sym: Symbol | FilePath,
    params: Any,
    in_shapes: Any = None,
    in_types: Any = np.float32,
    onnx_file_path: FilePath = "model.onnx",
    verbose: bool = False,
    dynamic: bool = False,
    dynamic_input_shapes: Any = None,
    run_shape_inference: bool = False,
    input_type: Any = None,
    input_shape: Any = None,
    large_model: bool = False,
    *,
    custom_operators: Mapping[str, Callable[..., Any]] | None = None,
) -> FilePath:
    """Write a symbol and its parameters, each an object or a file, as an ONNX model for prediction. Return the path.

    `in_shapes` and `in_types` describe the inputs, in the order of `list_inputs()` or by name. With `dynamic`, an axis
    that is None or a name in `dynamic_input_shapes` takes any size; by default, each input's first axis does.
    `large_model` keeps the weights in a second file. `custom_operators` maps the `op_type` of a `Custom` operator to an
    equivalent function on symbols, which gets the attributes as strings.
    """
    require_onnx("export_model")
    from gluonic.onnx._export import writing

    network = sym if isinstance(sym, Symbol) else symbol.load(sym)
    parameters = _parameters(params)
    entries, labels = detach_labels(network._entries)
    variables = [variable for variable in nodes.variables(entries) if variable not in labels]
    needed = list(dict.fromkeys(variable.name for variable in variables if variable.name not in parameters))
    offered = [name for name in dict.fromkeys(network.list_inputs()) if name not in parameters]
    if dynamic_input_shapes is not None and not dynamic:
        raise MXNetValueError("export_model: dynamic_input_shapes is given, but dynamic is not True.")
    in_shapes = in_shapes if input_shape is None else input_shape
    patterns = (
        {} if dynamic_input_shapes is None else _by_input("dynamic_input_shapes", dynamic_input_shapes, needed, offered)
    )
    if in_shapes is None and patterns:
        in_shapes = {name: [n if isinstance(n, int) else 1 for n in pattern] for name, pattern in patterns.items()}
    shapes = {name: _shape(name, shape) for name, shape in _by_input("in_shapes", in_shapes, needed, offered).items()}
    in_types = in_types if input_type is None else input_type
    if not isinstance(in_types, list | tuple | Mapping):
        in_types = dict.fromkeys(needed, in_types)
    types = {name: dtypes.as_dtype(kind) for name, kind in _by_input("in_types", in_types, needed, offered).items()}
    types |= {name: array.dtype for name, array in parameters.items()}
    fixed = {name: array.shape for name, array in parameters.items()}

    def check(given: Shapes) -> None:
        every = fixed | given
        infer(entries, {v: every[v.name] for v in variables}, {v: types[v.name] for v in variables})

    with predicting():
        check(shapes)
        axes = _dynamic_axes(shapes, patterns) if dynamic else {}
        probes, groups = probe_shapes(shapes, axes, check) if axes else ([shapes], [])
        tensors = {
            name: Tensor(name, [Value((fixed | probe)[name], types[name]) for probe in probes])
            for name in {variable.name for variable in variables}
        }
        inputs, names = [tensors[name] for name in needed], _output_names(entries, tensors)
        used = {name: parameters[name] for name in parameters if name in tensors}
        conversion = Conversion(used, inputs, len(probes), [*needed, *names], custom_operators or {})
        steps: list[Step] = []
        results = conversion.graph(entries, {variable: tensors[variable.name] for variable in variables}, steps)
    fix = "Replace them, or export the part before them: see Symbol.get_internals()."
    raise_faults(f"Cannot export these operators to ONNX. {fix}", conversion.faults)
    outputs = [Tensor(name, result.types) for name, result in zip(names, results, strict=True) if result]
    steps += (Step("Identity", (old.name,), (new,), {}) for old, new in zip(results, names, strict=True) if old)
    steps = tidying.tidied(steps, names, {k: v for k, v in conversion.constants.items() if k not in used})
    read = tidying.read_by(steps)
    size_names = _size_names(groups, axes, probes)
    writing.write(
        onnx_file_path,
        [tensor.described(size_names) for tensor in inputs],
        steps,
        [tensor.described(size_names) for tensor in outputs],
        {name: array for name, array in conversion.constants.items() if name in read},
        infers_shapes=run_shape_inference,
        keeps_weights_apart=large_model,
    )
    if verbose:
        for step in steps:
            print(f"{', '.join(step.outputs)} = {step.op}({', '.join(step.inputs)})")
        print(f"Wrote {os.fspath(onnx_file_path)}, with {len(steps)} nodes of opset {OPSET}.")
    return onnx_file_path


def _parameters(params: Any) -> dict[str, HostArray]:
    loaded = ndarray.load(params) if isinstance(params, str | os.PathLike) else params
    groups = loaded if isinstance(loaded, list | tuple) else [loaded]
    if not all(hasattr(group, "items") for group in groups):
        raise MXNetValueError(
            "export_model: params must be a .params file with names, a dict, or [arg_params, aux_params]."
        )
    values = {_without_role(name): value for group in groups for name, value in group.items()}
    arrays = {name: value._reduce() if hasattr(value, "_reduce") else value for name, value in values.items()}
    return {name: array.asnumpy() if hasattr(array, "asnumpy") else np.asarray(array) for name, array in arrays.items()}


def _by_input(argument: str, given: Any, needed: Sequence[str], offered: Sequence[str]) -> dict[str, Any]:
    """Return what was given for each needed input. It may cover the labels too, which are among the offered ones."""
    if isinstance(given, list | tuple) and given and all(isinstance(size, int | None) for size in given):
        given = [given]  # the shape of the only input
    if not isinstance(given, Mapping):
        given = list(() if given is None else given)
        given = (
            dict(zip(offered if len(given) == len(offered) else needed, given, strict=False))
            if len(given) in (len(needed), len(offered))
            else None
        )
    if given is None or not set(needed) <= given.keys() <= set(offered):
        shown = ", ".join([*needed[:8], *["…"] * (len(needed) > 8)])
        raise MXNetValueError(
            f"export_model: {argument} must describe the model's {len(needed)} inputs: {shown}. "
            "Every variable that params lacks is an input."
        )
    return {name: given[name] for name in needed}


def _shape(name: str, shape: Any) -> tuple[int, ...]:
    if not isinstance(shape, list | tuple) or not all(isinstance(n, int | np.integer) and n >= 0 for n in shape):
        raise MXNetValueError(
            f"export_model: the shape of {name!r} is {shape!r}, but must be whole numbers. "
            "Mark the axes that vary in dynamic_input_shapes."
        )
    return tuple(map(int, shape))


def _dynamic_axes(shapes: Shapes, patterns: Mapping[str, Sequence[Any]]) -> dict[Axis, str | None]:
    """Return the dynamic axes, with the names that they were given."""
    if not patterns:
        return {(name, 0): None for name, shape in shapes.items() if shape}
    axes: dict[Axis, str | None] = {}
    for name, pattern in patterns.items():
        varies = [size is None or size == -1 or isinstance(size, str) for size in pattern]
        sizes = zip(varies, pattern, shapes[name], strict=False)
        if len(pattern) != len(shapes[name]) or any(not is_open and a != b for is_open, a, b in sizes):
            raise MXNetValueError(f"export_model: the dynamic shape {pattern} of {name!r} does not fit {shapes[name]}.")
        axes |= {(name, i): size if isinstance(size, str) else None for i, size in enumerate(pattern) if varies[i]}
    return axes


def _output_names(entries: Sequence[Entry], taken: Mapping[str, object]) -> list[str]:
    """As in MXNet, a node's only output has the node's name."""
    names: list[str] = []
    for node, output in entries:
        name = node.name if len(node.output_names) == 1 else node.output_names[output]
        while name in taken or name in names:
            name += "_output"
        names.append(name)
    return names


def _size_names(groups: list[list[Axis]], axes: Mapping[Axis, str | None], probes: list[Shapes]) -> dict[Any, str]:
    """Name each dynamic size, by its values at the probes."""
    firsts = [group[0] for group in groups]
    return {tuple(probe[name][axis] for probe in probes): axes[name, axis] or f"{name}_{axis}" for name, axis in firsts}
