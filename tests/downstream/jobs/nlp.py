"""GluonNLP: BERT, language models, translation and beam search."""

import gluonnlp as nlp
import numpy as np
from gluonnlp.model.translation import NMTModel

import mxnet as mx
from jobs.common import integers, job, job_for_each, noise, prepared, train
from mxnet import autograd, gluon, nd

WORDS = [f"w{index}" for index in range(200)]
SMALL_BERT = {"num_layers": 2, "units": 64, "embed_size": 64, "hidden_size": 128, "num_heads": 4, "dropout": 0}
cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss


def vocabulary(kind=nlp.Vocab):
    return kind(nlp.data.count_tokens(WORDS))


def small_bert(**options):
    given = {"vocab": vocabulary(nlp.vocab.BERTVocab), "pretrained": False, "hparam_allow_override": True}
    return nlp.model.get_model("bert_12_768_12", **given, **SMALL_BERT, **options)


@job_for_each({"imperative": False, "hybridized": True})
def bert_pretraining(_, is_hybrid):
    net = prepared(small_bert(output_attention=True)[0])
    net.hybridize(is_hybrid, static_alloc=True)
    batch = integers(200, 8, 32), integers(2, 8, 32), integers(20, 8) + 12, integers(12, 8, 4)
    follows, masked, criterion = integers(2, 8), integers(200, 8, 4), cross_entropy()

    def loss():
        *_, next_sentence, decoded = net(*batch)
        return criterion(next_sentence, follows) + criterion(decoded, masked)

    yield from train(net, loss, net(*batch), "bertadam")
    net.save_parameters("bert.params")
    again = small_bert(output_attention=True)[0]
    again.load_parameters("bert.params")
    np.testing.assert_allclose(again(*batch)[0].asnumpy(), net(*batch)[0].asnumpy(), atol=1e-4)
    yield [len(key) for key in sorted(nd.load("bert.params"))]


@job
def bert_classifier():
    """From text, through sentences of varying length, to an exported model."""
    bert, vocab = small_bert(use_decoder=False, use_classifier=False)
    net = prepared(nlp.model.BERTClassifier(bert, 3))
    net.hybridize(static_alloc=True)
    encode = nlp.data.BERTSentenceTransform(nlp.data.BERTTokenizer(vocab), 32, pad=False, pair=False)
    texts = [" ".join(np.random.choice(WORDS, np.random.randint(5, 30))) for _ in range(48)]
    samples = [(*encode([text]), len(text) % 3) for text in texts]
    pad, stack = nlp.data.batchify.Pad(pad_val=0, dtype="float32"), nlp.data.batchify.Stack("float32")
    buckets = nlp.data.FixedBucketSampler([int(sample[1]) for sample in samples], 8, num_buckets=3)
    loader = gluon.data.DataLoader(
        samples, batch_sampler=buckets, batchify_fn=nlp.data.batchify.Tuple(pad, stack, pad, stack)
    )
    trainer, criterion = gluon.Trainer(net.collect_params(), "bertadam", {"learning_rate": 1e-4}), cross_entropy()
    for _ in range(3):
        for batch in loader:
            tokens, lengths, segments, labels = (field.as_in_context(mx.cpu()) for field in batch)
            with autograd.record():
                loss = criterion(net(tokens, segments, lengths), labels).mean()
            loss.backward()
            trainer.allreduce_grads()
            norm = nlp.utils.clip_grad_global_norm(net.collect_params().values(), 1)
            trainer.update(1)
            yield loss, norm
    scores = net(tokens, segments, lengths)
    net.export("bert")
    loaded = gluon.SymbolBlock.imports("bert-symbol.json", ["data0", "data1", "data2"], "bert-0000.params")
    np.testing.assert_allclose(loaded(tokens, segments, lengths).asnumpy(), scores.asnumpy(), atol=1e-5)
    yield loaded(integers(200, 3, 9), integers(2, 3, 9), nd.array([9, 4, 6]))  # at another shape


@job_for_each({"roberta": nlp.model.RoBERTaModel, "distilbert": nlp.model.DistilBERTModel})
def bert_variant(name, kind):
    encoder = nlp.model.BERTEncoder(num_layers=2, units=64, hidden_size=128, max_length=40, num_heads=4)
    net = prepared(kind(encoder, 200, units=64, embed_size=64))
    net.hybridize()
    batch = [integers(200, 8, 32), integers(20, 8) + 12, *([integers(12, 8, 4)] if name == "roberta" else [])]
    target = noise(8, 32, 64)
    return train(net, lambda: (net(*batch)[0] if name == "roberta" else net(*batch)) * target, net(*batch), "lamb")


