"""Every operator's record gives on a GPU what it gives on the CPU, forward and backward."""

import numpy as np
import pytest
from record import RECORDS
from test_operators import call, inputs_of, is_drawn, on_device

import gluonic as mx
from gluonic import autograd, nd
from gluonic._base import dtypes

# Both devices round once from the same arithmetic, but add in different orders.
TOLERANCES = {dtypes.float64: 1e-11, dtypes.float32: 2e-5, dtypes.float16: 2.0**-9, dtypes.bfloat16: 2.0**-6}
SAMPLE = ("Activation", "Embedding", "RNN", "linalg_potrf", "where")


def outcome(record, case, host, context):
    """Return the results, the inputs after the call, and the gradients."""
    with context:
        arrays = on_device(host)
        is_smooth = record.differentiable or record.gradient
        inputs = zip(arrays, case.inputs, (array.dtype for array in host), strict=True)
        variables = [
            array for array, given, dtype in inputs if is_drawn(given) and is_smooth and dtypes.is_float(dtype)
        ]
        for variable in variables:
            variable.attach_grad()
        with autograd.record():
            results = call(record, case, arrays)
        if variables:
            heads = [nd.array(np.cos(np.arange(each.size)).reshape(each.shape), dtype=each.dtype) for each in results]
            autograd.backward(results, heads)
    everything = [*results, *arrays, *(variable.grad for variable in variables)]
    assert {array.context for array in everything} == {context}
    return [array.asnumpy() for array in everything]


def compare(record, case, host, tolerance):
    for got, wanted in zip(*(outcome(record, case, host, each) for each in (mx.gpu(), mx.cpu())), strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if dtypes.is_float(got.dtype):
            bound = max(tolerance, TOLERANCES[got.dtype])
            np.testing.assert_allclose(got.astype(float), wanted.astype(float), rtol=bound, atol=bound)
        else:
            np.testing.assert_array_equal(got, wanted)


def each(dtypes_, condition=lambda record: True):
    return pytest.mark.parametrize(
        ("record", "dtype"),
        [
            pytest.param(record, dtype, id=f"{record.name}-{dtype}", marks=() if is_quick else pytest.mark.full)
            for record in filter(condition, RECORDS.values())
            for dtype in dtypes_
            for is_quick in [dtype == dtypes.float32 and record.name.strip("_") in SAMPLE]
        ],
    )


@each(TOLERANCES)
def test_floats(record, dtype):
    for case in record.cases if dtype == dtypes.float32 else record.cases[:1]:
        compare(record, case, inputs_of(record, case, dtype), TOLERANCES[dtype])


@each([dtypes.int32, dtypes.uint8], lambda record: record.integers)
def test_integers(record, dtype):
    case = record.cases[0]
    drawn = zip(case.draw((1, 4)), case.inputs, strict=True)
    compare(record, case, [array.astype(dtype) if is_drawn(given) else array for array, given in drawn], 0)
