"""Every record's cases, saved as symbol files and run by real MXNets, forward and backward.

MXNET_PYTHON and MXNET2_PYTHON name Pythons that have 1.9.1 and 2.0.0b1. Without both, nothing here runs.
"""

import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
from mxnet_differences import NOT_COMPARABLE, STORAGE, differs
from record import RECORDS
from test_operators import call, each, inputs_of, is_drawn, on_device

import gluonic as mx
from gluonic import autograd, nd, sym
from gluonic.symbol.symbol import SYM

PYTHONS = [os.environ.get(name) for name in ("MXNET_PYTHON", "MXNET2_PYTHON")]
pytestmark = pytest.mark.skipif(not all(PYTHONS), reason="MXNET_PYTHON and MXNET2_PYTHON are not both set")


def written_inputs(record, case):
    """Some of MXNet's operators work only in place."""
    if "multi" in record.name and record.name.endswith("update"):
        count = case.attrs.get("num_weights") or case.attrs["num_tensors"]
        stride = (len(case.inputs) - 2 * ("preloaded" in record.name)) // count
        return [index * stride for index in range(count)]
    return [0] if record.name in ("_scatter_set_nd", "_sparse_adagrad_update", "_contrib_group_adagrad_update") else []


def host_inputs(record, case):
    """MXNet wants one dtype in a density, and half precision beside master weights."""
    inputs = inputs_of(record, case, np.float32)
    if record.name.startswith("_random_pdf"):
        return [x.astype(np.float32) for x in inputs]
    if "mp_" in record.name and "update" in record.name and "phase2" not in record.name:
        starts = written_inputs(record, case) or [0]
        stride = (len(inputs) - 2 * ("preloaded" in record.name)) // len(starts) if "multi" in record.name else 0
        for start in starts:  # the master comes last
            inputs[start : start + 2] = (inputs[start + at].astype(np.float16) for at in (max(stride - 1, 0), 1))
    return inputs


def varied_inputs(record, case):
    has_gradient = (record.differentiable or record.gradient) and not written_inputs(record, case)
    return [index for index, given in enumerate(case.inputs) if has_gradient and is_drawn(given)]


def described(record, case):
    """Arrays go as lists, since NumPy's pickles do not pass between its major versions."""
    inputs = host_inputs(record, case)
    return {
        "graph": SYM[record.name](*(sym.var(f"x{index}") for index in range(len(inputs))), **case.attrs).tojson(),
        "inputs": [(f"x{index}", x.ravel().tolist(), x.dtype.name, x.shape) for index, x in enumerate(inputs)],
        "varied": [f"x{index}" for index in varied_inputs(record, case)],
        "training": case.training,
        "stypes": STORAGE.get(record.name, ()),
        "written": written_inputs(record, case),
        "is_np": record.name.startswith("_np"),
    }


@pytest.fixture(scope="module")
def answers(request, tmp_path_factory):
    """By API level, then by the operator's name and the case's number."""
    folder = tmp_path_factory.mktemp("oracle")
    chosen = {item.callspec.params["record"].name for item in request.session.items if "answers" in item.fixturenames}
    calls = {(name, n): described(RECORDS[name], case) for name in chosen for n, case in enumerate(RECORDS[name].cases)}
    (folder / "calls").write_bytes(pickle.dumps(calls))
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    found = []
    for python in PYTHONS:
        command = [python, Path(__file__).with_name("oracle.py"), "calls", "results"]
        subprocess.run(command, cwd=folder, env=environment, check=True, stderr=subprocess.DEVNULL)
        found.append(pickle.loads((folder / "results").read_bytes()))
    return dict(found)


def ours(record, case):
    arrays = on_device(host_inputs(record, case))
    yield call(record, case, arrays)
    if varied := [arrays[index] for index in varied_inputs(record, case)]:
        for array in varied:
            array.attach_grad()
        with autograd.record():
            head = call(record, case, arrays)[0]
        head.backward(nd.array(np.cos(np.arange(head.size)).reshape(head.shape), dtype=head.dtype))
        yield [array.grad for array in varied]


def assert_alike(record, got, theirs, where):
    data, dtype, shape = theirs
    got, wanted = got.asnumpy(), np.array(data, dtype).reshape(shape)
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), where
    if record.reference:
        tolerance = 2.0**-9 if dtype == "float16" else 1e-4
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance / 5, err_msg=where)
    elif got.size >= 1000:  # a sampler: the means differ by under six standard errors
        assert abs(got.mean() - wanted.mean()) <= 6 * np.sqrt((got.var() + wanted.var()) / got.size), where


@each()
def test_agrees_with_mxnet(record, answers):
    compared, refusals = 0, set()
    for level, found in answers.items():
        mx.set_api(level)
        with mx.np_shape(record.name.startswith("_np")):
            for number, case in enumerate(record.cases):
                for stage, results, theirs in zip(
                    ("forward", "backward"), ours(record, case), found[record.name, number], strict=False
                ):
                    if isinstance(theirs, str):
                        refusals.add(theirs[-90:])
                        break
                    compared += 1
                    if not differs(record.name, number, stage):
                        for got, wanted in zip(results, theirs, strict=False):
                            assert_alike(record, got, wanted, f"{stage} of case {number} under API {level}")
    assert compared or record.name in NOT_COMPARABLE or record.name.startswith("_gluonic"), refusals