LANGUAGE_MODELS = {
    "lstm": lambda: nlp.model.train.StandardRNN("lstm", 200, 64, 64, 2, dropout=0, tie_weights=True),
    "gru": lambda: nlp.model.train.StandardRNN("gru", 200, 32, 64, 1, dropout=0),
    # So little weight drop changes nothing, but still swaps the parameters for GluonNLP's own.
    "awd": lambda: nlp.model.train.AWDRNN("lstm", 200, 32, 64, 2, True, 0, 1e-12, 0, 0, 1e-12),
}


@job_for_each(LANGUAGE_MODELS)
def language_model(_, build):
    net = prepared(build())
    net.hybridize(static_alloc=True)
    corpus = nlp.data.batchify.CorpusBPTTBatchify(vocabulary(), 20, 8)(list(np.random.choice(WORDS[:190], 400)))
    x, y = (nd.minimum(field, 199) for field in corpus[0])
    state, criterion = net.begin_state(batch_size=8, func=nd.zeros), cross_entropy()
    penalties = nlp.loss.ActivationRegularizationLoss(2), nlp.loss.TemporalActivationRegularizationLoss(1)

    def loss():
        scores, _, raw, dropped = net(x, state)
        return criterion(scores, y).mean() + sum(
            penalty(*each) for penalty, each in zip(penalties, (dropped, raw), strict=True) if each
        )

    return train(net, loss, net(x, state)[:2], rate=0.1)


@job
def cache_model():
    model = prepared(nlp.model.StandardRNN("lstm", 200, 32, 32, 1, 0, True))
    cache, words, states = nlp.model.train.CacheCell(model, 200, 6, 0.6, 0.2), None, None
    hidden = model.begin_state(batch_size=1, func=nd.zeros)
    for _ in range(3):
        probabilities, words, states, hidden = cache(integers(200, 8, 1), integers(200, 8, 1), words, states, hidden)
        yield probabilities


@job_for_each({"dense": False, "sparse": True})
def sampled_softmax(_, is_sparse):
    net = nlp.model.train.BigRNN(200, 16, 32, 1, 16, 20, sparse_weight=is_sparse, sparse_grad=True)
    net.initialize(mx.init.create("byname"))
    trainer = gluon.Trainer(net.collect_params(), "adagrad", {"learning_rate": 0.01})
    x, y, state = integers(200, 6, 4), integers(200, 6, 4), net.begin_state(batch_size=4, func=nd.zeros)
    for name, parameter in net.collect_params().items():
        if name.endswith("weight") and 0 not in parameter.shape:
            parameter.set_data((noise(*parameter.shape) / 4).tostype(parameter._stype))
    sampled = nd.arange(20) * 7, nd.ones(20) / 2, nd.ones((6, 4)) / 3
    for _ in range(5):
        with autograd.record():
            scores, _, labels = net(x, y, state, sampled)
            loss = cross_entropy()(scores, labels)
        loss.backward()
        trainer.step(1)
        yield loss


@job
def elmo():
    sizes = {"input_size": 16, "output_size": 16, "proj_size": 16, "hidden_size": 32, "char_embed_size": 4}
    net = nlp.model.ELMoBiLM(
        "lstmpc", filters=[[1, 4], [2, 8]], char_vocab_size=262, num_highway=1, conv_layer_activation="relu",
        max_chars_per_token=10, num_layers=2, cell_clip=3, proj_clip=3, **sizes,
    )  # fmt: skip
    prepared(net)
    x, mask = integers(262, 3, 7, 10), nd.arange(7)[None] < nd.array([[7], [4], [5]])
    state = net.begin_state(nd.zeros, batch_size=3)
    return train(net, lambda: net(x, state, mask)[0][-1].square().mean(), net(x, state, mask))


def search_results(samples, scores, lengths):
    return samples[:, 0], scores, lengths[:, 0]


