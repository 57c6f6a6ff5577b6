import hashlib
import io
import zipfile

import numpy as np
import pytest

from gluonic import gluon
from gluonic.base import MXNetError
from gluonic.gluon.contrib.data.text import WikiText2, WikiText103

TEXT = " \n = Title = \n \n a b <unk> c a \n b a d\n \n e f g a b c d e\n"
ARCHIVE = "/gluon/dataset/wikitext-2/wikitext-2-v1.zip"


def test_a_download_gives_what_mxnet_makes_of_the_text(site, tmp_path, monkeypatch):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as zipped:
        zipped.writestr("wikitext-2/wiki.train.tokens", TEXT)
        zipped.writestr("wikitext-2/wiki.valid.tokens", "b z a")
    site.files[ARCHIVE] = [archive.getvalue()]
    monkeypatch.setattr(WikiText2, "_archive_sha1", hashlib.sha1(archive.getvalue()).hexdigest())
    sums = {"train": hashlib.sha1(TEXT.encode()).hexdigest(), "validation": hashlib.sha1(b"b z a").hexdigest()}
    monkeypatch.setattr(WikiText2, "_segment_sha1", sums)
    monkeypatch.setenv("MXNET_HOME", str(tmp_path))

    train = WikiText2(seq_len=4)
    assert train.vocabulary.idx_to_token == ["<unk>", "<eos>", "a", "b", "=", "c", "d", "e", "Title", "f", "g"]
    assert (len(train), train.frequencies["a"], train.frequencies["<eos>"], train[0][0].dtype) == (5, 4, 0, np.int32)
    words, following = next(iter(gluon.data.DataLoader(train, 2)))
    assert words.asnumpy().tolist() == [[4, 8, 4, 1], [2, 3, 0, 5]]
    assert following.asnumpy().tolist() == [[8, 4, 1, 2], [3, 0, 5, 2]]
    validation = WikiText2(segment="validation", vocab=train.vocabulary, seq_len=3)
    assert [part.asnumpy().tolist() for part in validation[0]] == [[3, 0, 2], [0, 2, 1]]
    assert site.requests == [ARCHIVE] and (tmp_path / "datasets/wikitext-2/wiki.valid.tokens").exists()


@pytest.mark.parametrize("variant", [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n").replace(" a ", "\ta ")])
def test_another_file_in_its_place_is_read_with_a_warning(site, tmp_path, variant):
    (tmp_path / "wiki.test.tokens").write_bytes(variant.encode())
    with pytest.warns(UserWarning, match="not the published wikitext-103"):
        assert WikiText103(tmp_path, "test", seq_len=6)[0][0].asnumpy().tolist() == [4, 8, 4, 1, 2, 3]
    assert not site.requests


@pytest.mark.filterwarnings("ignore:.*not the published")
@pytest.mark.parametrize(
    ("contents", "message"), [(None, "404.*put it at"), (b"\xff\xfe", "not UTF-8"), (b"a b", "3 tokens, too few")]
)
def test_a_failure_names_the_file(site, tmp_path, contents, message):
    if contents:
        (tmp_path / "wiki.train.tokens").write_bytes(contents)
    with pytest.raises(MXNetError, match=message) as caught:
        WikiText2(tmp_path)
    assert str(tmp_path) in str(caught.value)


def test_bad_arguments(site, tmp_path):
    with pytest.raises(ValueError, match="train, validation, test"):
        WikiText2(tmp_path, "valid")
    with pytest.raises(ValueError, match="at least 1"):
        WikiText2(tmp_path, seq_len=0)


def test_the_interval_sampler_has_its_1_9_1_path():
    assert list(gluon.contrib.data.IntervalSampler(5, 3)) == [0, 3, 1, 4, 2]
