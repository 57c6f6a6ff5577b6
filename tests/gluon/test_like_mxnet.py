"""gluonic gives what the real MXNets gave when `tests/data/record_mxnet.py` ran on them."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import gluonic as mx

DATA = Path(__file__).parents[1] / "data"
FOLDERS = {1: DATA / "mxnet-1.9.1", 2: DATA / "mxnet-2.0.0b1"}
SCRIPT = runpy.run_path(str(DATA / "record_mxnet.py"))


def assert_alike(ours, theirs):
    if isinstance(theirs, dict):
        assert_alike(list(ours.items()), list(theirs.items()))
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    elif isinstance(theirs, float):
        assert ours == pytest.approx(theirs, rel=1e-4, abs=1e-6)
    else:
        assert ours == theirs


@pytest.mark.parametrize("api", FOLDERS)
@pytest.mark.parametrize("name", SCRIPT["OBSERVATIONS"])
def test_observation(name, api):
    mx.set_api(api)
    assert_alike(SCRIPT["observe"](name), json.loads((FOLDERS[api] / "observed.json").read_text())[name])


@pytest.mark.parametrize("api", FOLDERS)
@pytest.mark.parametrize("writer", FOLDERS)
def test_parameter_files_of_either_generation_load_under_either_api(writer, api):
    mx.set_api(api)
    net = SCRIPT["convnet"]()
    net.load_parameters(FOLDERS[writer] / "convnet.params")
    expected = np.load(FOLDERS[writer] / "convnet-output.npy")
    np.testing.assert_allclose(net(SCRIPT["noise"](2, 2, 6, 6)).asnumpy(), expected, atol=1e-5)


def test_save_parameters_writes_the_bytes_that_mxnet_1_writes(tmp_path):
    net = SCRIPT["convnet"]()
    net.load_parameters(FOLDERS[1] / "convnet.params")
    net.save_parameters(tmp_path / "ours")
    assert (tmp_path / "ours").read_bytes() == (FOLDERS[1] / "convnet.params").read_bytes()


def test_save_parameters_writes_an_npz_under_api_2(tmp_path):
    mx.set_api(2)
    net = SCRIPT["convnet"]()
    net.load_parameters(FOLDERS[2] / "convnet.params")
    net.save_parameters(tmp_path / "ours")
    with np.load(tmp_path / "ours") as ours, np.load(FOLDERS[2] / "convnet.params") as theirs:
        assert {key: ours[key].tolist() for key in ours} == {key: theirs[key].tolist() for key in theirs}
