"""Every operator's record, exported. The default run takes the operators that models use most."""

import importlib
from pathlib import Path

import numpy as np
import pytest
import record
from runtimes import assert_agree, in_gluonic, in_onnx_runtime

import gluonic as mx
from gluonic._operators.binding import ND
from gluonic._operators.registry import find
from gluonic.symbol.symbol import SYM

for path in sorted(Path(record.__file__).parent.glob("records_*.py")):
    importlib.import_module(path.stem)

SUPPORTED = set(mx.onnx.get_operator_support())
COMMON = """Convolution Deconvolution Pooling BatchNorm FullyConnected LeakyReLU LayerNorm RNN Embedding softmax slice
    Reshape Concat Pad UpSampling _contrib_BilinearResize2D _contrib_box_nms _contrib_ROIAlign topk mean _npi_mod"""
# Operators that convert with most attributes and inputs, and say so with the others.
PARTLY = """_histogram _zeros _ones _npi_norm _contrib_ROIAlign _npi_delete _npi_advanced_indexing
    _npi_bitwise_and _npi_bitwise_or _npi_bitwise_xor _npi_bitwise_not _npi_bitwise_and_scalar _npi_bitwise_or_scalar
    _npi_bitwise_xor_scalar"""


def each(names):
    marks = {name: () if name in COMMON.split() else pytest.mark.full for name in names}
    return pytest.mark.parametrize("name", [pytest.param(name, marks=mark) for name, mark in marks.items()])


def cases(name):
    given = record.RECORDS[name]
    for case in (case for case in given.cases if not case.training):
        drawn = zip(case.draw(given.domain), case.inputs, strict=True)
        yield case, [array if array is stated else array.astype(np.float32) for array, stated in drawn]


def export(name, case, arrays, path, **options):
    """Write the case's model, and return the positions of the arrays that it takes."""
    operator = find(name)
    absent = [None] * (len(operator.input_names) - len(arrays))
    symbol = SYM[name](
        *(mx.sym.var(str(i)) for i in range(len(arrays))), **operator.implied_by([*arrays, *absent], case.attrs)
    )
    parameters = {"1": arrays[1]} if name == "RNN" else {}
    inputs = {key: arrays[int(key)] for key in symbol.list_inputs() if key not in parameters}
    if size := options.pop("open_size", None):
        patterns = {key: [None if n == size else n for n in x.shape] for key, x in inputs.items()}
        options |= {"dynamic": True, "dynamic_input_shapes": patterns}
    shapes, types = ({key: getattr(x, trait) for key, x in inputs.items()} for trait in ("shape", "dtype"))
    mx.onnx.export_model(symbol, parameters, shapes, types, path, **options)
    return [int(key) for key, *_ in mx.onnx.get_model_metadata(path)["input_tensor_data"]]


def compare(name, case, arrays, path, taken):
    expected = in_gluonic(lambda *inputs: ND[name](*inputs, **case.attrs), *arrays)
    results = in_onnx_runtime(path, *(arrays[position] for position in taken))
    if record.RECORDS[name].reference:
        assert_agree(results, expected)
    else:  # its numbers are random
        assert [(x.shape, x.dtype) for x in results] == [(x.shape, x.dtype) for x in expected]


@each(name for name in record.RECORDS if name in SUPPORTED)
def test_operator_agrees_in_onnx_runtime(name, tmp_path):
    for case, arrays in cases(name):
        try:
            taken = export(name, case, arrays, tmp_path / "model.onnx")
        except mx.MXNetError as error:
            assert name in PARTLY.split() and "Cannot export" in str(error)
        else:
            compare(name, case, arrays, tmp_path / "model.onnx", taken)


@pytest.mark.full
@pytest.mark.parametrize(
    "name", [name for name, x in record.RECORDS.items() if name in SUPPORTED and x.reference and "random" not in name]
)
def test_a_dynamic_axis_is_refused_or_right(name, tmp_path):
    """Make each size of the first input dynamic in turn, in all inputs that have it, and run at other sizes."""
    low, high = record.RECORDS[name].domain
    for case, arrays in cases(name):
        fixed = {n for x in case.inputs if isinstance(x, np.ndarray) for n in x.shape}
        for size in set(arrays[0].shape if arrays and arrays[0].size else ()) - fixed:
            try:
                taken = export(name, case, arrays, tmp_path / "model.onnx", open_size=size)
            except mx.MXNetError:
                continue
            for new in (size, size + 1, size + 2, 3 * size + 4):
                shapes = [[new if n == size else n for n in x.shape] for x in arrays]
                resized = [
                    x if size not in x.shape else np.random.uniform(low, high, shape).astype(x.dtype)
                    for x, shape in zip(arrays, shapes, strict=True)
                ]
                try:
                    ND[name](*(mx.nd.array(x, dtype=x.dtype) for x in resized), **case.attrs)
                except mx.MXNetError:
                    continue
                compare(name, case, resized, tmp_path / "model.onnx", taken)


def test_support_is_listed_by_opset():
    assert {"Convolution", "_npx_convolution", "RNN", "_foreach"} <= SUPPORTED
    assert not {"sgd_update", "_linalg_potrf"} & SUPPORTED
    assert mx.onnx.get_operator_support(13) == []
