"""Reading an ONNX file, and making a symbol and parameters of it."""

import os
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import inliner

from gluonic import ndarray as nd
from gluonic import symbol as sym
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath, lookalike
from gluonic._formats import binary
from gluonic._formats.reader import DAMAGED
from gluonic.onnx._common import predicting, raise_faults
from gluonic.onnx._import.building import Tensor, Unsupported
from gluonic.onnx._import.graphs import Importer, dtype_of, shape_of
from gluonic.symbol.symbol import Symbol

_LOOKALIKES = (
    (b"{", "it is JSON, perhaps a network's -symbol.json. Open that with SymbolBlock.imports."),
    (binary.MAGIC, "it is a .params file. Open that with nd.load."),
)


def read(path: FilePath, with_weights: bool = True) -> Any:
    refusal = f"Cannot load '{os.fspath(path)}' as an ONNX model:"
    try:
        with open(path, "rb") as file:
            contents = file.read(2**31)  # protobuf's limit
    except OSError as error:
        raise MXNetError(f"{refusal} {error.strerror or error}. Check the path.") from None
    try:
        model = onnx.load_model_from_string(contents)
    except DecodeError:
        model = None
    if model is None or not model.graph.output or not (model.opset_import or model.ir_version < 3):
        raise MXNetError(f"{refusal} {lookalike(contents[:64], _LOOKALIKES) or f'it holds no whole graph. {DAMAGED}'}")
    try:
        if with_weights:
            onnx.load_external_data_for_model(model, os.path.dirname(os.path.abspath(path)))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise MXNetError(f"{refusal} its weights must be in a file beside it. {error}") from None
    return model


def inputs_of(model: Any) -> list[Any]:
    """Early models list their weights among their inputs."""
    weights = {proto.name for proto in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def described(value: Any) -> tuple[str, tuple[int, ...]]:
    return value.name, tuple(size or 0 for size in shape_of(value.type) or ())


def converted(path: FilePath) -> tuple[Symbol, dict[str, Any], list[str]]:
    """Return a model's outputs, its parameters, and the names of its inputs."""
    model = read(path)
    model = inliner.inline_local_functions(model) if model.functions else model
    importer = Importer(next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 1))
    builder, faults = importer.builder, importer.faults
    try:
        with predicting():
            inputs = [*map(_input, inputs_of(model))]
            builder.names.update(x.name for x in inputs)
            outputs = importer.outputs(model.graph, inputs)
    except (Unsupported, MXNetError) as error:
        raise MXNetError(f"Cannot import '{os.fspath(path)}': {error}") from None
    except (ValueError, TypeError, onnx.checker.ValidationError) as error:  # from a tensor or a name that is unreadable
        raise MXNetError(f"Cannot import '{os.fspath(path)}': {error}. {DAMAGED}") from None
    raise_faults(f"Cannot import these operators of '{os.fspath(path)}'. Export the model without them.", faults)
    symbol = sym.Group(outputs)
    arrays = {name: builder.arrays[name] for name in symbol.list_inputs() if name in builder.arrays}
    return symbol, {name: nd.array(x, dtype=x.dtype) for name, x in arrays.items()}, [x.name for x in inputs]


def _input(value: Any) -> Tensor:
    if not value.type.HasField("tensor_type"):
        raise Unsupported(f"its input {value.name!r} is not a tensor.")
    dtype, shape = dtype_of(value.type.tensor_type.elem_type), shape_of(value.type)
    declared = tuple(-1 if size is None else size for size in shape) if shape else None
    return Tensor(value.name, dtype, shape, sym.var(value.name, shape=declared, dtype=dtype))
