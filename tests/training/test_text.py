import hashlib
import io
import zipfile

import pytest

from gluonic import nd
from gluonic.contrib.text import embedding, utils, vocab

VECTORS = "a 1 2\nb 3 4\n"


def test_a_vocabulary_goes_by_frequency():
    counter = utils.count_tokens_from_str("c B b\na  d d d", to_lower=True)
    words = vocab.Vocabulary(counter, most_freq_count=3, reserved_tokens=["<pad>"])
    assert words.idx_to_token == ["<unk>", "<pad>", "d", "b", "a"]
    assert words.to_tokens(words.to_indices(["b", "c"])) == ["b", "<unk>"]


@pytest.mark.parametrize("text", [VECTORS, "\ufeff2 2\r\na 1 2 \r\n\r\nb 3 4"])
def test_vectors_follow_a_vocabulary(text, tmp_path):
    (tmp_path / "vectors").write_bytes(text.encode())
    custom = embedding.CustomEmbedding(tmp_path / "vectors", init_unknown_vec=nd.ones, reserved_tokens=["<pad>"])
    assert custom.idx_to_vec.tolist() == [[1, 1], [1, 1], [1, 2], [3, 4]]
    both = embedding.CompositeEmbedding(vocab.Vocabulary({"b": 2, "z": 1}), [custom, custom])
    both.update_token_vectors("z", nd.arange(4))
    assert both.get_vecs_by_tokens(["B", "a", "z"], lower_case_backup=True).tolist() == [
        [3, 4] * 2,
        [1] * 4,
        [0, 1, 2, 3],
    ]


@pytest.mark.parametrize(("line", "cause"), [("c 1", "'c' has 1 numbers, not 2"), ("c 1 x", "'x'")])
def test_a_bad_line_is_named(line, cause, tmp_path):
    (tmp_path / "vectors").write_text(VECTORS + line)
    with pytest.raises(ValueError, match=f"line 3: .*{cause}"):
        embedding.CustomEmbedding(tmp_path / "vectors")


def test_published_vectors_are_downloaded_once(site, tmp_path, monkeypatch):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("glove.6B.50d.txt", VECTORS)
    site.files["/gluon/embeddings/glove/glove.6B.zip"] = [packed.getvalue()]
    monkeypatch.setenv("MXNET_HOME", str(tmp_path))
    monkeypatch.setitem(
        embedding.GloVe.pretrained_archive_name_sha1, "glove.6B.zip", hashlib.sha1(packed.getvalue()).hexdigest()
    )
    monkeypatch.setitem(
        embedding.GloVe.pretrained_file_name_sha1, "glove.6B.50d.txt", hashlib.sha1(VECTORS.encode()).hexdigest()
    )
    for _ in range(2):
        assert embedding.create("GloVe", pretrained_file_name="glove.6B.50d.txt").get_vecs_by_tokens("b").tolist() == [
            3,
            4,
        ]
    assert (len(site.requests), len(embedding.get_pretrained_file_names("glove"))) == (1, 10)
