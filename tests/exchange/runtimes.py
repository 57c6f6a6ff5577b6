"""Running a model in gluonic and in ONNX Runtime, and comparing."""

import numpy as np
import onnx
import onnxruntime

import gluonic as mx
from gluonic._graph.cached import listed

_SETTINGS = onnxruntime.SessionOptions()
_SETTINGS.intra_op_num_threads, _SETTINGS.log_severity_level = 1, 4


def on_device(arrays):
    return [mx.nd.array(array, dtype=array.dtype) for array in arrays]


def in_onnx_runtime(path, *arrays):
    onnx.checker.check_model(str(path), full_check=True)
    session = onnxruntime.InferenceSession(str(path), _SETTINGS)
    return session.run(None, {given.name: array for given, array in zip(session.get_inputs(), arrays, strict=True)})


def in_gluonic(function, *arrays):
    return [output.asnumpy() for output in listed(function(*on_device(arrays)))]


def assert_agree(results, expected):
    """Each output must lie within 1e-4 of its own scale."""
    for got, wanted in zip(results, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        scale = np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=0)
        np.testing.assert_allclose(got.astype(float), wanted.astype(float), rtol=0, atol=1e-4 * scale)


def operators_of(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def draw(*shape):
    return np.random.normal(size=shape).astype(np.float32)
