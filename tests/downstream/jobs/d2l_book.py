"""`d2l.mxnet`: the book's models and helpers, which mix `mx.np` with 1.x Gluon."""

import numpy
from d2l import mxnet as d2l

from jobs.common import job, job_for_each, prepared, train
from mxnet import autograd, gluon, np, npx

npx.set_np()


def noise(*shape):
    return np.array(numpy.random.normal(size=shape), dtype="float32")


def integers(limit, *shape):
    return np.array(numpy.random.randint(limit, size=shape), dtype="float32")


class Arrays(d2l.DataModule):
    def __init__(self, *arrays, batch_size=16):
        super().__init__()
        self.arrays, self.batch_size = arrays, batch_size

    def get_dataloader(self, train):
        return self.get_tensorloader(self.arrays, False, slice(0, None if train else self.batch_size))


def fit(model, data, **options):
    """Yield what `d2l.Trainer` plots: each batch's loss, then the validation's figures."""
    if isinstance(model.parameters(), list):
        for parameter in model.parameters():
            parameter[:] = noise(*parameter.shape) / 10
    else:
        prepared(model)
    plotted = []
    model.board.draw = lambda x, y, label, every_n: plotted.append(y)
    d2l.Trainer(max_epochs=1, **options).fit(model, data)
    assert plotted
    return plotted


@job_for_each({"scratch": lambda: d2l.LinearRegressionScratch(5, 0.03), "concise": lambda: d2l.LinearRegression(0.03)})
def regression(_, build):
    x = noise(320, 5)
    yield from fit(build(), Arrays(x, np.dot(x, noise(5, 1)) + 4.2))


class ResNeXt(d2l.Classifier):
    def __init__(self, lr):
        super().__init__()
        self.lr, self.net = lr, gluon.nn.Sequential()
        self.net.add(d2l.Residual(16, use_1x1conv=True, strides=2), d2l.ResNeXtBlock(32, 8, 1, True, 2))
        self.net.add(gluon.nn.GlobalAvgPool2D(), gluon.nn.Dense(10))


@job_for_each(
    {
        "softmax": lambda: d2l.SoftmaxRegression(10, 0.01),
        "lenet": lambda: d2l.LeNet(0.1),
        "resnext": lambda: ResNeXt(0.01),
    }
)
def classifier(_, build):
    yield from fit(build(), Arrays(noise(160, 1, 28, 28), integers(10, 160).astype("int32")))


LANGUAGE_MODELS = {
    "scratch": lambda: d2l.RNNLMScratch(d2l.RNNScratch(28, 32), 28, lr=1),
    "rnn": lambda: d2l.RNNLM(d2l.RNN(32), 28, lr=1),
    "gru": lambda: d2l.RNNLM(d2l.GRU(32, 1), 28, lr=1),
}


@job_for_each(LANGUAGE_MODELS)
def next_character(_, build):
    model, text = build(), integers(28, 160, 17)
    yield from fit(model, Arrays(text[:, :-1], text[:, 1:]), gradient_clip_val=1)
    vocab = d2l.Vocab(list("abcdefghijklmnopqrstuvwxyz "))
    yield vocab[list(model.predict("it has", 5, vocab))]


class AttendingDecoder(d2l.AttentionDecoder):
    def __init__(self, vocab_size):
        super().__init__()
        self.embedding, self.attention = gluon.nn.Embedding(vocab_size, 32), d2l.AdditiveAttention(16, 0)
        self.dense = gluon.nn.Dense(vocab_size, flatten=False)

    def init_state(self, encoded, lengths):
        return encoded[0].swapaxes(0, 1) if isinstance(encoded, tuple) else encoded, lengths

    def forward(self, words, state):
        encoded, lengths = state
        return self.dense(self.attention(self.embedding(words), encoded, encoded, lengths)), state


@job_for_each(
    {
        "gru": lambda: d2l.Seq2SeqEncoder(50, 16, 32, 1),
        "transformer": lambda: d2l.TransformerEncoder(50, 32, 64, 4, 2, 0),
    }
)
def translation(_, build):
    model, target = d2l.Seq2Seq(build(), AttendingDecoder(50), tgt_pad=0, lr=0.001), integers(50, 96, 10)
    data = Arrays(integers(50, 96, 9), target[:, :-1], integers(8, 96) + 1, target[:, 1:])
    yield from fit(model, data, gradient_clip_val=1)
    yield model.predict_step(next(iter(data.val_dataloader())), d2l.cpu(), 3)[0]


@job
def bert():
    net = prepared(d2l.BERTModel(100, 32, 64, 2, 2, 0, max_len=20))
    inputs = integers(100, 4, 12), integers(2, 4, 12), integers(6, 4) + 6, integers(6, 4, 3)
    shards = [[each] for each in (*inputs, np.ones((4, 3)), integers(100, 4, 3), integers(2, 4))]
    criterion = gluon.loss.SoftmaxCELoss()
    return train(net, lambda: d2l._get_batch_loss_bert(net, criterion, 100, *shards)[2], net(*inputs), "adam")


@job
def two_devices():
    net, devices = prepared(d2l.resnet18(10)), [npx.cpu(0), npx.cpu(1)]
    net.collect_params().reset_ctx(devices)
    net.hybridize()
    x, y, trainer = (
        noise(8, 1, 24, 24),
        integers(10, 8),
        gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1e-4}),
    )
    for _ in range(4):
        yield d2l.train_batch_ch13(net, x, y, gluon.loss.SoftmaxCrossEntropyLoss(), trainer, devices)
    yield d2l.evaluate_accuracy_gpu(net, [(x, y)])


@job
def anchor_boxes():
    anchors = d2l.multibox_prior(np.zeros((1, 3, 4, 5)), sizes=[0.6, 0.3], ratios=[1, 2, 0.5])
    labels = np.array([[[0, 0.1, 0.08, 0.52, 0.92], [1, 0.55, 0.2, 0.9, 0.88]]])
    probabilities, offsets = npx.softmax(noise(1, 3, 80), axis=1), noise(1, 320) / 10
    detections = d2l.multibox_detection(probabilities, offsets, anchors)
    yield anchors, d2l.multibox_target(anchors, labels), detections


@job
def adversarial():
    nets = gluon.nn.Sequential()
    nets.add(gluon.nn.Dense(2), gluon.nn.Dense(1))
    generator, critic = prepared(nets)
    trainers = [gluon.Trainer(net.collect_params(), "adam") for net in nets]
    criterion = gluon.loss.SigmoidBCELoss()
    for _ in range(10):
        real, latent = noise(8, 2) + 1, noise(8, 2)
        critic_loss = d2l.update_D(real, latent, critic, generator, criterion, trainers[1])
        yield critic_loss, d2l.update_G(latent, critic, generator, criterion, trainers[0])


@job
def sequence_helpers():
    scores, lengths = noise(3, 4, 6), np.array([4, 2, 0])
    scores.attach_grad()
    with autograd.record():
        loss = d2l.MaskedSoftmaxCELoss()(scores, integers(6, 3, 4), lengths)
    loss.backward()
    ranking = d2l.BPRLoss()(noise(5), noise(5)), d2l.HingeLossbRec()(noise(5), noise(5))
    yield loss, scores.grad, ranking, d2l.corr2d(noise(5, 5), noise(2, 2)), d2l.masked_softmax(scores, lengths + 1)
