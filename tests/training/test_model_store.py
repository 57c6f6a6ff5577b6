"""`pretrained=True`, against a local server."""

import hashlib
import io
import re
import types
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gluonic as mx
from gluonic.gluon.model_zoo import model_store, vision


def zipped(name, contents):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, contents)
    return buffer.getvalue()


@pytest.fixture
def publish(site, tmp_path, monkeypatch):
    def publish(name="tiny", contents=b"weights"):
        sha1 = hashlib.sha1(contents).hexdigest()
        monkeypatch.setitem(model_store._model_sha1, name, sha1)
        path = tmp_path / "home" / "models" / f"{name}-{sha1[:8]}.params"
        archive = zipped(path.name, contents)
        answers = site.files[f"/gluon/models/{path.stem}.zip"] = [archive]
        return types.SimpleNamespace(path=path, archive=archive, answers=answers)

    monkeypatch.setenv("MXNET_HOME", str(tmp_path / "home"))
    return publish


def test_pretrained_weights_are_downloaded_once_and_loaded(site, publish, tmp_path):
    net, x = vision.squeezenet1_1(classes=2), mx.nd.random.normal(shape=(1, 3, 8, 8))
    net.initialize()
    net.infer_shape(mx.nd.zeros((1, 3, 224, 224)))
    for parameter in net.collect_params().values():
        parameter._finish_deferred_init()
    net.save_parameters(tmp_path / "published")
    model = publish("squeezenet1.1", (tmp_path / "published").read_bytes())
    for where in ({"ctx": mx.cpu(1)}, {"device": mx.cpu(1)}):
        loaded = vision.get_model("SqueezeNet1.1", classes=2, pretrained=True, **where)
        assert loaded.output[0].weight.list_ctx() == [mx.cpu(1)]
        out = loaded.features[:4](x.as_in_context(mx.cpu(1)))
        assert np.array_equal(out.asnumpy(), net.features[:4](x).asnumpy())
    assert len(site.requests) == 1
    assert list(model.path.parent.iterdir()) == [model.path]


def test_refusals_and_bad_archives_are_retried(site, publish):
    model = publish()
    model.answers[:0] = [503, b"<html>", zipped(model.path.name, b"other weights")]
    assert model_store.get_model_file("tiny") == str(model.path)
    assert (model.path.read_bytes(), len(site.requests)) == (b"weights", 4)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda name: 404, "404"),
        (lambda name: zipped(name, b"weights")[:-30], "zip archive"),
        (lambda name: zipped(name, b"other weights"), "SHA-1"),
        (lambda name: zipped("../other.params", b"weights"), "holds no"),
    ],
)
def test_a_failure_says_where_to_put_the_file_and_leaves_nothing(publish, tmp_path, answer, cause):
    model = publish()
    model.answers[:] = [answer(model.path.name)]
    with pytest.raises(mx.MXNetError, match=f"tiny-.*zip: .*{cause}.*{re.escape(str(model.path))}"):
        model_store.get_model_file("tiny")
    assert sorted(tmp_path.rglob("*")) == [model.path.parents[1], model.path.parent]


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_file_put_there_by_hand_needs_no_download(site, publish, tmp_path, is_packed):
    model = publish()
    path = tmp_path / model.path.name
    if is_packed:
        path.with_suffix(".zip").write_bytes(zipped(f"folder/{path.name}", b"weights"))
    else:
        path.write_bytes(b"weights")
    assert model_store.get_model_file("tiny", root=tmp_path) == str(path)
    assert (path.read_bytes(), site.requests) == (b"weights", [])


@pytest.mark.parametrize("suffix", [".params", ".zip"])
def test_a_damaged_file_is_fetched_again(publish, suffix):
    model = publish()
    model.path.parent.mkdir(parents=True)
    model.path.with_suffix(suffix).write_bytes(b"weig")
    with pytest.warns(UserWarning, match=model.path.stem):
        model_store.get_model_file("tiny")
    assert model.path.read_bytes() == b"weights"


def test_downloads_of_one_model_may_overlap(publish):
    model = publish()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(model_store.get_model_file, ["tiny"] * 4)) == {str(model.path)}
    assert [(path, path.read_bytes()) for path in model.path.parent.iterdir()] == [(model.path, b"weights")]


def test_purge_deletes_only_weights(publish):
    model = publish()
    model_store.get_model_file("tiny")
    (model.path.parent / "notes.txt").touch()
    model_store.purge()
    assert [path.name for path in model.path.parent.iterdir()] == ["notes.txt"]


def test_an_unknown_model_and_an_unusable_root_are_named(publish, tmp_path):
    publish()
    with pytest.raises(ValueError, match=r"no published weights for 'mobilenet0\.3'"):
        vision.get_mobilenet(0.3, pretrained=True)
    (tmp_path / "file").touch()
    with pytest.raises(mx.MXNetError, match=r"Cannot keep weights in .*MXNET_HOME"):
        model_store.get_model_file("tiny", tmp_path / "file")
