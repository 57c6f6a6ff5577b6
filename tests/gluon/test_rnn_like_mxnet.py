"""`gluon.rnn` gives what the real MXNets gave when `tests/data/record_recurrent.py` ran on them."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import gluonic as mx

DATA = Path(__file__).parents[1] / "data"
FOLDERS = {1: DATA / "mxnet-1.9.1", 2: DATA / "mxnet-2.0.0b1"}
RECORDED = {api: json.loads((folder / "recurrent.json").read_text()) for api, folder in FOLDERS.items()}
SCRIPT = runpy.run_path(str(DATA / "record_recurrent.py"))
each_api = pytest.mark.parametrize("api", FOLDERS)


@each_api
@pytest.mark.parametrize("case", [case for case in RECORDED[1] if " " in case])
def test_names_and_values(case, api):
    mx.set_api(api)
    kind, name = case.split()
    (*shown, values), (*expected, expected_values) = SCRIPT[f"observe_{kind}"](name), RECORDED[api][case]
    assert json.dumps(shown) == json.dumps(expected)
    for ours, theirs in zip(values, expected_values, strict=True):
        assert ours == pytest.approx(theirs, rel=1e-4, abs=2e-6)


@each_api
@pytest.mark.parametrize("hybridize", [False, True])
def test_an_lstm_trains_as_it_did(api, hybridize, tmp_path):
    mx.set_api(api)
    losses, net = SCRIPT["train"](hybridize)
    assert losses == pytest.approx(RECORDED[api]["losses"], rel=1e-5)
    net.save_parameters(tmp_path / "ours")
    ours, theirs = mx.nd.load(tmp_path / "ours"), mx.nd.load(FOLDERS[api] / "lstm.params")
    assert ours.keys() == theirs.keys()
    for key in ours:
        np.testing.assert_allclose(ours[key].asnumpy(), theirs[key].asnumpy(), atol=1e-5)


@each_api
@pytest.mark.parametrize("writer", FOLDERS)
def test_a_file_of_either_generation_loads_under_either_api(writer, api):
    mx.set_api(api)
    net = SCRIPT["language_model"]()
    net.load_parameters(FOLDERS[writer] / "lstm.params")
    (scores,) = SCRIPT["numbers"](net(SCRIPT["words"]())[-1])
    assert scores == pytest.approx(RECORDED[writer]["scores"][0], abs=1e-5)
