"""The functions that import. They load the package `onnx` when they are called."""

from typing import Any

from gluonic import symbol as sym
from gluonic._base import dtypes
from gluonic._base.context import one_device
from gluonic._base.files import FilePath
from gluonic.gluon.symbol_block import SymbolBlock
from gluonic.onnx._common import require_onnx
from gluonic.symbol.symbol import Symbol


def import_model(model_file: FilePath) -> tuple[Symbol, dict[str, Any], dict[str, Any]]:
    """Return an ONNX model as a symbol, its arguments and its auxiliary states."""
    require_onnx("import_model")
    from gluonic.onnx._import.model import converted

    symbol, arrays, _ = converted(model_file)
    states = set(symbol.list_auxiliary_states())
    return symbol, {k: v for k, v in arrays.items() if k not in states}, {k: arrays[k] for k in arrays if k in states}


def import_to_gluon(model_file: FilePath, ctx: Any = None, *, device: Any = None) -> SymbolBlock:
    """Return an ONNX model as a block, which takes the model's inputs in their order."""
    require_onnx("import_to_gluon")
    from gluonic.onnx._import.model import converted

    symbol, arrays, inputs = converted(model_file)
    block = SymbolBlock(symbol, [sym.var(name) for name in inputs])
    for name, parameter in block.params.items():
        if not dtypes.is_float(dtypes.as_dtype(parameter.dtype)):
            parameter.grad_req = "null"
        parameter._load_init(arrays[name], one_device(ctx, device))
    return block


def get_model_metadata(model_file: FilePath) -> dict[str, list[tuple[Any, ...]]]:
    """Return the names and shapes of an ONNX model's inputs and outputs. A size that may vary is 0.

    As in MXNet, an input has a third item: ONNX's number for its dtype.
    """
    require_onnx("get_model_metadata")
    from gluonic.onnx._import.model import described, inputs_of, read

    model = read(model_file, with_weights=False)
    return {
        "input_tensor_data": [(*described(value), value.type.tensor_type.elem_type) for value in inputs_of(model)],
        "output_tensor_data": [*map(described, model.graph.output)],
    }
