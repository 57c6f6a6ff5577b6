"""Steps as ONNX's protocol buffers, and those as files."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gluonic._base.files import FilePath, atomic_write
from gluonic._formats.reader import HostArray
from gluonic.onnx._export.fragment import OPSET, Body, Described, Step

_IR_VERSION = 8  # the one that came with the opset: runtimes refuse a version newer than they are
_LARGEST_MESSAGE = 2**31 - 2**26  # bytes: protobuf's limit, less room for the nodes
_SMALLEST_APART = 1024  # bytes: shapes and other small constants stay where shape inference can read them


def _attribute(value: Any) -> Any:
    if isinstance(value, np.dtype):
        return helper.np_dtype_to_tensor_dtype(value)
    if isinstance(value, Body):
        return _graph("body", *value)
    return value


def _graph(name: str, inputs: Sequence[Described], steps: Sequence[Step], outputs: Sequence[Described]) -> Any:
    nodes = [
        helper.make_node(op, reads, makes, makes[0], **{key: _attribute(value) for key, value in attrs.items()})
        for op, reads, makes, attrs in steps
    ]
    ends = (
        [helper.make_tensor_value_info(name, _attribute(dtype), shape) for name, dtype, shape in group]
        for group in (inputs, outputs)
    )
    return helper.make_graph(nodes, name, *ends)


def write(
    path: FilePath,
    inputs: Sequence[Described],
    steps: Sequence[Step],
    outputs: Sequence[Described],
    constants: Mapping[str, HostArray],
    *,
    infers_shapes: bool,
    keeps_weights_apart: bool,
) -> None:
    """Write a model. Weights that are kept apart, as those beyond 2 GB must be, go to the file `path`.data."""
    model = helper.make_model(
        _graph("gluonic", inputs, steps, outputs),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="gluonic",
    )
    is_apart = keeps_weights_apart or sum(array.nbytes for array in constants.values()) > _LARGEST_MESSAGE
    apart = {name: array for name, array in constants.items() if is_apart and array.nbytes >= _SMALLEST_APART}
    data_path, offset = f"{os.fspath(path)}.data", 0
    for name, array in constants.items():
        if name not in apart:
            model.graph.initializer.append(numpy_helper.from_array(array, name))
            continue
        tensor = model.graph.initializer.add(name=name, dims=array.shape, data_type=_attribute(array.dtype))
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": os.path.basename(data_path), "offset": offset, "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        offset += array.nbytes
    if infers_shapes:
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    with atomic_write(path) as file:
        file.write(model.SerializeToString())
        if apart:
            with atomic_write(data_path) as data_file:
                for array in apart.values():
                    data_file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