@job
def translation():
    vocab = vocabulary()
    parts = nlp.model.transformer.get_transformer_encoder_decoder(2, 4, units=32, hidden_size=64)
    net = prepared(NMTModel(vocab, vocab, *parts, embed_size=32, share_embed=True, tie_weights=True))
    net.hybridize(static_alloc=True)
    source, target, lengths = integers(200, 4, 10), integers(200, 4, 10), nd.array([10, 7, 5, 9])
    smooth, criterion = nlp.loss.LabelSmoothing(units=len(vocab)), nlp.loss.MaskedSoftmaxCELoss(sparse_label=False)

    def loss():
        return criterion(net(source, target[:, :-1], lengths, lengths - 1)[0], smooth(target[:, 1:]), lengths - 1)

    yield from train(net, loss, net(source, target[:, :-1], lengths, lengths - 1)[0], "adam")

    def decode(words, states):
        scores, states, _ = net.decode_step(words, states)
        return scores.log_softmax(), states

    states = net.decoder.init_state_from_encoder(net.encode(source, valid_length=lengths)[0], lengths)
    search = nlp.model.BeamSearchSampler(3, decode, vocab[vocab.eos_token], max_length=12)
    yield search_results(*search(nd.full(4, vocab[vocab.bos_token]), states))


class NextWord(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        with self.name_scope():
            self.embed, self.cell = gluon.nn.Embedding(30, 16), gluon.rnn.LSTMCell(32, input_size=16)
            self.score = gluon.nn.Dense(30, in_units=32)

    def hybrid_forward(self, F, words, states):
        output, states = self.cell(self.embed(words), states)
        return F.log_softmax(self.score(output) * 20), states

    def state_info(self, batch_size=0):
        return self.cell.state_info(batch_size)


@job
def beam_search():
    decoder, words, states = prepared(NextWord()), integers(30, 4), [noise(4, 32), noise(4, 32)]
    expected = nlp.model.BeamSearchSampler(4, decoder, 2, max_length=20)(words, states)
    search = nlp.model.HybridBeamSearchSampler(4, 4, decoder, 2, max_length=20, vocab_size=30)
    yield expected, search(words, states)
    sampled, _, lengths = nlp.model.SequenceSampler(3, decoder, 2, max_length=10, top_k=5)(words, states)
    assert sampled.shape[:2] == lengths.shape == (4, 3)


@job
def hybridized_beam_search():
    """MXNet cannot run this."""
    decoder, words, states = prepared(NextWord()), integers(30, 4), [noise(4, 32), noise(4, 32)]
    search = nlp.model.HybridBeamSearchSampler(4, 4, decoder, 2, max_length=20, vocab_size=30)
    expected = search(words, states)
    search.hybridize()
    for got, wanted in zip(search(words, states), expected, strict=True):
        np.testing.assert_allclose(got.asnumpy(), wanted.asnumpy(), rtol=1e-4)
    yield expected


@job
def attention_cells():
    cells = gluon.nn.HybridSequential()
    with cells.name_scope():
        cells.add(nlp.model.MLPAttentionCell(8, normalized=True), nlp.model.DotProductAttentionCell(8, normalized=True))
        cells.add(nlp.model.MultiHeadAttentionCell(nlp.model.DotProductAttentionCell(), 8, 8, 8, 2))
    prepared(cells).hybridize()
    batch = noise(2, 5, 6), noise(2, 7, 6), noise(2, 7, 4), integers(2, 2, 5, 7)
    return train(cells, lambda: [cell(*batch)[0].square() for cell in cells], [cell(*batch) for cell in cells])


@job
def word_embeddings():
    hashes = nlp.vocab.create_subword_function("NGramHashes", ngrams=[2, 3], num_subwords=50)
    net = prepared(nlp.model.train.FasttextEmbeddingModel(vocabulary().token_to_idx, hashes, 8))
    net.hybridize()
    rows = nd.array(np.random.uniform(size=(6, len(vocabulary()) + 50)) < 0.02).tostype("csr")
    table = noise(20, 8)
    analogy = nlp.embedding.evaluation.WordEmbeddingAnalogy(table, k=2)
    similarity = nlp.embedding.evaluation.WordEmbeddingSimilarity(table)
    for evaluation in (analogy, similarity):
        evaluation.initialize()
        evaluation.hybridize()
    first = net[["w1", "unseen"]], analogy(*(integers(20, 3, 4))), similarity(*integers(20, 2, 4))
    return train(net, lambda: net(rows).square().sum(), first, "groupadagrad", 0.01)
