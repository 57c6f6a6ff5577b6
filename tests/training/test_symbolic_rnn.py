import numpy as np
import pytest

import gluonic as mx
from gluonic import io, nd, rnn, sym


def run(cell, x, params=None, layout="NTC", is_train=False):
    outputs, _ = cell.unroll(x.shape[layout.index("T")], sym.var("data"), layout=layout, merge_outputs=True)
    module = mx.mod.Module(outputs, label_names=None)
    module.bind([("data", x.shape)])
    module.init_params(mx.init.Uniform(0.5), params)
    module.forward(io.DataBatch([x]), is_train)
    return module.get_outputs()[0].asnumpy(), module


@pytest.mark.parametrize(
    ("mode", "bidirectional", "layout"),
    [("lstm", True, "NTC"), ("gru", True, "TNC"), ("rnn_relu", False, "NTC"), ("rnn_tanh", False, "TNC")],
)
def test_plain_cells_compute_what_the_fused_one_does_from_its_checkpoint(mode, bidirectional, layout, tmp_path):
    x, fused = nd.random.normal(shape=(3, 4, 5)), rnn.FusedRNNCell(2, 2, mode, bidirectional, dropout=0.5)
    expected, module = run(fused, x, layout=layout)
    rnn.do_rnn_checkpoint(fused, tmp_path / "net")(0, module.symbol, *module.get_params())
    for cell in (fused.unfuse(), fused):
        params = rnn.load_rnn_checkpoint([cell], tmp_path / "net", 1)[1]
        np.testing.assert_allclose(run(cell, x, params, layout)[0], expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
def test_a_convolutional_cell_on_one_pixel_is_a_plain_cell(kind):
    x, one = nd.random.normal(shape=(2, 3, 4)), {"h2h_kernel": (1, 1), "i2h_kernel": (1, 1), "i2h_pad": (0, 0)}
    expected, module = run(getattr(rnn, f"{kind}Cell")(5, prefix="c_"), x)
    params = {
        name: array.reshape((0, 0, 1, 1)) if array.ndim == 2 else array
        for name, array in module.get_params()[0].items()
    }
    cell = getattr(rnn, f"Conv{kind}Cell")((2, 4, 1, 1), 5, activation="tanh", prefix="c_", **one)
    np.testing.assert_allclose(run(cell, x.reshape((2, 3, 4, 1, 1)), params)[0][..., 0, 0], expected, atol=1e-5)


def test_modifiers():
    x = nd.random.normal(shape=(8, 3, 4))
    plain, module = run(rnn.GRUCell(4), x)
    params = module.get_params()[0]
    np.testing.assert_allclose(run(rnn.ResidualCell(rnn.GRUCell(4)), x, params)[0], plain + x.asnumpy(), atol=1e-6)
    zoneout = rnn.ZoneoutCell(rnn.GRUCell(4), zoneout_outputs=0.5)
    np.testing.assert_allclose(run(zoneout, x, params)[0], plain, atol=1e-6)
    zoned = run(zoneout, x, params, is_train=True)[0]
    is_held = zoned[:, 1:] == zoned[:, :-1]
    assert 0.2 < is_held.mean() < 0.8
    np.testing.assert_allclose(zoned[:, 1:][~is_held], plain[:, 1:][~is_held], atol=1e-6)


@pytest.mark.parametrize("head", [sym.SoftmaxOutput, sym.LinearRegressionOutput])
def test_a_label_is_not_taken_for_the_shape_of_scores_that_await_the_batch_size(head):
    output, _ = rnn.RNNCell(1)(sym.var("data"), [sym.zeros((0, 1))])
    assert head(output, sym.var("label")).infer_shape(data=(3, 2), label=(3,))[1] == [(3, 1)]


def test_encode_sentences():
    numbers, vocab = rnn.encode_sentences(["ab", "bc"], invalid_label=1)
    assert numbers == [[0, 2], [2, 3]]
    assert rnn.encode_sentences(["az"], vocab, unknown_token="?")[0] == [[0, 4]]
    with pytest.raises(ValueError, match="'y' is not in"):
        rnn.encode_sentences(["y"], vocab)


def test_a_language_model_learns_to_count_in_buckets():
    sentences = [list(range(start, start + length)) for start in (1, 2, 3) for length in (2, 3, 4)] * 4
    batches, cell = rnn.BucketSentenceIter(sentences, 4, [2, 4, 9], invalid_label=0), rnn.LSTMCell(8)
    batch = batches.next()
    assert (batches.default_bucket_key, batch.label[0][:, :-1].tolist()) == (4, batch.data[0][:, 1:].tolist())

    def sym_gen(length):
        outputs, _ = cell.unroll(length, sym.Embedding(sym.var("data"), input_dim=7, output_dim=8), merge_outputs=True)
        scores = sym.FullyConnected(outputs.reshape((-1, 8)), num_hidden=7)
        labels = sym.var("softmax_label").reshape((-1,))
        return sym.SoftmaxOutput(scores, labels, use_ignore=True, ignore_label=0), ["data"], ["softmax_label"]

    module, metric = mx.mod.BucketingModule(sym_gen, 4), mx.metric.Perplexity(0)
    module.fit(batches, eval_metric=metric, optimizer="adam", optimizer_params={"learning_rate": 0.1}, num_epoch=6)
    assert metric.get()[1] < 1.1
