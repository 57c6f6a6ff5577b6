"""`base`, `engine`, `log`, `misc`, `util` and `contrib.autograd`."""

import numpy as np

import gluonic as mx
from gluonic import nd
from gluonic.contrib import autograd


def test_data_dir_follows_the_environment(monkeypatch):
    monkeypatch.delenv("MXNET_HOME", raising=False)
    assert mx.base.data_dir() == mx.base.data_dir_default()
    monkeypatch.setenv("MXNET_HOME", "/models")
    assert mx.base.data_dir() == "/models"


def test_refusals_name_the_method():
    assert "sum (+) with int needs" in str(mx.base.NotImplementedForSymbol(sum, "+", 1))


def test_bulk_restores_the_size():
    with mx.engine.bulk(7):
        assert mx.engine.set_bulk_size(9) == 7
    assert mx.engine.set_bulk_size(0) == 0


def test_a_logger_gets_one_handler(tmp_path):
    for _ in range(2):
        logger = mx.log.get_logger("gluonic.test", tmp_path / "log", level=mx.log.INFO)
    logger.info("ready")
    logger.handlers.pop().close()
    (line,) = (tmp_path / "log").read_text().splitlines()
    assert line.startswith("I") and line.endswith("] ready")


def test_factor_scheduler():
    assert [mx.misc.FactorScheduler(2, 0.5)(i) for i in (1, 2, 4)] == [0.01, 0.005, 0.0025]


def test_features_are_one_object():
    assert mx.runtime.Features() is mx.runtime.Features() is mx.runtime.Features.instance


def test_default_dtype_of_np():
    def dtypes():
        return {np.dtype(x.dtype).name for x in (mx.np.ones(1), mx.np.array([1]), mx.np.empty(1))}

    assert mx.util.use_np_default_dtype(dtypes)() == {"float64"}
    assert dtypes() == {"float32"}


def test_numpy_fallback():
    result = mx.util.numpy_fallback(np.concatenate)([mx.np.ones(1), mx.np.zeros(1)])
    assert isinstance(result, mx.np.ndarray) and result.tolist() == [1, 0]


def test_first_autograd_interface():
    (gradient,), loss = autograd.grad_and_loss(lambda x, n: x**n, argnum=0)(nd.array([3]), 2)
    assert (gradient.item(), loss.item()) == (6, 9)
    with autograd.train_section():
        assert mx.autograd.is_recording() and mx.autograd.is_training()
