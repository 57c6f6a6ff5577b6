"""The helpers that users' tests rely on must fail when they should."""

import functools
import http.server
import os
import threading
from pathlib import Path

import numpy as np
import pytest

import gluonic as mx
from gluonic import nd
from gluonic import test_utils as tu


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)


def test_tolerance_follows_the_least_precise_dtype():
    precise = np.array([1.0, 2.0])
    tu.assert_almost_equal(precise + 5e-4, nd.array(precise))
    with pytest.raises(AssertionError, match=r"2 of 2 elements(.|\n)*largest error is at \(1,\)"):
        tu.assert_almost_equal(precise * 1.0005, precise)
    assert not tu.almost_equal(np.array([2**60]), np.array([2**60 + 1]))


def test_nan_and_outliers():
    a, b = np.array([1, np.nan, 3, 4]), np.array([1.0, 2, 3, 4])
    assert not tu.almost_equal(a, a) and tu.almost_equal(a, a, equal_nan=True)
    tu.assert_almost_equal_ignore_nan(a, b)
    tu.assert_almost_equal_with_err(a, b, etol=0.25)
    tu.assert_exception(tu.assert_almost_equal_with_err, AssertionError, a, b, etol=0.2)


def test_same_array():
    x = nd.array([1, 2])
    assert tu.same_array(x, x.detach()) and not tu.same_array(x, x.copy())
    assert x.tolist() == [1, 2]


def test_reductions():
    x = np.arange(24).reshape(2, 3, 4)
    assert tu.same(tu.np_reduce(x, (0, -1), True, np.sum), x.sum((0, 2), keepdims=True))
    assert tu.same(tu.collapse_sum_like(x, (3, 1)), x.sum((0, 2))[:, None])


@pytest.mark.parametrize("buckets", [2, 5, 6])
def test_chi_square(buckets):
    stats = pytest.importorskip("scipy.stats")
    layout = tu.gen_buckets_probs_with_ppf(lambda q: q, buckets)
    p_value, observed, expected = tu.chi_square_check(np.random.rand, *layout, nsamples=1000)
    assert p_value == pytest.approx(stats.chisquare(observed, expected).pvalue)
    with pytest.raises(AssertionError, match="do not fit"):
        tu.verify_generator(lambda n: np.random.rand(n) ** 2, *layout, nsamples=1000)


def test_environment_is_restored_after_an_error(monkeypatch):
    monkeypatch.setenv("GLUONIC_TEST", "before")
    with pytest.raises(KeyError), tu.environment("GLUONIC_TEST", None):
        os.environ["GLUONIC_TEST"]
    assert os.environ["GLUONIC_TEST"] == "before"


def test_optimizers_are_compared():
    sgd = functools.partial(mx.optimizer.SGD, momentum=0.9)
    tu.compare_optimizer(sgd(learning_rate=0.1), sgd(learning_rate=0.1), [(2, 3), (4,)], np.float32)
    with pytest.raises(AssertionError):
        tu.compare_optimizer(sgd(learning_rate=0.1), sgd(learning_rate=0.2), (2, 3), np.float32)


def test_hybridize_consistency():
    build, data = functools.partial(mx.gluon.nn.Activation, "tanh"), [nd.array([1, 2])]
    tu.check_gluon_hybridize_consistency(build, data, np.tanh)
    tu.assert_exception(tu.check_gluon_hybridize_consistency, AssertionError, build, data, np.sin)


def test_download(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "served.txt").write_text("contents")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        site, folder = f"http://127.0.0.1:{server.server_port}", tmp_path / "got"
        try:
            assert Path(tu.download(f"{site}/served.txt", dirname=folder)).read_text() == "contents"
            with pytest.raises(mx.MXNetError, match=r"absent\.txt.*404"):
                tu.download(f"{site}/absent.txt", dirname=folder, retries=1)
        finally:
            server.shutdown()
    assert os.listdir(folder) == ["served.txt"]
